"""What people state about entries. Each function stores an observation, audits it, and derives entries again.

Each takes the entries lock, and raises ValidationError if the statement does not apply or the entry no longer exists.
"""

from collections.abc import Iterator
from collections.abc import Set as AbstractSet
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from recognition.accounts import audit
from recognition.accounts.models import User
from recognition.accounts.roles import Permission
from recognition.entries import derivation, linking, sightings
from recognition.entries.entry_updates import Cause
from recognition.models import Camera, Entry, Observation, Sighting, SiteSettings
from recognition.webhooks import events

Kind = Observation.Kind
CLOSURE_BATCH_SIZE = 200  # the lock is released between batches


def create_observation(kind: str, sighting: Sighting, other: Sighting | None = None, **fields: Any) -> Observation:
    """Saves an observation without deriving entries. A merge is stored on the later of its two sightings."""
    subjects = sorted(filter(None, (sighting, other)), key=lambda subject: subject.position, reverse=True)
    Sighting.objects.filter(pk__in=[subject.pk for subject in subjects]).update(has_observations=True)
    return Observation.objects.create(kind=kind, sighting=subjects[0], other=subjects[1] if other else None, **fields)


def list_observations(entry: Entry) -> QuerySet[Observation]:
    """Returns the observations of `entry`, undone ones included, oldest first."""
    return Observation.objects.filter(sighting__entry=entry).select_related("by", "camera").order_by("pk")


@contextmanager
def lock_entry(pk: int) -> Iterator[Entry]:
    """Yields the current row of entry `pk`, with its sightings, in a transaction that holds the entries lock."""
    with transaction.atomic(), events.collect_events():
        SiteSettings.lock_entries()
        if not (entry := Entry.objects.filter(pk=pk).first()):
            raise ValidationError(_("That entry has just been merged with another, or deleted. Find it in History."))
        sightings.ensure_sightings(entry)
        yield entry


def get_last_sighting(entry: Entry) -> Sighting:
    return entry.sightings.latest("at", "id")


def _get_origin_sighting(entry: Entry) -> Sighting:
    """Returns the sighting that keeps the entry's id through any split."""
    return entry.sightings.get(**{"pk": entry.anchors["origin"]} if entry.anchors else {"created_entry_id": entry.pk})


def record_change(user: User, entry: Entry, description: str) -> None:
    audit.record_action(user, audit.Action.CORRECTION, f"Entry {entry.pk} ({entry.text or 'no text'}): {description}")


def _apply_observation(observation: Observation, cause: Cause = Cause.REVISION) -> Entry | None:
    """Derives entries after `observation` was stored or undone. Returns the entry of its sighting."""
    sighting, relinked_ids = observation.sighting, set[int]()
    if observation.kind in {Kind.SPLIT, Kind.WITHDRAWAL}:
        is_stated = sighting.observations.filter(kind=observation.kind, undone_at=None).exists()
        changes = {"is_split": is_stated} if observation.kind == Kind.SPLIT else {"is_active": not is_stated}
        Sighting.objects.filter(pk=sighting.pk).update(**changes)
        relinked_ids = linking.update_links([sighting])
    changed = [sighting, *filter(None, [observation.other])]
    return derivation.derive_entries(changed, cause, relinked_ids).get(sighting.pk)


def _may_revoke(author: User | None, user: User, permissions: AbstractSet[Permission] | None) -> bool:
    """`permissions` are an API key's, if the user's own do not apply."""
    return author == user or Permission.REVIEW in (user.permissions if permissions is None else permissions)


def add_note(pk: int, note: str, user: User) -> Entry:
    with lock_entry(pk) as entry:
        record_change(user, entry, f"added the note “{note}”")
        return (
            _apply_observation(create_observation(Kind.NOTE, _get_origin_sighting(entry), by=user, note=note)) or entry
        )


def correct_vehicle(pk: int, vehicle_type: str, colour: str, user: User) -> Entry:
    """Sets the type and the colour. An empty value states nothing, nor does the current one unless it is flagged."""
    with lock_entry(pk) as entry:
        pairs = {
            "type": (vehicle_type, None if entry.has_type_mismatch else entry.vehicle_type),
            "colour": (colour, entry.vehicle_colour),
        }
        if not (details := {name: value for name, (value, current) in pairs.items() if value and value != current}):
            return entry
        record_change(user, entry, f"set {audit.format_fields(details)}")
        observation = create_observation(Kind.VEHICLE, _get_origin_sighting(entry), by=user, details=details)
        return _apply_observation(observation) or entry


def move_entry(pk: int, camera: Camera, direction: str, is_foreground: bool, user: User) -> Entry:
    """Gives the entry another gate or direction. An empty `direction` means that of `camera`."""
    details = {"direction": direction or camera.direction, "is_foreground": is_foreground}
    with lock_entry(pk) as entry:
        record_change(user, entry, f"moved from {entry.camera} to {camera}, {audit.format_fields(details)}")
        observation = create_observation(Kind.MOVE, get_last_sighting(entry), by=user, camera=camera, details=details)
        return _apply_observation(observation) or entry


