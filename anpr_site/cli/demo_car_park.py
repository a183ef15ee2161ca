"""The car park of `anpr demo`: tariffs, an area, a pass, a debt, and a closed shift with a receipt of each method."""

from datetime import datetime, time, timedelta
from decimal import Decimal

from carpark.billing import bills, payments, shifts
from carpark.billing.payments import Tender
from carpark.models import Area, CarParkSettings, Payment, Tariff
from recognition.accounts.models import User
from recognition.accounts.roles import Role
from recognition.entries import manual_entries
from recognition.models import Camera, SiteSettings

Method = Payment.Method
PASS_PRICE, OPENING_FLOAT = Decimal("1500.00"), Decimal("500.00")
# (plate, minutes of stay, method), with no method for an unpaid exit
VISITS = [
    ("BP1E2041", 50, Method.CASH),
    ("BT1E7310", 135, Method.TRANSFER),
    ("BG1E0562", 200, Method.WAIVER),
    ("BP3E9158", 75, None),
]


def create_car_park(gates: dict[str, str], since: datetime) -> None:
    """`gates` has camera names by direction. Exits before `since` owe nothing."""
    SiteSettings.objects.update(has_car_park=True, car_park_since=since)
    if Tariff.objects.exists():  # an interrupted first start
        return
    CarParkSettings.objects.update_or_create(pk=1, defaults={"name": "Demo car park"})
    night = {"night_start": time(22), "night_end": time(6), "night_price": 5}
    Tariff.objects.create(name="Cars", free_minutes=10, period_price=10, daily_cap=200, pass_price=PASS_PRICE, **night)
    Tariff.objects.create(name="Two-wheelers", vehicle_type="two_wheeler", period_price=5, daily_cap=80)
    Area.objects.create(name="All levels", capacity=30)
    cashier = User.objects.create_user("Demo cashier", role=Role.CASHIER, is_active=False)
    shift, site = shifts.open_shift(cashier, OPENING_FLOAT), SiteSettings.get_current()
    payments.sell_pass("BP1E5500", "car", 1, Tender(Method.CASH, PASS_PRICE), cashier, "Demo pass holder")
    entrance, exit_gate = (Camera.objects.get(name=gates[direction]) for direction in ("in", "out"))
    for text, minutes, method in VISITS:
        manual_entries.create_entry(entrance, "", text, since - timedelta(minutes=minutes), cashier)
        entry = manual_entries.create_entry(exit_gate, "", text, since, cashier)
        if method:
            reference, reason = "DEMO-1" * (method == Method.TRANSFER), "On duty" * (method == Method.WAIVER)
            payments.pay_bill(entry.pk, Tender(method, bills.compute_bill(entry, site).due, reference, reason), cashier)
    shifts.close_shift(shift.pk, shift.compute_totals()["expected_cash"] or OPENING_FLOAT, cashier)
