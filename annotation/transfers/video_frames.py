"""Selects a video's distinct frames as training photos."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from django.utils.translation import gettext as _

from annotation.formats import orientation
from annotation.formats.records import DatasetError
from annotation.labels import appearance
from recognition.video.limits import VideoError

MIN_FRAME_INTERVAL_SECONDS = 0.5
MIN_CHANGED_RATIO = 0.02  # against every frame that was selected before; a motorcycle at a gate changes more
MAX_FRAMES_PER_VIDEO = 2000


def iter_distinct_frames(path: Path, report_activity: Callable[[], None]) -> Iterator[tuple[float, bytes]]:
    """Yields (seconds, JPEG). Raises DatasetError, after the frames so far, for a damaged or too varied video."""
    from recognition.video.decoding import open_video  # FFmpeg is loaded only where there is a video

    selected, next_time = appearance.stack_signatures([]), 0.0
    try:
        with open_video(path) as video:
            for frame in video.iter_frames(lambda _seconds: report_activity()):
                if frame.time < next_time:
                    continue
                signature = appearance.stack_signatures([appearance.compute_signature(frame.thumbnail)])
                if (appearance.compute_changed_ratios(signature, selected) < MIN_CHANGED_RATIO).any():
                    continue
                if len(selected) == MAX_FRAMES_PER_VIDEO:
                    message = _("Only its first %(count)s distinct frames were taken, up to second %(seconds).0f.")
                    raise DatasetError(message % {"count": MAX_FRAMES_PER_VIDEO, "seconds": frame.time})
                selected, next_time = np.vstack([selected, signature]), frame.time + MIN_FRAME_INTERVAL_SECONDS
                yield frame.time, orientation.encode_picture(frame.load_picture())
    except VideoError as error:
        raise DatasetError(str(error)) from error
