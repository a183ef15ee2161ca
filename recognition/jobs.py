"""The job lifecycle: dispatched on commit, claimed by one worker under a lease, and requeued if the lease expires."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import Error, connection, transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Now
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext as _

from recognition.engine.model_directory import InferenceUnavailableError
from recognition.infrastructure import outages
from recognition.infrastructure.broker import QUEUES_BY_LANE, Queue
from recognition.models import Job, Photo, Worker
from recognition.models.job import CANCELLED_MESSAGE, LEASE_DURATION
from recognition.models.photo import Purpose

MAX_ATTEMPTS = 3  # a photo that crashes its worker must not block the queue indefinitely
REDISPATCH_DELAY = timedelta(seconds=5)
MAX_REDISPATCHES_PER_SWEEP = 500  # in one sweep
BROKER_BACKOFF_SECONDS = 3  # after a dispatch failure, so that uploads do not each wait for the timeout
OUTAGE_BACKOFF_SECONDS = 1  # between attempts to postpone a job
PROGRESS_INTERVAL_SECONDS = 0.5  # minimum time between progress updates

# The handler of each job kind other than photo reads. Filled by `load_job_handlers`.
JOB_HANDLERS: dict[str, Callable[[Job], None]] = {}
# The functions that each lane's workers call every few seconds. Filled by `load_job_handlers`.
PERIODIC_TASKS: dict[str, list[Callable[[], None]]] = {lane: [] for lane in QUEUES_BY_LANE}

logger = logging.getLogger(__name__)
_claimed_job_ids: set[int] = set()  # only the leases of this process's jobs are renewed
_broker_failed_at = float("-inf")


class LeaseLostError(Exception):
    """The job was cancelled, or another worker claimed it."""


def _dispatch_job(job: Job) -> None:
    """Sends the job's message. A broker failure is only logged: `recover_stalled_jobs` sends it again."""
    from recognition.infrastructure.celery_app import app

    global _broker_failed_at
    if time.monotonic() - _broker_failed_at < BROKER_BACKOFF_SECONDS:
        return
    try:
        task = "read_photo" if job.kind == Job.READ_KIND else "run_job"
        app.send_task(task, [job.pk], queue=job.queue, ignore_result=True)
    except Exception as error:  # each transport has errors of its own
        _broker_failed_at = time.monotonic()
        logger.warning("The broker is down, so photos wait until it is back: %s", error)


def start_job(kind: str, queue: Queue, photo: Photo | None = None, **options: object) -> Job:
    """Creates a job, and dispatches it when the transaction commits. `options` must be JSON-serialisable."""
    job = Job.objects.create(kind=kind, queue=queue.value, photo=photo, options=options)
    transaction.on_commit(lambda: _dispatch_job(job))
    return job


def enqueue_photo(photo: Photo) -> None:
    start_job(Job.READ_KIND, Queue.RECOGNITION if photo.purpose == Purpose.GATE else Queue.TRAINING_PHOTOS, photo)


def retry_photo(photo: Photo) -> None:
    """Enqueues `photo` again if its status is failed."""
    with transaction.atomic():
        if Photo.objects.filter(pk=photo.pk, status=Photo.Status.FAILED).update(status=Photo.Status.QUEUED, error=""):
            photo.status, photo.error = Photo.Status.QUEUED, ""
            enqueue_photo(photo)


@contextmanager
def claim_job(job_id: int, worker: str, kinds: Iterable[str] = (Job.READ_KIND,)) -> Iterator[Job | None]:
    """Yields the job with its lease, or None if it is not queued or its kind is not in `kinds`."""
    queued_job = Job.objects.filter(pk=job_id, kind__in=kinds, state=Job.State.QUEUED)
    if not queued_job.update(state=Job.State.RUNNING, worker=worker, attempts=F("attempts") + 1, touched_at=Now()):
        yield None
        return
    _claimed_job_ids.add(job_id)
    try:
        yield Job.objects.select_related("photo__camera").filter(pk=job_id, worker=worker).first()
    finally:
        _claimed_job_ids.discard(job_id)


def _filter_leased_job(job: Job) -> QuerySet[Job]:
    return Job.objects.filter(pk=job.pk, state=Job.State.RUNNING, attempts=job.attempts, worker=job.worker)


@contextmanager
def complete_job(job: Job) -> Iterator[None]:
    """Opens the transaction that stores the job's results and marks it done. Raises LeaseLostError."""
    with transaction.atomic():
        if not _filter_leased_job(job).update(state=Job.State.DONE, error="", touched_at=Now()):
            raise LeaseLostError
        yield


def create_progress_reporter(job: Job) -> Callable[[int, int], None]:
    """Returns a throttled (done, steps) callback, which raises LeaseLostError if the lease was lost."""
    reported_at = float("-inf")

    def report_progress(done: int, steps: int) -> None:
        nonlocal reported_at
        if done == steps or time.monotonic() - reported_at > PROGRESS_INTERVAL_SECONDS:
            reported_at = time.monotonic()
            if not _filter_leased_job(job).update(steps_done=done, steps=steps, touched_at=Now()):
                raise LeaseLostError

    return report_progress


