"""Model predictions as initial labels for the editor."""

from datetime import datetime

from annotation.formats.records import CLASSES, PLATE, VEHICLE, BoxLabel
from annotation.labels.label_storage import AnnotationContent, assign_box_ids, is_same_object
from annotation.models import Annotation, Origin, State
from recognition import registry
from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.engine.results import Read
from recognition.models import Job, Photo


def read_photo_if_queued(photo: Photo) -> None:
    """Runs the photo's job in this process if no worker has claimed it, and refreshes `photo`."""
    if photo.status == Photo.Status.QUEUED:
        for job in photo.jobs.filter(state=Job.State.QUEUED):
            from recognition.photos.processing import run_job  # deferred: it imports Django REST framework

            run_job(job.pk, registry.get_engine(), "editor")
        photo.refresh_from_db()


def get_last_reread_time() -> datetime | None:
    """Returns when a reread job, which changes readings in place, was last active."""
    from recognition.photos.rereading import REREAD_JOB_KIND  # deferred: it imports Django REST framework

    reread_jobs = Job.objects.filter(photo=None, kind=REREAD_JOB_KIND)
    return reread_jobs.order_by("touched_at").values_list("touched_at", flat=True).last()


def read_plate(photo: Photo, box: Box) -> Read:
    return registry.get_engine().reader.read_plate(Picture(photo.read_bytes()), box)


def get_suggestions(photo: Photo) -> list[BoxLabel]:
    readings, frame = photo.readings.all(), Box(0, 0, photo.width or 0, photo.height or 0)
    box_labels = [
        BoxLabel(PLATE, reading.plate, reading.text)
        for reading in readings
        if reading.plate and not reading.is_dismissed
    ]
    vehicles: dict[Box, BoxLabel] = {}
    for reading in readings:
        if box := reading.vehicle:
            vehicle_type, colour, *_confidences = reading.vehicle_attributes
            vehicles.setdefault(box, BoxLabel(VEHICLE, box, "", vehicle_type or "", colour or ""))
    box_labels += vehicles.values()
    clipped = (
        box_label._replace(box=Box(*box_label.box.intersect_box(frame).round_edges())) for box_label in box_labels
    )
    return [box_label for box_label in clipped if box_label.box.area]


def fill_from_matching_box(box_label: BoxLabel, others: list[BoxLabel]) -> BoxLabel:
    """Returns `box_label` with its empty attributes copied from the same object in `others`."""
    return box_label.fill_attributes(next((other for other in others if is_same_object(box_label, other)), None))


def build_initial_content(annotation: Annotation | None, suggestions: list[BoxLabel]) -> AnnotationContent:
    """Returns the editor's initial labels. Suggestions complete an imported draft, but never a user's labels."""
    if annotation and (annotation.origin != Origin.IMPORT or annotation.state != State.DRAFT):
        return AnnotationContent.from_annotation(annotation)
    box_labels = suggestions
    if annotation:
        box_labels = [fill_from_matching_box(box_label, suggestions) for box_label in annotation.box_labels]
        covered = {*annotation.boxed, *(box_label.kind for box_label in box_labels)}
        box_labels += [box_label for box_label in suggestions if box_label.kind not in covered]
    return AnnotationContent(box_labels, frozenset(CLASSES), State.DRAFT, assign_box_ids(box_labels, annotation))
