"""Scores a vehicle classifier on labelled boxes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from recognition.datasets.labelled_photos import INDETERMINATE_COLOUR, Label, LabelledPhoto
from recognition.engine.attributes import VehicleAttributes
from recognition.engine.image import Picture
from recognition.engine.vehicle_classifier import VehicleClassifier

ATTRIBUTE_NAMES = "type", "colour"
MIN_PSEUDO_LABEL_CONFIDENCE = 0.85


class AttributeOutcome(NamedTuple):
    """One labelled attribute of one vehicle."""

    photo: LabelledPhoto
    label: Label
    name: str  # one of ATTRIBUTE_NAMES
    expected: str
    predicted: str | None
    confidence: float

    @property
    def is_correct(self) -> bool:
        return self.predicted == self.expected


def _build_outcomes(photo: LabelledPhoto, label: Label, result: VehicleAttributes) -> Iterable[AttributeOutcome]:
    outcomes = (
        AttributeOutcome(photo, label, "type", label.vehicle_type, result.type, result.type_confidence),
        AttributeOutcome(photo, label, "colour", label.vehicle_colour, result.colour, result.colour_confidence),
    )
    return (outcome for outcome in outcomes if outcome.expected not in {"", INDETERMINATE_COLOUR})


def run_classifier(classifier: VehicleClassifier, photos: Iterable[LabelledPhoto]) -> list[AttributeOutcome]:
    outcomes: list[AttributeOutcome] = []
    for photo in photos:
        if labels := photo.classified_vehicles:
            results = classifier.classify_vehicles(Picture.from_path(photo.path), [label.box for label in labels])
            for label, result in zip(labels, results, strict=True):
                outcomes += _build_outcomes(photo, label, result)
    return outcomes


def add_pseudo_labels(classifier: VehicleClassifier, photos: Iterable[LabelledPhoto]) -> list[LabelledPhoto]:
    """Returns `photos` with the confident outputs of `classifier` as the labels of those that have none."""

    def label_vehicle(label: Label, result: VehicleAttributes) -> Label:
        vehicle_type, colour = (
            value if value and confidence >= MIN_PSEUDO_LABEL_CONFIDENCE else ""
            for value, confidence in ((result.type, result.type_confidence), (result.colour, result.colour_confidence))
        )
        return replace(label, vehicle_type=vehicle_type, vehicle_colour=colour)

    def label_photo(photo: LabelledPhoto) -> LabelledPhoto:
        if not photo.vehicles or photo.classified_vehicles:
            return photo
        results = classifier.classify_vehicles(Picture.from_path(photo.path), [label.box for label in photo.vehicles])
        return replace(photo, vehicles=[*map(label_vehicle, photo.vehicles, results)])

    return [*map(label_photo, photos)]


def count_outcomes(outcomes: list[AttributeOutcome]) -> dict[str, dict[str, int]]:
    """Returns the total, correct and wrong counts of each attribute. None is neither correct nor wrong."""
    counts = {name: {"count": 0, "correct": 0, "wrong": 0} for name in ATTRIBUTE_NAMES}
    for outcome in outcomes:
        counts[outcome.name]["count"] += 1
        if outcome.predicted:
            counts[outcome.name]["correct" if outcome.is_correct else "wrong"] += 1
    return counts
