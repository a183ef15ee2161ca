"""The decision for a passage, and when it opens a barrier or shows on the gate view."""

from datetime import timedelta

import pytest
from django.utils import timezone

from recognition.entries import decisions, entry_updates, grouping, observations, visits
from recognition.entries.entry_updates import Cause
from recognition.models import Camera, Entry, PlateList, Registration
from recognition.review import verdicts
from recognition.webhooks.models import Delivery
from tests.support.plate_lists import create_listed_plate
from tests.support.readings import CAR_PLATE, MISREAD_PLATE, OTHER_PLATE, create_live_reading
from tests.support.webhooks import list_event_plates, send_pending_deliveries


@pytest.fixture(autouse=True)
def allowed_car(record_reading, all_events_webhook):
    create_listed_plate("allow", CAR_PLATE)


def get_arrivals(client, query=""):
    arrivals = client.get(f"/gate/{query}").context["status"].arrivals
    return [(arrival.entry.text, arrival.is_at_gate) for arrival in arrivals]


@pytest.mark.parametrize(
    ("text", "fields", "watched", "expected"),
    [
        (CAR_PLATE, {}, None, ("allow", "allow_list")),
        (CAR_PLATE, {}, CAR_PLATE, ("deny", "watch_list")),
        (CAR_PLATE, {}, "8P1A1234", ("ask", "near_watch_list")),
        (CAR_PLATE, {"part": "background"}, None, ("ask", "background")),
        (CAR_PLATE, {"part": "background"}, CAR_PLATE, ("deny", "watch_list")),
        (CAR_PLATE, {"is_confident": False}, None, ("ask", "doubtful")),
        ("", {}, None, ("ask", "unread")),
        (OTHER_PLATE, {}, None, ("ask", "not_listed")),
    ],
)
def test_pages_api_and_webhooks_show_one_decision(log_in, text, fields, watched, expected):
    if watched:
        create_listed_plate("watch", watched)
    reading, client = create_live_reading(text, **fields), log_in("guard")
    entry, decision = reading.entry, dict(zip(("outcome", "reason"), expected, strict=True))
    assert client.get(f"/api/v1/entries/{entry.pk}/").json()["decision"] == decision
    assert client.get(f"/api/v1/photos/{reading.photo_id}/").json()["entries"][0]["decision"] == decision
    assert Delivery.objects.get(event="entry.created").data["entry"]["decision"] == decision
    assert list_event_plates("match.allow") == [text] * (expected[0] == "allow")
    assert list_event_plates("match.watch") == [text] * bool(watched)
    assert entry.reason_label in client.get("/photos/").text
    assert (f'"decision {expected[0]}"' in client.get("/gate/").text) == entry.is_foreground
    assert entry.inside == (entry.is_foreground and bool(text))


@pytest.mark.parametrize(
    ("field", "days", "expected"), [("valid_from", 2, "Not valid until"), ("valid_until", -2, "has expired")]
)
def test_gate_names_invalid_pass(log_in, field, days, expected):
    PlateList.objects.create(name="Staff", kind="allow", group="Staff")
    (
        vehicle := Registration(text=OTHER_PLATE, group="Staff", **{field: timezone.localdate() + timedelta(days)})
    ).clean()
    vehicle.save()
    assert create_live_reading(OTHER_PLATE).entry.reason == ("not_yet_valid" if days > 0 else "expired")
    assert expected in log_in("guard").get("/gate/").text


def test_plate_on_two_allow_lists_opens_barrier_once(create_plate_list):
    create_plate_list("allow", CAR_PLATE, "Second")
    create_live_reading(CAR_PLATE, 2), create_live_reading(CAR_PLATE)
    assert list_event_plates("match.allow") == [CAR_PLATE]


def test_old_passage_opens_nothing_and_does_not_replace_vehicle_at_gate(record_reading, log_in, submit_verdict):
    create_live_reading(OTHER_PLATE, 5)
    submit_verdict(record_reading(CAR_PLATE), CAR_PLATE)
    record_reading(CAR_PLATE, 3 * 86_400)  # tomorrow
    assert (list_event_plates("match.allow"), get_arrivals(log_in("guard"))) == ([], [(OTHER_PLATE, True)])


@pytest.mark.parametrize("action", ["verdict", "correct", "decide"])
def test_decision_a_minute_later_opens_barrier_in_time(
    all_events_webhook, webhook_receiver, log_in, submit_verdict, action
):
    reading = create_live_reading(MISREAD_PLATE, 60, is_confident=False)
    if action == "verdict":
        submit_verdict(reading, CAR_PLATE)
    else:
        form = {"text": CAR_PLATE, "outcome": "allow", "expected_key": MISREAD_PLATE}
        log_in("guard").post(f"/history/{reading.entry_id}/{action}/", form)
    send_pending_deliveries(all_events_webhook)
    assert [event["late"] for event in webhook_receiver.events if event["type"] == "match.allow"] == [False]


