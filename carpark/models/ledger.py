"""Shifts and payments are records that are never recomputed. Charges are derived from them and from entries."""

from datetime import datetime
from decimal import Decimal
from typing import Any, NoReturn

from django.conf import settings
from django.db import models
from django.db.models import F, Q, Sum
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from carpark.fees import ZERO
from carpark.models.tariff import Tariff
from recognition.models import Entry, Sighting

AMOUNT: dict[str, Any] = {"max_digits": 14, "decimal_places": 2}


class Kind(models.TextChoices):
    STAY = "stay", _("Parking")
    LOST_ENTRY = "lost_entry", _("Lost entry")
    TOLL = "toll", _("Toll")
    PASS = "pass", _("Monthly pass")


class Shift(models.Model):
    cashier = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    opened_at = models.DateTimeField(default=timezone.now)
    opening_float = models.DecimalField(**AMOUNT)
    closed_at = models.DateTimeField(null=True)
    counted_cash = models.DecimalField(null=True, **AMOUNT)

    class Meta:
        constraints = [models.UniqueConstraint("cashier", condition=Q(closed_at=None), name="one_open_shift")]

    def __str__(self) -> str:
        return str(_("Shift %s") % self.pk)

    def get_absolute_url(self) -> str:
        return reverse("shift", args=[self.pk])

    def compute_totals(self) -> dict[str, Decimal | None]:
        """Returns the net amount of each method, `expected_cash`, and `difference`, which is None while it is open."""
        sums = dict(self.payments.order_by().values_list("method").annotate(Sum("amount")))
        totals = {method: sums.get(method, ZERO).quantize(ZERO) for method in Payment.Method.values}
        expected_cash = self.opening_float + totals[Payment.Method.CASH]
        difference = None if self.counted_cash is None else self.counted_cash - expected_cash
        return {**totals, "expected_cash": expected_cash, "difference": difference}


class PaymentQuerySet(models.QuerySet["Payment"]):
    def filter_effective(self) -> "PaymentQuerySet":
        """Excludes reversals and the payments that they reverse."""
        # With `reverses=None`, SQLite would use that unique index, and so scan every payment.
        return self.filter(amount__gt=0, reversal=None)

    def filter_passes(self) -> "PaymentQuerySet":
        return self.filter_effective().filter(kind=Kind.PASS).exclude(key="")

    def filter_expired(self, cutoff: datetime) -> "PaymentQuerySet":
        """Returns the payments before `cutoff` that still have personal data, except passes that were valid then."""
        old = self.filter(at__lt=cutoff).exclude(valid_until__gte=timezone.localdate(cutoff))
        return old.exclude(key="", reference="", reason="")

    def anonymise(self) -> int:
        return self.update(**dict.fromkeys(Payment.PERSONAL_FIELDS, ""))


class Payment(models.Model):
    """A receipt: a payment, a waiver, or the reversal of one. Only its personal data can change, by redaction."""

    PERSONAL_FIELDS = frozenset({"text", "key", "reference", "reason"})

    class Method(models.TextChoices):
        CASH = "cash", _("Cash")
        TRANSFER = "transfer", _("Bank transfer")
        WAIVER = "waiver", _("Waived")

    number = models.PositiveBigIntegerField(unique=True)  # has no gaps, unlike a sequence
    request_id = models.UUIDField(null=True, unique=True)  # the idempotency key
    shift = models.ForeignKey(Shift, models.PROTECT, related_name="payments")
    at = models.DateTimeField(default=timezone.now, db_index=True)
    kind = models.CharField(max_length=10, choices=Kind)
    method = models.CharField(max_length=8, choices=Method)
    amount = models.DecimalField(**AMOUNT)  # negative in a reversal
    reference = models.CharField(max_length=100, blank=True)
    reason = models.CharField(max_length=200, blank=True)
    reverses = models.OneToOneField("self", models.PROTECT, null=True, related_name="reversal")

    # Sightings outlive merges and undos, which delete entries. A payment before leaving has no `departure`.
    arrival = models.ForeignKey(Sighting, models.SET_NULL, null=True, related_name="+")
    departure = models.ForeignKey(Sighting, models.SET_NULL, null=True, related_name="+")

    # As they were at the time of payment.
    text = models.CharField(max_length=16, blank=True)
    key = models.CharField(max_length=16, blank=True, db_index=True)
    tariff = models.ForeignKey(Tariff, models.PROTECT, related_name="+")
    terms = models.JSONField()  # see `bills.build_terms`
    entered_at = models.DateTimeField(null=True)
    billed_until = models.DateTimeField(null=True)
    grace_until = models.DateTimeField(null=True)
    valid_from = models.DateField(null=True)  # of a pass
    valid_until = models.DateField(null=True)

    objects = PaymentQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["valid_until"], condition=Q(kind="pass"), name="payments_passes")]

    def __str__(self) -> str:
        return str(_("Receipt %s") % self.number)

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding and not self.PERSONAL_FIELDS.issuperset(kwargs.get("update_fields") or ["id"]):
            raise TypeError(f"Payment {self.number} is immutable. Reverse it instead.")
        super().save(*args, **kwargs)

    def get_absolute_url(self) -> str:
        return reverse("receipt", args=[self.pk])

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"Payment {self.number} cannot be deleted. Reverse it instead.")


class ChargeQuerySet(models.QuerySet["Charge"]):
    def filter_unpaid(self) -> "ChargeQuerySet":
        return self.filter(amount__gt=F("settled"))

    def filter_debts(self, key: str) -> "ChargeQuerySet":
        """Returns what the plate `key` owes. A doubtful read may be another vehicle, so it is nobody's debt."""
        return self.filter_unpaid().filter(
            entry__key=key, entry__state__in=[Entry.State.ACCEPTED, Entry.State.CONFIRMED]
        )


class Charge(models.Model):
    """The current fee of one exit or toll passage. Only `billing.charges` writes it."""

    entry = models.OneToOneField(Entry, models.CASCADE, related_name="charge")
    kind = models.CharField(max_length=10, choices=Kind)
    tariff = models.ForeignKey(Tariff, models.PROTECT, related_name="+")
    terms = models.JSONField()  # see `bills.build_terms`
    amount = models.DecimalField(**AMOUNT)
    settled = models.DecimalField(**AMOUNT)  # paid or waived

    objects = ChargeQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["id"], condition=Q(amount__gt=F("settled")), name="charges_unpaid"),
            models.Index(fields=["id"], condition=Q(amount__lt=F("settled")), name="charges_overpaid"),
        ]

    def __str__(self) -> str:
        return f"{self.get_kind_display()} {self.amount}"

    @property
    def due(self) -> Decimal:
        return self.amount - self.settled
