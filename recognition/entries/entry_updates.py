"""The last stage of derivation: stores passages as entries, with their visits, matches, decisions and events."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Any

from django.utils import timezone

from recognition.entries import decisions, review_queue, visits
from recognition.entries.passage_matching import MAX_BURST_GAP
from recognition.entries.passages import Kind, Passage
from recognition.entries.vehicle_attributes import set_vehicle_attributes
from recognition.models import Camera, Entry, Match, Reading, Registration, SeenPlate, Sighting
from recognition.plate_text import fold_confusable_characters
from recognition.register import matching
from recognition.webhooks import events

_COLUMNS = [column.attname for column in Entry._meta.concrete_fields]
_UNPUBLISHED_COLUMNS = {
    "anchors",
    "allowed_at",
    "closed_at",
    "closed_by_id",
    "guard_decision",
    "typed_text",
    "typed_by_id",
}
_VISIT_COLUMNS = "key", "at", "direction", "is_foreground", "state", "closed_at"
MAX_NOTE_LENGTH = 200


class Cause(Enum):
    """Why entries are derived, which determines whether an allow decision sends `match.allow`."""

    ARRIVAL = auto()  # a new sighting: sends it once for a passage
    JUDGEMENT = auto()  # a verdict, a correction or a payment: the same, with lateness counted from now
    COMMAND = auto()  # a guard's decision: the same, even if it was sent before
    REVISION = auto()  # anything else: never sends it


def _get_values(entry: Entry) -> dict[str, Any]:
    return {column: getattr(entry, column) for column in _COLUMNS}


def _save_changes(entry: Entry, before: dict[str, Any]) -> None:
    if changes := {column: value for column, value in _get_values(entry).items() if value != before[column]}:
        Entry.objects.filter(pk=entry.pk).update(**changes)
    if changes.keys() - _UNPUBLISHED_COLUMNS:
        events.record_entry_change(entry, events.EntrySnapshot(before["text"], before["state"], before["camera_id"]))


def _set_liveness(entry: Entry, passage: Passage) -> None:
    is_eligible = entry.is_foreground and entry.state != Entry.State.DISMISSED
    live = [item for item in passage.recent if is_eligible and (item.is_foreground or "arrival" not in passage.anchors)]
    entry.live_at = max(filter(None, (sighting.live_at for sighting in live)), default=None)
    entry.live_until = max(filter(None, (sighting.live_until for sighting in live)), default=None)
    if (
        entry.live_at
        and (departure := passage.get_latest_observation(Kind.DEPARTURE))
        and departure.at >= entry.live_at
    ):
        entry.live_until = departure.at


def summarise_passage(entry: Entry, passage: Passage) -> None:
    """Sets the fields of `entry` that depend only on its own sightings and observations."""
    anchors, lead = passage.anchors, passage.lead
    entry.set_text(lead.text)
    entry.state = lead.state if lead.is_active else Entry.State.DISMISSED
    entry.at, entry.last_seen_at = anchors.get("arrival", anchors["first"]).at, passage.recent[-1].at
    entry.best_id = anchors["photo"].reading_id if "photo" in anchors else None
    typed = anchors.get("typed")
    entry.typed_text, entry.typed_by_id = (
        typed.text if typed and typed.is_active else "",
        typed.typed_by_id if typed else None,
    )
    move = passage.get_latest_observation(Kind.MOVE)
    entry.camera_id, entry.direction = (move and move.camera_id) or anchors["first"].camera_id, passage.direction
    entry.is_foreground = move.details["is_foreground"] if move else "arrival" in anchors
    entry.note = "; ".join(item.note for item in passage.get_observations(Kind.NOTE))[-MAX_NOTE_LENGTH:]
    closure = passage.get_latest_observation(Kind.CLOSURE)
    entry.closed_at, entry.closed_by_id = (closure.at, closure.by_id) if closure else (None, None)
    # Permission is for one plate, so it lapses if the plate turns out to be another. A denial stands.
    command = passage.get_latest_observation(Kind.DECISION)
    outcome, key = (command.details["outcome"], command.details["key"]) if command else ("", entry.key)
    entry.guard_decision = outcome if key == entry.key or outcome == Entry.Decision.DENY else ""
    _set_liveness(entry, passage)
    observed_ids = sorted(sighting.pk for sighting in passage.observed)
    entry.anchors = {role: sighting.pk for role, sighting in anchors.items()} | {"observed": observed_ids}


@dataclass
class _Update:
    passage: Passage
    entry: Entry
    before: dict[str, Any] | None  # None for a new entry
    changed: list[Sighting] = field(default_factory=list)  # the sightings that caused this derivation
    has_new_members: bool = False  # whether it gained sightings of another entry, or lost any

    def has_changed(self, *columns: str) -> bool:
        return not self.before or any(self.before[column] != getattr(self.entry, column) for column in columns)


def _insert_entry(passage: Passage, entry: Entry) -> None:
    origin = passage.anchors.get("origin")
    # SQLite may reuse the id of a merged entry after a migration has rebuilt the table.
    entry.pk = (
        origin.created_entry_id
        if origin and not Entry.objects.filter(pk=origin.created_entry_id or 0).exists()
        else None
    )
    if not entry.pk:
        origin = passage.anchors["origin"] = origin or passage.anchors["first"]
        entry.anchors = {**(entry.anchors or {}), "origin": origin.pk}
    # The likeliest values, which save a second write.
    entry.decision, entry.reason = decisions.DEFAULT_DECISION
    entry.inside = entry.direction == Camera.Direction.IN and visits.is_countable(entry)
    entry.save(force_insert=True)
    if origin:
        origin.created_entry_id = entry.pk
    events.record_entry_change(entry, None)


def _store_entry(passage: Passage, old_entries: dict[int, Entry], allow_times: dict[int, datetime]) -> _Update:
    origin = passage.anchors.get("origin")
    entry = old_entries.get(origin.created_entry_id or 0) if origin else None
    update = _Update(passage, entry or Entry(), _get_values(entry) if entry else None)
    summarise_passage(entry := update.entry, passage)
    source_ids = {*passage.resumed_entry_ids, *(sighting.entry_id for sighting in passage.folded)}
    entry.allowed_at = max((at for pk, at in allow_times.items() if pk in source_ids), default=None)
    if not update.before:
        set_vehicle_attributes(entry, passage, [])
        _insert_entry(passage, entry)
        return update
    if not visits.is_countable(entry):
        entry.paired_at, entry.inside = None, False
    _save_changes(entry, update.before)
    return update


def _assign_sightings(updates: list[_Update], pending: Iterable[Sighting], old_entries: dict[int, Entry]) -> None:
    """Sets the entry of the `pending` sightings and their readings, and removes the entries that have none left."""
    entry_ids = {sighting.pk: update.entry.pk for update in updates for sighting in update.passage.folded}
    successor_ids = {pk: update.entry.pk for update in updates for pk in update.passage.resumed_entry_ids}
    moved_ids = {pk for pk, successor_id in successor_ids.items() if pk != successor_id}
    for pk in moved_ids:
        for table in (Sighting, Reading):
            table.objects.filter(entry=pk).update(entry=successor_ids[pk])
    moves: dict[int | None, list[Sighting]] = {}
    for sighting in pending:
        entry_id = entry_ids.get(sighting.pk)
        if entry_id != sighting.entry_id or sighting.entry_id in moved_ids:
            moves.setdefault(entry_id, []).append(sighting)
            if entry_id and sighting.entry_id:
                successor_ids.setdefault(sighting.entry_id, entry_id)
        sighting.entry_id = entry_id
    origins: dict[int | None, Sighting] = {
        update.entry.pk: update.passage.anchors["origin"] for update in updates if not update.before
    }
    for entry_id, sightings in moves.items():
        is_origin = sightings == [origins.get(entry_id)]  # the common case, in one query
        origin_fields = {"created_entry_id": origins.pop(entry_id).created_entry_id} if is_origin else {}
        Sighting.objects.filter(pk__in=[sighting.pk for sighting in sightings]).update(entry=entry_id, **origin_fields)
        Reading.objects.filter(pk__in=filter(None, (item.reading_id for item in sightings))).update(entry=entry_id)
    for origin in origins.values():
        origin.save(update_fields=["created_entry_id"])
    for pk in old_entries.keys() - {update.entry.pk for update in updates}:
        if (successor_id := successor_ids.get(pk)) and Match.objects.filter(entry=pk).update(entry=successor_id):
            events.record_entry_update(next(item.entry for item in updates if item.entry.pk == successor_id))
        events.record_entry_removal(old_entries[pk], successor_id)
        Entry.objects.filter(pk=pk).delete()


def _update_visits(updates: list[_Update], removed_entries: list[Entry]) -> list[Entry]:
    """Pairs the visits around each changed entry. Returns the other entries whose visit changed."""
    points = {(entry.key, entry.at) for entry in removed_entries}
    for update in updates:
        if update.has_changed(*_VISIT_COLUMNS):
            points |= {(update.entry.key, update.entry.at)} if visits.is_countable(update.entry) else set()
            points |= {(update.before["key"], update.before["at"])} if update.before else set()
    repaired = {entry.pk: entry for key, at in sorted(points) for entry in visits.update_visit_pairs(key, at)}
    for update in updates:
        if stored := repaired.pop(update.entry.pk, None):
            update.entry.paired_at, update.entry.inside = stored.paired_at, stored.inside
    return list(repaired.values())


def _get_registrations(entry: Entry) -> list[Registration]:
    return list(Registration.objects.filter(key=entry.key).order_by()) if entry.key else []


def _may_open_barrier(entry: Entry, cause: Cause) -> bool:
    """If so, `entry` must be matched again, as a list may have changed since it was first seen."""
    is_waiting = bool(entry.live_until and timezone.now() < entry.live_until)
    return is_waiting and cause != Cause.REVISION and not entry.allowed_at


def _announce_decision(entry: Entry, cause: Cause) -> None:
    """The only origin of `match.allow`. Sets `entry.allowed_at` without saving it."""
    if cause == Cause.REVISION or not entry.live_at:
        return
    opens_barrier = entry.decision == Entry.Decision.ALLOW and (cause == Cause.COMMAND or not entry.allowed_at)
    # Workers may store two vehicles that arrive together in either order.
    if cause == Cause.ARRIVAL and opens_barrier and decisions.is_at_gate(entry, tolerance=MAX_BURST_GAP):
        events.record_live_decision(entry, entry.live_at, opens_barrier=True)
    elif cause != Cause.ARRIVAL and decisions.is_at_gate(entry):
        events.record_live_decision(entry, timezone.now(), opens_barrier=opens_barrier)
    else:
        return
    if opens_barrier:
        entry.allowed_at = timezone.now()


@events.collect_events()
def review_decision(entry: Entry, cause: Cause) -> None:
    """Decides again after a change to a rule's inputs, such as a payment. Requires the entries lock."""
    before = _get_values(entry)
    stored = list(Match.objects.filter(entry=entry).select_related("plate_list"))
    matches = [match for match in stored if not match.is_withdrawn]
    if _may_open_barrier(entry, cause):
        matches = matching.update_matches(entry, stored)
    entry.decision, entry.reason = decisions.decide_passage(decisions.Facts(entry, matches, _get_registrations(entry)))
    _announce_decision(entry, cause)
    _save_changes(entry, before)


