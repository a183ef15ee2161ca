"""Ingests the photos and clips that a camera writes to a directory."""

import hashlib
import logging
import os
import stat
import time
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.utils.translation import gettext as _

from recognition.cameras import videos
from recognition.engine import image
from recognition.models import Feed, Photo, TakenFile
from recognition.photos import ingestion
from recognition.video import limits
from recognition.video.limits import VideoError

# How long a file must be unmodified. Longer for clips, because a partial clip can decode without an error.
PHOTO_DEBOUNCE_SECONDS, CLIP_DEBOUNCE_SECONDS = 1, 15
# A file that does not decode is retried until the timeout.
RETRY_SECONDS, DECODE_TIMEOUT_SECONDS = (5, 600)
MAX_BATCH_FILES = 100

logger = logging.getLogger(__name__)


class WatchedFile(NamedTuple):
    modified_at: float
    path: Path
    fingerprint: str

    @property
    def is_clip(self) -> bool:
        return self.path.suffix.lower() in limits.VIDEO_SUFFIXES


def overlaps_data_directory(directory: Path) -> bool:
    """True if `directory` overlaps the site's own files, which would be ingested in an endless loop."""
    directory = directory.resolve()
    return directory.is_relative_to(Path(settings.MEDIA_ROOT).resolve()) or settings.DATA_DIR.is_relative_to(directory)


def list_watched_directories(excluded_camera_id: int | None) -> dict[Path, str]:
    """Returns the camera name for each resolved directory that another camera watches."""
    feeds = Feed.objects.filter(kind=Feed.Kind.FOLDER).exclude(camera_id=excluded_camera_id or 0)
    return {Path(address).resolve(): name for address, name in feeds.values_list("address", "camera__name")}


def iter_media_files(directory: Path, excluded_directories: Collection[Path] = ()) -> Iterator[WatchedFile]:
    """Yields photos and clips recursively. Skips hidden files (often partial) and symlinks (may point outside)."""
    try:
        os.scandir(directory).close()
    except OSError as error:
        raise VideoError(_("The folder cannot be opened: %s.") % error.strerror) from error
    for parent, directories, names in os.walk(directory):
        directories[:] = [
            name
            for name in directories
            if not name.startswith(".")
            and not (excluded_directories and Path(parent, name).resolve() in excluded_directories)
        ]
        for name in names:
            path = Path(parent, name)
            if name.startswith(".") or path.suffix.lower() not in image.PHOTO_SUFFIXES | limits.VIDEO_SUFFIXES:
                continue
            try:
                file_stat = path.lstat()
            except OSError:  # moved since it was listed
                continue
            if stat.S_ISREG(file_stat.st_mode):
                identity = os.fsencode(f"{path} {file_stat.st_size} {file_stat.st_mtime_ns}")
                yield WatchedFile(file_stat.st_mtime, path, hashlib.blake2b(identity, digest_size=16).hexdigest())


class DirectoryWatcher:
    def __init__(self, feed: Feed) -> None:
        self._feed, self._rows = feed, TakenFile.objects.filter(camera=feed.camera)
        self._processed = set(self._rows.values_list("mark", flat=True))
        self._pending: dict[str, tuple[float, float]] = {}  # by fingerprint: (first seen, next attempt)
        # The form rejects nested directories, but a stored configuration may have them.
        self._other_directories = list_watched_directories(feed.camera_id)

    def _ingest_file(self, file: WatchedFile) -> None:
        name = os.fsencode(file.path.name).decode(errors="replace")
        if file.is_clip:
            videos.ingest_video_file(file.path, name, self._feed.camera)
            return
        image.check_file_size(file.path.stat().st_size)
        data = file.path.read_bytes()
        image.Picture(data).frame  # noqa: B018  # only decoding shows that some formats are whole
        modified_at = datetime.fromtimestamp(max(0, min(file.modified_at, time.time())), UTC)
        ingestion.ingest_photo(
            data, name, self._feed.camera.name, captured_at=modified_at, time_source=Photo.TimeSource.FILE
        )

    def _delete_fingerprints(self, fingerprints: list[str]) -> None:
        self._processed.difference_update(fingerprints)
        self._rows.filter(mark__in=fingerprints).delete()

    def _try_ingest_file(self, file: WatchedFile, first_seen: float) -> bool:
        is_stored = False
        try:
            self._ingest_file(file)
            is_stored = True
        except (image.InvalidPhotoError, VideoError, PermissionError, FileNotFoundError) as error:
            if (
                isinstance(error, limits.InsufficientSpaceError)
                or time.monotonic() - first_seen < DECODE_TIMEOUT_SECONDS
            ):
                self._pending[file.fingerprint] = first_seen, time.monotonic() + RETRY_SECONDS
                return False
            logger.warning("%s: %r is left unread. %s", self._feed, file.path.name, error)
        self._rows.create(camera=self._feed.camera, mark=file.fingerprint)
        self._processed.add(file.fingerprint)
        if is_stored and self._feed.deletes_files:
            try:
                file.path.unlink()
            except OSError as error:
                logger.warning("%s: %r cannot be deleted: %s.", self._feed, file.path.name, error.strerror)
        return is_stored

    def ingest_ready_files(self) -> int:
        """Ingests up to MAX_BATCH_FILES new files, oldest first, and returns the number stored."""
        files, now = list(iter_media_files(Path(self._feed.address), self._other_directories)), time.monotonic()
        if files:  # an empty directory may be an unmounted network share
            self._delete_fingerprints(list(self._processed - {file.fingerprint for file in files})[:MAX_BATCH_FILES])
        new_files = sorted(file for file in files if file.fingerprint not in self._processed)
        self._pending = {
            file.fingerprint: self._pending.get(
                file.fingerprint, (now, now + (CLIP_DEBOUNCE_SECONDS if file.is_clip else PHOTO_DEBOUNCE_SECONDS))
            )
            for file in new_files
        }
        ready = [file for file in new_files if self._pending[file.fingerprint][1] <= now][:MAX_BATCH_FILES]
        return sum(self._try_ingest_file(file, self._pending[file.fingerprint][0]) for file in ready)
