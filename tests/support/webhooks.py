"""Webhook fixtures, and synchronous delivery of pending events."""

import pytest

from recognition.models import PlateList
from recognition.register import operations
from recognition.webhooks import dispatcher
from recognition.webhooks.models import Delivery, Webhook
from tests.support.receivers import WebhookServer

ALL_EVENT_FLAGS = dict.fromkeys(["wants_entries", "wants_corrections", "wants_allowed", "wants_watched"], True)


@pytest.fixture
def webhook_receiver():
    receiver = WebhookServer()
    yield receiver
    receiver.stop()


@pytest.fixture
def all_events_webhook(db, webhook_receiver):
    return Webhook.objects.create(name="All", url=webhook_receiver.url, **ALL_EVENT_FLAGS)


@pytest.fixture
def create_plate_list(reviewer_user):
    def create_plate_list(kind, text, name=None):
        plate_list = PlateList.objects.create(name=name or kind, kind=kind)
        operations.add_plates(plate_list, [text], "Ring <security> & wait", reviewer_user)
        return plate_list

    return create_plate_list


def list_event_plates(event):
    return list(Delivery.objects.filter(event=event).order_by("pk").values_list("plate", flat=True))


def send_pending_deliveries(hook):
    while dispatcher.send_next_delivery(hook.pk):
        pass
