"""An in-memory queue of passages, so that a slow or unavailable database never blocks frame processing."""

import logging
import queue
import threading
import time
from datetime import UTC, datetime

from django.db import close_old_connections, connection

from recognition.cameras.passage_storage import Capture, store_capture
from recognition.entries import grouping
from recognition.infrastructure import outages
from recognition.jobs import MAX_ATTEMPTS
from recognition.models import Camera
from recognition.video.passages import Departure

MAX_QUEUE_SIZE = 300  # about 100 MB of 1080p frames
RETRY_SECONDS = 2
MAX_CORRECTABLE_PASSAGES = 1000

logger = logging.getLogger(__name__)


class Outbox:
    def __init__(self) -> None:
        self._queue: queue.Queue[tuple[Camera, Capture | Departure] | None] = queue.Queue(MAX_QUEUE_SIZE)
        self._reading_ids: dict[int, int | None] = {}  # by track id
        self._thread = threading.Thread(target=self._drain_queue, daemon=True)
        self._thread.start()

    def enqueue_capture(self, camera: Camera, capture: Capture) -> None:
        """Never blocks: if the queue is full, the capture is logged and dropped."""
        try:
            self._queue.put_nowait((camera, capture))
        except queue.Full:
            texts = [plate.read.text for plate in capture.result.plates]
            logger.error(
                "%s: too many passages wait to be stored, so one is lost: %s %s", camera, capture.captured_at, texts
            )

    def enqueue_departure(self, camera: Camera, departure: Departure) -> None:
        """Never blocks: the departure is dropped if the queue is half full, which leaves room for captures."""
        if self._queue.qsize() < MAX_QUEUE_SIZE // 2:
            self._queue.put_nowait((camera, departure))

    def close(self) -> None:
        """Blocks until the queue is drained."""
        self._queue.put(None)
        self._thread.join()

    def _drain_queue(self) -> None:
        for camera, report in iter(self._queue.get, None):
            self._store_with_retries(camera, report)
            if len(self._reading_ids) > MAX_CORRECTABLE_PASSAGES:
                del self._reading_ids[next(iter(self._reading_ids))]
        connection.close()

    def _store_report(self, camera: Camera, report: Capture | Departure) -> None:
        reading_id = self._reading_ids.get(report.track_id)
        if not isinstance(report, Departure):
            self._reading_ids[report.track_id] = store_capture(report, camera, corrected_reading_id=reading_id)
        elif reading_id:
            grouping.record_departure(reading_id, datetime.fromtimestamp(report.time, UTC) if report.time else None)

    def _store_with_retries(self, camera: Camera, report: Capture | Departure) -> None:
        attempts = 0
        while attempts < MAX_ATTEMPTS:
            try:
                close_old_connections()
                self._store_report(camera, report)
                return
            except Exception as error:
                # Retry without limit: this is the only copy, and the next passage would fail in the same way.
                if outages.describe_outage(error) or isinstance(error, OSError):
                    logger.warning("%s: a passage waits for the database or the disk: %s", camera, error)
                else:  # for example a deleted camera; limited attempts keep the queue moving
                    logger.exception("%s: a passage cannot be stored.", camera)
                    attempts += 1
            time.sleep(RETRY_SECONDS)
