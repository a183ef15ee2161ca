from datetime import timedelta

import pytest
from django.utils import timezone

from carpark.models import Tariff
from recognition.models import Entry, SiteSettings
from recognition.webhooks.models import Webhook
from tests.support.api_client import KeyClient, create_api_client  # noqa: F401
from tests.support.readings import CAR_PLATE, create_live_reading


class CashierClient(KeyClient):
    def __init__(self, role="cashier"):
        super().__init__(role)
        self.shift_id = self.send_request("shifts/", 201, opening_float="100")["id"]

    def get_bill(self, entry, *names):
        bill = self.get_json(f"bills/{entry.pk}/")
        return tuple(bill[name] for name in names)

    def pay_bill(self, entry, amount, expected_status=201, **body):
        body = {"entry": entry.pk, "amount": amount, "method": "cash", **body}
        return self.call_api("post", "payments/", expected_status, body)


@pytest.fixture
def tariff(record_reading, create_api_client):  # noqa: F811
    """Switches the car park on, at Nu 10 for each half hour. Deliveries are stored but never sent."""
    SiteSettings.objects.update(has_car_park=True)
    Webhook.objects.create(name="All", url="unused", wants_allowed=True, wants_payments=True, wants_occupancy=True)
    prices = {"period_price": 10, "daily_cap": 200, "lost_entry_fee": 150, "pass_price": 900}
    return Tariff.objects.create(name="Cars", free_minutes=10, **prices)


@pytest.fixture
def create_cashier(tariff):
    return CashierClient


@pytest.fixture
def cashier(create_cashier):
    return create_cashier()


@pytest.fixture
def record_passage(tariff):
    def record_passage(gate, minutes_ago=0, text=CAR_PLATE, **fields):
        return Entry.objects.get(pk=create_live_reading(text, minutes_ago * 60, gate, **fields).entry_id)

    return record_passage


@pytest.fixture
def advance_clock(monkeypatch):
    def advance_clock(**interval):
        now = timezone.now
        monkeypatch.setattr(timezone, "now", lambda: now() + timedelta(**interval))

    return advance_clock
