"""Deletes data that exceeds the retention rules. The preview and the deletion use the same plan."""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from axes.models import AccessLog
from django.contrib.admin.models import LogEntry
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.utils.translation import gettext as _

from annotation.retraining import examples
from anpr_site.maintenance import inventory
from anpr_site.maintenance.models import Retention
from carpark.models import Payment
from recognition import jobs
from recognition.accounts import audit
from recognition.accounts.models import AuditRecord, User
from recognition.infrastructure import locks
from recognition.infrastructure.broker import Queue
from recognition.models import Entry, Job, Photo, Reading, SeenPlate, Sighting, SiteSettings, Video
from recognition.models.photo import Purpose
from recognition.photos import thumbnails
from recognition.webhooks.models import Delivery

PREVIEW_JOB_KIND, APPLY_JOB_KIND = "retention preview", "retention"  # kinds of job
RUN_INTERVAL = timedelta(hours=1)
GIGABYTE_BYTES = 2**30  # the unit that `filesizeformat` uses
MIN_PHOTO_AGE_DAYS = 1  # otherwise training data above the size limit could evict every unreviewed gate photo
BATCH_SIZE = 200
BATCH_DELAY_SECONDS = 0.02  # lets gate photo transactions acquire the lock
TIME_SLICE_SECONDS = 30  # then the job is requeued behind videos, imports and exports


