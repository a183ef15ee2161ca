"""The vehicle classifier's training examples, one per vehicle."""

from collections.abc import Iterator
from datetime import datetime
from heapq import merge
from itertools import islice

from django.db.models import QuerySet

from annotation.formats.records import PLATE, TEST, TRAIN, VEHICLE, BoxLabel
from annotation.models import Label, State
from annotation.retraining.training_example import TrainingExample
from recognition.datasets.labelled_photos import get_plate_key
from recognition.datasets.splits import TEST_INTERVAL, is_key_held_out
from recognition.engine.geometry import Box
from recognition.engine.pipeline import MIN_INSIDE_RATIO
from recognition.engine.vehicle_classifier import estimate_vehicle_box
from recognition.models import Observation, Reading

MAX_VEHICLES = 5_000  # the newest are used; bounds a run's disk use
MAX_UNLABELLED_VEHICLES = 500


def _get_verified_labels(since: datetime | None = None) -> QuerySet[Label]:
    labels = Label.objects.filter(annotation__state=State.VERIFIED).exclude(vehicle_type="", vehicle_colour="")
    return labels.filter(annotation__verified_at__gt=since) if since else labels


def _get_corrections(since: datetime | None = None) -> QuerySet[Observation]:
    """Excludes the corrections of entries that have no stored photo."""
    corrections = Observation.objects.filter(
        kind=Observation.Kind.VEHICLE, undone_at=None, sighting__entry__best__isnull=False
    )
    return corrections.filter(at__gt=since) if since else corrections


def _iter_annotated_examples() -> Iterator[TrainingExample]:
    labels = _get_verified_labels().select_related("annotation__photo").prefetch_related("annotation__labels")
    for label in labels.order_by("-annotation__verified_at", "pk")[:MAX_VEHICLES]:
        annotation, vehicle = label.annotation, label.box_label
        plates = [
            other
            for other in annotation.box_labels
            if other.kind == PLATE and other.box.compute_inside_ratio(vehicle.box) >= MIN_INSIDE_RATIO
        ]
        yield TrainingExample(
            annotation.photo, [vehicle, *plates], frozenset([VEHICLE, PLATE]), annotation.side, annotation.verified_at
        )


def _build_reading_example(
    reading: Reading, labelled_at: datetime | None = None, vehicle_type: str = "", colour: str = ""
) -> TrainingExample | None:
    """Returns None for a close-up of a plate. The split depends on the plate, so that a vehicle is in only one."""
    photo, box = reading.photo, reading.vehicle
    if not box and reading.plate and not reading.rotation:
        box = estimate_vehicle_box(reading.plate, Box(0, 0, photo.width or 0, photo.height or 0))
    if not box:
        return None
    box_labels = [BoxLabel(VEHICLE, box, "", vehicle_type, colour)]
    box_labels += [BoxLabel(PLATE, reading.plate, reading.text)] if reading.plate else []
    split = TEST if is_key_held_out(get_plate_key(reading.text) or photo.sha256, TEST_INTERVAL) else TRAIN
    return TrainingExample(photo, box_labels, frozenset([VEHICLE, PLATE]), split, labelled_at, reading.rotation)


def _iter_corrected_examples() -> Iterator[TrainingExample]:
    """Yields the best reading of each corrected entry, newest first. A later correction overrides an earlier one."""
    corrections: dict[int, tuple[datetime, dict[str, str]]] = {}  # by reading id
    newest = _get_corrections().order_by("-at", "-pk")[:MAX_VEHICLES]
    for reading_id, corrected_at, details in newest.values_list("sighting__entry__best", "at", "details"):
        latest_at, later_details = corrections.get(reading_id, (corrected_at, {}))
        corrections[reading_id] = latest_at, details | later_details
    readings = Reading.objects.select_related("photo", "verdict").in_bulk(corrections)
    examples = (
        _build_reading_example(readings[reading_id], corrected_at, details.get("type", ""), details.get("colour", ""))
        for reading_id, (corrected_at, details) in corrections.items()
        if reading_id in readings
    )
    return filter(None, examples)


def _iter_unlabelled_examples(excluded_photo_ids: set[int], max_count: int) -> Iterator[TrainingExample]:
    readings = Reading.objects.filter(part=Reading.Part.MAIN, entry__isnull=False).exclude(vehicle_type="")
    readings = readings.exclude(entry__in=_get_corrections().values("sighting__entry"))
    newest = readings.select_related("photo", "verdict").order_by("-pk").iterator()
    examples = (_build_reading_example(reading) for reading in newest if reading.photo_id not in excluded_photo_ids)
    return islice(filter(None, examples), max_count)


def get_vehicle_examples() -> list[TrainingExample]:
    """Returns the labelled vehicles, newest first, then at most as many unlabelled ones from recent entries.

    Retraining must keep the active model's confident outputs for the unlabelled ones.
    """
    merged = merge(
        _iter_annotated_examples(), _iter_corrected_examples(), key=lambda item: item.labelled_at or 0, reverse=True
    )
    labelled = list(islice(merged, MAX_VEHICLES))
    photo_ids = {example.photo.pk for example in labelled}
    return [*labelled, *_iter_unlabelled_examples(photo_ids, min(len(labelled), MAX_UNLABELLED_VEHICLES))]


def count_vehicle_examples(since: datetime | None = None) -> int:
    corrected_entry_count = _get_corrections(since).values("sighting__entry").distinct().count()
    return _get_verified_labels(since).count() + corrected_entry_count
