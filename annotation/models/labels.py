"""Training photos' labels, and the datasets that group them."""

from collections.abc import Iterator

from django.db import models
from django.db.models.functions import Lower
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from annotation.formats.records import PLATE, TEST, TRAIN, VEHICLE, BoxLabel
from recognition.accounts.models import User
from recognition.engine.geometry import Box
from recognition.models import Photo
from recognition.models.photo import PhotoQuerySet, Purpose
from recognition.models.vehicle_labels import COLOUR_LABELS, VEHICLE_TYPE_LABELS

CLASS_LABELS = {PLATE: _("Plate"), VEHICLE: _("Vehicle")}
BATCH_SIZE = 200
MAX_KEY_LENGTH = 40


class DatasetManager(models.Manager["Dataset"]):
    def filter_by_name(self, name: str) -> models.QuerySet["Dataset"]:
        return self.alias(lowered=Lower("name")).filter(lowered=Lower(models.Value(name)))

    def get_or_create_by_name(self, name: str) -> "Dataset":
        """Matches `name` case-insensitively, after collapsing whitespace and truncating it to 100 characters."""
        name = " ".join(name.split())[:100]
        return self.filter_by_name(name).get_or_create(defaults={"name": name})[0]


class Dataset(models.Model):
    """A named group of training photos. A photo may be in several, with the same labels in each."""

    name = models.CharField(_("name"), max_length=100)
    photos = models.ManyToManyField(Photo, related_name="datasets")

    objects = DatasetManager()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                Lower("name"), name="dataset_name", violation_error_message=_("Another dataset has this name.")
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("dataset", args=[self.pk])


def get_training_photos(dataset: Dataset | None = None) -> PhotoQuerySet:
    photos = Photo.objects.filter(purpose=Purpose.TRAINING)
    return photos.filter(datasets=dataset) if dataset else photos


class Origin(models.TextChoices):
    MODEL = "model", _("Model")
    IMPORT = "import", _("Import")
    PERSON = "person", _("Person")


class State(models.TextChoices):
    DRAFT = "draft", _("Not verified")
    VERIFIED = "verified", _("Verified")
    SET_ASIDE = "set_aside", _("Set aside")


class AnnotationQuerySet(models.QuerySet["Annotation"]):
    def filter_by_dataset(self, dataset: Dataset | None) -> "AnnotationQuerySet":
        return self.filter(photo__datasets=dataset) if dataset else self

    def filter_verified(self) -> "AnnotationQuerySet":
        """Only verified annotations are used for training, evaluation and export."""
        return self.filter(state=State.VERIFIED)

    def iter_in_batches(self) -> Iterator["Annotation"]:
        """Yields annotations with their photos and labels, in constant memory and without holding a cursor open."""
        ordered, last_pk = self.select_related("photo").prefetch_related("labels").order_by("pk"), 0
        while batch := list(ordered.filter(pk__gt=last_pk)[:BATCH_SIZE]):
            yield from batch
            last_pk = batch[-1].pk


class Annotation(models.Model):
    """The labels of one training photo. A photo that has only the model's suggestions has no row."""

    photo = models.OneToOneField(Photo, models.CASCADE, primary_key=True, related_name="annotation")
    state = models.CharField(max_length=9, choices=State, default=State.DRAFT)
    # The completely labelled classes. Training must not treat objects of other classes as background.
    boxed = models.JSONField(default=list)
    side = models.CharField(max_length=5, choices={TRAIN: _("Train"), TEST: _("Test")}, blank=True, db_index=True)
    revision = models.PositiveIntegerField(default=0)
    origin = models.CharField(max_length=6, choices=Origin)  # of the latest change
    verified_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    verified_at = models.DateTimeField(null=True)

    objects = AnnotationQuerySet.as_manager()

    def __str__(self) -> str:
        return str(self.photo)

    @property
    def box_labels(self) -> list[BoxLabel]:
        return [label.box_label for label in self.labels.all()]


class Label(models.Model):
    """One box, in integer pixels of the EXIF-oriented photo."""

    annotation = models.ForeignKey(Annotation, models.CASCADE, related_name="labels")
    key = models.CharField(max_length=MAX_KEY_LENGTH)  # the box's id within its photo; unchanged by edits
    kind = models.CharField(max_length=7, choices=CLASS_LABELS)
    box = models.JSONField()
    text = models.CharField(max_length=17, blank=True)  # "/" separates two rows
    plate = models.CharField(max_length=16, blank=True, db_index=True)  # the normalised text, for comparison
    vehicle_type = models.CharField(max_length=13, choices=VEHICLE_TYPE_LABELS, blank=True)
    vehicle_colour = models.CharField(max_length=6, choices=COLOUR_LABELS, blank=True)
    origin = models.CharField(max_length=6, choices=Origin)
    author = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.text or self.kind

    @property
    def box_label(self) -> BoxLabel:
        return BoxLabel(self.kind, Box(*self.box), self.text, self.vehicle_type, self.vehicle_colour)


class Version(models.Model):
    """A restorable snapshot of a photo's boxes after one user's edit or one import."""

    annotation = models.ForeignKey(Annotation, models.CASCADE, related_name="versions")
    marks = models.JSONField()  # the fields of each BoxLabel; a plate has only the first three
    state = models.CharField(max_length=9, choices=State)
    origin = models.CharField(max_length=6, choices=Origin)
    author = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    saved_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Version {self.pk}"

    @property
    def box_labels(self) -> list[BoxLabel]:
        return [BoxLabel(kind, Box(*box), *values) for kind, box, *values in self.marks]


class AppliedOperation(models.Model):
    """The id of an editor operation that was stored or superseded, so that a repeated request has no effect."""

    photo = models.ForeignKey(Photo, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=MAX_KEY_LENGTH)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["photo", "key"], name="operation_identity")]

    def __str__(self) -> str:
        return self.key


class LabelCheck(models.Model):
    """A cache of a verified annotation's warnings, valid for one revision and one status of the photo."""

    annotation = models.OneToOneField(Annotation, models.CASCADE, primary_key=True, related_name="label_check")
    revision = models.PositiveIntegerField()
    photo_status = models.CharField(max_length=6)
    checked_at = models.DateTimeField()
    warnings = models.CharField(max_length=200, blank=True)  # LabelWarning names, separated by spaces

    def __str__(self) -> str:
        return self.warnings
