"""Creates deliveries in the transaction that causes their events."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import prefetch_related_objects
from django.utils import timezone

from recognition.models import Entry, Match
from recognition.webhooks.models import Delivery, Event, Receiver


class EntrySnapshot(NamedTuple):
    """An entry's last published values."""

    plate: str
    state: str
    camera_id: int

    @classmethod
    def from_entry(cls, entry: Entry) -> "EntrySnapshot":
        return cls(entry.text, entry.state, entry.camera_id)


@dataclass
class _ChangeSet:
    is_retroactive: bool
    entries: dict[int, EntrySnapshot | None] = field(default_factory=dict)  # initial values; None for a new entry
    removed: dict[int, Entry] = field(default_factory=dict)
    merged: dict[int, int] = field(default_factory=dict)
    raised_match_ids: set[int] = field(default_factory=set)
    withdrawn: dict[int, Match] = field(default_factory=dict)
    decision_times: dict[int, datetime] = field(default_factory=dict)  # by entry id
    allowed_ids: set[int] = field(default_factory=set)


class _PendingEvent(NamedTuple):
    event: Event
    entry: Entry
    data: dict[str, Any]
    match: Match | None = None


_current_changes: ContextVar[_ChangeSet | None] = ContextVar("changes", default=None)
EntryListener = Callable[[set[int]], None]
_entry_listeners: list[EntryListener] = []


def register_entry_listener(listener: EntryListener) -> EntryListener:
    """Adds a higher layer's `listener`, which gets the ids of changed and removed entries inside their transaction."""
    _entry_listeners.append(listener)
    return listener


@contextmanager
def collect_events(*, is_retroactive: bool = False) -> Iterator[_ChangeSet]:
    """Collects the block's changes and emits their net effect, as an entry may be created and merged in one step.

    Enter it inside the transaction. With `is_retroactive`, no match is raised and all other events are late.
    """
    if changes := _current_changes.get():
        yield changes
        return
    changes = _ChangeSet(is_retroactive)
    token = _current_changes.set(changes)
    try:
        yield changes
    finally:
        _current_changes.reset(token)
    if (changes.entries or changes.removed or changes.allowed_ids) and (
        receivers := list(Receiver.objects.filter(is_active=True))
    ):
        _create_deliveries(changes, receivers)
    if entry_ids := {*changes.entries, *changes.removed}:
        for listener in _entry_listeners:
            listener(entry_ids)


def publish_event(event: Event, subject: str, data: dict[str, Any], plate: str = "") -> None:
    """Creates the deliveries of an event that has no camera or list. Those of one `subject` are sent in order."""
    for receiver in Receiver.objects.filter(is_active=True):
        if receiver.wants_event(event):
            delivery = Delivery(receiver=receiver, event=event, subject=subject, plate=plate, data=data)
            delivery.set_expiry()
            delivery.save()


def record_entry_change(entry: Entry, before: EntrySnapshot | None) -> None:
    """Call it after saving a change to the API form of `entry`. `before` is None for a new entry."""
    with collect_events() as changes:
        changes.entries.setdefault(entry.pk, before)


def record_entry_update(entry: Entry) -> None:
    """Like `record_entry_change`, for a change that leaves the plate, the state and the camera as they were."""
    record_entry_change(entry, EntrySnapshot.from_entry(entry))


def record_entry_removal(entry: Entry, merged_into_id: int | None = None) -> None:
    """Call it before deleting `entry`, while it has a primary key."""
    with collect_events() as changes:
        changes.removed[entry.pk] = copy(entry)
        if merged_into_id:
            changes.merged[entry.pk] = merged_into_id


def record_match_changes(raised: list[Match], withdrawn: list[Match]) -> None:
    with collect_events() as changes:
        changes.raised_match_ids |= {match.pk for match in raised}
        changes.withdrawn |= {match.pk: match for match in withdrawn if match.pk not in changes.raised_match_ids}


