"""Records readings and a tracker's reports as sightings and observations, and derives their entries."""

import random
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import Signal
from django.utils import timezone

from recognition.engine.results import FORMAT_DOUBTS, Doubt
from recognition.entries import derivation, linking, observations, review_queue, sightings
from recognition.entries.entry_updates import Cause
from recognition.models import Entry, Observation, Reading, Sighting, SiteSettings

sighting_replaced = Signal()  # an erasure deletes `sighting`, and its passage continues as `successor`


def _copy_to_sightings(readings: list[Reading], stored: dict[int, Sighting]) -> list[Sighting]:
    """Saves and returns the sightings of `readings`. `stored` has those that exist, by reading id."""
    changed = []
    for reading in readings:
        if sighting := stored.get(reading.pk):
            sightings.copy_reading(reading, sighting)
        elif sightings.is_entry_justified(reading):
            sighting = sightings.build_reading_sighting(reading)
        else:
            continue
        sighting.save()
        changed.append(sighting)
    return changed


def _set_entries(readings: list[Reading], changed: list[Sighting], entries: dict[int, Entry]) -> None:
    """Sets the entry of each of `readings` in memory, and queues those that have none."""
    entries_by_reading = {sighting.reading_id: entries.get(sighting.pk) for sighting in changed}
    for reading in readings:
        reading.entry = entries_by_reading.get(reading.pk)
        if not reading.entry:
            review_queue.update_ungrouped_urgency(reading)


def _supersede_reading(earlier: Reading, later: Sighting) -> list[Sighting]:
    """Records that a tracker read one vehicle again. Returns the sighting of `earlier`, if it has one."""
    if earlier.doubt in {"", *FORMAT_DOUBTS}:  # it then determines the entry only if a verdict confirms it
        earlier.revise_output(doubt=Doubt.UNSURE)
    stored = Sighting.objects.filter(reading=earlier).first()
    superseded = _copy_to_sightings([earlier], {earlier.pk: stored}) if stored else []
    for sighting in superseded:
        observations.create_observation(Observation.Kind.MERGE, later, other=sighting)
    return superseded


def record_readings(readings: list[Reading], superseded_reading: Reading | None = None) -> None:
    """Groups a gate photo's new readings into entries, and queues those that need review. Requires a transaction.

    `superseded_reading` is a tracker's earlier reading of the photo's one vehicle.
    """
    new = [sightings.build_reading_sighting(item) for item in readings if sightings.is_entry_justified(item)]
    site = SiteSettings.lock_entries()
    relinked_ids = linking.append_sightings(new) if new and not superseded_reading else None
    is_append = relinked_ids is not None
    if relinked_ids is None:
        Sighting.objects.bulk_create(new)
        if superseded_reading and new:
            new += _supersede_reading(superseded_reading, new[0])
        relinked_ids = linking.update_links(new)
    _set_entries(readings, new, derivation.derive_entries(new, Cause.ARRIVAL, relinked_ids, is_append=is_append))
    for reading in readings:
        is_sampled = reading.entry_id and reading.is_confident and random.random() * 100 < site.spot_check_percent
        # Only a passage's first confident read is sampled, or parked vehicles would dominate the sample.
        if is_sampled and not Reading.objects.filter(entry=reading.entry, doubt="").exclude(pk=reading.pk).exists():
            review_queue.queue_spot_check(reading)


def update_readings(readings: list[Reading], cause: Cause) -> None:
    """Derives entries again after the texts or verdicts of `readings` have changed. Requires the entries lock."""
    stored = {sighting.reading_id or 0: sighting for sighting in Sighting.objects.filter(reading__in=readings)}
    previous_keys = {sighting.key for sighting in stored.values()}
    changed = _copy_to_sightings(readings, stored)
    _set_entries(
        readings, changed, derivation.derive_entries(changed, cause, linking.update_links(changed, previous_keys))
    )


def _transfer_to_successor(sighting: Sighting, discarded_ids: list[int]) -> None:
    """Moves the entry's id and the observations about its whole passage from `sighting` to a remaining sighting."""
    remaining = Sighting.objects.filter(entry=sighting.entry_id or 0, is_active=True).exclude(pk__in=discarded_ids)
    if not (successor := remaining.order_by("at", "id").first()):
        return
    own_kinds = Observation.Kind.MERGE, Observation.Kind.SPLIT, Observation.Kind.WITHDRAWAL
    successor.has_observations |= bool(sighting.observations.exclude(kind__in=own_kinds).update(sighting=successor))
    if sighting.created_entry_id == sighting.entry_id:
        successor.created_entry_id, sighting.created_entry_id = sighting.entry_id, None
    successor.save(update_fields=["has_observations", "created_entry_id"])
    sighting_replaced.send(Sighting, sighting=sighting, successor=successor)


def discard_sightings(discarded: QuerySet[Sighting]) -> None:
    """Derives entries without `discarded`, which an erasure then deletes. Requires the entries lock."""
    changed = list(discarded)
    discarded_ids = [sighting.pk for sighting in changed]
    for sighting in changed:
        _transfer_to_successor(sighting, discarded_ids)
        sighting.is_active, sighting.typed_by = False, None  # a withdrawn typed sighting would keep its entry
        sighting.save(update_fields=["is_active", "typed_by", "created_entry_id"])
    for sighting in changed:
        derivation.derive_entries([sighting], Cause.REVISION, linking.update_links([sighting]))


@transaction.atomic
def record_departure(reading_id: int, left_at: datetime | None) -> None:
    """Records that a tracker saw the vehicle of a reading leave. A `left_at` of None undoes that."""
    SiteSettings.lock_entries()
    for sighting in Sighting.objects.filter(reading=reading_id):
        sighting.observations.filter(kind=Observation.Kind.DEPARTURE, undone_at=None).update(undone_at=timezone.now())
        if left_at:
            observations.create_observation(Observation.Kind.DEPARTURE, sighting, at=left_at)
        derivation.derive_entries([sighting], Cause.REVISION)
