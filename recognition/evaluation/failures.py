"""Classifies an engine's failures on a labelled photo by cause."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from recognition.datasets.labelled_photos import Label, get_plate_key
from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.engine.pipeline import Engine
from recognition.engine.results import Detection, Detections, Plate
from recognition.evaluation.metrics import MATCH_IOU

MIN_OVERLAP_IOU = 0.1  # a box with less is not on the labelled plate
MIN_TIGHT_IOU = 0.7  # a misread in a box with less is attributed to the box


class Cause(StrEnum):
    WRONGLY_ACCEPTED = "accepted"
    MISSED = "missed"
    LOOSE_BOX = "loose_box"
    MISREAD = "misread"


class PlateFailure(NamedTuple):
    cause: Cause
    label: Label | None  # None for an accepted read where no plate is labelled
    plate: Plate | None  # None for a missed plate


def read_labelled_boxes(engine: Engine, picture: Picture, labels: list[Label]) -> list[Plate]:
    """Runs the reader and the acceptance rules on the labelled boxes, in place of the detector's."""
    detections = Detections([Detection(label.box, 1.0) for label in labels], [], detects_vehicles=False)
    return engine.read_detections(picture, detections).plates


def _is_match(label: Box, plate: Box) -> bool:
    """A box that a reader has widened, or that covers part of a plate, still belongs to that plate."""
    return label.compute_iou(plate) >= MIN_OVERLAP_IOU or label.compute_overlap(plate) > MATCH_IOU


def find_failures(labels: list[Label], plates: list[Plate], *, has_detected_boxes: bool) -> Iterator[PlateFailure]:
    """Yields at most one failure for each label, and one for each accepted plate that matches no label.

    Without `has_detected_boxes`, `plates` come from `read_labelled_boxes`, so every failure is the reader's.
    """
    for label in labels:
        matches = [plate for plate in plates if _is_match(label.box, plate.box)]
        best = max(matches, key=lambda plate: plate.box.compute_iou(label.box), default=None)
        if not best:
            yield PlateFailure(Cause.MISSED if has_detected_boxes else Cause.MISREAD, label, None)
            continue
        is_misread = label.key not in {"", get_plate_key(best.read.text)}
        if is_misread and not best.doubt:
            yield PlateFailure(Cause.WRONGLY_ACCEPTED, label, best)
        elif has_detected_boxes and best.box.compute_iou(label.box) < (MIN_TIGHT_IOU if is_misread else MATCH_IOU):
            yield PlateFailure(Cause.LOOSE_BOX, label, best)
        elif is_misread:
            yield PlateFailure(Cause.MISREAD, label, best)
    for plate in plates:
        if not plate.doubt and not any(_is_match(label.box, plate.box) for label in labels):
            yield PlateFailure(Cause.WRONGLY_ACCEPTED, None, plate)


def count_wrongly_accepted(labels: list[Label], plates: list[Plate]) -> int:
    return sum(item.cause == Cause.WRONGLY_ACCEPTED for item in find_failures(labels, plates, has_detected_boxes=True))
