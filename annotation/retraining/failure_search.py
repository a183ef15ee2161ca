"""The background job that runs one model on the site's held-out data, and stores its failures."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from django.db.models import QuerySet

from annotation.formats.records import PLATE, TEST
from annotation.models import HeldOutFailure
from annotation.retraining import examples
from annotation.retraining.training_example import TrainingExample
from recognition import jobs, registry
from recognition.catalog import selection
from recognition.catalog.methods import DETECTOR_ROLE, METHODS_BY_KIND, READER_ROLE
from recognition.datasets.labelled_photos import Label
from recognition.engine.image import InvalidPhotoError
from recognition.engine.model_directory import EngineError
from recognition.engine.pipeline import Engine
from recognition.evaluation import failures
from recognition.infrastructure.broker import Queue
from recognition.models import Job, ModelVersion, Photo

FAILURE_JOB_KIND = "failures"
SEARCHABLE_KINDS = [kind for kind, method in METHODS_BY_KIND.items() if method.role in {DETECTOR_ROLE, READER_ROLE}]


def get_searches(name: str) -> QuerySet[Job]:
    """Returns the jobs for the model version `name`, newest first."""
    return Job.objects.filter(photo=None, kind=FAILURE_JOB_KIND, options__model=name).order_by("-pk")


def start_search(kind: str, name: str) -> None:
    if not get_searches(name).filter(state__in=Job.UNFINISHED_STATES).exists():
        jobs.start_job(FAILURE_JOB_KIND, Queue.DATASETS, model=name, model_kind=kind)


def _find_example_failures(engine: Engine, example: TrainingExample, is_detector: bool) -> Iterator[HeldOutFailure]:
    picture, box_labels = example.load_upright_picture()
    labels = [Label(box_label.box, box_label.text) for box_label in box_labels if box_label.kind == PLATE]
    plates = (
        engine.read_picture(picture, try_rotations=False).plates
        if is_detector
        else failures.read_labelled_boxes(engine, picture, labels)
    )
    for cause, label, plate in failures.find_failures(labels, plates, has_detected_boxes=is_detector):
        failure = HeldOutFailure(photo=example.photo, cause=cause, model_text=plate.read.text if plate else "")
        if label:
            failure.label_text = label.text
            failure.label_box = label.box.rotate_in_frame(-example.rotation, picture.frame).round_edges()
        if plate and (is_detector or not label):
            failure.model_box = plate.box.rotate_in_frame(-example.rotation, picture.frame).round_edges()
        yield failure


def _search_failures(job: Job) -> list[HeldOutFailure]:
    method, version = (
        METHODS_BY_KIND[job.options["model_kind"]],
        ModelVersion.objects.filter(name=job.options["model"]).first(),
    )
    if version:
        registry.verify_model(version)
    directory, is_detector = version.directory if version else None, method.role == DETECTOR_ROLE
    engine, model = registry.get_engine(), selection.load_method(method, directory, 1)
    engine = replace(engine, detector=model) if is_detector else replace(engine, reader=model)
    trained_on = examples.read_fingerprints(directory)
    held_out = [
        example
        for example in examples.get_newest_examples(method.role)
        if example.split == TEST and PLATE in example.boxed and not example.fingerprints & trained_on
    ]
    report_progress, found = jobs.create_progress_reporter(job), list[HeldOutFailure]()
    for index, example in enumerate(held_out):
        report_progress(index, len(held_out))
        with suppress(InvalidPhotoError, FileNotFoundError):
            found += _find_example_failures(engine, example, is_detector)
    report_progress(len(held_out), len(held_out))
    return found


def run_failure_job(job: Job) -> None:
    try:
        found = _search_failures(job)
    except EngineError as error:
        jobs.fail_job(job, str(error))
        return
    with jobs.complete_job(job):
        get_searches(job.options["model"]).filter(pk__lt=job.pk).delete()
        for failure in found:
            failure.job = job
            if Photo.objects.filter(pk=failure.photo_id).exists():  # it may have been erased during the search
                failure.save()
