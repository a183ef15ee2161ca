import socket
from datetime import timedelta
from email import message_from_bytes, policy
from types import SimpleNamespace

import pytest
import standardwebhooks
import urllib3
from aiosmtpd.controller import Controller
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from recognition.entries import grouping
from recognition.entries.entry_updates import Cause
from recognition.models import Camera, Match, Reading
from recognition.photos import rereading
from recognition.webhooks import dispatcher, transports
from recognition.webhooks.models import AlertEmail, Delivery, Webhook
from tests.support.readings import START_TIME, get_elapsed_seconds
from tests.support.receivers import WebhookServer
from tests.support.servers import wait_until
from tests.support.webhooks import send_pending_deliveries

ADMIN_PATH = "/admin/webhooks/"


def pop_deliveries():
    """Deletes all deliveries, and returns their (event, plate) pairs."""
    events = [*Delivery.objects.order_by("pk").values_list("event", "plate")]
    Delivery.objects.all().delete()
    return events


def test_events_are_signed_and_not_repeated_for_parked_vehicle(
    all_events_webhook, webhook_receiver, record_reading, create_plate_list
):
    create_plate_list("allow", "BP1A1234")
    reading = record_reading("BP1A1234", get_elapsed_seconds())
    record_reading("BP1A1234", get_elapsed_seconds())
    send_pending_deliveries(all_events_webhook)
    match, entry, update = (
        standardwebhooks.Webhook(all_events_webhook.secret).verify(request.body, request.headers)
        for request in webhook_receiver.requests
    )
    assert (match["type"], match["late"], match["data"]["match"]["list"]) == ("match.allow", False, "allow")
    assert (entry["type"], entry["data"]["entry"]["id"]) == ("entry.created", reading.entry_id)
    assert update["type"] == "entry.updated"


def test_correction_withdraws_one_match_and_raises_another(
    all_events_webhook, record_reading, submit_verdict, create_plate_list
):
    create_plate_list("watch", "BP1A1284"), create_plate_list("allow", "BP1A1234")
    reading = record_reading("BP1A1284", get_elapsed_seconds(), is_confident=False)
    assert pop_deliveries() == [("match.watch", "BP1A1284"), ("entry.created", "BP1A1284")]
    submit_verdict(reading, "BP1A1234")
    assert Delivery.objects.get(event="entry.corrected").data["previous"] == {
        "plate": "BP1A1284",
        "state": "unconfirmed",
    }
    assert [event for event, _plate in pop_deliveries()] == ["match.allow", "match.withdrawn", "entry.corrected"]


def test_without_receivers_each_change_makes_one_webhook_query(record_reading, create_plate_list):
    create_plate_list("watch", "BP1A1234")
    with CaptureQueriesContext(connection) as queries:
        record_reading("BP1A1234"), record_reading("BP1A1234", 5)
    assert sum("webhooks_" in query["sql"] for query in queries) == 2


def test_reread_emits_no_match_event(all_events_webhook, webhook_receiver, read_photo, engine, create_plate_list):
    photo = read_photo()
    Reading.objects.update(model_text="BP1A1284")
    grouping.update_readings(list(Reading.objects.all()), Cause.REVISION)
    create_plate_list("allow", "BP1A1234"), create_plate_list("watch", "BP1A1234"), pop_deliveries()
    rereading.reread_photo(photo, engine)
    send_pending_deliveries(all_events_webhook)
    assert Match.objects.count() == 2
    assert [(event["type"], event["late"]) for event in webhook_receiver.events] == [("entry.corrected", True)]


def test_retry_keeps_message_id_and_sets_late_flag(all_events_webhook, webhook_receiver, record_reading):
    record_reading("BP1A1234", get_elapsed_seconds())
    webhook_receiver.status = 503
    assert [dispatcher.send_next_delivery(all_events_webhook.pk) for _ in range(2)] == [False, None]
    webhook_receiver.status = 200
    Delivery.objects.update(due_at=START_TIME, expires_at=timezone.now())
    send_pending_deliveries(all_events_webhook)
    first, second = webhook_receiver.events
    assert (first["id"], first["late"], second["late"], second["attempt"]) == (second["id"], False, True, 2)
    assert Webhook.objects.values_list("is_active", "failing_since").get() == (True, None)


