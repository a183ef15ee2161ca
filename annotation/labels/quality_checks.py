"""Heuristic checks for errors in verified labels."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from enum import Enum
from itertools import combinations

from django.db import IntegrityError, transaction
from django.db.models import F, Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from annotation.formats.records import PLATE, TEST, TRAIN, VEHICLE
from annotation.labels import suggestions
from annotation.labels.label_storage import MIN_MATCH_IOU
from annotation.models import Annotation, Dataset, Label, LabelCheck
from annotation.models.labels import BATCH_SIZE, AnnotationQuerySet
from recognition.datasets.labelled_photos import get_plate_key
from recognition.engine.acceptance import MIN_ACCEPTED_CONFIDENCE
from recognition.engine.pipeline import MIN_INSIDE_RATIO
from recognition.engine.regions import describe_plate

DUPLICATE_OVERLAP_RATIO = 0.85
MIN_BOX_SIDE_PIXELS = 4  # an accidental drag creates a smaller box
MAX_PLATE_HEIGHT_RATIO = 1.5  # height / width; above that of a two-row plate at an oblique angle


class LabelWarning(Enum):
    DOUBLED = _("Two boxes around one thing")
    TINY = _("A box only a few pixels across")
    TALL = _("A plate much taller than it is wide")
    SWAPPED = _("A vehicle inside a plate")
    NO_VEHICLE = _("A plate on no vehicle")
    MISSED = _("The model is sure of a plate that has no box")
    MISREAD = _("The model is sure of another text")
    BOTH_SIDES = _("A plate in both the training and the test photos")
    NO_TEXT = _("A plate without its text")
    NO_FORMAT = _("A text in no known format")


def _check_annotation(annotation: Annotation) -> Iterator[LabelWarning]:
    box_labels = annotation.box_labels
    plates = [box_label for box_label in box_labels if box_label.kind == PLATE]
    vehicles = [box_label.box for box_label in box_labels if box_label.kind == VEHICLE]
    if any(
        first.kind == second.kind and first.box.compute_iou(second.box) > DUPLICATE_OVERLAP_RATIO
        for first, second in combinations(box_labels, 2)
    ):
        yield LabelWarning.DOUBLED
    if any(min(box_label.box.width, box_label.box.height) < MIN_BOX_SIDE_PIXELS for box_label in box_labels):
        yield LabelWarning.TINY
    for _kind, box, text, *_attributes in plates:
        if box.height > MAX_PLATE_HEIGHT_RATIO * box.width:
            yield LabelWarning.TALL
        if any(vehicle.compute_inside_ratio(box) > DUPLICATE_OVERLAP_RATIO for vehicle in vehicles):
            yield LabelWarning.SWAPPED
        elif VEHICLE in annotation.boxed and all(
            box.compute_inside_ratio(vehicle) < MIN_INSIDE_RATIO for vehicle in vehicles
        ):
            yield LabelWarning.NO_VEHICLE
        if not text:
            yield LabelWarning.NO_TEXT
        elif not describe_plate(text.replace("/", "")).country:
            yield LabelWarning.NO_FORMAT
    for reading in annotation.photo.readings.all():
        if reading.plate and reading.confidence >= MIN_ACCEPTED_CONFIDENCE and PLATE in annotation.boxed:
            matches = [plate for plate in plates if plate.box.compute_iou(reading.plate) > MIN_MATCH_IOU / 2]
            if not matches:
                yield LabelWarning.MISSED
            elif all(plate.text and get_plate_key(plate.text) != get_plate_key(reading.text) for plate in matches):
                yield LabelWarning.MISREAD


def refresh_checks(annotations: AnnotationQuerySet, max_age: timedelta | None = None) -> None:
    """Checks the verified `annotations` whose labels or readings have changed, or whose check is over `max_age`."""
    is_current = Q(label_check__revision=F("revision"), label_check__photo_status=F("photo__status"))
    for time in filter(None, [suggestions.get_last_reread_time(), max_age and timezone.now() - max_age]):
        is_current &= Q(label_check__checked_at__gte=time)
    stale_ids = list(
        annotations.filter_verified().filter(Q(label_check=None) | ~is_current).values_list("pk", flat=True)
    )
    for start in range(0, len(stale_ids), BATCH_SIZE):
        checked_at, batch = timezone.now(), Annotation.objects.filter(pk__in=stale_ids[start : start + BATCH_SIZE])
        checks = [
            LabelCheck(
                annotation=annotation,
                revision=annotation.revision,
                photo_status=annotation.photo.status,
                checked_at=checked_at,
                warnings=" ".join({warning.name for warning in _check_annotation(annotation)}),
            )
            for annotation in batch.select_related("photo").prefetch_related("labels", "photo__readings")
        ]
        # If a photo was deleted meanwhile, the next refresh writes the rest of its batch.
        with suppress(IntegrityError), transaction.atomic():
            fields = ["revision", "photo_status", "checked_at", "warnings"]
            LabelCheck.objects.bulk_create(
                checks, update_conflicts=True, update_fields=fields, unique_fields=["annotation"]
            )


def _list_leaked_photos(annotations: AnnotationQuerySet) -> list[tuple[int, str]]:
    labels = Label.objects.exclude(plate="").order_by()
    test_plates = labels.filter(annotation__side=TEST).values("plate")
    leaked_plates = labels.filter(annotation__side=TRAIN, plate__in=test_plates).values("plate")
    leaked = annotations.filter(pk__in=labels.filter(plate__in=leaked_plates).values("annotation"))
    return list(leaked.values_list("pk", "photo__name"))


def find_label_warnings(dataset: Dataset | None) -> dict[LabelWarning, list[tuple[int, str]]]:
    """Returns the (id, name) of the affected photos for each warning, most severe first."""
    annotations = Annotation.objects.filter_by_dataset(dataset).filter_verified().order_by("pk")
    refresh_checks(annotations)
    photos_by_name = defaultdict(list, {LabelWarning.BOTH_SIDES.name: _list_leaked_photos(annotations)})
    flagged = annotations.filter(label_check__warnings__gt="")
    for pk, photo_name, warning_names in flagged.values_list("pk", "photo__name", "label_check__warnings"):
        for name in warning_names.split():
            photos_by_name[name].append((pk, photo_name))
    return {warning: photos for warning in LabelWarning if (photos := photos_by_name[warning.name])}
