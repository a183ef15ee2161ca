"""Distinguishes the kinds of YOLO rows, which have no marker: boxes, outlines, and boxes with pose keypoints."""

from collections.abc import Callable

from annotation.formats.records import DatasetError, parse_bounding_box, parse_centred_box
from recognition.engine.geometry import Box

MAX_NORMALISED_COORDINATE = 2  # a box may extend past the edge, but larger values are pixels
KEYPOINT_MARGIN_RATIO = 0.15  # of a box's sides; a keypoint may lie this far outside it
MIN_POSE_IOU = 0.6  # of the box and its keypoints' bounds. An outline's first point is on its edge, so it stays lower


def _has_visibility_flags(values: list[float]) -> bool:
    flags = set(values[6::3])
    return len(values) % 3 == 1 and flags <= {0, 1, 2} and (2 in flags or len(values) % 2 == 1)


def _list_pose_bounds(values: list[float]) -> list[Box]:
    """Returns the keypoints' bounds for each keypoint dimension under which they all lie in the row's box."""
    area, bounds = parse_centred_box(*values[:4]).add_margin(KEYPOINT_MARGIN_RATIO, KEYPOINT_MARGIN_RATIO), []
    for step in (step for step in (2, 3) if (len(values) - 4) % step == 0):
        points = [point for point in zip(values[4::step], values[5::step], strict=True) if any(point)]
        xs, ys = zip(*points or [(values[0], values[1])], strict=True)  # an invisible keypoint is (0, 0)
        if area.intersect_box(box := Box(min(xs), min(ys), max(xs), max(ys))) == box:
            bounds.append(box)
    return bounds


def is_certain_outline(values: list[float]) -> bool:
    """Whether `values` can be nothing but an outline. Six values may also be a box, a confidence and a track id."""
    return len(values) > 6 and len(values) % 2 == 0 and not (_has_visibility_flags(values) or _list_pose_bounds(values))


def _is_box_row(values: list[float], keypoint_value_count: int | None, has_outlines: Callable[[], bool]) -> bool:
    if len(values) < 4:
        raise DatasetError("A class and four numbers are needed.")
    extra_count = len(values) - 4
    if extra_count <= 1:  # a detector's confidence
        return True
    if keypoint_value_count:
        if extra_count - keypoint_value_count not in {0, 1}:
            raise DatasetError(f"kpt_shape requires {4 + keypoint_value_count} numbers, and there are {len(values)}.")
        return True
    if _has_visibility_flags(values):
        return True
    if extra_count % 2 == 0:
        box = parse_centred_box(*values[:4])
        fills_box = any(bounds.compute_iou(box) > MIN_POSE_IOU for bounds in _list_pose_bounds(values))
        if not fills_box and (keypoint_value_count == 0 or is_certain_outline(values) or has_outlines()):
            return False
    raise DatasetError(
        f"Its {len(values)} numbers could be an outline, or a box with keypoints or other values. "
        "Add the dataset's data.yaml, with kpt_shape if there are keypoints."
    )


def parse_row(values: list[float], keypoint_value_count: int | None, has_outlines: Callable[[], bool]) -> Box:
    """Returns the box of a row's `values`, which exclude the class. Raises DatasetError if its kind is ambiguous.

    `keypoint_value_count` is from data.yaml, or None without one. `has_outlines` checks the other rows of the dataset.
    """
    is_box = _is_box_row(values, keypoint_value_count, has_outlines)
    box = parse_centred_box(*values[:4]) if is_box else parse_bounding_box(values)
    if max(map(abs, box)) > MAX_NORMALISED_COORDINATE:
        raise DatasetError("The numbers must be shares of the photo's sides, from 0 to 1.")
    return box
