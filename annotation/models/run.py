from pathlib import Path

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from recognition.accounts.models import User
from recognition.catalog.methods import METHODS_BY_KIND, Method
from recognition.models import Job, ModelVersion
from recognition.training.comparison import Finding

FINDING_MESSAGES = {
    Finding.BETTER.value: _("It is better than the live model on this site's held-out data."),
    Finding.FIRST.value: _("It is the first model of its kind."),
    Finding.NOT_BETTER.value: _(
        "It is no better than the live model on this site's held-out data. Verify more photos, or train for longer."
    ),
    Finding.UNPROVEN.value: _("It may be better, but so small a gain on this site's held-out data could be chance."),
    Finding.MORE_WRONGLY_ACCEPTED.value: _("It accepts more wrong reads than the live model."),
    Finding.INSUFFICIENT_DATA.value: _("This site has too little held-out data to tell whether it is better."),
    Finding.SUSPECT_LABELS.value: _(
        "The labels contradict many of the reads that the live model is sure of, so they may be wrong. Check them."
    ),
    Finding.GENERAL_REGRESSION.value: _(
        "It does worse on the general check, so it would fail on plates unlike those it learnt."
    ),
    Finding.VEHICLE_REGRESSION.value: _("It misses vehicles that the live model finds."),
    Finding.READ_REGRESSION.value: _("Plates that are read with the live model's boxes are misread with its boxes."),
    Finding.ATTRIBUTE_REGRESSION.value: _("It changes types or colours that the live model is sure of."),
}


class TrainingRun(models.Model):
    """The training of a model, or the evaluation of an imported one, and its comparison with the baseline."""

    kind = models.CharField(max_length=20)
    job = models.OneToOneField(Job, models.PROTECT, related_name="run")
    minutes = models.FloatField()  # 0 for an imported model
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")  # None if scheduled or run by command
    should_activate = models.BooleanField(default=False, db_default=False)  # whatever the finding
    created_at = models.DateTimeField(default=timezone.now)
    rival = models.CharField(max_length=40, blank=True)  # the baseline: the model that was active at the start
    trained_on = models.PositiveIntegerField(null=True)  # set when the snapshot is written
    held_out = models.PositiveIntegerField(null=True)
    curve = models.JSONField(default=list)  # TrainingProgress rows
    log = models.TextField(blank=True)
    finding = models.CharField(max_length=20, choices=FINDING_MESSAGES, blank=True)
    report = models.JSONField(null=True)  # a Comparison, with gallery image names in place of paths
    version = models.ForeignKey(ModelVersion, models.PROTECT, null=True, related_name="runs")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return _("%(model)s, run %(number)s") % {"model": _(self.method.title), "number": self.pk}

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @property
    def method(self) -> Method:
        return METHODS_BY_KIND[self.kind]

    @property
    def is_better(self) -> bool:
        return self.finding in {Finding.BETTER, Finding.FIRST}

    @property
    def awaits_decision(self) -> bool:
        """Whether the model is, or may be, better. It is irrelevant once the model has been active."""
        return self.is_better or self.finding in {Finding.UNPROVEN, Finding.INSUFFICIENT_DATA}

    @property
    def progress_ratio(self) -> float:
        """The fraction of the time budget that is used, from 0 to 1."""
        return self.curve[-1][0] if self.curve else 0

    @property
    def directory(self) -> Path:
        """Contains the snapshot and checkpoint. It is deleted when the run can no longer be resumed."""
        return get_runs_directory() / str(self.pk)


def get_runs_directory() -> Path:
    return Path(settings.MEDIA_ROOT, "training")
