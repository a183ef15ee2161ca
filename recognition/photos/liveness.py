"""Decides whether a photo shows the gate as it is now. Only such a photo may open a barrier."""

from datetime import datetime, timedelta

from django.utils import timezone

from recognition.entries.sightings import MAX_LIVE_AGE
from recognition.models import Photo
from recognition.models.photo import MIN_CAPTURE_TIME

MAX_COMPARED_PHOTOS = 200
MAX_LAG_VARIATION_SECONDS = 5  # of a running clock: its resolution, and the time in transit
# How long a wrong clock must have kept time. Longer if its date is plausible, as an archive's dates are.
MIN_RESET_CLOCK_SECONDS, MIN_SLOW_CLOCK_SECONDS = 2, 30
# Some clocks reset to their firmware's date. A smaller, constant lag may be a delay in forwarding the photos.
MIN_RESET_LAG = timedelta(days=400)


def compute_clock_lag(arrived_at: datetime, clock_time: datetime | None) -> float | None:
    """Returns the seconds by which `clock_time` precedes `arrived_at`. A naive time is in the site's zone."""
    if not clock_time:
        return None
    aware_time = timezone.make_aware(clock_time) if timezone.is_naive(clock_time) else clock_time
    return (arrived_at - aware_time).total_seconds()


def _is_clock_running(photo: Photo, lag_seconds: float) -> bool:
    """Whether the camera's clock has advanced at the real rate since an earlier photo."""
    is_reset = lag_seconds > (photo.received_at - MIN_CAPTURE_TIME).total_seconds()
    min_seconds = MIN_RESET_CLOCK_SECONDS if is_reset else MIN_SLOW_CLOCK_SECONDS
    earlier_photos = Photo.objects.filter(camera=photo.camera).order_by("-id")[:MAX_COMPARED_PHOTOS]
    for received_at, earlier_lag in earlier_photos.values_list("received_at", "clock_lag_seconds"):
        elapsed_seconds = (photo.received_at - received_at).total_seconds()
        if earlier_lag is not None and elapsed_seconds >= min_seconds:
            return abs(lag_seconds - earlier_lag) <= min(MAX_LAG_VARIATION_SECONDS, elapsed_seconds / 2)
    return False


def find_live_time(photo: Photo) -> datetime | None:
    """Returns when the unsaved `photo` was taken, by the site's clock, or None if it may be old."""
    is_from_file = photo.time_source == Photo.TimeSource.FILE
    if is_from_file and photo.received_at - photo.captured_at > MAX_LIVE_AGE:
        return None
    arrived_at, lag_seconds = photo.captured_at if is_from_file else photo.received_at, photo.clock_lag_seconds or 0
    if lag_seconds > MAX_LIVE_AGE.total_seconds():
        may_be_wrong_clock = is_from_file or lag_seconds > MIN_RESET_LAG.total_seconds()
        return arrived_at if may_be_wrong_clock and _is_clock_running(photo, lag_seconds) else None
    return arrived_at if is_from_file else arrived_at - timedelta(seconds=max(0, lag_seconds))