def test_unexpired_event_precedes_backlog_and_subject_order_is_preserved(
    all_events_webhook, webhook_receiver, record_reading, submit_verdict
):
    webhook_receiver.status = 500
    submit_verdict(record_reading("BP1A1284", is_confident=False), "BP1A1234")
    assert [dispatcher.send_next_delivery(all_events_webhook.pk) for _ in range(2)] == [False, None]
    record_reading("BG3C5555", 600), record_reading("BT2B0001", get_elapsed_seconds())
    webhook_receiver.status = 200
    send_pending_deliveries(all_events_webhook)
    plates = [event["data"]["entry"]["plate"] for event in webhook_receiver.events[1:]]
    assert plates == ["BT2B0001", "BP1A1284", "BP1A1234", "BG3C5555"]


def test_receiver_filters_by_camera_and_list_and_drops_late_events(
    db, webhook_receiver, record_reading, create_plate_list, log_in
):
    staff, _other = create_plate_list("allow", "BP1A1234", "Staff"), create_plate_list("allow", "BT2B0001")
    gate = Camera.objects.create(name="In", direction="in")
    form = {"name": "Barrier", "url": webhook_receiver.url, "late_after": 15, "cameras": gate.pk, "lists": staff.pk}
    log_in().post(f"{ADMIN_PATH}webhook/add/", form | dict.fromkeys(["wants_allowed", "drops_late", "is_active"], "on"))
    (
        record_reading("BP1A1234", get_elapsed_seconds() - 100),
        record_reading("BP1A1234", get_elapsed_seconds() - 50, gate="Out"),
        record_reading("BT2B0001", get_elapsed_seconds()),
        record_reading("BP1A1234", get_elapsed_seconds()),
    )
    send_pending_deliveries(Webhook.objects.get())
    assert [event["type"] for event in webhook_receiver.events] == ["match.allow"]
    assert sorted(Delivery.objects.values_list("state", flat=True)) == ["dropped", "sent"]
    Webhook.objects.get().cameras.clear()  # as when its camera is deleted
    assert not Webhook.objects.get().is_subscribed("match.allow", gate.pk + 1, staff.pk)


def test_delivery_fails_after_max_retry_age_and_can_be_requeued(
    all_events_webhook, webhook_receiver, record_reading, log_in
):
    record_reading("BP1A1234")
    webhook_receiver.status, client = 404, log_in()
    Delivery.objects.update(created_at=timezone.now() - timedelta(days=8))
    send_pending_deliveries(all_events_webhook), dispatcher.prune_deliveries()
    assert "Failing since" in client.get(f"{ADMIN_PATH}webhook/").text
    assert (Delivery.objects.get().state, "HTTP 404" in client.get(f"{ADMIN_PATH}delivery/").text) == ("failed", True)
    webhook_receiver.status, pk = 200, Delivery.objects.get().pk
    client.post(f"{ADMIN_PATH}delivery/", {"action": "requeue_deliveries", "_selected_action": pk})
    send_pending_deliveries(all_events_webhook)
    assert "Delivered" in client.get(f"{ADMIN_PATH}delivery/{pk}/change/").text
    Delivery.objects.update(created_at=timezone.now() - timedelta(days=31))
    dispatcher.prune_deliveries()
    assert not Delivery.objects.exists()


