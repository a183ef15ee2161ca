from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from recognition.engine.regions import describe_plate
from recognition.models.camera import Camera
from recognition.models.vehicle_labels import COLOUR_LABELS, VEHICLE_TYPE_LABELS
from recognition.plate_text import compute_plate_key

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

    from recognition.models.lists import Match

# The text of each decision's reason. `decisions.register_rule` adds to it.
REASON_LABELS: dict[str, "StrOrPromise"] = {}


class EntryQuerySet(models.QuerySet["Entry"]):
    def exclude_dismissed(self) -> "EntryQuerySet":
        return self.exclude(state=Entry.State.DISMISSED)

    def filter_passages(self) -> "EntryQuerySet":
        """Returns the entries of vehicles that were at the gate."""
        return self.exclude_dismissed().filter(is_foreground=True)

    def order_newest_first(self) -> "EntryQuerySet":
        return self.order_by("-at", "-id")

    def prefetch_row_data(self) -> "EntryQuerySet":
        """Prefetches the relations that list rows display. Joins would stop the planner from using the time index."""
        return self.prefetch_related("camera", "best", "matches__plate_list")


class Entry(models.Model):
    """One passage of one vehicle, however many photos show it. Only `recognition.entries` writes it."""

    class State(models.TextChoices):
        UNCONFIRMED = "unconfirmed", _("Unconfirmed")
        ACCEPTED = "accepted", _("Accepted")
        CONFIRMED = "confirmed", _("Confirmed")
        UNREADABLE = "unreadable", _("Unreadable")
        DISMISSED = "dismissed", _("Dismissed")

    class Decision(models.TextChoices):
        ALLOW = "allow", _("Allowed")
        DENY = "deny", _("Denied")
        ASK = "ask", _("Check")

    camera = models.ForeignKey(Camera, models.PROTECT, related_name="entries", db_index=False)
    direction = models.CharField(max_length=6, choices=Camera.Direction)
    at = models.DateTimeField()
    last_seen_at = models.DateTimeField()

    # From the highest-ranked sighting.
    best = models.ForeignKey("Reading", models.SET_NULL, null=True, related_name="+")
    state = models.CharField(max_length=11, choices=State, default=State.UNCONFIRMED)
    text = models.CharField(max_length=16, blank=True)
    key = models.CharField(max_length=16, blank=True)
    ownership = models.CharField(max_length=40, blank=True)
    region = models.CharField(max_length=60, blank=True)

    typed_text = models.CharField(max_length=16, blank=True)
    typed_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False)
    note = models.CharField(max_length=200, blank=True)

    # An inbound entry and the following outbound entry store each other's time.
    paired_at = models.DateTimeField(null=True)
    inside = models.BooleanField(default=False)
    closed_at = models.DateTimeField(null=True)  # when a user closed the visit without an exit
    closed_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False)

    is_foreground = models.BooleanField(default=True, db_default=True)
    # Set only for a foreground vehicle that a live source saw: its latest sighting, and the end of its wait.
    live_at = models.DateTimeField(null=True)
    live_until = models.DateTimeField(null=True)

    decision = models.CharField(max_length=5, choices=Decision, blank=True, default="", db_default="")
    reason = models.CharField(max_length=20, blank=True, default="", db_default="")  # a key of `REASON_LABELS`
    guard_decision = models.CharField(max_length=5, choices=Decision, blank=True, default="", db_default="")
    allowed_at = models.DateTimeField(null=True)  # when `match.allow` was last sent

    # Null if unknown, which keeps such rows out of the indexes.
    vehicle_type = models.CharField(max_length=13, choices=VEHICLE_TYPE_LABELS, null=True)  # noqa: DJ001
    vehicle_colour = models.CharField(max_length=6, choices=COLOUR_LABELS, null=True)  # noqa: DJ001
    has_type_mismatch = models.BooleanField(default=False, db_default=False)  # with the register's category

    # The ids of the sightings that summarise the passage. Null for a fixed entry, which has no sightings yet.
    anchors = models.JSONField(null=True)

    objects = EntryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = _("entries")
        indexes = [
            models.Index(fields=["at", "id"]),
            *(models.Index(fields=[field, "at", "id"]) for field in ("key", "camera", "state", "ownership", "region")),
            models.Index(fields=["at"], condition=models.Q(inside=True), name="entries_inside"),
            *(
                models.Index(fields=fields, condition=models.Q((f"{column}__isnull", False)), name=f"entries_{name}")
                for name, column, fields in [
                    ("live", "live_at", ["live_at"]),
                    ("live_by_camera", "live_at", ["camera", "live_at"]),
                    ("by_type", "vehicle_type", ["vehicle_type", "at", "id"]),
                    ("by_colour", "vehicle_colour", ["vehicle_colour", "at", "id"]),
                ]
            ),
        ]

    def __str__(self) -> str:
        return describe_plate(self.text).display

    def get_absolute_url(self) -> str:
        return reverse("entry", args=[self.pk])

    def set_text(self, text: str) -> None:
        description = describe_plate(text)
        self.text, self.key, self.ownership, self.region = (
            text,
            compute_plate_key(text),
            description.ownership,
            description.region,
        )

    @property
    def is_confident(self) -> bool:
        return self.state in {self.State.ACCEPTED, self.State.CONFIRMED}

    @property
    def reason_label(self) -> str:
        return str(REASON_LABELS.get(self.reason, ""))

    @property
    def current_matches(self) -> list["Match"]:
        """The matches that are not withdrawn, watch lists first."""
        return sorted((match for match in self.matches.all() if not match.is_withdrawn), key=lambda m: not m.is_watch)

    @property
    def stay_duration(self) -> timedelta | None:
        return compute_stay_duration(self.at, self.paired_at)


def compute_stay_duration(at: datetime, paired_at: datetime | None) -> timedelta | None:
    return abs(paired_at - at) if paired_at else None


class SeenPlate(models.Model):
    """The distinct keys of all entries. A substring search scans this table instead of the entries."""

    key = models.CharField(max_length=16, unique=True)
    shape = models.CharField(max_length=16)

    def __str__(self) -> str:
        return self.key
