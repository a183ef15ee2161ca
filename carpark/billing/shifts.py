"""Cashiers' shifts. Like payments, they change under the entries lock, so a closed shift gains no payment."""

from collections.abc import Set as AbstractSet
from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from carpark.billing.serializers import ShiftSerializer
from carpark.fees import ZERO
from carpark.models import Shift
from recognition.accounts import audit
from recognition.accounts.models import User
from recognition.accounts.roles import Permission
from recognition.models import SiteSettings
from recognition.webhooks import events
from recognition.webhooks.models import Event

CASH_LIMITS: dict[str, Any] = {"max_digits": 12, "min_value": ZERO}  # leaves room for the takings in a sum


def lock_car_park() -> SiteSettings:
    """Takes the entries lock. Raises ValidationError if the car park is off."""
    if not (site := SiteSettings.lock_entries()).has_car_park:
        raise ValidationError(_("The car park is off. An administrator can switch it on in the site settings."))
    return site


def get_visible_shifts(user: User, permissions: AbstractSet[Permission]) -> QuerySet[Shift]:
    shifts = Shift.objects.select_related("cashier").order_by("-id")
    return shifts if Permission.ADMINISTER in permissions else shifts.filter(cashier=user)


def find_open_shift(user: User) -> Shift | None:
    return Shift.objects.filter(cashier=user, closed_at=None).first()


def require_open_shift(user: User) -> Shift:
    if not (shift := find_open_shift(user)):
        raise ValidationError(_("Open a shift first."))
    return shift


@transaction.atomic
def open_shift(user: User, opening_float: Decimal) -> Shift:
    lock_car_park()
    if find_open_shift(user):
        raise ValidationError(_("Your shift is already open."))
    shift = Shift.objects.create(cashier=user, opening_float=opening_float)
    audit.record_action(user, audit.Action.CAR_PARK, f"Opened shift {shift.pk} with a float of {opening_float}")
    return shift


@transaction.atomic
def close_shift(pk: int, counted_cash: Decimal, user: User) -> Shift:
    SiteSettings.lock_entries()
    if (shift := Shift.objects.get(pk=pk)).closed_at:
        raise ValidationError(_("This shift is already closed."))
    shift.closed_at, shift.counted_cash = timezone.now(), counted_cash
    shift.save()
    totals = audit.format_fields({"counted_cash": counted_cash, **shift.compute_totals()})
    audit.record_action(user, audit.Action.CAR_PARK, f"Closed shift {pk}: {totals}")
    events.publish_event(Event.SHIFT_CLOSED, f"shift {pk}", {"shift": ShiftSerializer(shift).data})
    return shift
