"""Formats a run's results for its page and for `anpr train`."""

from dataclasses import dataclass

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from annotation.models import TrainingRun
from recognition.datasets.splits import TEST_INTERVAL
from recognition.datasets.training_plan import TrainingProgress
from recognition.evaluation.paired_test import PairedResult
from recognition.evaluation.proportions import Accuracy

METRIC_LABELS = {
    "read": gettext_lazy("Held-out plates read whole"),
    "wrong_characters": gettext_lazy("Wrong characters in them"),
    "worn_read": gettext_lazy("Worn copies of them read whole"),
    "plates_found": gettext_lazy("Held-out plates found"),
    "plates_ap50": gettext_lazy("Plates: AP at IoU 0.5"),
    "plates_ap": gettext_lazy("Plates: AP at IoU 0.5 to 0.7"),
    "plates_iou": gettext_lazy("Plates: mean IoU"),
    "vehicles_found": gettext_lazy("Held-out vehicles found"),
    "vehicles_ap50": gettext_lazy("Vehicles: AP at IoU 0.5"),
    "vehicles_ap": gettext_lazy("Vehicles: AP at IoU 0.5 to 0.7"),
    "vehicles_iou": gettext_lazy("Vehicles: mean IoU"),
    "wrongly_accepted": gettext_lazy("Wrong reads that are accepted"),
    "contradicted": gettext_lazy("The former model's sure reads that the labels contradict"),
    "vehicles_kept": gettext_lazy("The former model's sure vehicles that are still found"),
    "reads_kept": gettext_lazy("The former model's accepted reads that stay the same"),
    "type_correct": gettext_lazy("Held-out vehicles with the right type"),
    "type_wrong": gettext_lazy("With a wrong type"),
    "colour_correct": gettext_lazy("Held-out vehicles with the right colour"),
    "colour_wrong": gettext_lazy("With a wrong colour"),
    "attributes_kept": gettext_lazy("The former model's sure types and colours that stay the same"),
    "general_read": gettext_lazy("General check: rendered plates read"),
    "general_plates": gettext_lazy("General check: rendered plates found"),
    "general_vehicles": gettext_lazy("General check: rendered vehicles found"),
    "ms_a_plate": gettext_lazy("CPU milliseconds a plate"),
    "ms_a_photo": gettext_lazy("CPU milliseconds a photo"),
}
METRICS_WITH_INTERVAL = {"read", "plates_found", "vehicles_found", "type_correct", "colour_correct"}


def _format_cell(metric: str, value: float, total: int | None) -> str:
    if total is None:
        return f"{round(value, 3):g}"
    cell = _("%(count)s of %(total)s") % {"count": value, "total": total}
    if metric in METRICS_WITH_INTERVAL:
        low, high = Accuracy(int(value), total).confidence_interval
        cell += " " + _("(%(low)s to %(high)s)") % {"low": f"{low:.0%}", "high": f"{high:.0%}"}
    return cell


def build_metric_rows(run: TrainingRun) -> list[tuple[str, str, str]]:
    """Returns (metric label, baseline value, new value) rows."""
    return [
        (str(METRIC_LABELS[metric]), _format_cell(metric, before, total), _format_cell(metric, after, total))
        for metric, before, after, total in (run.report["rows"] if run.report else [])
    ]


def describe_paired_test(run: TrainingRun) -> str:
    """Gives the paired test's counts and, if they leave the result open, the data that would settle it."""
    if not (run.report and run.report.get("paired") and run.rival):
        return ""
    paired = PairedResult(*run.report["paired"])
    text = (
        _("Of %(subject_count)s different held-out examples, it fixes %(gain_count)s and breaks %(loss_count)s.")
        % paired._asdict()
    )
    if run.awaits_decision and (missing_count := paired.estimate_missing_count()):
        advice = (
            _("At this rate, about %(held_out)s more would settle it: verify or review about %(total)s more.")
            if paired.gain_count > paired.loss_count
            else _("At least %(held_out)s more are needed to settle it: verify or review at least %(total)s more.")
        )
        text += " " + advice % {"held_out": missing_count, "total": missing_count * TEST_INTERVAL}
    return text


def describe_model_status(run: TrainingRun) -> str:
    if not (version := run.version):
        return ""
    if version.is_active:
        return _("%s is live.") % version
    if version.went_live_at:
        return _("%s was live, and has been replaced.") % version
    if run.awaits_decision:
        return _("%s waits for an administrator to put it live.") % version
    return _("%s was not put live.") % version


@dataclass(frozen=True)
class ConfusionMatrix:
    columns: list[str]
    rows: list[tuple[str, list[tuple[int, bool]]]]  # (expected character, [(count, is_error), ...])


def build_confusion_matrix(run: TrainingRun) -> ConfusionMatrix | None:
    """Includes only the characters that occur in an error. Returns None if there are no errors."""
    counts = {(label, read): count for label, read, count in (run.report["confusion"] if run.report else [])}
    confused = sorted({character for pair in counts if pair[0] != pair[1] for character in pair})
    cells = [(label, [(counts.get((label, read), 0), label != read) for read in confused]) for label in confused]
    return ConfusionMatrix(confused, cells) if confused else None


@dataclass(frozen=True)
class Curve:
    points: str  # for an SVG polyline, 100 by 100
    low: float
    high: float
    last: float


def _build_curve(values: list[tuple[float, float]]) -> Curve | None:
    if not values:
        return None
    low, high = min(value for _ratio, value in values), max(value for _ratio, value in values)
    heights = ((ratio, (high - value) / (high - low) if high > low else 0.5) for ratio, value in values)
    return Curve(" ".join(f"{100 * ratio:.1f},{100 * y:.1f}" for ratio, y in heights), low, high, values[-1][1])


def build_curves(run: TrainingRun) -> dict[str, Curve | None]:
    points = [TrainingProgress(*point) for point in run.curve]
    return {
        "loss": _build_curve([(point.budget_ratio, point.loss) for point in points if point.loss is not None]),
        "score": _build_curve([(point.budget_ratio, 100 * point.score) for point in points if point.score is not None]),
    }
