from datetime import timedelta

from django.db import models
from django.db.models.functions import Now
from django.utils.translation import gettext_lazy as _

from recognition.infrastructure.broker import Queue
from recognition.models.photo import Photo

# Workers send a heartbeat every few seconds. Times use the database's clock, as host clocks may differ.
LEASE_DURATION = timedelta(seconds=20)
CANCELLED_MESSAGE = _("It was cancelled.")


class Job(models.Model):
    """A photo read or a longer task. This row is authoritative; a Celery message only notifies a worker."""

    READ_KIND = "read"  # other kinds are defined by the apps that run them

    class State(models.TextChoices):
        QUEUED = "queued", _("Waiting")
        RUNNING = "running", _("Running")
        DONE = "done", _("Done")
        FAILED = "failed", _("Failed")

    UNFINISHED_STATES, FINISHED_STATES = [State.QUEUED, State.RUNNING], [State.DONE, State.FAILED]

    kind = models.CharField(max_length=20, default=READ_KIND)
    queue = models.CharField(max_length=20, default=Queue.RECOGNITION.value)
    photo = models.ForeignKey(Photo, models.CASCADE, related_name="jobs", null=True)
    state = models.CharField(max_length=7, choices=State, default=State.QUEUED)
    options = models.JSONField(default=dict)  # for kinds that have no table of their own
    attempts = models.PositiveSmallIntegerField(default=0)
    worker = models.CharField(max_length=300, blank=True)
    created_at = models.DateTimeField(db_default=Now())
    touched_at = models.DateTimeField(db_default=Now())  # last queued, claimed, renewed or ended
    error = models.TextField(blank=True)
    steps_done = models.PositiveIntegerField(default=0)
    steps = models.PositiveIntegerField(default=0)  # 0 until the total is known

    class Meta:
        indexes = [models.Index(fields=["state", "touched_at"])]

    def __str__(self) -> str:
        return f"Job {self.pk}"

    @property
    def is_finished(self) -> bool:
        return self.state in self.FINISHED_STATES

    @property
    def state_label(self) -> str:
        """A cancelled job has the state FAILED, which the API documents, and is recognised by its error."""
        return str(_("Cancelled") if self.error == str(CANCELLED_MESSAGE) else self.get_state_display())


class WorkerQuerySet(models.QuerySet["Worker"]):
    def filter_alive(self, *, trains: bool = False) -> "WorkerQuerySet":
        """Workers with a heartbeat within LEASE_DURATION: training workers if `trains`, else the others."""
        return self.filter(seen_at__gt=Now() - LEASE_DURATION, trains=trains)


class Worker(models.Model):
    name = models.CharField(_("name"), max_length=300, unique=True)
    device = models.CharField(_("reads on"), max_length=10)
    trains = models.BooleanField(_("trains networks"), default=False)  # and reads no photos
    seen_at = models.DateTimeField(_("last heard from"))

    objects = WorkerQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name
