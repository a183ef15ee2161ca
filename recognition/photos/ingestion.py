"""Photo ingestion: validates the image, stores the file, resolves the timestamps and queues a job."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.utils import timezone

from recognition import jobs
from recognition.engine.image import Picture
from recognition.models import Camera, Photo
from recognition.models.photo import MIN_CAPTURE_TIME, Purpose
from recognition.photos import liveness
from recognition.photos.original_files import OriginalFile

MAX_FUTURE_OFFSET = timedelta(days=1)


def resolve_timestamps(reported_time: datetime | None, source: str) -> dict[str, Any]:
    """Returns a Photo's time fields. The time of receipt replaces a missing or implausible `reported_time`."""
    now = timezone.now()
    if reported_time and timezone.is_naive(reported_time):
        reported_time = timezone.make_aware(reported_time)
    if reported_time and MIN_CAPTURE_TIME <= reported_time <= now + MAX_FUTURE_OFFSET:
        return {"received_at": now, "captured_at": reported_time, "time_source": source}
    if reported_time:  # years 1 and 9999 overflow in time zone conversion
        reported_time = (
            reported_time
            if 1 < reported_time.year < 9999
            else datetime(min(max(reported_time.year, 2), 9998), 1, 1, tzinfo=UTC)
        )
    return {
        "received_at": now,
        "captured_at": now,
        "time_source": Photo.TimeSource.RECEIPT,
        "rejected_time": reported_time,
    }


def build_photo_fields(
    picture: Picture, name: str, captured_at: datetime | None, time_source: str = Photo.TimeSource.GIVEN
) -> dict[str, Any]:
    """Returns a new Photo's name and time fields. `captured_at` takes precedence over the EXIF time."""
    is_file_time = time_source == Photo.TimeSource.FILE
    clock_time = picture.read_capture_time() if is_file_time or not captured_at else captured_at
    fields = resolve_timestamps(captured_at or clock_time, time_source if captured_at else Photo.TimeSource.EXIF)
    arrived_at = captured_at if captured_at and is_file_time else fields["received_at"]
    return {"name": name[-255:], "clock_lag_seconds": liveness.compute_clock_lag(arrived_at, clock_time), **fields}


def ingest_photo(
    data: bytes,
    name: str,
    camera: str = "",
    purpose: str = Purpose.GATE,
    captured_at: datetime | None = None,
    time_source: str = Photo.TimeSource.GIVEN,
    live: bool = True,
) -> tuple[Photo, bool]:
    """Stores and queues a photo, and returns (photo, is_new). An invalid image raises before anything is stored.

    With `live` false, the photo is never live, whatever its time.
    """
    picture = Picture(data)
    picture.check_integrity()
    original = OriginalFile.store_bytes(data, picture)
    fields = {"file": original.path, **build_photo_fields(picture, name, captured_at, time_source)}
    with original.prevent_deletion():
        source_camera = Camera.objects.get_or_create_by_name(camera)
        fields["camera_rotation"] = source_camera.rotation if purpose == Purpose.GATE else 0
        if live and purpose == Purpose.GATE:
            fields["live_at"] = liveness.find_live_time(Photo(camera=source_camera, **fields))
        photo, is_new = Photo.objects.get_or_create(
            sha256=original.sha256, camera=source_camera, purpose=purpose, defaults=fields
        )
        if is_new:
            jobs.enqueue_photo(photo)
    if photo.status == Photo.Status.FAILED:
        jobs.retry_photo(photo)
    return photo, is_new