@dataclass
class RetentionPlan:
    """The rules and scan results of one job. The field names are keys in `Job.options`."""

    rules: dict[str, Any]
    made: float  # Unix time from which ages are measured
    last_id: int = 0  # photos up to this id are deleted to meet the size limit
    stored_bytes: int = 0
    freed_bytes: int = 0
    orphans: int = 0

    def _compute_cutoff(self, *days: int | None) -> datetime:
        """Returns the cutoff time for the smallest of `days`, or the Unix epoch if all are None."""
        limits = [self.made - timedelta(days=limit).total_seconds() for limit in days if limit]
        return datetime.fromtimestamp(max([0, *limits]), UTC)

    def _build_expiry_filter(self) -> Q:
        # Uses `received_at`, because a camera's clock may be years behind.
        return Q(received_at__lt=self._compute_cutoff(self.rules["photo_days"], self.rules["entry_days"]))

    def filter_deletable_photos(self, photos: QuerySet[Photo]) -> QuerySet[Photo]:
        """Excludes recent, queued and training photos, and those whose verdicts are training examples."""
        is_training_example = Exists(examples.get_plate_verdicts().filter(photo=OuterRef("pk")))
        photos = photos.filter(~is_training_example, received_at__lt=self._compute_cutoff(MIN_PHOTO_AGE_DAYS)).exclude(
            status=Photo.Status.QUEUED
        )
        # a filter on Purpose.GATE would make SQLite scan all gate photos
        return photos.exclude(purpose=Purpose.TRAINING)

    def get_expired_rows(self) -> dict[str, QuerySet[Any]]:
        """Returns the querysets to delete, in deletion order. Payments are only anonymised."""
        entry_cutoff, audit_cutoff = (
            self._compute_cutoff(self.rules["entry_days"]),
            self._compute_cutoff(self.rules["audit_days"]),
        )
        recent_readings = Reading.objects.filter(entry=OuterRef("pk"), photo__received_at__gte=entry_cutoff)
        return {
            "photos": self.filter_deletable_photos(
                Photo.objects.filter(self._build_expiry_filter() | Q(pk__lte=self.last_id))
            ),
            "entries": Entry.objects.filter(~Exists(recent_readings), last_seen_at__lt=entry_cutoff),
            "sightings": Sighting.objects.filter(entry=None, at__lt=entry_cutoff),  # the others go with their entries
            "payment_plates": Payment.objects.filter_expired(entry_cutoff),
            "deliveries": Delivery.objects.filter(created_at__lt=entry_cutoff),
            "videos": Video.objects.filter(job__state__in=Job.FINISHED_STATES, received_at__lt=entry_cutoff),
            "audit": AuditRecord.objects.filter(at__lt=audit_cutoff),
            "changes": LogEntry.objects.filter(action_time__lt=audit_cutoff),
            "logins": AccessLog.objects.filter(attempt_time__lt=audit_cutoff),
        }

    def scan_files(self, progress: Callable[[int, int], None]) -> Iterator[list[str]]:
        """Sets the byte counts and `last_id` in one pass over the files. Yields batches of orphan file names."""
        self.stored_bytes, orphans = inventory.scan_non_photo_files()
        self.orphans, self.freed_bytes = len(orphans), sum(stored_file.size for stored_file in orphans)
        yield [stored_file.name for stored_file in orphans]
        with closing(sqlite3.connect("")) as sizes:  # an external sort
            sizes.execute("CREATE TABLE spare (id INTEGER PRIMARY KEY, bytes)")
            for shard_index, shard in enumerate(inventory.iterate_shards()):
                progress(shard_index, len(inventory.SHARD_PREFIXES))
                size_by_hash = Counter[str]()
                for stored_file in shard.files:
                    size_by_hash[inventory.extract_photo_hash(stored_file.name)] += stored_file.size
                self.stored_bytes += size_by_hash.total()
                if orphans := shard.orphan_files:
                    self.orphans += len(orphans)
                    self.freed_bytes += sum(stored_file.size for stored_file in orphans)
                    yield [stored_file.name for stored_file in orphans]
                deletable_photos, expiry_filter = (
                    self.filter_deletable_photos(shard.photos),
                    self._build_expiry_filter(),
                )
                is_expired = dict(deletable_photos.values_list("pk", expiry_filter)) if shard.rows else {}  # type: ignore[arg-type]
                for sha256, rows in shard.rows.items():
                    if all(row.pk in is_expired for row in rows):  # a file is deleted with its last referencing row
                        if unexpired_ids := [row.pk for row in rows if not is_expired[row.pk]]:
                            sizes.execute("INSERT INTO spare VALUES (?, ?)", [max(unexpired_ids), size_by_hash[sha256]])
                        else:
                            self.freed_bytes += size_by_hash[sha256]
            for pk, size in sizes.execute("SELECT id, bytes FROM spare ORDER BY id"):
                if not self.is_over_size:
                    break
                self.last_id, self.freed_bytes = pk, self.freed_bytes + size

    @property
    def is_over_size(self) -> bool:
        """Whether the size limit is still exceeded after `freed_bytes` are deleted."""
        return bool(limit := self.rules["gigabytes"]) and self.stored_bytes - self.freed_bytes > limit * GIGABYTE_BYTES


def get_jobs(kind: str) -> QuerySet[Job]:
    return Job.objects.filter(kind=kind, photo=None).order_by("pk")


def _start_job(kind: str, rules: dict[str, Any]) -> Job:
    get_jobs(kind).filter(created_at__lt=Now() - timedelta(days=1), state__in=Job.FINISHED_STATES).delete()
    return jobs.start_job(kind, Queue.DATASETS, plan=asdict(RetentionPlan(rules, time.time())))


def start_preview(rules: dict[str, Any]) -> Job:
    return _start_job(PREVIEW_JOB_KIND, rules)


def run_preview(job: Job) -> None:
    plan = RetentionPlan(**job.options["plan"])
    for _orphans in plan.scan_files(jobs.create_progress_reporter(job)):
        pass
    counts = {name: rows.count() for name, rows in plan.get_expired_rows().items()}
    with jobs.complete_job(job):
        Job.objects.filter(pk=job.pk).update(options={"plan": asdict(plan), "counts": counts})


