"""A thread that monitors one camera and reconnects after errors."""

import logging
import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from django.db import close_old_connections, connection
from django.utils import timezone
from django.utils.translation import gettext as _

from recognition import registry
from recognition.cameras import sources
from recognition.cameras.directory_watcher import DirectoryWatcher
from recognition.cameras.outbox import Outbox
from recognition.cameras.passage_storage import Capture
from recognition.infrastructure import outages
from recognition.models import Feed
from recognition.video.limits import CameraAuthenticationError, VideoError
from recognition.video.motion import FreezeDetector
from recognition.video.passages import Passage, PassageExtractor
from recognition.video.tracking import ParkedVehicle

INITIAL_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.25, 2  # short, so that few vehicles are missed
AUTH_BACKOFF_SECONDS = 60  # cameras lock an account after a few wrong passwords
FROZEN_SECONDS = 60
SCAN_INTERVAL_SECONDS = 0.5
MAX_SCAN_CPU_RATIO = 0.1  # of one core, for any number of files

logger = logging.getLogger(__name__)


def get_feed_settings(feed: Feed) -> tuple[object, ...]:
    """Returns the settings whose change requires a restart of the monitor."""
    camera = feed.camera
    source_settings = feed.kind, feed.address, feed.user, feed.password, feed.seconds, feed.deletes_files
    return *source_settings, camera.name, camera.direction, camera.is_close_up, camera.outlines, camera.rotation


class FeedMonitor(threading.Thread):
    def __init__(self, feed: Feed, outbox: Outbox) -> None:
        super().__init__(daemon=True)
        self.feed, self.stop_event, self._outbox = feed, threading.Event(), outbox
        self._parked_vehicles = [ParkedVehicle(*row) for row in feed.standing]
        self._extractor = PassageExtractor(
            registry.get_engine, feed.camera.zones, feed.camera.is_close_up, parked_vehicles=self._parked_vehicles
        )
        self._state, self._error_message, self._seen_at = feed.state, feed.problem, feed.seen_at
        self._freeze_detector, self._changed_at = FreezeDetector(), time.monotonic()
        self._frame_count, self._rate_sample = 0, (0, time.monotonic())
        self._backoff_seconds = INITIAL_BACKOFF_SECONDS

    def collect_status(self) -> dict[str, Any]:
        """Returns the current values of the Feed's status fields, and restarts the frame rate measurement."""
        (previous_count, previous_time), self._rate_sample = self._rate_sample, (self._frame_count, time.monotonic())
        return {
            "state": self._state,
            "problem": self._error_message,
            "seen_at": self._seen_at,
            "rate": (self._rate_sample[0] - previous_count) / max(self._rate_sample[1] - previous_time, 0.1),
            "standing": self._parked_vehicles,
        }

    def _set_state(self, state: str, error_message: str = "") -> None:
        if state != self._state and (error_message or self._error_message):
            logger.warning("Camera %s is %s. %s", self.feed, state, error_message)
        self._state, self._error_message = state, error_message

    def _enqueue_passages(self, passages: list[Passage]) -> None:
        for passage in passages:
            self._outbox.enqueue_capture(
                self.feed.camera, Capture.from_passage(passage, datetime.fromtimestamp(passage.frame.time, UTC))
            )
        for departure in self._extractor.pop_departures():
            self._outbox.enqueue_departure(self.feed.camera, departure)
        self._parked_vehicles = self._extractor.get_parked_vehicles()

    def _process_frames(self) -> None:
        connected_at = time.monotonic()
        with closing(sources.iter_feed_frames(self.feed, self.stop_event, self.feed.camera.rotation)) as frames:
            try:
                for frame in frames:
                    now, self._frame_count, self._backoff_seconds = (
                        time.monotonic(),
                        self._frame_count + 1,
                        INITIAL_BACKOFF_SECONDS,
                    )
                    if self._freeze_detector.is_new_frame(frame):
                        self._changed_at, self._seen_at = now, timezone.now()
                    self._enqueue_passages(self._extractor.process_frame(frame))
                    if now - self._changed_at < FROZEN_SECONDS:
                        self._set_state(Feed.State.ONLINE)
                        continue
                    self._set_state(Feed.State.FROZEN, _("It keeps sending the same picture. Restart the camera."))
                    if now - connected_at > FROZEN_SECONDS:
                        return  # reconnecting can recover a frozen stream
            finally:
                self._enqueue_passages(self._extractor.flush())

    def _watch_directory(self) -> None:
        close_old_connections()
        watcher = DirectoryWatcher(self.feed)
        while not self.stop_event.is_set():
            started = time.thread_time()
            if ingested_count := watcher.ingest_ready_files():
                self._seen_at = timezone.now()
            self._set_state(Feed.State.ONLINE)
            self.stop_event.wait(
                0 if ingested_count else max(SCAN_INTERVAL_SECONDS, (time.thread_time() - started) / MAX_SCAN_CPU_RATIO)
            )

    def run(self) -> None:
        while not self.stop_event.is_set():
            try:
                self._watch_directory() if self.feed.kind == Feed.Kind.FOLDER else self._process_frames()
            except VideoError as error:
                self._set_state(Feed.State.OFFLINE, str(error))
                self._backoff_seconds = (
                    AUTH_BACKOFF_SECONDS if isinstance(error, CameraAuthenticationError) else self._backoff_seconds
                )
            except Exception as error:
                error_message = (
                    outages.describe_outage(error)
                    or _("The site's log has the details of this %s.") % type(error).__name__
                )
                if error_message != self._error_message:  # frame sources raise only VideoError, which omits the address
                    logger.exception("Camera %s cannot be followed.", self.feed)
                self._set_state(Feed.State.OFFLINE, error_message)
            self.stop_event.wait(self._backoff_seconds)
            self._backoff_seconds = min(2 * self._backoff_seconds, MAX_BACKOFF_SECONDS)
        connection.close()