def _complete_entry(update: _Update, cause: Cause) -> None:
    """Updates all that depends on the lists and the register, and the review queue."""
    entry, passage, before = update.entry, update.passage, _get_values(update.entry)
    is_first_sighting = not update.before and not update.has_new_members and cause == Cause.ARRIVAL
    matches = [] if is_first_sighting else list(Match.objects.filter(entry=entry).select_related("plate_list"))
    current_matches = [match for match in matches if not match.is_withdrawn]
    if update.has_changed("key") and entry.key:
        seen_plate = SeenPlate(key=entry.key, shape=fold_confusable_characters(entry.key))
        SeenPlate.objects.bulk_create([seen_plate], ignore_conflicts=True)
    known_keys = {sighting.key for sighting in passage.recent if sighting not in passage.folded}
    has_new_reads = not entry.is_confident and (
        any(sighting.key not in known_keys for sighting in passage.folded) or cause != Cause.ARRIVAL
    )
    if update.has_changed("key", "state") or update.has_new_members or has_new_reads or _may_open_barrier(entry, cause):
        current_matches = matching.update_matches(entry, matches)
    registrations = _get_registrations(entry)
    set_vehicle_attributes(entry, passage, registrations)
    entry.decision, entry.reason = decisions.decide_passage(decisions.Facts(entry, current_matches, registrations))
    if any((sighting.live_at and sighting.is_foreground) or cause != Cause.ARRIVAL for sighting in update.changed):
        _announce_decision(entry, cause)
    _save_changes(entry, before)
    if not is_first_sighting and (not entry.is_confident or update.has_new_members or update.has_changed("state")):
        review_queue.dequeue_entry(entry)
    if entry.state == Entry.State.UNCONFIRMED and "photo" in passage.anchors:
        review_queue.queue_entry(passage.anchors["photo"], bool(current_matches))


