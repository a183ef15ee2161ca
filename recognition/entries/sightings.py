"""Builds sightings from readings, from typed plates, and from fixed entries."""

from datetime import datetime, timedelta

from django.utils import timezone

from recognition.accounts.models import User
from recognition.engine.results import FORMAT_DOUBTS
from recognition.models import Camera, Entry, Observation, Reading, Sighting, Verdict
from recognition.plate_text import compute_plate_key
from recognition.register.matching import find_possible_watched_keys

MAX_LIVE_AGE = timedelta(minutes=2)  # of a claimed time: allows for a slow upload and a drifting clock
# How long a vehicle is assumed to wait after a sighting. A tracker reports a vehicle once, and then its departure.
MAX_WAIT, MAX_TRACKED_WAIT = timedelta(minutes=5), timedelta(minutes=15)

Rank = Sighting.Rank


def is_entry_justified(reading: Reading) -> bool:
    if reading.verdict and reading.is_confident:
        return True
    return reading.part == Reading.Part.MAIN or (reading.part == Reading.Part.BACKGROUND and bool(reading.box))


def _grade_reading(reading: Reading) -> tuple[str, int, float]:
    """Returns the state, rank and score of `reading`. Among verdicts of one rank, the latest has the highest score."""
    if not reading.model_text:
        rank, score = Rank.NO_TEXT, bool(reading.box) + reading.confidence
    elif not reading.doubt:
        rank, score = Rank.ACCEPTED, reading.confidence
    elif reading.doubt in FORMAT_DOUBTS:  # a longer text is more complete
        rank, score = Rank.FORMAT_DOUBT, len(reading.model_text) + reading.confidence
    else:
        rank, score = Rank.DOUBTFUL, reading.confidence
    if not (verdict := reading.verdict):
        return Entry.State.ACCEPTED if rank == Rank.ACCEPTED else Entry.State.UNCONFIRMED, rank, score
    if verdict.outcome == Verdict.Outcome.PLATE:
        return Entry.State.CONFIRMED, Rank.CONFIRMED, verdict.at.timestamp()
    if verdict.outcome == Verdict.Outcome.NOT_A_PLATE:
        return Entry.State.DISMISSED, Rank.DISMISSED, verdict.at.timestamp()
    return Entry.State.UNREADABLE, rank + 1, verdict.at.timestamp()  # overrides only reads that are no clearer


def copy_reading(reading: Reading, sighting: Sighting) -> None:
    """Sets the fields of `sighting` that a verdict or a reread can change. Does not save it."""
    sighting.state, sighting.rank, sighting.score = _grade_reading(reading)
    sighting.text, sighting.read_key = reading.text, compute_plate_key(reading.model_text)
    sighting.key = reading.key or sighting.read_key
    sighting.watched_keys = [] if sighting.is_confident else sorted(find_possible_watched_keys(sighting.key))
    sighting.box, sighting.vehicle_box, sighting.look = list(reading.subject_box), reading.vehicle_box, reading.look
    sighting.vehicle_type, sighting.vehicle_colour = reading.vehicle_type, reading.vehicle_colour
    if not sighting.is_fixed:
        sighting.is_active = is_entry_justified(reading)
        sighting.is_foreground = reading.part != Reading.Part.BACKGROUND


def build_reading_sighting(reading: Reading) -> Sighting:
    photo = reading.photo
    sighting = Sighting(
        reading=reading, camera=photo.camera, direction=photo.camera.direction, at=reading.at, source_photo_id=photo.pk
    )
    if photo.live_at:
        sighting.live_at = photo.live_at
        sighting.live_until = photo.live_at + (MAX_WAIT if photo.votes is None else MAX_TRACKED_WAIT)
    copy_reading(reading, sighting)
    return sighting


def build_typed_sighting(camera: Camera, direction: str, text: str, at: datetime, user: User | None) -> Sighting:
    key = compute_plate_key(text)
    sighting = Sighting(camera=camera, direction=direction, at=at, typed_by=user, text=text, key=key, read_key=key)
    sighting.state, sighting.rank, sighting.score = Entry.State.CONFIRMED, Rank.CONFIRMED, timezone.now().timestamp()
    return sighting


def _build_fixed_sightings(entry: Entry) -> list[Sighting]:
    """Returns sightings from which `entry` is derived as it is stored."""
    members = [*map(build_reading_sighting, entry.readings.select_related("photo__camera", "verdict"))]
    for member in members:
        member.is_active = member.is_foreground = True
    if entry.typed_text:
        members.append(build_typed_sighting(entry.camera, entry.direction, entry.typed_text, entry.at, entry.typed_by))
        members[-1].score = 0  # a verdict overrode typed text
    # These keep the entry's times, and its text if the photo that gave it has expired.
    keeps_text = not (entry.best_id or entry.typed_text)
    ranks: dict[str, int] = {Entry.State.CONFIRMED: Rank.CONFIRMED, Entry.State.DISMISSED: Rank.DISMISSED}
    rank = ranks.get(entry.state, Rank.ACCEPTED + 1) if keeps_text else Rank.PLACEHOLDER
    text, key = (entry.text, entry.key) if keeps_text else ("", "")
    for at in {entry.at, entry.last_seen_at}:
        members.append(Sighting(at=at, text=text, key=key, read_key=key, state=entry.state, rank=rank))
    return sorted(members, key=lambda member: member.at)


def ensure_sightings(entry: Entry) -> None:
    """Stores the sightings and observations of a fixed entry, so that a person can amend it. Requires the lock.

    Doing this on demand keeps an upgrade's duration independent of the history's length.
    """
    if entry.anchors is not None or entry.sightings.exists():
        return
    members = _build_fixed_sightings(entry)
    for previous, member in zip([None, *members], members, strict=False):
        member.camera, member.direction, member.entry, member.is_fixed = entry.camera, entry.direction, entry, True
        member.links, member.created_entry_id = ([previous.pk], None) if previous else ([], entry.pk)
        member.has_observations = not previous
        member.save()
    if entry.note:
        members[0].observations.create(kind=Observation.Kind.NOTE, note=entry.note, by=entry.typed_by, at=entry.at)
    if entry.closed_at:
        members[0].observations.create(kind=Observation.Kind.CLOSURE, by=entry.closed_by, at=entry.closed_at)
    entry.anchors = {}  # incomplete anchors make the next derivation load the whole passage
    entry.save(update_fields=["anchors"])