def decide_entry(pk: int, outcome: str, user: User, expected_key: str | None = None) -> Entry:
    """Records a guard's allow or deny. `expected_key` is the plate that the guard saw, if it must still be current."""
    with lock_entry(pk) as entry:
        if expected_key not in {None, entry.key}:
            raise ValidationError(
                _("The plate has just been read as %s. Check it, and decide again.") % (entry.text or "?")
            )
        record_change(user, entry, f"decided {outcome}, in place of {entry.decision} ({entry.reason})")
        details = {"outcome": outcome, "key": entry.key}
        observation = create_observation(Kind.DECISION, _get_origin_sighting(entry), by=user, details=details)
        return _apply_observation(observation, Cause.COMMAND) or entry


def merge_entries(pk: int, other_pk: int, user: User) -> Entry:
    with lock_entry(pk) as entry, lock_entry(other_pk) as other:
        if pk == other_pk or Entry.State.DISMISSED in {entry.state, other.state}:
            raise ValidationError(_("Choose two different entries that are not dismissed."))
        if entry.camera_id != other.camera_id:
            raise ValidationError(_("These entries are at different gates. Move one of them first."))
        record_change(user, entry, f"merged with entry {other.pk} ({other.text or 'no text'})")
        merge = create_observation(Kind.MERGE, get_last_sighting(entry), get_last_sighting(other), by=user)
        return _apply_observation(merge) or entry


def split_entry(pk: int, reading_id: int, user: User) -> Entry:
    """Makes a reading, and the later ones that continue it, a separate entry. Returns that entry."""
    with lock_entry(pk) as entry:
        sighting = entry.sightings.filter(reading=reading_id).first()
        if not sighting or not entry.sightings.filter_before(sighting.position).exclude(rank=0).exists():
            raise ValidationError(_("Choose one of this entry's photos, other than its first."))
        record_change(user, entry, f"split at reading {reading_id}")
        for merge in list_observations(entry).filter(kind=Kind.MERGE, undone_at=None):
            if merge.other and merge.other.position < sighting.position <= merge.sighting.position:
                _mark_undone(merge)
                _apply_observation(merge)
        return _apply_observation(create_observation(Kind.SPLIT, sighting, by=user)) or entry


def withdraw_typed_plate(pk: int, user: User, permissions: AbstractSet[Permission] | None = None) -> Entry:
    """Withdraws the entry's typed plate. Raises PermissionDenied unless `user` typed it or may review."""
    with lock_entry(pk) as entry:
        if not _may_revoke(entry.typed_by, user, permissions):
            raise PermissionDenied(_("Only a reviewer, or whoever typed an entry, may withdraw it."))
        if not entry.typed_text:
            return entry
        record_change(user, entry, f"withdrew the typed plate {entry.typed_text}")
        # A form that was sent twice stored the plate twice.
        for typed in entry.sightings.filter(typed_by=entry.typed_by_id or 0, text=entry.typed_text, is_active=True):
            _apply_observation(create_observation(Kind.WITHDRAWAL, typed, by=user))
        return Entry.objects.filter(pk=pk).first() or entry


def close_visits(entries: QuerySet[Entry], user: User) -> int:
    """Closes the open visits among `entries`, and returns their count. A later exit photo still sets the duration."""
    closed_count = 0
    while True:
        with transaction.atomic(), events.collect_events():
            SiteSettings.lock_entries()
            if not (batch := list(entries.filter(inside=True).order_by()[:CLOSURE_BATCH_SIZE])):
                return closed_count
            now = timezone.now()
            # A closure changes only these columns, so it needs no derivation. A fixed entry stores it in them alone.
            for entry in batch:
                if entry.anchors is not None:
                    closure = create_observation(Kind.CLOSURE, _get_origin_sighting(entry), by=user, at=now)
                    if entry.anchors:
                        entry.anchors["observed"] = sorted({*entry.anchors["observed"], closure.sighting_id})
                entry.inside, entry.closed_at, entry.closed_by = False, now, user
                entry.save(update_fields=["inside", "closed_at", "closed_by", "anchors"])
                events.record_entry_update(entry)
            closed = ", ".join(f"{entry.pk} ({entry.text})" for entry in batch)
            audit.record_action(user, audit.Action.CORRECTION, f"Closed the visits of entries {closed}")
        closed_count += len(batch)


def _mark_undone(observation: Observation) -> None:
    observation.undone_at = timezone.now()
    observation.save(update_fields=["undone_at"])


def reopen_visit(pk: int, user: User) -> Entry:
    with lock_entry(pk) as entry:
        record_change(user, entry, "reopened the visit")
        for closure in list_observations(entry).filter(kind=Kind.CLOSURE, undone_at=None):
            _mark_undone(closure)
            entry = _apply_observation(closure) or entry
        return entry


def undo_observation(
    pk: int, observation_id: int, user: User, permissions: AbstractSet[Permission] | None = None
) -> Entry:
    """Undoes an observation of entry `pk`. Raises PermissionDenied unless `user` made it or may review."""
    with lock_entry(pk) as entry:
        if not (observation := list_observations(entry).filter(pk=observation_id, undone_at=None).first()):
            raise ValidationError(_("That change has already been undone."))
        if not _may_revoke(observation.by, user, permissions):
            raise PermissionDenied(_("Only a reviewer, or whoever made a change, may undo it."))
        record_change(user, entry, f"undid observation {observation.pk} ({observation.kind})")
        _mark_undone(observation)
        return _apply_observation(observation) or entry
