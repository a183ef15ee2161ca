"""The background worker's refresh of the queue's ranking and of the label checks."""

import logging
import threading
import time
from datetime import timedelta

from django.db import connection

from annotation.labels import quality_checks, ranking
from annotation.models import Annotation

REFRESH_PAUSE_SECONDS = 20
MAX_CHECK_AGE = timedelta(days=1)  # region files, which define the known formats, may have changed

logger = logging.getLogger(__name__)
_refresh_lock = threading.Lock()


def _refresh_caches() -> None:
    try:
        ranking.refresh_ranking()
        quality_checks.refresh_checks(Annotation.objects.all(), MAX_CHECK_AGE)
    except Exception as error:  # a database or storage outage; the next refresh retries
        logger.warning("The annotation queue could not be ranked: %s", error)
    finally:
        connection.close()
        time.sleep(REFRESH_PAUSE_SECONDS)
        _refresh_lock.release()


def start_cache_refresh() -> None:
    """Periodic task. It uses a thread, because the calling thread must keep renewing the worker's job leases."""
    if _refresh_lock.acquire(blocking=False):
        threading.Thread(target=_refresh_caches, daemon=True).start()
