from pathlib import Path

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from annotation.models.labels import Dataset
from recognition.accounts.models import User
from recognition.models import Job


class Transfer(models.Model):
    """A dataset import or export requested through a page or the API."""

    class Kind(models.TextChoices):
        IMPORT = "import", _("Import")
        EXPORT = "export", _("Export")

    kind = models.CharField(max_length=6, choices=Kind)
    job = models.OneToOneField(Job, models.SET_NULL, null=True, related_name="transfer")  # None during upload
    dataset = models.ForeignKey(Dataset, models.CASCADE, null=True, related_name="transfers")  # None: all photos
    # The name of the dataset that this import created. That dataset is deleted again if the import leaves it empty.
    new_dataset_name = models.CharField(max_length=100, blank=True)
    options = models.JSONField(default=dict)
    report = models.JSONField(null=True)
    received = models.PositiveBigIntegerField(default=0)  # bytes
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.dataset or self.new_dataset_name or _('All training photos')}"

    def get_absolute_url(self) -> str:
        return reverse("transfer", args=[self.pk])

    @property
    def directory(self) -> Path:
        return get_transfers_directory() / str(self.pk)

    @property
    def archive_path(self) -> Path:
        return self.directory / "export.zip"


def get_transfers_directory() -> Path:
    return Path(settings.MEDIA_ROOT, "transfers")
