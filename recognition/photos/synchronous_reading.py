"""Reads a gate photo within its HTTP request, for clients that need the plates in the response.

No job is created: if the process exits, the client receives no response and retries.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

from recognition import jobs, registry
from recognition.engine.image import Picture
from recognition.engine.regions import Regions
from recognition.engine.runtime import MAX_THREADS, count_usable_cores
from recognition.entries import grouping
from recognition.models import Camera, Photo, Reading, SiteSettings
from recognition.models.photo import Purpose
from recognition.photos import ingestion, liveness, processing, thumbnails
from recognition.photos.original_files import OriginalFile

MAX_CONCURRENT_READS = min(count_usable_cores(), MAX_THREADS)  # more would use memory without adding throughput
SLOT_TIMEOUT_SECONDS = 10  # seconds

_read_slots = threading.Semaphore(MAX_CONCURRENT_READS)
_disk_executor = ThreadPoolExecutor(MAX_CONCURRENT_READS, "disk")


class ReaderBusyError(Exception):
    """No read slot became free within SLOT_TIMEOUT_SECONDS."""


@contextmanager
def _acquire_read_slot() -> Iterator[None]:
    if not _read_slots.acquire(timeout=SLOT_TIMEOUT_SECONDS):
        raise ReaderBusyError
    try:
        yield
    finally:
        _read_slots.release()


def _store_photo(photo: Photo, readings: list[Reading]) -> tuple[Photo, list[Reading]]:
    SiteSettings.lock_entries()
    existing = Photo.objects.filter(sha256=photo.sha256, camera=photo.camera, purpose=photo.purpose).first()
    if not existing:
        photo.save()
        grouping.record_readings(Reading.objects.bulk_create(readings))
        return photo, readings
    if existing.status == Photo.Status.DONE:
        return existing, list(existing.readings.select_related("verdict"))
    jobs.retry_photo(existing)  # it was also uploaded asynchronously, so a worker stores its readings
    existing.width, existing.height, existing.camera_rotation = photo.width, photo.height, photo.camera_rotation
    return existing, readings


def read_photo_synchronously(
    data: bytes, name: str, camera: str, captured_at: datetime | None, regions: Regions | None = None
) -> tuple[Photo, list[Reading]]:
    """Returns the stored photo and its readings, best first.

    `regions` overrides the site's expected regions. An invalid image or a ReaderBusyError stores nothing.
    """
    picture = Picture(data)
    photo = Photo(
        purpose=Purpose.GATE, status=Photo.Status.DONE, **ingestion.build_photo_fields(picture, name, captured_at)
    )
    with _acquire_read_slot():
        picture.frame  # noqa: B018  # decodes it, or refuses it
        original_future = _disk_executor.submit(OriginalFile.store_bytes, data, picture)
        photo.camera = Camera.objects.get_or_create_by_name(camera)
        photo.camera_rotation, photo.live_at = photo.camera.rotation, liveness.find_live_time(photo)
        picture = picture.rotate_clockwise(photo.rotation)
        engine = registry.get_engine()
        readings = processing.compute_readings(photo, picture, replace(engine, regions=regions or engine.regions))
        original = original_future.result()
        photo.sha256, photo.file = original.sha256, original.path
        # Concurrent with the transaction, to reduce latency. Missing thumbnails are regenerated on demand.
        thumbnails_future = _disk_executor.submit(thumbnails.write_thumbnails, photo, picture, readings)
        with original.prevent_deletion():
            stored = _store_photo(photo, readings)
        thumbnails_future.result()
    return stored