@pytest.mark.parametrize("ending", ["next vehicle", "departure", "exit", "timeout"])
def test_decision_after_vehicle_has_gone_opens_nothing(submit_verdict, reviewer_user, monkeypatch, log_in, ending):
    reading = create_live_reading(MISREAD_PLATE, 60, is_confident=False)
    if ending == "next vehicle":
        create_live_reading(OTHER_PLATE, 58)
    elif ending == "exit":
        create_live_reading(CAR_PLATE, 30, "Out", is_confident=False)
    elif ending == "departure":
        grouping.record_departure(reading.pk, timezone.now() - timedelta(seconds=30))
    else:
        later = timezone.now() + timedelta(minutes=5)
        monkeypatch.setattr(timezone, "now", lambda: later)
    submit_verdict(reading, CAR_PLATE)
    observations.decide_entry(reading.entry_id, "allow", reviewer_user)
    assert list_event_plates("match.allow") == []
    assert "decision allow" not in log_in("guard").get("/gate/").text


def test_undo_that_restores_allow_decision_opens_nothing(submit_verdict, reviewer_user):
    reading = submit_verdict(create_live_reading(CAR_PLATE, 5), OTHER_PLATE)
    Entry.objects.update(allowed_at=None)
    verdicts.undo_verdict(reading.pk, reviewer_user, reading.verdict_id)
    assert (Entry.objects.get().decision, list_event_plates("match.allow")) == ("allow", [CAR_PLATE])


def test_guard_decision_lapses_when_plate_changes(submit_verdict, log_in):
    create_listed_plate("watch", OTHER_PLATE)
    reading, client = create_live_reading("BG3C9012", is_confident=False), log_in("guard")
    for _ in range(2):
        client.post(f"/history/{reading.entry_id}/decide/", {"outcome": "allow", "expected_key": "BG3C9012"})
        assert submit_verdict(reading, OTHER_PLATE).entry.decision == "deny"
    assert list_event_plates("match.allow") == ["BG3C9012"]


def test_queued_vehicle_is_allowed_when_it_reaches_gate_but_parked_one_never(log_in):
    photo, client = create_live_reading(OTHER_PLATE, 30).photo, log_in("guard")
    create_live_reading(
        CAR_PLATE, (timezone.now() - photo.captured_at).total_seconds(), photo=photo, part="background", x_offset=0
    )
    create_live_reading(CAR_PLATE, 20, x_offset=0)  # the nearest vehicle, as the lane is empty
    assert (list_event_plates("match.allow"), get_arrivals(client)) == ([], [(OTHER_PLATE, True)])
    arrival = create_live_reading(CAR_PLATE, 10, x_offset=300)
    assert (list_event_plates("match.allow"), get_arrivals(client)) == ([CAR_PLATE], [(CAR_PLATE, True)])
    assert (Entry.objects.count(), visits.get_open_visits().get(text=CAR_PLATE).at) == (2, arrival.at)


def test_higher_layer_rule_restricts_and_then_allows(monkeypatch):
    monkeypatch.setattr(decisions, "_rules", list(decisions._rules))
    paid_ids = set()

    @decisions.register_rule(decisions.Priority.RESTRICTION, {"unpaid": "Not paid"})
    def check_payment(facts):
        return decisions.Decision("ask", "unpaid") if facts.entry.paired_at and facts.entry.pk not in paid_ids else None

    create_live_reading(CAR_PLATE, 100)
    entry = create_live_reading(CAR_PLATE, 50, "Out").entry
    assert (entry.reason_label, len(list_event_plates("match.allow"))) == ("Not paid", 1)
    paid_ids.add(entry.pk)
    entry_updates.review_decision(entry, Cause.JUDGEMENT)
    assert (Entry.objects.get(pk=entry.pk).decision, len(list_event_plates("match.allow"))) == ("allow", 2)


def test_entry_typed_for_another_gate_shows_its_alert(log_in):
    create_listed_plate("watch", OTHER_PLATE)
    for name in ("North", "South"):
        Camera.objects.create(name=name)
    page = log_in("guard").post("/gate/type/?camera=North", {"text": OTHER_PLATE, "camera": "South"}, follow=True)
    assert (str(page.context["camera"]), "data-watch" in page.text) == ("North", True)


def test_renamed_gate_keeps_its_view_and_unknown_gate_shows_nothing(log_in):
    create_live_reading(OTHER_PLATE, 5), create_live_reading(CAR_PLATE, 0, "Out")
    client = log_in("guard")
    poll_url = client.get("/gate/?camera=In").context["poll_url"]
    Camera.objects.filter(name="In").update(name="North")
    polled = client.get(poll_url, headers={"HX-Request": "true"}).text
    assert ("North" in polled, "BT-2-B5678" in polled, "BP-1-A1234" in polled) == (True, True, False)
    page = client.get("/gate/?camera=In").text
    assert ("renamed or deleted" in page, "BP-1-A1234" in page) == (True, False)