def record_live_decision(entry: Entry, decided_at: datetime, *, opens_barrier: bool) -> None:
    """Makes the lateness of the entry's events count from `decided_at`. `opens_barrier` emits `match.allow`."""
    with collect_events() as changes:
        changes.decision_times[entry.pk] = decided_at
        if opens_barrier:
            changes.allowed_ids.add(entry.pk)


def _build_match_event(event: Event, entry: Entry, payload: Any, match: Match | None) -> _PendingEvent:
    from recognition.webhooks.serializers import MatchSerializer

    return _PendingEvent(event, entry, {"entry": payload, "match": match and MatchSerializer(match).data}, match)


def _build_events(changes: _ChangeSet) -> Iterator[_PendingEvent]:
    from recognition.webhooks.serializers import EntrySerializer  # deferred, as every command imports this module

    entries = Entry.objects.prefetch_row_data().in_bulk({*changes.entries, *changes.allowed_ids})
    payloads = {pk: EntrySerializer(entry).data for pk, entry in entries.items()}
    for pk, entry in entries.items():  # matches first: barriers are latency-sensitive
        if pk in changes.allowed_ids:
            # A guard or a rule may allow a vehicle that is on no allow list.
            allow_matches: list[Match | None] = [match for match in entry.current_matches if not match.is_watch]
            for allow_match in allow_matches or [None]:
                yield _build_match_event(Event.MATCH_ALLOW, entry, payloads[pk], allow_match)
        for match in entry.current_matches:
            if match.is_watch and match.pk in changes.raised_match_ids and not changes.is_retroactive:
                yield _build_match_event(Event.MATCH_WATCH, entry, payloads[pk], match)
    for match in changes.withdrawn.values():
        if (pk := match.entry_id) in entries:
            yield _build_match_event(Event.MATCH_WITHDRAWN, entries[pk], payloads[pk], match)
    for pk, before in changes.entries.items():
        if pk not in entries:
            continue
        entry, data = entries[pk], {"entry": payloads[pk]}
        if not before:
            yield _PendingEvent(Event.ENTRY_CREATED, entry, data)
        elif (before.plate, before.state) == (entry.text, entry.state):
            yield _PendingEvent(Event.ENTRY_UPDATED, entry, data)
        else:
            previous = {"plate": before.plate, "state": before.state}
            yield _PendingEvent(Event.ENTRY_CORRECTED, entry, data | {"previous": previous})
    for pk, entry in changes.removed.items():
        if pk not in entries and changes.entries.get(pk, True):  # else it was never published, or exists again
            removal = {"entry": {"id": pk, "plate": entry.text}, "merged_into": changes.merged.get(pk)}
            yield _PendingEvent(Event.ENTRY_REMOVED, entry, removal)


def _create_deliveries(changes: _ChangeSet, receivers: list[Receiver]) -> None:
    prefetch_related_objects(receivers, "cameras", "lists")
    deliveries, allowed_pairs = [], set()
    for event, entry, data, match in _build_events(changes):
        before = None if event.startswith("match.") else changes.entries.get(entry.pk)
        camera_ids = {entry.camera_id, before.camera_id if before else entry.camera_id}  # a moved entry has two
        live_at = None if changes.is_retroactive else changes.decision_times.get(entry.pk, entry.live_at)
        for receiver in receivers:
            if not any(receiver.is_subscribed(event, pk, match.plate_list_id if match else None) for pk in camera_ids):
                continue
            if event == Event.MATCH_ALLOW:  # once for each receiver, however many lists have the plate
                if (receiver.pk, entry.pk) in allowed_pairs:
                    continue
                allowed_pairs.add((receiver.pk, entry.pk))
            subject = (
                f"match {match.pk}" if match else f"{'entry' if event.startswith('entry.') else 'gate'} {entry.pk}"
            )
            delivery = Delivery(receiver=receiver, event=event, subject=subject, plate=entry.text, data=data)
            delivery.seen_at = delivery.expires_at = min(timezone.now(), live_at or entry.last_seen_at)
            if live_at:
                delivery.set_expiry()
            deliveries.append(delivery)
    Delivery.objects.bulk_create(deliveries)
