"""Monthly passes. A pass is a payment with dates of validity, so reversing the payment cancels it."""

from calendar import monthrange
from datetime import date, datetime, timedelta

from django.db.models import Exists, OuterRef
from django.utils import timezone

from carpark.fees import Interval
from carpark.models.ledger import Payment, PaymentQuerySet
from recognition.entries.search import get_day_start

ONE_DAY = timedelta(days=1)
EXPIRY_WARNING_PERIOD, EXPIRED_LISTING_PERIOD = timedelta(days=7), timedelta(days=31)


def list_covered_intervals(key: str, start: datetime, end: datetime) -> list[Interval]:
    """Returns the validity of each pass of the plate `key` that overlaps `start` to `end`."""
    days = {"valid_from__lte": timezone.localdate(end), "valid_until__gte": timezone.localdate(start)}
    dates = Payment.objects.filter_passes().filter(key=key, **days).values_list("valid_from", "valid_until")
    return [(get_day_start(first), get_day_start(last + ONE_DAY)) for first, last in dates if first and last]


def has_valid_pass(key: str, at: datetime) -> bool:
    return bool(list_covered_intervals(key, at, at))


def get_latest_passes() -> PaymentQuerySet:
    """Returns each plate's last pass."""
    passes = Payment.objects.filter_passes()
    return passes.exclude(Exists(passes.filter(key=OuterRef("key"), valid_until__gt=OuterRef("valid_until"))))


def compute_validity(key: str, month_count: int) -> tuple[date, date]:
    """Returns the first and last day of a new pass. It starts today, or when the plate's current pass ends."""
    current, first_day = get_latest_passes().filter(key=key).first(), timezone.localdate()
    if current and current.valid_until:
        first_day = max(first_day, current.valid_until + ONE_DAY)
    year, month_index = divmod(first_day.year * 12 + first_day.month - 1 + month_count, 12)
    day_count = monthrange(year, month_index + 1)[1]
    return first_day, date(year, month_index + 1, 1) + timedelta(days=min(first_day.day - 1, day_count)) - ONE_DAY
