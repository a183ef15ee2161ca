"""Stores a passage as a photo of its best frame, a reading with the consensus text, and an entry."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from recognition.engine.image import Picture
from recognition.engine.results import Doubt, EngineResult
from recognition.entries import grouping
from recognition.models import Camera, Photo, Reading, SiteSettings, Video
from recognition.models.photo import Purpose
from recognition.photos import thumbnails
from recognition.photos.original_files import OriginalFile
from recognition.photos.processing import build_readings
from recognition.video.passages import Passage

JPEG_QUALITY = 90


def _insert_jpeg_comment(jpeg: bytes, comment: bytes) -> bytes:
    """Inserts a COM segment after the first segment, because the JFIF header must come first."""
    end = 4 + int.from_bytes(jpeg[4:6])
    return jpeg[:end] + b"\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment + jpeg[end:]


@dataclass(frozen=True)
class Capture:
    """A passage with its frame encoded as a JPEG, which is small enough to queue in memory."""

    track_id: int
    captured_at: datetime
    jpeg: bytes
    result: EngineResult
    vote_count: int
    version: str
    is_foreground: bool

    @classmethod
    def from_passage(cls, passage: Passage, captured_at: datetime) -> "Capture":
        picture, result = passage.frame.load_picture(), passage.result
        # The embedded time and box make the file's hash unique to this passage, even if two share a frame.
        boxes = [plate.box for plate in result.plates] + [vehicle.box for vehicle in result.vehicles]
        jpeg = picture.encode_jpeg(picture.frame, max(picture.frame.round_edges()), JPEG_QUALITY)
        jpeg = _insert_jpeg_comment(jpeg, f"{captured_at.isoformat()} {boxes[0].round_edges()}".encode())
        return cls(
            passage.track_id, captured_at, jpeg, result, passage.vote_count, passage.version, passage.is_foreground
        )


def store_capture(
    capture: Capture, camera: Camera, video: Video | None = None, corrected_reading_id: int | None = None
) -> int | None:
    """Stores `capture` idempotently and returns its reading's id.

    `corrected_reading_id` is an earlier reading of the same passage, which this one supersedes.
    """
    picture = Picture(capture.jpeg)
    original = OriginalFile.store_bytes(capture.jpeg, picture)
    photo = Photo(
        file=original.path,
        name=f"{video.name[:200] if video else camera} {timezone.localtime(capture.captured_at):%Y-%m-%d %H:%M:%S}",
        sha256=original.sha256,
        camera=camera,
        camera_rotation=camera.rotation,
        captured_at=capture.captured_at,
        time_source=Photo.TimeSource.VIDEO if video else Photo.TimeSource.RECEIPT,
        live_at=None if video else capture.captured_at,
        status=Photo.Status.DONE,
        width=int(picture.frame.width),
        height=int(picture.frame.height),
        votes=capture.vote_count,
        video=video,
    )
    [reading] = build_readings(photo, picture, capture.result, capture.version)
    if reading.doubt == Doubt.SECOND_PLATE:
        reading.part = Reading.Part.EXTRA
    elif reading.part == Reading.Part.MAIN and not capture.is_foreground:
        reading.part = Reading.Part.BACKGROUND
    thumbnails.write_thumbnails(photo, picture, [reading])
    with original.prevent_deletion():
        SiteSettings.lock_entries()
        if stored := Photo.objects.filter(sha256=original.sha256, camera=camera, purpose=Purpose.GATE).first():
            return stored.readings.values_list("pk", flat=True).first()
        photo.save()
        reading.save()
        grouping.record_readings([reading], Reading.objects.filter(pk=corrected_reading_id or 0).first())
    return reading.pk