def test_send_test_action_reports_outcome_and_hides_password(db, webhook_receiver, log_in, monkeypatch):
    client, form = log_in(), {"name": "Relay", "late_after": 15, "wants_entries": "on"}
    response = client.post(f"{ADMIN_PATH}webhook/add/", form | {"url": "barrier"})
    assert list(response.context["adminform"].form.errors) == ["url"]
    page = client.post(
        f"{ADMIN_PATH}webhook/add/", form | {"url": webhook_receiver.url.replace("//", "//me:p%40ss@")}
    ).url
    page_text = client.get(page).text
    assert "p%40ss" not in page_text
    assert "bWU6cEBzcw" not in page_text
    client.post(page, form | {"url": webhook_receiver.url})

    def send_test_event():
        action_data = {"action": "send_test_event", "_selected_action": Webhook.objects.get().pk}
        return client.post(f"{ADMIN_PATH}webhook/", action_data, follow=True).text

    send_test_event()
    assert Delivery.objects.get().state == "sent"
    assert (webhook_receiver.events[0]["type"], webhook_receiver.requests[0].headers["Authorization"]) == (
        "test",
        "Basic bWU6cEBzcw==",
    )
    webhook_receiver.status, webhook_receiver.headers = 307, {"Location": f"{webhook_receiver.url}/elsewhere"}
    assert ("Redirects are not followed" in send_test_event(), len(webhook_receiver.requests)) == (True, 2)
    monkeypatch.setattr(transports, "HTTP_TIMEOUT", urllib3.Timeout(connect=3, read=0.05))
    webhook_receiver.is_unresponsive = True
    assert "No answer in time" in send_test_event()
    webhook_receiver.stop()
    assert "No connection" in send_test_event()
    client.post(page.replace("change", "delete"), {"post": "yes"})
    assert not Delivery.objects.exists()


def test_watch_alert_email_is_retried_after_smtp_outage(db, record_reading, create_plate_list, log_in, settings):
    form, client, inbox = {"name": "Police", "email": "desk@example.org", "is_active": "on"}, log_in(), []
    assert "ANPR_EMAIL_URL" in client.post(f"{ADMIN_PATH}alertemail/add/", form).text
    with socket.create_server(("127.0.0.1", 0)) as probe:
        settings.EMAIL_HOST, settings.EMAIL_PORT = probe.getsockname()
    settings.EMAIL_BACKEND, settings.SITE_URL = "django.core.mail.backends.smtp.EmailBackend", "https://anpr.example"
    client.post(f"{ADMIN_PATH}alertemail/add/", form)
    create_plate_list("watch", "BP1A1234"), create_plate_list("allow", "BT2B0001")
    reading, _allowed = record_reading("BP1A1234"), record_reading("BT2B0001", 600)
    assert dispatcher.send_next_delivery(AlertEmail.objects.get().pk) is False

    async def store_message(server, session, envelope):
        inbox.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    server = Controller(SimpleNamespace(handle_DATA=store_message), settings.EMAIL_HOST, settings.EMAIL_PORT)
    server.start()
    dispatcher.send_test_event(AlertEmail.objects.get())
    send_pending_deliveries(AlertEmail.objects.get())
    server.stop()
    assert [mail["Subject"] for mail in inbox] == ["A test of watch alerts", "Watch alert: BP-1-A1234 at In"]
    for expected_text in (
        "Ring <security> & wait",
        f"https://anpr.example/history/{reading.entry_id}/",
        "2\xa0days before",
    ):
        assert expected_text in inbox[1].get_content()


@pytest.mark.django_db(transaction=True)
def test_unavailable_receiver_gets_backlog_and_does_not_block_others(
    all_events_webhook, webhook_receiver, record_reading
):
    stopped_receiver, hanging_receiver = WebhookServer(), WebhookServer()
    stopped_receiver.stop()
    hanging_receiver.is_unresponsive = True
    for other in (stopped_receiver, hanging_receiver):
        Webhook.objects.create(name="A fault", url=other.url, wants_entries=True)
    plates = [f"BP{n}A{n}{n}{n}{n}" for n in range(1, 6)]
    with dispatcher.run_dispatcher():
        for index, plate in enumerate(plates):
            record_reading(plate, 600 * index)
        wait_until(lambda: len(webhook_receiver.requests) == len(plates) and hanging_receiver.requests)
        assert not Delivery.objects.filter(receiver__url=hanging_receiver.url).exclude(outcome="").exists()
        wait_until(
            Delivery.objects.filter(receiver__url=stopped_receiver.url, outcome__startswith="No connection").exists
        )
        hanging_receiver.stop()
    stopped_receiver.start()
    with dispatcher.run_dispatcher():  # as after a restart of the site
        wait_until(lambda: len(stopped_receiver.requests) == len(plates))
    stopped_receiver.stop()
    assert sorted(event["data"]["entry"]["plate"] for event in stopped_receiver.events) == plates
