"""Metrics of a detector or reader on labelled photos."""

from collections import Counter
from statistics import fmean
from typing import NamedTuple, TypedDict

import numpy as np
from rapidfuzz.distance import Levenshtein

from recognition.datasets.labelled_photos import Label, LabelledPhoto
from recognition.engine.alphabet import merge_o_and_zero
from recognition.engine.image import Picture
from recognition.engine.results import Detection, Detections, Detector, Read, Reader
from recognition.evaluation.proportions import Accuracy

MATCH_IOU = 0.5
AP_IOU_THRESHOLDS = 0.5, 0.6, 0.7  # annotators disagree by more than higher thresholds allow
MIN_WIDTH_RATIOS = {"plates": 0.015, "vehicles": 0.1}  # of the photo's long side; smaller ones are not at the gate


class BoxScore(TypedDict):
    count: int
    found: int
    mean_iou: float
    ap50: float
    ap: float  # the mean over AP_IOU_THRESHOLDS


class PhotoDetections(NamedTuple):
    detections: Detections
    long_side: float

    def get_expected_labels(self, photo: LabelledPhoto, kind: str) -> list[Label]:
        """Returns the labels of `kind` ("plates" or "vehicles") that are confident and wide enough to be scored."""
        min_width = MIN_WIDTH_RATIOS[kind] * self.long_side
        return [label for label in getattr(photo, kind) or [] if label.is_confident and label.box.width >= min_width]

    def compute_best_iou(self, label: Label, kind: str) -> float:
        return max((label.box.compute_iou(detection.box) for detection in getattr(self.detections, kind)), default=0)


def run_detector(detector: Detector, photos: list[LabelledPhoto]) -> list[PhotoDetections]:
    pictures = (Picture.from_path(photo.path) for photo in photos)
    return [PhotoDetections(detector.detect_objects(picture), max(picture.frame)) for picture in pictures]


def _match_detections(
    detections: list[Detection], expected: list[Label], labels: list[Label], min_iou: float
) -> list[tuple[float, bool]]:
    """Returns each detection's confidence, and whether it is the first match of a label in `expected`.

    A detection that matches any other label in `labels` is omitted.
    """
    matches, unmatched = [], list(expected)
    for box, confidence in sorted(detections, key=lambda detection: -detection.confidence):
        best = max(labels, key=lambda label: label.box.compute_iou(box), default=None)
        if not best or best.box.compute_iou(box) < min_iou:
            matches.append((confidence, False))
        elif best in expected:
            matches.append((confidence, best in unmatched))
            unmatched = [label for label in unmatched if label != best]
    return matches


def compute_average_precision(matches: list[tuple[float, bool]], count: int) -> float:
    """The area under the precision envelope, as in Pascal VOC since 2010."""
    correct = np.array([is_correct for _, is_correct in sorted(matches, reverse=True)], bool)
    precision = correct.cumsum() / np.arange(1, len(correct) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][correct].sum() / count)


def compute_box_scores(photos: list[LabelledPhoto], photo_detections: list[PhotoDetections]) -> dict[str, BoxScore]:
    """Scores each class that has labels, on the photos in which that class was annotated."""
    scores = {}
    for kind in MIN_WIDTH_RATIOS:
        overlaps: list[float] = []
        matches: dict[float, list[tuple[float, bool]]] = {min_iou: [] for min_iou in AP_IOU_THRESHOLDS}
        for photo, detected in zip(photos, photo_detections, strict=True):
            if (labels := getattr(photo, kind)) is not None:
                expected = detected.get_expected_labels(photo, kind)
                overlaps += [detected.compute_best_iou(label, kind) for label in expected]
                for min_iou in AP_IOU_THRESHOLDS:
                    matches[min_iou] += _match_detections(getattr(detected.detections, kind), expected, labels, min_iou)
        if overlaps:
            precisions = [compute_average_precision(matches[min_iou], len(overlaps)) for min_iou in AP_IOU_THRESHOLDS]
            scores[kind] = BoxScore(
                count=len(overlaps),
                found=sum(iou >= MATCH_IOU for iou in overlaps),
                mean_iou=round(fmean(overlaps), 3),
                ap50=round(precisions[0], 4),
                ap=round(fmean(precisions), 4),
            )
    return scores


def compute_mean_ap(scores: dict[str, BoxScore]) -> float:
    return fmean(score["ap"] for score in scores.values())


class ReadOutcome(NamedTuple):
    photo: LabelledPhoto
    label: Label
    read: Read

    @property
    def texts(self) -> tuple[str, str]:
        """The label's text and the read's text, normalised for comparison."""
        return self.label.key, merge_o_and_zero(self.read.text)

    @property
    def edit_distance(self) -> int:
        return Levenshtein.distance(*self.texts)

    @property
    def is_correct(self) -> bool:
        return not self.edit_distance


def run_reader(reader: Reader, photos: list[LabelledPhoto]) -> list[ReadOutcome]:
    """Reads every plate that has a labelled text, in its labelled box."""
    outcomes = []
    for photo in photos:
        picture = Picture.from_path(photo.path)
        outcomes += [
            ReadOutcome(photo, label, reader.read_plate(picture, label.box))
            for label in photo.plates or []
            if label.text
        ]
    return outcomes


def compute_accuracy(outcomes: list[ReadOutcome]) -> Accuracy:
    return Accuracy(sum(outcome.is_correct for outcome in outcomes), len(outcomes))


def count_confusions(outcomes: list[ReadOutcome]) -> Counter[tuple[str, str]]:
    """Counts (labelled, predicted) character pairs. An empty string marks a deletion or an insertion."""
    pairs: Counter[tuple[str, str]] = Counter()
    for truth, text in (outcome.texts for outcome in outcomes):
        for edit in Levenshtein.opcodes(truth, text):
            labelled, predicted = truth[edit.src_start : edit.src_end], text[edit.dest_start : edit.dest_end]
            pairs.update(zip(labelled or [""] * len(predicted), predicted or [""] * len(labelled), strict=True))
    return pairs
