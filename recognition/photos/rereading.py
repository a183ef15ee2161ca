"""Rereads stored photos with the active models. Reviewed readings are unchanged, and replaced reads are kept."""

from contextlib import suppress
from datetime import date

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from recognition import jobs, registry
from recognition.engine.image import InvalidPhotoError
from recognition.engine.pipeline import Engine
from recognition.entries import grouping, review_queue, sightings
from recognition.entries.entry_updates import Cause
from recognition.entries.passage_matching import MAX_PARKED_GAP
from recognition.entries.search import get_day_start
from recognition.infrastructure.broker import Queue
from recognition.models import Job, Photo, Reading, Sighting, SiteSettings
from recognition.models.photo import Purpose
from recognition.models.reading import MODEL_OUTPUT_FIELDS
from recognition.photos import processing
from recognition.webhooks import events

REREAD_JOB_KIND = "reread"
PHOTOS_PER_BATCH = 100  # the job is then requeued, so that imports and exports can run
MIN_PLATE_IOU, MIN_VEHICLE_IOU = 0.3, 0.5


def start_reread_job(since: date | None, doubtful_only: bool) -> Job:
    last_id = Photo.objects.order_by("pk").values_list("pk", flat=True).last() or 0
    return jobs.start_job(
        REREAD_JOB_KIND,
        Queue.DATASETS,
        since=since and since.isoformat(),
        doubtful=doubtful_only,
        after=0,
        last=last_id,
    )


def _get_remaining_photos(job: Job) -> QuerySet[Photo]:
    options = job.options
    photos = Photo.objects.filter(status=Photo.Status.DONE, pk__gt=options["after"], pk__lte=options["last"])
    photos = photos.filter(votes=None)  # a single frame must not override a passage's consensus
    if options["since"]:
        photos = photos.filter(captured_at__gte=get_day_start(date.fromisoformat(options["since"])))
    if options["doubtful"]:
        photos = photos.filter(Exists(Reading.objects.filter(photo=OuterRef("pk"), verdict=None).exclude(doubt="")))
    return photos.select_related("camera").order_by("pk")


def _compute_similarity(old: Reading, new: Reading) -> float:
    """Returns the IoU divided by its threshold, so 1 or more means the same plate or vehicle."""
    if old.plate and new.plate:
        return old.plate.compute_iou(new.plate) / MIN_PLATE_IOU
    if old.vehicle and new.vehicle:
        return old.vehicle.compute_iou(new.vehicle) / MIN_VEHICLE_IOU
    return 0


def _is_other_vehicle(old: Reading, new: Reading) -> bool:
    """Whether `new` has the plate of a nearby entry, into which the entry of `old` could be merged."""
    span = old.at - MAX_PARKED_GAP, old.at + MAX_PARKED_GAP
    nearby = Sighting.objects.filter(key=new.key, at__range=span, camera=old.photo.camera_id, is_fixed=False)
    histories = nearby.exclude(entry=old.entry_id).values_list("reading__earlier_reads", flat=True)
    # A photo that had the same misread is of the same vehicle, and was reread first.
    return any(all(read["model_text"] != old.model_text for read in history or []) for history in histories)


def _may_replace(old: Reading, new: Reading) -> bool:
    """Whether `new` loses nothing of `old`: its plate box, its text, its acceptance or its separate entry."""
    if (old.box and not new.box) or (old.model_text and not new.model_text):
        return False
    if not (old.entry_id and old.is_confident):
        return True
    return new.is_confident and (new.key == old.key or not _is_other_vehicle(old, new))


def _store_readings(photo: Photo, new_readings: list[Reading]) -> None:
    """Updates the unreviewed readings that overlap `new_readings`, and inserts the other new readings."""
    added, updated, disputed = [], [], []
    unmatched = list(photo.readings.select_related("photo__camera", "verdict", "entry"))
    for new in new_readings:
        old = max(unmatched, key=lambda old: _compute_similarity(old, new), default=None)
        if not old or _compute_similarity(old, new) < 1:
            added.append(new)
            continue
        unmatched.remove(old)
        if old.verdict_id:
            continue
        if _may_replace(old, new):
            if old.entry:
                sightings.ensure_sightings(old.entry)
                if new.part != Reading.Part.MAIN:  # a lesser part would delete the entry, or end its visit
                    new.part = old.part
            old.revise_output(**{field: getattr(new, field) for field in MODEL_OUTPUT_FIELDS})
            updated.append(old)
        elif new.key and new.key != old.key:
            disputed.append(old)
    Reading.objects.bulk_create(added)
    if photo.purpose == Purpose.GATE:
        grouping.update_readings(updated + added, Cause.REVISION)
        review_queue.queue_disputed_readings(disputed)


def reread_photo(photo: Photo, engine: Engine) -> None:
    new_readings = processing.process_photo(photo, engine)
    with transaction.atomic(), events.collect_events(is_retroactive=True):
        SiteSettings.lock_entries()
        _store_readings(photo, new_readings)


def run_reread_job(job: Job) -> None:
    """Rereads up to PHOTOS_PER_BATCH photos, then requeues or completes `job`."""
    report_progress, steps_done = jobs.create_progress_reporter(job), job.steps_done
    steps = job.steps or _get_remaining_photos(job).count()
    photos = list(_get_remaining_photos(job)[:PHOTOS_PER_BATCH])
    for index, photo in enumerate(photos):
        report_progress(steps_done + index, steps)
        with suppress(InvalidPhotoError, FileNotFoundError):  # keeps the existing readings
            reread_photo(photo, registry.get_engine())
    if len(photos) == PHOTOS_PER_BATCH:
        jobs.requeue_job(
            job, steps_done=steps_done + PHOTOS_PER_BATCH, steps=steps, options=job.options | {"after": photos[-1].pk}
        )
    else:
        with jobs.complete_job(job):
            Job.objects.filter(pk=job.pk).update(steps_done=steps_done + len(photos), steps=steps_done + len(photos))