@transaction.atomic
def set_rules(rules: dict[str, Any], user: User) -> None:
    """Saves `rules`, cancels any unfinished retention job, and starts a new one if a rule is set."""
    locks.lock_retention()
    (retention := Retention(pk=1, **rules)).save()
    audit.record_action(user, audit.Action.DELETION, f"Retention set: {audit.format_fields(rules) or 'off'}")
    for job in get_jobs(APPLY_JOB_KIND).exclude(state__in=Job.FINISHED_STATES):
        jobs.cancel_job(job)
    if retention.is_enabled:
        _start_job(APPLY_JOB_KIND, rules)


def start_job_if_due() -> None:
    """A periodic task: starts a retention job if none is unfinished or ran within RUN_INTERVAL."""
    recent_jobs = get_jobs(APPLY_JOB_KIND).filter(
        Q(touched_at__gt=Now() - RUN_INTERVAL) | ~Q(state__in=Job.FINISHED_STATES)
    )
    if Retention.get_current().is_enabled and not recent_jobs.exists():
        with transaction.atomic():
            locks.lock_retention()
            if (retention := Retention.get_current()).is_enabled and not recent_jobs.exists():
                _start_job(APPLY_JOB_KIND, retention.rules)


def _list_photo_files(photos: QuerySet[Photo]) -> list[str]:
    """Returns the originals and thumbnails of `photos`. Crops of replaced readings become orphans for the next scan."""
    return [name for photo in photos.prefetch_related("readings") for name in thumbnails.list_photo_files(photo)]


def _delete_batches(plan: RetentionPlan, deleted: Counter[str]) -> Iterator[None]:
    """Deletes expired rows and their files, and updates `deleted`. Yields before each batch."""
    for name, rows in plan.get_expired_rows().items():
        last_id = 0
        while ids := list(rows.filter(pk__gt=last_id).order_by("pk").values_list("pk", flat=True)[:BATCH_SIZE]):
            yield
            batch, last_id = rows.model.objects.filter(pk__in=ids), ids[-1]
            files = _list_photo_files(batch) if rows.model is Photo else []
            with locks.lock_file_deletion(wait=False):
                with transaction.atomic():
                    SiteSettings.lock_entries()
                    if rows.model is Photo:  # a verdict may have been added since the query
                        batch = plan.filter_deletable_photos(batch)
                    keys = set(batch.values_list("key", flat=True)) if rows.model is Entry else set()
                    if rows.model is Payment:
                        deleted[name] += batch.anonymise()
                    else:
                        deleted[name] += batch.delete()[1].get(rows.model._meta.label, 0)
                    SeenPlate.objects.filter(~Exists(Entry.objects.filter(key=OuterRef("key"))), key__in=keys).delete()
                inventory.delete_unreferenced_files(files)
            time.sleep(BATCH_DELAY_SECONDS)


def apply_retention(job: Job) -> None:
    plan, report_progress, deleted = (
        RetentionPlan(**job.options["plan"]),
        jobs.create_progress_reporter(job),
        Counter[str](),
    )
    previous_counts = Counter[str](job.options.get("counts", {}))

    def build_options() -> dict[str, Any]:
        return {"plan": asdict(plan), "counts": previous_counts + deleted}

    try:
        if "counts" not in job.options:
            for orphans in plan.scan_files(report_progress):
                with locks.lock_file_deletion(wait=False):
                    inventory.delete_unreferenced_files(orphans)
                deleted["orphans"] += len(orphans)
        deadline = time.monotonic() + TIME_SLICE_SECONDS
        for batch_index, _pause in enumerate(_delete_batches(plan, deleted)):
            report_progress(0, 0)  # unthrottled, because changing the rules cancels this job
            if batch_index and time.monotonic() > deadline:
                jobs.requeue_job(job, options=build_options())
                return
        with jobs.complete_job(job):
            Job.objects.filter(pk=job.pk).update(options=build_options())
    except locks.LockUnavailableError:
        jobs.fail_job(job, _("A backup was running. What is left goes within the hour."))
    finally:
        if +deleted:
            audit.record_action(None, audit.Action.DELETION, f"Retention deleted: {audit.format_fields(+deleted)}")
