"""Compares a candidate vehicle classifier with the active one, on the site's held-out vehicles."""

from recognition.datasets.labelled_photos import LabelledPhoto
from recognition.engine.vehicle_classifier import VehicleClassifier
from recognition.evaluation.attribute_metrics import AttributeOutcome, add_pseudo_labels, count_outcomes, run_classifier
from recognition.evaluation.paired_test import PairedResult
from recognition.training.comparison import MIN_HELD_OUT_COUNT, Comparison, Finding, MetricRow, ReadChange


def _count_wrong(outcomes: list[AttributeOutcome]) -> int:
    return sum(counts["wrong"] for counts in count_outcomes(outcomes).values())


def _get_subject(outcome: AttributeOutcome) -> str:
    """Photos of one plate show one vehicle, so they are not independent."""
    return next((plate.key for plate in outcome.photo.plates or [] if plate.text), str(outcome.photo.path))


def compare_classifiers(
    active: VehicleClassifier, candidate: VehicleClassifier, held_out: list[LabelledPhoto]
) -> Comparison:
    """Corrections consist of the active model's errors, so the unlabelled vehicles test what it classified well."""
    comparison = Comparison()
    before, after = run_classifier(active, held_out), run_classifier(candidate, held_out)
    counts_before = count_outcomes(before)
    for name, counts in count_outcomes(after).items():
        if counts["count"]:
            comparison.rows += [
                MetricRow(f"{name}_{key}", counts_before[name][key], counts[key], counts["count"])
                for key in ("correct", "wrong")
            ]
    for previous, current in zip(before, after, strict=True):
        if previous.is_correct != current.is_correct:
            values = (
                value.replace("_", "-")
                for value in (current.expected, previous.predicted or "?", current.predicted or "?")
            )
            change = ReadChange(str(current.photo.path), current.label.box, *values)
            (comparison.fixed if current.is_correct else comparison.broken).append(change)
    unlabelled = add_pseudo_labels(active, [photo for photo in held_out if not photo.classified_vehicles])
    kept = [outcome.is_correct for outcome in run_classifier(candidate, unlabelled)]
    comparison.check_regressions("attributes_kept", kept, Finding.ATTRIBUTE_REGRESSION)
    labelled_count = sum(len(photo.classified_vehicles) for photo in held_out)
    comparison.reject_candidate(Finding.INSUFFICIENT_DATA, labelled_count < MIN_HELD_OUT_COUNT)
    outcomes = ((_get_subject(new), old.is_correct, new.is_correct) for old, new in zip(before, after, strict=True))
    comparison.require_proven_gain(PairedResult.from_outcomes(outcomes), _count_wrong(after) < _count_wrong(before))
    return comparison
