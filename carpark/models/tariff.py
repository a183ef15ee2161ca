from dataclasses import fields
from datetime import date
from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import F, Q
from django.utils.translation import gettext_lazy as _

from carpark.fees import ZERO, Rates
from recognition.engine.attributes import VehicleType
from recognition.models.vehicle_labels import VEHICLE_TYPE_LABELS

DEFAULT_VEHICLE_TYPE = VehicleType.CAR.value  # of a vehicle whose type is unknown
MAX_MINUTES = 31 * 24 * 60
MAX_HOLIDAY_COUNT = 400
PRICE: dict[str, Any] = {"max_digits": 9, "decimal_places": 2, "validators": [MinValueValidator(ZERO)]}
OPTIONAL_PRICE: dict[str, Any] = PRICE | {"null": True, "blank": True}
# Zero could mean either "free" or "none".
POSITIVE_PRICE: dict[str, Any] = OPTIONAL_PRICE | {"validators": [MinValueValidator(Decimal("0.01"))]}


class TariffQuerySet(models.QuerySet["Tariff"]):
    def find_applicable(self, vehicle_type: str, day: date) -> "Tariff | None":
        """Prefers the tariff of `vehicle_type` to one for all types, then the latest `valid_from`, then the newest."""
        valid = self.filter(vehicle_type__in=[vehicle_type, ""]).exclude(Q(valid_from__gt=day) | Q(valid_until__lt=day))
        return valid.order_by("-vehicle_type", F("valid_from").desc(nulls_last=True), "-id").first()


class Tariff(models.Model):
    name = models.CharField(_("name"), max_length=100)
    vehicle_type = models.CharField(
        _("vehicle type"),
        max_length=13,
        choices=VEHICLE_TYPE_LABELS,
        blank=True,
        help_text=_("Leave it empty for every type that has no tariff of its own."),
    )
    valid_from = models.DateField(_("valid from"), null=True, blank=True)
    valid_until = models.DateField(
        _("valid until"), null=True, blank=True, help_text=_("A stay has the tariff of the day on which it began.")
    )
    free_minutes = models.PositiveIntegerField(
        _("free minutes"),
        default=0,
        validators=[MaxValueValidator(MAX_MINUTES)],
        help_text=_("A longer stay pays from entry."),
    )
    period_minutes = models.PositiveIntegerField(
        _("minutes in a period"), default=30, validators=[MinValueValidator(1), MaxValueValidator(MAX_MINUTES)]
    )
    period_price = models.DecimalField(_("price of each started period"), **PRICE)
    daily_cap = models.DecimalField(_("daily cap"), help_text=_("For each 24 hours from entry."), **POSITIVE_PRICE)
    night_start = models.TimeField(_("night starts"), null=True, blank=True)
    night_end = models.TimeField(_("night ends"), null=True, blank=True)
    night_price = models.DecimalField(_("price of a period at night"), **OPTIONAL_PRICE)
    holidays = models.JSONField(_("holidays"), default=list, blank=True)  # ISO dates
    holiday_price = models.DecimalField(_("price of a period on a holiday"), **OPTIONAL_PRICE)
    toll = models.DecimalField(
        _("toll"), help_text=_("Each passage, in any direction, pays this, and stays cost nothing."), **POSITIVE_PRICE
    )
    lost_entry_fee = models.DecimalField(
        _("lost-entry fee"),
        help_text=_("For an exit with no arrival. If empty, the daily cap, or else one period."),
        **OPTIONAL_PRICE,
    )
    pass_price = models.DecimalField(_("price of a monthly pass"), **POSITIVE_PRICE)

    objects = TariffQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.valid_from and self.valid_until and self.valid_until < self.valid_from:
            raise ValidationError({"valid_until": _("It is valid until a day before it is valid from.")})
        night_values = [self.night_start, self.night_end, self.night_price]
        if night_values.count(None) != len(night_values) and (None in night_values or len({*night_values[:2]}) == 1):
            raise ValidationError({"night_price": _("A night rate needs a price, a start and a different end.")})
        if bool(self.holidays) != (self.holiday_price is not None):
            raise ValidationError({"holiday_price": _("A holiday rate needs both a price and dates.")})
        if self.toll and any([self.period_price, self.night_price, self.holiday_price]):
            raise ValidationError({"toll": _("A toll replaces the prices of periods. Set those to 0.")})

    @property
    def rates(self) -> Rates:
        return Rates(**{field.name: getattr(self, field.name) for field in fields(Rates)})
