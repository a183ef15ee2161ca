"""Compares a candidate model with the active one, on the site's held-out photos and on rendered general samples."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, TypeVar

from recognition.datasets.labelled_photos import LabelledPhoto
from recognition.engine.acceptance import MIN_ACCEPTED_CONFIDENCE
from recognition.engine.alphabet import merge_o_and_zero
from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.engine.pipeline import Engine
from recognition.engine.results import Detector, Plate, Reader
from recognition.evaluation import failures, metrics
from recognition.evaluation.metrics import MATCH_IOU, PhotoDetections, ReadOutcome
from recognition.evaluation.paired_test import PairedResult
from recognition.evaluation.proportions import Accuracy
from recognition.training import comparison_samples

MIN_HELD_OUT_COUNT = 4
MAX_GENERAL_LOSS_RATIO = 0.025  # against the shipped model, so that losses cannot accumulate over versions
MAX_REGRESSION_RATIO = 0.08  # of the active model's confident results; one regression is always allowed
MIN_AP_GAIN, MAX_AP_LOSS = 0.005, 0.03
MAX_CONTRADICTED_RATIO = 0.3  # of the active model's confident reads, whose error rate is a few percent
CONFIDENT_VEHICLE_SCORE = 0.7
PLATE_MATCH_IOU = 0.3

Result = TypeVar("Result")


class Finding(StrEnum):
    BETTER = "better"
    FIRST = "first"
    NOT_BETTER = "not_better"
    UNPROVEN = "unproven"
    MORE_WRONGLY_ACCEPTED = "accepts_more_wrong"
    INSUFFICIENT_DATA = "too_few"
    SUSPECT_LABELS = "labels_doubted"
    GENERAL_REGRESSION = "forgot"
    VEHICLE_REGRESSION = "lost_vehicles"
    READ_REGRESSION = "lost_reads"
    ATTRIBUTE_REGRESSION = "lost_attributes"


class MetricRow(NamedTuple):
    """One metric of both models. `before` and `after` are counts if `total` is set."""

    measure: str
    before: float
    after: float
    total: int | None = None


class ReadChange(NamedTuple):
    """A plate that exactly one of the two models reads correctly."""

    path: str
    box: Box
    label: str
    before: str
    after: str


@dataclass
class Comparison:
    finding: Finding = Finding.BETTER
    rows: list[MetricRow] = field(default_factory=list)
    fixed: list[ReadChange] = field(default_factory=list)
    broken: list[ReadChange] = field(default_factory=list)
    confusion: list[tuple[str, str, int]] = field(default_factory=list)  # of the candidate reader
    paired: PairedResult | None = None

    def reject_candidate(self, finding: Finding, condition: bool) -> None:
        """Sets `finding` if `condition` is true and no earlier check has rejected the candidate."""
        if condition and self.finding == Finding.BETTER:
            self.finding = finding

    def require_proven_gain(self, paired: PairedResult, has_indirect_gain: bool) -> None:
        """Rejects the candidate unless its gain on real held-out subjects is significant.

        `has_indirect_gain`, such as one in AP or on degraded copies, only selects which finding rejects it.
        """
        self.paired, net_gain = paired, paired.gain_count - paired.loss_count
        self.reject_candidate(Finding.NOT_BETTER, net_gain < 0 or (net_gain == 0 and not has_indirect_gain))
        self.reject_candidate(Finding.UNPROVEN, not paired.is_significant)

    def check_wrongly_accepted(self, before: int, after: int) -> None:
        """Overrides UNPROVEN, because more data would not make this candidate acceptable."""
        self.rows.append(MetricRow("wrongly_accepted", before, after))
        if after > before and self.finding in {Finding.BETTER, Finding.UNPROVEN}:
            self.finding = Finding.MORE_WRONGLY_ACCEPTED

    def check_label_agreement(self, agreed: list[bool]) -> None:
        """Rejects labels that often contradict confident reads. Systematic label errors would score as a gain."""
        if agreed:
            self.rows.append(MetricRow("contradicted", agreed.count(False), agreed.count(False), len(agreed)))
            self.reject_candidate(
                Finding.SUSPECT_LABELS,
                Accuracy(agreed.count(False), len(agreed)).confidence_interval[0] > MAX_CONTRADICTED_RATIO,
            )

    def check_regressions(self, measure: str, kept: list[bool], finding: Finding) -> None:
        """Adds a row, and rejects with `finding` if more than MAX_REGRESSION_RATIO of `kept` is False."""
        if kept:
            self.rows.append(MetricRow(measure, len(kept), sum(kept), len(kept)))
            self.reject_candidate(finding, kept.count(False) > max(1, MAX_REGRESSION_RATIO * len(kept)))

    def check_general_score(self, measure: str, shipped: int, before: int, after: int, total: int) -> None:
        self.rows.append(MetricRow(measure, before, after, total))
        self.reject_candidate(Finding.GENERAL_REGRESSION, after < min(before, shipped - MAX_GENERAL_LOSS_RATIO * total))

    def time_models(self, measure: str, run_model: Callable[[int], list[Result]]) -> tuple[list[Result], list[Result]]:
        """Calls `run_model` with 0 (active) and 1 (candidate), and adds a row with the CPU milliseconds per item."""
        results, times = [], []
        for model_index in (0, 1):
            started = time.process_time()
            results.append(run_model(model_index))
            times.append(1000 * (time.process_time() - started) / max(1, len(results[-1])))
        self.rows.append(MetricRow(measure, round(times[0], 1), round(times[1], 1)))
        return results[0], results[1]


def _count_wrongly_accepted_reads(engine: Engine, photos: list[LabelledPhoto]) -> int:
    return sum(
        failures.count_wrongly_accepted(
            labels, failures.read_labelled_boxes(engine, Picture.from_path(photo.path), labels)
        )
        for photo in photos
        if (labels := photo.plates)
    )


def compare_readers(
    engine: Engine, candidate: Reader, shipped: Reader | None, held_out: list[LabelledPhoto]
) -> Comparison:
    """`engine` has the active reader, and the regions under which reads are accepted."""
    comparison, active = Comparison(), engine.reader
    before, after = comparison.time_models(
        "ms_a_plate", lambda model_index: metrics.run_reader((active, candidate)[model_index], held_out)
    )

    def sum_outcomes(outcomes: list[ReadOutcome]) -> tuple[int, int]:
        return metrics.compute_accuracy(outcomes).correct_count, sum(outcome.edit_distance for outcome in outcomes)

    (correct_before, errors_before), (correct_after, errors_after) = sum_outcomes(before), sum_outcomes(after)
    if after:
        comparison.rows[:0] = (
            MetricRow("read", correct_before, correct_after, len(after)),
            MetricRow("wrong_characters", errors_before, errors_after),
        )
    comparison.confusion = [(*pair, count) for pair, count in sorted(metrics.count_confusions(after).items())]
    for previous, current in zip(before, after, strict=True):
        if previous.is_correct != current.is_correct:
            change = ReadChange(
                str(current.photo.path), current.label.box, current.label.text, previous.read.text, current.read.text
            )
            (comparison.fixed if current.is_correct else comparison.broken).append(change)
    comparison.check_label_agreement(
        [outcome.is_correct for outcome in before if outcome.read.confidence >= MIN_ACCEPTED_CONFIDENCE]
    )
    with tempfile.TemporaryDirectory() as directory:
        copies = comparison_samples.write_degraded_copies(Path(directory), held_out)
        degraded_before, degraded_after = (
            sum_outcomes(metrics.run_reader(reader, copies))[0] for reader in (active, candidate)
        )
        if copies:
            comparison.rows.insert(2, MetricRow("worn_read", degraded_before, degraded_after, len(copies)))
        if shipped:
            plates = comparison_samples.write_rendered_plates(Path(directory))
            read = {
                reader: sum_outcomes(metrics.run_reader(reader, plates))[0] for reader in {shipped, active, candidate}
            }
            comparison.check_general_score("general_read", read[shipped], read[active], read[candidate], len(plates))
    comparison.reject_candidate(Finding.INSUFFICIENT_DATA, len(after) < MIN_HELD_OUT_COUNT)
    outcomes = ((new.label.key, old.is_correct, new.is_correct) for old, new in zip(before, after, strict=True))
    comparison.require_proven_gain(
        PairedResult.from_outcomes(outcomes), (degraded_after, -errors_after) > (degraded_before, -errors_before)
    )
    engines = engine, replace(engine, reader=candidate)
    comparison.check_wrongly_accepted(*(_count_wrongly_accepted_reads(item, held_out) for item in engines))
    return comparison


def _find_text_at(box: Box, plates: list[Plate]) -> str | None:
    """Returns the normalised text of the plate that matches `box`, or None if there is none."""
    best = max(plates, key=lambda plate: plate.box.compute_iou(box), default=None)
    return merge_o_and_zero(best.read.text) if best and best.box.compute_iou(box) >= PLATE_MATCH_IOU else None


def _compare_end_to_end(
    comparison: Comparison, engine: Engine, photos: list[LabelledPhoto], detections: list[list[PhotoDetections]]
) -> tuple[PairedResult, list[int]]:
    """Reads both detectors' boxes with the site's reader, and adds the regression checks to `comparison`.

    Returns the paired result, and each detector's count of wrongly accepted reads.
    """
    agreed, reads_kept, vehicles_kept, outcomes, wrong_counts = [], [], [], [], [0, 0]
    for photo, previous, current in zip(photos, *detections, strict=True):
        picture = Picture.from_path(photo.path)
        before, after = (
            engine.read_detections(picture, detected.detections).plates for detected in (previous, current)
        )
        for index, plates in enumerate((before, after) if photo.plates is not None else ()):
            wrong_counts[index] += failures.count_wrongly_accepted(photo.plates or [], plates)
        for plate in (plate for plate in before if plate.is_legible):
            text = merge_o_and_zero(plate.read.text)
            label = next(
                (label for label in photo.plates or [] if label.box.compute_iou(plate.box) >= PLATE_MATCH_IOU), None
            )
            if photo.plates is not None:
                agreed.append(bool(label))
            if photo.plates is None or (label and label.key in {"", text}):
                reads_kept.append(_find_text_at(plate.box, after) == text)
        if photo.vehicles is None:
            confident_boxes = (
                box for box, confidence in previous.detections.vehicles if confidence >= CONFIDENT_VEHICLE_SCORE
            )
            vehicles_kept += [
                any(box.compute_iou(other) >= MATCH_IOU for other, _ in current.detections.vehicles)
                for box in confident_boxes
            ]
        for label in current.get_expected_labels(photo, "plates"):
            texts = [_find_text_at(label.box, plates) for plates in (before, after)]
            was_correct, is_correct = (text is not None and label.key in {"", text} for text in texts)
            outcomes.append((label.key or photo.path, was_correct, is_correct))
            if was_correct != is_correct:
                change = ReadChange(str(photo.path), label.box, label.text, texts[0] or "", texts[1] or "")
                (comparison.fixed if is_correct else comparison.broken).append(change)
    comparison.check_label_agreement(agreed)
    comparison.check_regressions("vehicles_kept", vehicles_kept, Finding.VEHICLE_REGRESSION)
    comparison.check_regressions("reads_kept", reads_kept, Finding.READ_REGRESSION)
    return PairedResult.from_outcomes(outcomes), wrong_counts


def compare_detectors(
    active: Engine, candidate: Detector, shipped: Detector | None, held_out: list[LabelledPhoto]
) -> Comparison:
    comparison = Comparison()
    detections = comparison.time_models(
        "ms_a_photo", lambda model_index: metrics.run_detector((active.detector, candidate)[model_index], held_out)
    )
    before, after = (metrics.compute_box_scores(held_out, current) for current in detections)
    for kind in reversed(after):
        previous, current = before[kind], after[kind]
        comparison.rows[:0] = [
            MetricRow(f"{kind}_found", previous["found"], current["found"], current["count"]),
            MetricRow(f"{kind}_ap50", previous["ap50"], current["ap50"]),
            MetricRow(f"{kind}_ap", previous["ap"], current["ap"]),
            MetricRow(f"{kind}_iou", previous["mean_iou"], current["mean_iou"]),
        ]
    paired, wrong_counts = _compare_end_to_end(comparison, active, held_out, list(detections))
    if shipped:
        with tempfile.TemporaryDirectory() as directory:
            cars = comparison_samples.write_rendered_cars(Path(directory))
            scores = {
                current: metrics.compute_box_scores(cars, metrics.run_detector(current, cars))
                for current in {shipped, active.detector, candidate}
            }
        for kind, score in scores[candidate].items():
            counts = scores[shipped][kind]["found"], scores[active.detector][kind]["found"], score["found"]
            comparison.check_general_score(f"general_{kind}", *counts, score["count"])
    comparison.reject_candidate(Finding.INSUFFICIENT_DATA, len(held_out) < MIN_HELD_OUT_COUNT or not after)
    comparison.reject_candidate(
        Finding.NOT_BETTER, any(after[kind]["ap"] < before[kind]["ap"] - MAX_AP_LOSS for kind in after)
    )
    has_ap_gain = bool(after) and metrics.compute_mean_ap(after) >= metrics.compute_mean_ap(before) + MIN_AP_GAIN
    comparison.require_proven_gain(paired, has_ap_gain)
    comparison.check_wrongly_accepted(*wrong_counts)
    return comparison