def requeue_job(job: Job, **fields: object) -> None:
    """Moves a running job to the end of its queue, resets its attempts, and updates `fields`."""
    if _filter_leased_job(job).update(state=Job.State.QUEUED, attempts=0, touched_at=Now(), **fields):
        _dispatch_job(job)


def cancel_job(job: Job) -> None:
    """Cancels a job other than a photo read. A running job stops at its next progress report."""
    unfinished = Job.objects.filter(pk=job.pk, state__in=Job.UNFINISHED_STATES)
    unfinished.update(state=Job.State.FAILED, error=str(CANCELLED_MESSAGE), touched_at=Now())


def fail_job(job: Job, error_message: str) -> None:
    with transaction.atomic():
        if (
            _filter_leased_job(job).update(state=Job.State.FAILED, error=error_message, touched_at=Now())
            and job.photo_id
        ):
            Photo.objects.filter(pk=job.photo_id).update(status=Photo.Status.FAILED, error=error_message)


def release_job(job: Job, error_message: str) -> None:
    """Requeues the job after a retryable error, or fails it after MAX_ATTEMPTS. It is redispatched later."""
    if job.attempts >= MAX_ATTEMPTS:
        fail_job(job, _("It failed %(count)s times. %(cause)s") % {"count": job.attempts, "cause": error_message})
    else:
        _filter_leased_job(job).update(state=Job.State.QUEUED, error=error_message, touched_at=Now())


def _postpone_job(job: Job, outage: str) -> None:
    """Requeues the job without consuming an attempt. Blocks until the database is available."""
    while True:
        try:
            _filter_leased_job(job).update(
                state=Job.State.QUEUED, attempts=job.attempts - 1, error=outage, touched_at=Now()
            )
            return
        except Error as error:
            if not outages.describe_outage(error):
                raise
            connection.close()
            time.sleep(OUTAGE_BACKOFF_SECONDS)


@contextmanager
def handle_job_errors(job: Job) -> Iterator[None]:
    """Logs and suppresses an exception from the block, and postpones or releases the job."""
    try:
        yield
    except LeaseLostError:
        logger.warning("Job %s was cancelled, or took so long that another worker has it.", job.pk)
    except InferenceUnavailableError as error:
        logger.error("Job %s is postponed. %s", job.pk, error)
        _postpone_job(job, _("The GPU is not working. The worker's log has the cause."))
    except Exception as error:
        logger.exception("Job %s failed.", job.pk)
        if outage := outages.describe_outage(error):
            _postpone_job(job, outage)
        elif isinstance(error, OSError):
            release_job(job, _("The worker cannot use the site's data folder: %s.") % error.strerror)
        else:
            release_job(job, _("The worker's log has the details of this %s.") % type(error).__name__)


def load_job_handlers() -> None:
    """Imports each app's `job_handlers` module. This is deferred, because they import most of the project."""
    autodiscover_modules("job_handlers")


def execute_job(job_id: int, worker: str) -> None:
    """Runs a job other than a photo read. Its handler must call `complete_job`, `fail_job` or `requeue_job`."""
    load_job_handlers()
    with claim_job(job_id, worker, JOB_HANDLERS) as job:
        if job:
            with handle_job_errors(job):
                JOB_HANDLERS[job.kind](job)


def renew_leases(worker: str) -> None:
    Job.objects.filter(pk__in=list(_claimed_job_ids), state=Job.State.RUNNING, worker=worker).update(touched_at=Now())


def record_heartbeat(worker: str, device: str, *, can_train: bool = False) -> None:
    Worker.objects.update_or_create(name=worker, defaults={"device": device, "trains": can_train, "seen_at": Now()})
    renew_leases(worker)


def unregister_worker(worker: str) -> None:
    Worker.objects.filter(name=worker).delete()


def _redispatch_overdue_jobs(queues: list[Queue]) -> None:
    lane_jobs = Job.objects.filter(queue__in=queues)
    overdue = lane_jobs.filter(state=Job.State.QUEUED, touched_at__lt=Now() - REDISPATCH_DELAY)
    recent = lane_jobs.filter(state__in=[Job.State.RUNNING, Job.State.DONE], touched_at__gt=Now() - REDISPATCH_DELAY)
    if started := list(recent.values_list("pk", flat=True)):
        if len(queues) > 1:  # several queues have no common order, so only an idle worker indicates a lost message
            return
        # Delivery is FIFO, so a message is presumed lost only if a later job has started.
        overdue = overdue.filter(pk__lt=max(started))
    jobs = list(overdue.order_by("pk")[:MAX_REDISPATCHES_PER_SWEEP])
    Job.objects.filter(pk__in=[job.pk for job in jobs], state=Job.State.QUEUED).update(touched_at=Now())
    for job in jobs:
        _dispatch_job(job)


def release_expired_leases() -> None:
    Worker.objects.filter(seen_at__lt=Now() - LEASE_DURATION).delete()
    for job in Job.objects.filter(state=Job.State.RUNNING, touched_at__lt=Now() - LEASE_DURATION):
        release_job(job, _("The worker stopped before it had finished."))


def recover_stalled_jobs(lane: str = "gate") -> None:
    """Releases expired leases, and redispatches the jobs of `lane` whose messages were lost."""
    release_expired_leases()
    _redispatch_overdue_jobs(QUEUES_BY_LANE[lane])