def store_passages(
    passages: list[Passage],
    old_entries: dict[int, Entry],
    pending: Iterable[Sighting],
    changed_ids: set[int],
    cause: Cause,
) -> dict[int, Entry]:
    """Replaces `old_entries` by those of `passages`, and returns the latter by id.

    `cause` applies only to the passages that contain a sighting of `changed_ids`.
    """
    allow_times = {pk: entry.allowed_at for pk, entry in old_entries.items() if entry.allowed_at}
    old_members: dict[int, set[int]] = {}
    for sighting in pending:
        old_members.setdefault(sighting.entry_id or 0, set()).add(sighting.pk)
    updates = [_store_entry(passage, old_entries, allow_times) for passage in passages]
    for update in updates:
        pk, passage = update.entry.pk, update.passage
        member_ids = {sighting.pk for sighting in passage.folded if sighting.entry_id}
        update.has_new_members = member_ids != old_members.get(pk, set()) or bool({*passage.resumed_entry_ids} - {pk})
        update.changed = [sighting for sighting in passage.folded if sighting.pk in changed_ids]
    _assign_sightings(updates, pending, old_entries)
    entries = {update.entry.pk: update.entry for update in updates}
    neighbours = _update_visits(updates, [entry for pk, entry in old_entries.items() if pk not in entries])
    for update in updates:
        _complete_entry(update, cause)
    for entry in neighbours:
        if entry.live_until and entry.live_until > timezone.now():  # a rule may depend on the visit
            review_decision(entry, Cause.REVISION)
    return entries
