"""Typed plates: entries without a photo, and a guard's corrections."""

from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from recognition.accounts.models import User
from recognition.entries import derivation, linking, observations, sightings
from recognition.entries.entry_updates import Cause
from recognition.entries.passage_matching import MAX_PASSAGE_GAP, are_keys_similar
from recognition.models import Camera, Entry, Observation, Sighting, SiteSettings
from recognition.models.photo import MAX_CLOCK_LEAD, MIN_CAPTURE_TIME
from recognition.plate_text import compute_plate_key

MAX_COMPARED_ENTRIES = 100


def validate_passage_time(requested_time: datetime | None) -> datetime:
    """Returns `requested_time`, or the current time if it is None. Raises ValidationError if it is out of range."""
    at = requested_time or timezone.now()
    if at > timezone.now() + MAX_CLOCK_LEAD:
        raise ValidationError(_("That time has not come yet."))
    if at < MIN_CAPTURE_TIME:
        raise ValidationError(_("That time is too long ago. Check the year."))
    return at


def ensure_default_camera() -> Camera | None:
    """Returns the site's only camera, creating one if there is none.

    Returns None if there are several: the camera determines the entry's direction, so the user must select it.
    """
    cameras = list(Camera.objects.all()[:2]) or [Camera.objects.get_or_create_by_name(_("Main gate"))]
    return cameras[0] if len(cameras) == 1 else None


def find_similar_entries(camera: Camera, text: str, at: datetime) -> list[Entry]:
    """Returns the doubtful or unread entries near `at` that may be the vehicle with the plate `text`, newest first."""
    key = compute_plate_key(text)
    nearby = Entry.objects.filter(camera=camera, at__range=(at - MAX_PASSAGE_GAP, at + MAX_PASSAGE_GAP))
    entries = list(nearby.exclude_dismissed().order_newest_first().prefetch_row_data()[:MAX_COMPARED_ENTRIES])
    if any(entry.key == key for entry in entries):
        return []
    return [
        entry
        for entry in entries
        if entry.state != Entry.State.CONFIRMED
        and (are_keys_similar(key, entry.key) if entry.key else entry.is_foreground)
    ]


def _store_typed_sighting(sighting: Sighting, note: str, cause: Cause, same_as: Sighting | None = None) -> Entry:
    sighting.save()
    if note:
        observations.create_observation(Observation.Kind.NOTE, sighting, by=sighting.typed_by, note=note)
    if same_as:
        observations.create_observation(Observation.Kind.MERGE, sighting, same_as, by=sighting.typed_by)
    changed = [sighting, *filter(None, [same_as])]
    return derivation.derive_entries(changed, cause, linking.update_links([sighting]))[sighting.pk]


@transaction.atomic
def create_entry(
    camera: Camera, direction: str, text: str, at: datetime, user: User, note: str = "", same_as: int | None = None
) -> Entry:
    """Records a typed plate. An empty `direction` means the camera's.

    It joins a camera's entry only if the texts are equal, or if `same_as` is that entry's id.
    """
    SiteSettings.lock_entries()
    sighting, now = (
        sightings.build_typed_sighting(camera, direction or camera.direction, text, at, user),
        timezone.now(),
    )
    if now - at <= sightings.MAX_LIVE_AGE:
        sighting.live_at = min(at, now)
        sighting.live_until = sighting.live_at + sightings.MAX_WAIT
    if not same_as:
        return _store_typed_sighting(sighting, note, Cause.ARRIVAL)
    with observations.lock_entry(same_as) as entry:
        if entry.camera_id != camera.pk or entry.state == Entry.State.DISMISSED:
            raise ValidationError(_("That entry is at another gate, or is dismissed."))
        observations.record_change(user, entry, f"corrected to {text}")
        sighting.read_key = entry.key
        return _store_typed_sighting(sighting, note, Cause.ARRIVAL, observations.get_last_sighting(entry))


def correct_plate(pk: int, text: str, user: User) -> Entry:
    """Types `text` over the plate of entry `pk`. Unlike a verdict, it needs no photo and is not training data."""
    with observations.lock_entry(pk) as entry:
        if entry.state == Entry.State.DISMISSED:
            raise ValidationError(_("This entry is dismissed. Type a new one."))
        last = observations.get_last_sighting(entry)
        sighting = sightings.build_typed_sighting(last.camera, last.direction, text, last.at, user)
        sighting.read_key, sighting.is_foreground, sighting.is_fixed = entry.key, entry.is_foreground, last.is_fixed
        observations.record_change(user, entry, f"corrected to {text}")
        return _store_typed_sighting(sighting, "", Cause.JUDGEMENT, last)
