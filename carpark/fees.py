"""Fee arithmetic. It uses no database."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from decimal import Decimal
from itertools import pairwise
from typing import Any

ZERO = Decimal("0.00")
CAP_INTERVAL = timedelta(hours=24)
_AMOUNT_NAMES = "period_price", "daily_cap", "night_price", "holiday_price", "toll", "lost_entry_fee"
_TIME_NAMES = "night_start", "night_end"

Interval = tuple[datetime, datetime]  # the end is exclusive


@dataclass(frozen=True)
class Rates:
    free_minutes: int
    period_minutes: int
    period_price: Decimal
    daily_cap: Decimal | None = None
    night_start: time | None = None
    night_end: time | None = None
    night_price: Decimal | None = None
    holidays: Sequence[str] = ()  # ISO dates
    holiday_price: Decimal | None = None
    toll: Decimal | None = None
    lost_entry_fee: Decimal | None = None

    def to_json(self) -> dict[str, Any]:
        values = asdict(self).items()
        return {name: str(value) if isinstance(value, Decimal | time) else value for name, value in values}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Rates":
        amounts: dict[str, Any] = {name: values[name] and Decimal(values[name]) for name in _AMOUNT_NAMES}
        times: dict[str, Any] = {name: values[name] and time.fromisoformat(values[name]) for name in _TIME_NAMES}
        return cls(**values | amounts | times)

    def get_period_price(self, local_start: datetime) -> Decimal:
        """Returns the price of a period that starts at `local_start`. The holiday rate overrides the night rate."""
        if self.holiday_price is not None and local_start.date().isoformat() in self.holidays:
            return self.holiday_price
        if self.night_price is None or self.night_start is None or self.night_end is None:
            return self.period_price
        has_started, has_ended = local_start.time() >= self.night_start, local_start.time() >= self.night_end
        spans_midnight = self.night_start > self.night_end
        is_night = (has_started or not has_ended) if spans_midnight else (has_started and not has_ended)
        return self.night_price if is_night else self.period_price

    def get_lost_entry_fee(self) -> Decimal:
        return (self.daily_cap or self.period_price) if self.lost_entry_fee is None else self.lost_entry_fee


def _split_at_rate_changes(rates: Rates, start: datetime, end: datetime, zone: tzinfo) -> Iterator[Interval]:
    first_day = start.astimezone(zone).date()
    times = [value for value in (time.min, rates.night_start, rates.night_end) if value is not None]
    days = [first_day + timedelta(days=offset) for offset in range(3)]  # 24 hours can contain a 23-hour day
    boundaries = {datetime.combine(day, value, zone).astimezone(UTC) for day in days for value in times}
    return pairwise([start, *sorted(at for at in boundaries if start < at < end), end])


def compute_stay_fee(rates: Rates, entered_at: datetime, exited_at: datetime, zone: tzinfo) -> Decimal:
    """Sums the periods started since `entered_at`. A period has the rate, and counts towards the cap, of its start."""
    if rates.toll is not None:
        return rates.toll
    entered_at, exited_at = entered_at.astimezone(UTC), exited_at.astimezone(UTC)
    if exited_at - entered_at <= timedelta(minutes=rates.free_minutes):
        return ZERO
    period, total, day_start = timedelta(minutes=rates.period_minutes), ZERO, entered_at

    def count_periods_before(at: datetime) -> int:
        return -((entered_at - at) // period)

    while day_start < exited_at:
        day_fee = ZERO
        for start, end in _split_at_rate_changes(rates, day_start, min(day_start + CAP_INTERVAL, exited_at), zone):
            period_count = count_periods_before(end) - count_periods_before(start)
            day_fee += period_count * rates.get_period_price(start.astimezone(zone))
        total += day_fee if rates.daily_cap is None else min(day_fee, rates.daily_cap)
        day_start += CAP_INTERVAL
    return total


def subtract_intervals(stay: Interval, covered: Iterable[Interval]) -> list[Interval]:
    """Returns the parts of `stay` that are in none of `covered`."""
    (start, end), remaining = stay, []
    for covered_start, covered_end in sorted(covered):
        remaining.append((start, min(covered_start, end)))
        start = max(start, covered_end)
    return [interval for interval in [*remaining, (start, end)] if interval[0] < interval[1]]
