from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from recognition.engine.attributes import PlateColours, VehicleAttributes
from recognition.engine.geometry import Box
from recognition.engine.regions import PlateDescription, describe_plate
from recognition.engine.results import FORMAT_DOUBTS, Doubt
from recognition.models.entry import Entry
from recognition.models.photo import Photo
from recognition.models.vehicle_labels import COLOUR_LABELS, VEHICLE_TYPE_LABELS
from recognition.plate_text import compute_plate_key

DOUBT_LABELS = {
    Doubt.NO_PLATE.value: _("No plate found on this vehicle"),
    Doubt.UNREADABLE.value: _("The plate could not be read"),
    Doubt.NO_VEHICLE.value: _("No vehicle around this plate"),
    Doubt.CUT_OFF.value: _("Part of the plate is hidden or outside the photo"),
    Doubt.UNSURE.value: _("The read is doubtful"),
    Doubt.SECOND_PLATE.value: _("A second plate on one vehicle"),
    Doubt.UNEXPECTED_FORMAT.value: _("Not in a format of the expected regions"),
    Doubt.SHORT_SERIAL.value: _("The serial is short, so part of the plate may be hidden"),
    Doubt.PARTIAL.value: _("It may be part of a longer, listed plate"),
}
MODEL_OUTPUT_FIELDS = [
    "box", "vehicle_box", "vehicle_confidence", "part", "look", "raw_text", "model_text", "confidence", "candidates",
    "doubt", "model_version", "box_confidence", "rotation", "vehicle_type", "vehicle_type_confidence", "vehicle_colour",
    "vehicle_colour_confidence", "background_colour", "text_colour",
]  # fmt: skip


class Verdict(models.Model):
    """A reviewer's decision on a box in a photo. Current verdicts are the reader's training data."""

    class Outcome(models.TextChoices):
        PLATE = "plate", _("Plate")
        UNREADABLE = "unreadable", _("Unreadable")
        NOT_A_PLATE = "not_a_plate", _("Not a plate")

    photo = models.ForeignKey(Photo, models.CASCADE, related_name="verdicts")
    box = models.JSONField()
    is_plate_box = models.BooleanField()  # else the vehicle's: the person read a plate that the detector missed
    outcome = models.CharField(max_length=11, choices=Outcome)
    text = models.CharField(max_length=16, blank=True)
    by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    at = models.DateTimeField(default=timezone.now)
    replaces = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    is_current = models.BooleanField(default=True)  # neither replaced nor undone

    def __str__(self) -> str:
        return describe_plate(self.text).display or str(self.get_outcome_display())


