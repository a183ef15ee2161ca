"""The review queue, ordered by urgency. An entry is queued once, regardless of its photo count."""

from datetime import timedelta
from enum import IntEnum

from django.db.models import QuerySet
from django.utils import timezone
from rapidfuzz.distance import Levenshtein

from recognition.accounts.models import User
from recognition.models import Entry, Reading, Sighting
from recognition.register.matching import find_possible_watched_keys

RESERVATION_DURATION = timedelta(minutes=2)  # a reserved reading sorts last for other reviewers
MIN_DISPUTED_WEIGHT_RATIO = 0.02  # of the candidates' total confidence


class Urgency(IntEnum):
    NONE = 0
    EXTRA = 1
    NO_PLATE = 2
    NO_VEHICLE = 3
    UNREADABLE = 4
    SPOT_CHECK = 5
    DOUBTFUL = 6
    WATCHED = 7


def _set_urgency(reading: Reading, urgency: Urgency) -> None:
    if reading.urgency != urgency:
        reading.urgency = urgency
        reading.save(update_fields=["urgency"])


def dequeue_entry(entry: Entry) -> None:
    """Dequeues the readings of `entry`, except spot checks."""
    entry.readings.filter(urgency__gt=0, is_spot_check=False).update(urgency=Urgency.NONE)


def queue_entry(best: Sighting, has_matches: bool) -> None:
    """Queues the reading of `best`, the best photographed sighting of an unconfirmed entry."""
    if best.text:
        urgency = Urgency.WATCHED if has_matches else Urgency.DOUBTFUL
    else:
        urgency = Urgency.NO_PLATE if best.box == best.vehicle_box else Urgency.UNREADABLE
    Reading.objects.filter(pk=best.reading_id or 0).update(urgency=urgency)


def update_ungrouped_urgency(reading: Reading) -> None:
    """Sets the urgency of a reading that has no entry. Vehicles without a plate box would flood the queue."""
    if reading.verdict_id or not reading.box:
        _set_urgency(reading, Urgency.NONE)
    elif find_possible_watched_keys(reading.key):
        _set_urgency(reading, Urgency.WATCHED)
    else:
        _set_urgency(reading, Urgency.NO_VEHICLE if reading.part == Reading.Part.LOOSE else Urgency.EXTRA)


def queue_spot_check(reading: Reading) -> None:
    reading.is_spot_check, reading.urgency = True, Urgency.SPOT_CHECK
    reading.save(update_fields=["is_spot_check", "urgency"])


def queue_disputed_readings(readings: list[Reading]) -> None:
    """Queues accepted `readings` for which a reread gave another text."""
    Reading.objects.filter(pk__in=[item.pk for item in readings], urgency=Urgency.NONE).update(urgency=Urgency.DOUBTFUL)


def get_pending_readings() -> QuerySet[Reading]:
    return Reading.objects.filter(urgency__gt=0).order_by("-urgency", "-id")


def reserve_readings(user: User, count: int, readings: QuerySet[Reading]) -> list[Reading]:
    """Reserves up to `count` of `readings` for `user`, preferring those that no other reviewer has reserved."""
    now = timezone.now()
    reservations = readings.values_list("pk", "held_by", "held_at")[: count * 10]
    unreserved_first = sorted(
        reservations, key=lambda row: bool(row[2] and row[1] != user.pk and row[2] > now - RESERVATION_DURATION)
    )
    ids = [pk for pk, *_reservation in unreserved_first[:count]]
    Reading.objects.filter(pk__in=ids).update(held_by=user, held_at=now)
    readings_by_id = Reading.objects.select_related("photo__camera", "verdict__by", "entry").in_bulk(ids)
    return [readings_by_id[pk] for pk in ids if pk in readings_by_id]


def mark_disputed_characters(reading: Reading) -> list[tuple[str, bool]]:
    """Returns (character, is_disputed) for each character of the model's text, based on the other candidates."""
    text = reading.model_text
    disputed = [0.0] * len(text)
    total = sum(confidence for _other, confidence in reading.candidates)
    for other, confidence in reading.candidates if text and total else []:
        for index in {min(edit.src_pos, len(text) - 1) for edit in Levenshtein.editops(text, other)}:
            disputed[index] += confidence / total
    return [
        (character, weight_ratio >= MIN_DISPUTED_WEIGHT_RATIO)
        for character, weight_ratio in zip(text, disputed, strict=True)
    ]
