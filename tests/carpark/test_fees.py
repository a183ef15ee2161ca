from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from carpark.fees import Rates, compute_stay_fee, subtract_intervals

THIMPHU = ZoneInfo("Asia/Thimphu")
START = datetime(2027, 3, 26, tzinfo=UTC)  # London's clocks change two days later
prices = st.integers(0, 20000).map(lambda chhertum: Decimal(chhertum) / 100)
clock_times = st.builds(time, st.integers(3, 23), st.sampled_from([0, 15, 30]))
zones = st.sampled_from([THIMPHU, ZoneInfo("Europe/London")])
instants = st.integers(0, 2 * 86400).map(lambda seconds: START + timedelta(seconds=seconds))
stays = st.one_of(st.integers(0, 4 * 86400), st.integers(0, 96).map(lambda hours: hours * 3600))
tariffs = st.builds(
    Rates,
    free_minutes=st.integers(0, 90),
    period_minutes=st.sampled_from([7, 30, 50, 60, 1440, 2000]),
    period_price=prices,
    daily_cap=st.none() | prices.filter(bool),
    night_start=clock_times,
    night_end=clock_times,
    night_price=st.none() | prices,
    holidays=st.just(["2027-03-28"]),
    holiday_price=st.none() | prices,
)


def compute_fee_by_stepping(rates, entered_at, seconds, zone):
    fees_by_day = {}
    for offset in range(0, seconds if seconds > rates.free_minutes * 60 else 0, rates.period_minutes * 60):
        local, price = (entered_at + timedelta(seconds=offset)).astimezone(zone), rates.period_price
        minute, start, end = (at.hour * 60 + at.minute for at in (local, rates.night_start, rates.night_end))
        if rates.night_price is not None and (minute - start) % 1440 < (end - start) % 1440:
            price = rates.night_price
        if rates.holiday_price is not None and (local.month, local.day) == (3, 28):
            price = rates.holiday_price
        fees_by_day[offset // 86400] = fees_by_day.get(offset // 86400, 0) + price
    return sum(min(fee, rates.daily_cap or fee) for fee in fees_by_day.values())


@given(tariffs, instants, stays, stays, zones)
def test_fee_equals_stepwise_sum_and_never_falls(rates, entered_at, seconds, extra_seconds, zone):
    shorter, longer = (
        compute_stay_fee(rates, entered_at.astimezone(zone), entered_at + timedelta(seconds=stay), zone)
        for stay in (seconds, seconds + extra_seconds)
    )
    assert shorter == compute_fee_by_stepping(rates, entered_at, seconds, zone)
    assert shorter <= longer
    assert Rates.from_json(rates.to_json()) == rates


@pytest.mark.parametrize(
    ("minutes", "changes", "expected"),
    [
        (10, {}, 0),
        (10.01, {}, 10),
        (30, {}, 10),
        (31, {}, 20),
        (24 * 60, {}, 100),
        (24 * 60 + 1, {}, 110),
        (180, {"night_start": time(23), "night_end": time(0, 30), "night_price": Decimal(0)}, 30),
        (180, {"holidays": ["2027-01-02"], "holiday_price": Decimal(1)}, 42),
        (1, {"toll": Decimal(35)}, 35),
    ],
)
def test_stay_from_ten_at_night(minutes, changes, expected):
    rates, entered_at = (
        replace(Rates(10, 30, Decimal(10), Decimal(100)), **changes),
        datetime(2027, 1, 1, 22, tzinfo=THIMPHU),
    )
    assert compute_stay_fee(rates, entered_at, entered_at + timedelta(minutes=minutes), THIMPHU) == expected


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)).map(sorted).map(tuple), min_size=1, max_size=5))
def test_subtracting_intervals_equals_set_difference(intervals):
    remaining = [point for interval in subtract_intervals(intervals[0], intervals[1:]) for point in range(*interval)]
    assert remaining == sorted(set(range(*intervals[0])).difference(*(range(*item) for item in intervals[1:])))
