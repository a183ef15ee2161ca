"""Creates, resumes, schedules and prunes training runs."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from annotation.models import TrainingRun
from annotation.models.run import get_runs_directory
from annotation.retraining import examples
from recognition import jobs
from recognition.accounts.models import User
from recognition.catalog.methods import (
    CLASSIFIER_ROLE,
    DETECTOR_ROLE,
    METHODS_BY_KIND,
    READER_ROLE,
    TRAINING_SPECS,
    has_torch,
)
from recognition.infrastructure import locks
from recognition.infrastructure.broker import Queue
from recognition.models import Job, SiteSettings, Worker

TRAINING_JOB_KIND = "train"
RESUME_WINDOW = timedelta(days=7)
MISSING_EXAMPLES_MESSAGES = {
    DETECTOR_ROLE: gettext_lazy("It needs %(minimum)s verified photos, and has %(total)s. Annotate or import more."),
    READER_ROLE: gettext_lazy(
        "It needs %(minimum)s different plates with their text, and has %(total)s. Review or annotate more."
    ),
    CLASSIFIER_ROLE: gettext_lazy(
        "It needs %(minimum)s vehicles with a type or colour, and has %(total)s. Correct or annotate more."
    ),
}


class RetrainingError(Exception):
    """A run or bundle was rejected. The message is shown to the user."""


def get_unfinished_runs(kind: str) -> QuerySet[TrainingRun]:
    return TrainingRun.objects.filter(kind=kind, job__state__in=Job.UNFINISHED_STATES)


@dataclass(frozen=True)
class TrainingDataStatus:
    """The amount of verified data for one kind of model."""

    kind: str
    total_count: int
    new_count: int  # since its last finished run

    @classmethod
    def from_kind(cls, kind: str) -> "TrainingDataStatus":
        role, last = (
            METHODS_BY_KIND[kind].role,
            TrainingRun.objects.filter(kind=kind, minutes__gt=0).exclude(finding="").first(),
        )
        total = examples.count_examples(role)
        return cls(kind, total, examples.count_examples(role, last.created_at) if last else total)

    @property
    def unmet_requirements(self) -> list[str]:
        training, requirements = TRAINING_SPECS[self.kind], []
        if self.total_count < training.min_example_count:
            message = MISSING_EXAMPLES_MESSAGES[METHODS_BY_KIND[self.kind].role]
            requirements.append(message % {"minimum": training.min_example_count, "total": self.total_count})
        if training.needs_torch and not has_torch() and not Worker.objects.filter_alive(trains=True).exists():
            requirements.append(
                _('It needs the training extra. Run pip install ".[train]" in the clone, and restart the site.')
            )
        return requirements


def _start_training_job(kind: str, minutes: float) -> Job:
    return jobs.start_job(
        TRAINING_JOB_KIND, Queue.TRAINING if minutes and TRAINING_SPECS[kind].needs_torch else Queue.LIGHT_TRAINING
    )


def _require_no_unfinished_run(kind: str) -> None:
    locks.lock_models()
    if run := get_unfinished_runs(kind).first():
        raise RetrainingError(_("%s has not finished. Wait for it, or cancel it.") % run)


@transaction.atomic
def create_run(kind: str, minutes: float, user: User | None, should_activate: bool = False) -> TrainingRun:
    """Queues a run; `minutes` is 0 for an imported model. Raises RetrainingError if `kind` has an unfinished run."""
    _require_no_unfinished_run(kind)
    return TrainingRun.objects.create(
        kind=kind, job=_start_training_job(kind, minutes), minutes=minutes, user=user, should_activate=should_activate
    )


def start_run(kind: str, minutes: float, user: User | None = None, *, should_activate: bool = False) -> TrainingRun:
    """Queues a run with a time budget of `minutes`. Raises RetrainingError if a requirement is not met."""
    if requirements := TrainingDataStatus.from_kind(kind).unmet_requirements:
        raise RetrainingError(" ".join(requirements))
    return create_run(kind, minutes, user, should_activate)


@transaction.atomic
def resume_run(run: TrainingRun) -> None:
    """Requeues a failed or cancelled run. It continues from its checkpoint, or restarts if there is none."""
    _require_no_unfinished_run(run.kind)
    if run.job.state == Job.State.FAILED:
        run.job = _start_training_job(run.kind, run.minutes)
        run.save(update_fields=["job"])


def prune_run_directories() -> None:
    """Deletes the directories of finished and expired runs, because their snapshots contain copies of photos."""
    if directories := list(get_runs_directory().glob("[0-9]*")):
        cutoff = timezone.now() - RESUME_WINDOW
        expired = TrainingRun.objects.filter(job__state=Job.State.FAILED, job__touched_at__lt=cutoff)
        expired |= TrainingRun.objects.filter(job__state=Job.State.DONE)
        for run in expired.filter(pk__in=[directory.name for directory in directories]):
            shutil.rmtree(run.directory, ignore_errors=True)


def start_scheduled_runs() -> None:
    """Periodic task of the training workers. Starts at most one run per day for each selected method."""
    site, now = SiteSettings.get_current(), timezone.localtime()
    if now.hour != site.retrain_hour:
        return
    for kind, method in METHODS_BY_KIND.items():
        if site.is_method_selected(method):
            has_recent_run = TrainingRun.objects.filter(kind=kind, created_at__gt=now - timedelta(hours=1)).exists()
            if not has_recent_run and TrainingDataStatus.from_kind(kind).new_count >= site.retrain_after:
                with suppress(RetrainingError):
                    start_run(kind, site.training_minutes)
