"""The inputs from which entries are derived. Only retention and erasure delete them."""

from datetime import datetime
from functools import cached_property

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from recognition.engine.geometry import Box
from recognition.models.camera import Camera
from recognition.models.entry import Entry
from recognition.models.reading import Reading
from recognition.models.vehicle_labels import COLOUR_LABELS, VEHICLE_TYPE_LABELS

Position = tuple[datetime, int]  # (at, id): the total order in which sightings are grouped
_UNSAVED_ID = 2**62  # an unsaved sighting will get the highest id


class SightingQuerySet(models.QuerySet["Sighting"]):
    def filter_before(self, position: Position) -> "SightingQuerySet":
        """Returns the sightings before `position`, nearest first."""
        at, pk = position
        return self.filter(at__lte=at).exclude(at=at, pk__gte=pk).order_by("-at", "-id")

    def filter_from(self, position: Position) -> "SightingQuerySet":
        """Returns the sightings at or after `position`, nearest first."""
        at, pk = position
        return self.filter(at__gte=at).exclude(at=at, pk__lt=pk).order_by("at", "id")


class Sighting(models.Model):
    """One vehicle at one camera at one time: a reading with its current verdict, or a typed plate.

    It copies all that grouping needs from the reading, so its entry does not change when the photo expires.
    """

    class Rank(models.IntegerChoices):
        """The highest-ranked sighting gives an entry its text. A verdict of "unreadable" adds 1 to a model's rank."""

        PLACEHOLDER = 0
        NO_TEXT = 1
        DOUBTFUL = 3
        FORMAT_DOUBT = 5
        ACCEPTED = 7
        DISMISSED = 9
        CONFIRMED = 10

    reading = models.OneToOneField(Reading, models.SET_NULL, null=True, related_name="sighting")
    typed_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False)
    camera = models.ForeignKey(Camera, models.PROTECT, related_name="+", db_index=False)
    direction = models.CharField(max_length=6)
    at = models.DateTimeField()
    live_at = models.DateTimeField(null=True)  # by the site's clock; null unless it is live
    live_until = models.DateTimeField(null=True)

    text = models.CharField(max_length=16, blank=True)
    state = models.CharField(max_length=11)  # an Entry.State
    key = models.CharField(max_length=16, blank=True)  # of `text`; `read_key` if a verdict gave no text
    read_key = models.CharField(max_length=16, blank=True)  # before any correction
    watched_keys = models.JSONField(default=list)  # the watched plates that a doubtful read may be
    rank = models.PositiveSmallIntegerField()
    score = models.FloatField(default=0)  # orders equal ranks

    source_photo_id = models.BigIntegerField(null=True)  # not a foreign key, as it outlives the photo
    box = models.JSONField(null=True)  # the plate's, or the vehicle's if there is no plate
    vehicle_box = models.JSONField(null=True)
    look = models.BinaryField(default=b"")
    vehicle_type = models.CharField(max_length=13, blank=True)
    vehicle_colour = models.CharField(max_length=6, blank=True)

    is_foreground = models.BooleanField(default=True)
    is_active = models.BooleanField(default=True)  # false if it was withdrawn, or no longer justifies an entry
    is_fixed = models.BooleanField(default=False)  # from an entry that predates sightings; never linked to others
    is_split = models.BooleanField(default=False)  # a person stated that it starts a passage
    has_observations = models.BooleanField(default=False)

    # Derived.
    links = models.JSONField(default=list)  # ids of earlier sightings that may show the same passage, best first
    entry = models.ForeignKey(Entry, models.CASCADE, null=True, related_name="sightings", db_index=False)
    # The id of the entry that it created. A passage has the lowest of its sightings' ids, so an undo restores an id.
    created_entry_id = models.BigIntegerField(null=True)

    objects = SightingQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=[field, "at", "id"]) for field in ("camera", "entry", "key")]

    def __str__(self) -> str:
        return self.text

    @property
    def position(self) -> Position:
        return self.at, self.pk or _UNSAVED_ID

    @property
    def is_confident(self) -> bool:
        return self.rank >= self.Rank.ACCEPTED and self.rank != self.Rank.DISMISSED

    @property
    def is_legible(self) -> bool:
        """Whether its characters are certain. A format doubt is no evidence of a wrong character."""
        return self.rank >= self.Rank.FORMAT_DOUBT and self.rank != self.Rank.DISMISSED

    @cached_property
    def subject(self) -> Box | None:
        return Box(*self.box) if self.box else None

    @cached_property
    def vehicle(self) -> Box | None:
        return Box(*self.vehicle_box) if self.vehicle_box else None


class Observation(models.Model):
    """A person's or a tracker's statement about the passage that contains `sighting`. Undoing it keeps the row."""

    class Kind(models.TextChoices):
        NOTE = "note", _("Note")
        MERGE = "merge", _("Merged")  # with the passage of `other`
        SPLIT = "split", _("Split")
        MOVE = "move", _("Moved")  # to `camera`; details: direction, is_foreground
        CLOSURE = "closure", _("Visit closed")
        WITHDRAWAL = "withdrawal", _("Typed plate withdrawn")
        VEHICLE = "vehicle", _("Vehicle corrected")  # details: type, colour
        DECISION = "decision", _("Guard's decision")  # details: outcome, and the key that it was made for
        DEPARTURE = "departure", _("The vehicle left")

    kind = models.CharField(max_length=10, choices=Kind)
    sighting = models.ForeignKey(Sighting, models.CASCADE, related_name="observations")
    other = models.ForeignKey(Sighting, models.CASCADE, null=True, related_name="+")
    camera = models.ForeignKey(Camera, models.PROTECT, null=True, related_name="+", db_index=False)
    note = models.CharField(max_length=200, blank=True)
    details = models.JSONField(default=dict)
    by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False)
    at = models.DateTimeField(default=timezone.now)
    undone_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return str(self.get_kind_display())

    def describe_details(self) -> str:
        labels = {
            "type": VEHICLE_TYPE_LABELS,
            "colour": COLOUR_LABELS,
            "direction": dict(Camera.Direction.choices),
            "outcome": dict(Entry.Decision.choices),
        }
        values = [labels[name].get(value) for name, value in self.details.items() if name in labels]
        return ", ".join(str(value) for value in (self.note, self.camera, *values) if value)