class Reading(models.Model):
    """One plate in one photo, or a vehicle on which none was found. Boxes are [x0, y0, x1, y1]."""

    class Part(models.TextChoices):
        """The reading's role in the photo."""

        MAIN = "main"
        BACKGROUND = "background"  # on a vehicle that is not at the gate
        EXTRA = "extra"  # on a vehicle that has a better plate
        LOOSE = "loose"  # on no vehicle

    photo = models.ForeignKey(Photo, models.CASCADE, related_name="readings")
    at = models.DateTimeField()  # the photo's time, copied so that it can be indexed with the entry
    box = models.JSONField(null=True)
    box_confidence = models.FloatField(default=0)
    vehicle_box = models.JSONField(null=True)
    vehicle_confidence = models.FloatField(null=True)
    # Clockwise degrees that make the plate upright in the photo as it is shown. The boxes are not rotated.
    rotation = models.PositiveSmallIntegerField(default=0, db_default=0)
    part = models.CharField(max_length=10, choices=Part, default=Part.MAIN)
    look = models.BinaryField(default=b"")  # appearance signature: the vehicle, downscaled to a few RGB pixels
    raw_text = models.CharField(max_length=16, blank=True)  # before formats re-ranked the candidates
    model_text = models.CharField(max_length=16, blank=True)
    confidence = models.FloatField(default=0)
    candidates = models.JSONField(default=list)  # [text, confidence], best first
    doubt = models.CharField(max_length=12, choices=DOUBT_LABELS, blank=True)
    model_version = models.CharField(max_length=100)
    # The engine's output, blank if unknown. A plate with no vehicle box may also have a vehicle type and colour.
    vehicle_type = models.CharField(max_length=13, choices=VEHICLE_TYPE_LABELS, blank=True, default="", db_default="")
    vehicle_colour = models.CharField(max_length=6, choices=COLOUR_LABELS, blank=True, default="", db_default="")
    vehicle_type_confidence = models.FloatField(default=0, db_default=0)
    vehicle_colour_confidence = models.FloatField(default=0, db_default=0)
    background_colour = models.CharField(max_length=6, choices=COLOUR_LABELS, blank=True, default="", db_default="")
    text_colour = models.CharField(max_length=6, choices=COLOUR_LABELS, blank=True, default="", db_default="")
    earlier_reads = models.JSONField(null=True)  # each output that `revise_output` replaced, oldest first

    entry = models.ForeignKey(Entry, models.SET_NULL, null=True, related_name="readings", db_index=False)
    verdict = models.OneToOneField(Verdict, models.SET_NULL, null=True, related_name="reading")
    is_spot_check = models.BooleanField(default=False)
    urgency = models.PositiveSmallIntegerField(default=0)  # review priority; 0 is not queued
    held_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", db_index=False)
    held_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]  # stored best first
        indexes = [
            models.Index(fields=["entry", "at"]),
            models.Index(fields=["urgency", "id"], condition=models.Q(urgency__gt=0), name="review_queue"),
            models.Index(fields=["id"], condition=models.Q(is_spot_check=True), name="spot_checks"),
        ]

    def __str__(self) -> str:
        return self.description.display

    def revise_output(self, **values: Any) -> None:
        """Saves `values` of MODEL_OUTPUT_FIELDS. If any differs, appends the previous output to `earlier_reads`."""
        if all(getattr(self, field) == value for field, value in values.items()):
            return
        previous = {field: getattr(self, field) for field in MODEL_OUTPUT_FIELDS if field != "look"}  # not JSON
        self.earlier_reads = [*(self.earlier_reads or []), previous | {"replaced_at": timezone.now().isoformat()}]
        for field, value in values.items():
            setattr(self, field, value)
        self.save(update_fields=[*values, "earlier_reads"])

    @property
    def text(self) -> str:
        """The verdict's text if there is a verdict, else the model's."""
        return self.verdict.text if self.verdict else self.model_text

    @property
    def key(self) -> str:
        return compute_plate_key(self.text)

    @property
    def unresolved_doubt(self) -> str:
        return "" if self.verdict_id else self.doubt

    @property
    def is_confident(self) -> bool:
        return bool(self.text) and not self.unresolved_doubt

    @property
    def has_format_doubt(self) -> bool:
        """Whether the text was read clearly, and only its format awaits review."""
        return self.unresolved_doubt in FORMAT_DOUBTS

    @property
    def is_dismissed(self) -> bool:
        return bool(self.verdict and self.verdict.outcome == Verdict.Outcome.NOT_A_PLATE)

    @property
    def description(self) -> PlateDescription:
        return describe_plate(self.text)

    @property
    def plate(self) -> Box | None:
        return Box(*self.box) if self.box else None

    @property
    def vehicle(self) -> Box | None:
        return Box(*self.vehicle_box) if self.vehicle_box else None

    @property
    def vehicle_attributes(self) -> VehicleAttributes:
        """The values that the API reports."""
        return VehicleAttributes(
            self.vehicle_type or None,
            self.vehicle_colour or None,
            self.vehicle_type_confidence,
            self.vehicle_colour_confidence,
        )

    @property
    def plate_colours(self) -> PlateColours:
        return PlateColours(self.background_colour or None, self.text_colour or None)

    @property
    def subject_box(self) -> Box:
        """The plate box, or the vehicle box if there is no plate."""
        return Box(*(self.box or self.vehicle_box or ()))
