from collections.abc import Set as AbstractSet
from datetime import UTC, datetime, timedelta

from django.db import models
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from recognition.accounts.roles import Permission
from recognition.engine.image import Picture
from recognition.models.camera import Camera

# A camera's clock resets to 1970 or 2000 after a power failure.
MIN_CAPTURE_TIME = datetime(2005, 1, 1, tzinfo=UTC)

MAX_CLOCK_LEAD, MAX_CLOCK_LAG = timedelta(minutes=10), timedelta(days=365)  # a larger skew sets `time_is_doubtful`


class Purpose(models.TextChoices):
    GATE = "gate", _("Gate")
    TRAINING = "training", _("Training")
    SAMPLE = "sample", _("Sample")  # read, but never an entry


VIEW_PERMISSIONS = {
    Purpose.GATE: Permission.VIEW_HISTORY,
    Purpose.TRAINING: Permission.ANNOTATE,
    Purpose.SAMPLE: Permission.VIEW_HISTORY,
}
UPLOAD_PERMISSIONS = {
    Purpose.GATE: Permission.OPERATE_GATE,
    Purpose.TRAINING: Permission.ANNOTATE,
    Purpose.SAMPLE: Permission.OPERATE_GATE,
}


def get_permitted_purposes(
    required_permissions: dict[Purpose, Permission], permissions: AbstractSet[Permission]
) -> list[Purpose]:
    """Returns the purposes whose entry in `required_permissions` is among `permissions`."""
    return [purpose for purpose, permission in required_permissions.items() if permission in permissions]


class PhotoQuerySet(models.QuerySet["Photo"]):
    def filter_visible(self, permissions: AbstractSet[Permission]) -> "PhotoQuerySet":
        visible_purposes = get_permitted_purposes(VIEW_PERMISSIONS, permissions)
        if len(visible_purposes) < 2:
            return self.filter(purpose__in=visible_purposes)
        # With a filter on several purposes, SQLite would sort every photo to find the newest.
        return self.exclude(purpose__in=set(Purpose) - set(visible_purposes))

    def prefetch_readings(self) -> "PhotoQuerySet":
        return self.select_related("camera").prefetch_related("readings__verdict", "readings__entry")


class Photo(models.Model):
    """An uploaded image. Its file is never modified."""

    class Status(models.TextChoices):
        QUEUED = "queued", _("Waiting")
        DONE = "done", _("Read")
        FAILED = "failed", _("Failed")

    class TimeSource(models.TextChoices):
        GIVEN = "given", _("given with the upload")
        EXIF = "exif", _("from the camera's clock")
        RECEIPT = "receipt", _("time of receipt")
        FILE = "file", _("when its file was written")
        VIDEO = "video", _("from its place in the video")

    file = models.FileField(max_length=200)
    name = models.CharField(max_length=255)
    sha256 = models.CharField(max_length=64)
    camera = models.ForeignKey(Camera, models.PROTECT, related_name="photos")
    purpose = models.CharField(max_length=8, choices=Purpose, default=Purpose.GATE)
    received_at = models.DateTimeField(default=timezone.now)
    captured_at = models.DateTimeField()
    time_source = models.CharField(max_length=7, choices=TimeSource)
    rejected_time = models.DateTimeField(null=True)  # the reported time, if it was implausible
    # By the site's clock. Null unless the photo shows the gate as it is on arrival: see photos.liveness.
    live_at = models.DateTimeField(null=True)
    clock_lag_seconds = models.FloatField(null=True)  # arrival time minus the time by the camera's clock
    status = models.CharField(max_length=6, choices=Status, default=Status.QUEUED)
    error = models.TextField(blank=True)
    width = models.PositiveIntegerField(null=True)  # upright; known once the photo is read
    height = models.PositiveIntegerField(null=True)
    # The camera's setting when the photo arrived, so that a later change moves no box.
    camera_rotation = models.PositiveSmallIntegerField(default=0, db_default=0)
    # Set only on the best frame of a passage, whose one reading is the vote of this many frames.
    votes = models.PositiveIntegerField(null=True)
    video = models.ForeignKey("Video", models.SET_NULL, null=True, related_name="photos")

    objects = PhotoQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["sha256", "camera", "purpose"], name="photo_identity")]
        indexes = [models.Index(fields=["purpose", "id"])]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("photo", args=[self.pk])

    def read_bytes(self) -> bytes:
        with self.file.storage.open(str(self.file)) as file:
            return file.read()

    @property
    def rotation(self) -> int:
        """Clockwise degrees from the file to the photo as it is shown, which `width`, `height` and boxes refer to."""
        return self.camera_rotation if self.votes is None else 0  # a video's frame is stored after rotation

    def open_picture(self) -> Picture:
        """Returns the photo as it is shown."""
        return Picture(self.read_bytes()).rotate_clockwise(self.rotation)

    @property
    def is_live(self) -> bool:
        return self.live_at is not None

    @property
    def time_is_doubtful(self) -> bool:
        return bool(self.rejected_time) or not -MAX_CLOCK_LAG < self.captured_at - self.received_at < MAX_CLOCK_LEAD
