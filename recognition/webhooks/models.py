import base64
import secrets
import uuid
from datetime import timedelta

from django.core.serializers.json import DjangoJSONEncoder
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models.functions import Now
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from recognition.models import Camera, PlateList


class Event(models.TextChoices):
    ENTRY_CREATED = "entry.created", "entry.created"
    ENTRY_CORRECTED = "entry.corrected", "entry.corrected"
    ENTRY_UPDATED = "entry.updated", "entry.updated"
    ENTRY_REMOVED = "entry.removed", "entry.removed"
    MATCH_ALLOW = "match.allow", "match.allow"
    MATCH_WATCH = "match.watch", "match.watch"
    MATCH_WITHDRAWN = "match.withdrawn", "match.withdrawn"
    PAYMENT_CREATED = "payment.created", "payment.created"
    SHIFT_CLOSED = "shift.closed", "shift.closed"
    AREA_FULL = "area.full", "area.full"
    AREA_AVAILABLE = "area.available", "area.available"
    TEST = "test", "test"


def new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class Receiver(models.Model):
    """A destination for events: a URL or an e-mail address."""

    name = models.CharField(_("name"), max_length=100)
    url = models.CharField(_("address"), max_length=2000, help_text=_("Events are posted here, as JSON."))
    email = models.EmailField(_("e-mail address"))
    authorization = models.TextField(blank=True)  # the header
    secret = models.CharField(_("signing secret"), max_length=60, default=new_secret, editable=False)

    wants_entries = models.BooleanField(_("new entries"), default=False)
    wants_corrections = models.BooleanField(_("corrections"), default=False)
    wants_allowed = models.BooleanField(_("allow list matches"), default=False)
    wants_watched = models.BooleanField(_("watch list matches"), default=False)
    wants_payments = models.BooleanField(_("payments and closed shifts"), default=False, db_default=False)
    wants_occupancy = models.BooleanField(_("full and no longer full"), default=False, db_default=False)
    cameras = models.ManyToManyField(Camera, blank=True, verbose_name=_("only these cameras"), related_name="+")
    lists = models.ManyToManyField(PlateList, blank=True, verbose_name=_("only these lists"), related_name="+")
    # Separate from `cameras`: deleting a receiver's only camera must not subscribe it to all cameras.
    has_all_cameras = models.BooleanField(default=True, editable=False)

    late_after = models.PositiveIntegerField(
        _("late after, in seconds"),
        default=15,
        validators=[MinValueValidator(1), MaxValueValidator(7 * 24 * 3600)],
        help_text=_("An event that is sent longer than this after the vehicle was seen says that it is late."),
    )
    drops_late = models.BooleanField(
        _("never send late events"), default=False, help_text=_("For a barrier that opens on any request.")
    )
    is_active = models.BooleanField(_("in use"), default=True)
    failing_since = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def wants_event(self, event: str) -> bool:
        by_event: dict[str, bool] = {
            Event.ENTRY_CREATED: self.wants_entries,
            Event.MATCH_ALLOW: self.wants_allowed,
            Event.MATCH_WATCH: self.wants_watched,
            Event.PAYMENT_CREATED: self.wants_payments,
            Event.SHIFT_CLOSED: self.wants_payments,
            Event.AREA_FULL: self.wants_occupancy,
            Event.AREA_AVAILABLE: self.wants_occupancy,
        }
        return by_event.get(event, self.wants_corrections)

    def is_subscribed(self, event: str, camera_id: int, list_id: int | None) -> bool:
        """Whether the receiver's event, camera and list filters all accept the event."""
        lists = {instance.pk for instance in self.lists.all()}
        return (
            self.wants_event(event)
            and (self.has_all_cameras or camera_id in {instance.pk for instance in self.cameras.all()})
            and (not list_id or not lists or list_id in lists)
        )


class Webhook(Receiver):
    class Meta:
        proxy = True
        verbose_name = _("webhook")


class AlertEmail(Receiver):
    class Meta:
        proxy = True
        verbose_name, verbose_name_plural = _("e-mail alert"), _("e-mail alerts")


class Delivery(models.Model):
    """One event for one receiver. It is committed with the change that caused it, and sent afterwards."""

    class State(models.TextChoices):
        WAITING = "waiting", _("Waiting")
        SENT = "sent", _("Delivered")
        DROPPED = "dropped", _("Dropped as late")
        FAILED = "failed", _("Given up")

    receiver = models.ForeignKey(Receiver, models.CASCADE, verbose_name=_("receiver"), related_name="deliveries")
    message_id = models.UUIDField(_("id"), default=uuid.uuid4)
    event = models.CharField(_("event"), max_length=20, choices=Event)
    subject = models.CharField(max_length=40)  # the events of one subject are sent in order
    plate = models.CharField(_("plate"), max_length=16, blank=True)
    data = models.JSONField(_("data"), encoder=DjangoJSONEncoder)
    created_at = models.DateTimeField(_("created"), default=timezone.now, db_index=True)
    seen_at = models.DateTimeField(_("vehicle seen"), default=timezone.now)
    expires_at = models.DateTimeField(_("late from"))

    state = models.CharField(_("state"), max_length=7, choices=State, default=State.WAITING)
    due_at = models.DateTimeField(_("next try"), db_default=Now())
    attempts = models.PositiveIntegerField(_("tries"), default=0)
    tried_at = models.DateTimeField(_("last try"), null=True)
    outcome = models.CharField(_("last answer"), max_length=300, blank=True)

    class Meta:
        verbose_name, verbose_name_plural = _("delivery"), _("delivery log")
        indexes = [
            models.Index(fields=["receiver", *fields], condition=models.Q(state="waiting"), name=f"waiting_{name}")
            for name, fields in {"due": ["due_at", "id"], "fresh": ["expires_at"], "subject": ["subject", "id"]}.items()
        ]

    def __str__(self) -> str:
        return f"{self.event} {self.plate}".strip()

    def set_expiry(self) -> None:
        self.expires_at = self.seen_at + timedelta(seconds=self.receiver.late_after)
