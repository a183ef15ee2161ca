"""An allow decision whose grounds have changed must not open a barrier."""

import pytest

from recognition.entries import entry_updates, observations
from recognition.entries.entry_updates import Cause
from recognition.models import Entry, ListedPlate
from tests.support.plate_lists import create_listed_plate
from tests.support.readings import CAR_PLATE, OTHER_PLATE, create_live_reading
from tests.support.webhooks import list_event_plates, send_pending_deliveries


@pytest.fixture(autouse=True)
def allowed_car(record_reading, all_events_webhook):
    create_listed_plate("allow", CAR_PLATE)


@pytest.mark.parametrize(("is_watched", "expected_reason"), [(True, "watch_list"), (False, "not_listed")])
def test_list_change_applies_to_parked_vehicle_that_reaches_gate(is_watched, expected_reason):
    create_live_reading(CAR_PLATE, 30, part="background", x_offset=0)
    if is_watched:
        create_listed_plate("watch", CAR_PLATE)
    else:
        ListedPlate.objects.all().delete()
    create_live_reading(CAR_PLATE, 10, x_offset=300)
    assert (Entry.objects.get().reason, list_event_plates("match.allow")) == (expected_reason, [])
    assert list_event_plates("match.watch") == [CAR_PLATE] * is_watched


def test_reviewed_decision_uses_current_lists():
    entry = create_live_reading(OTHER_PLATE, 30).entry
    create_listed_plate("watch", OTHER_PLATE)
    entry_updates.review_decision(entry, Cause.JUDGEMENT)  # as a payment does
    assert Entry.objects.get().reason == "watch_list"


def test_background_read_does_not_open_barrier_for_next_vehicle():
    create_live_reading(CAR_PLATE, 8, is_confident=False)
    create_live_reading(OTHER_PLATE, 2)
    entry = create_live_reading(CAR_PLATE, 2, part="background").entry
    assert (entry.is_foreground, entry.state, list_event_plates("match.allow")) == (True, "accepted", [])


@pytest.mark.parametrize("action", ["deny", "correct"])
def test_unsent_allow_event_is_dropped_when_decision_changes(
    all_events_webhook, webhook_receiver, reviewer_user, submit_verdict, action
):
    reading = create_live_reading(CAR_PLATE)
    if action == "deny":
        observations.decide_entry(reading.entry_id, "deny", reviewer_user)
    else:
        submit_verdict(reading, OTHER_PLATE)
    send_pending_deliveries(all_events_webhook)
    event_types = [event["type"] for event in webhook_receiver.events]
    assert ("entry.created" in event_types, "match.allow" in event_types) == (True, False)
