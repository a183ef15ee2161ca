"""Typed entries, amendments and their undoing."""

from datetime import timedelta

import pytest
from django.utils import timezone

from recognition.accounts.models import AuditRecord
from recognition.entries import dashboard_statistics, grouping, manual_entries, observations, visits
from recognition.entries.vehicle_attributes import parse_category
from recognition.models import Camera, Entry, Photo, Registration, Sighting
from recognition.review import verdicts
from tests.support.api_client import create_api_client  # noqa: F401
from tests.support.readings import CAR_PLATE, MISREAD_PLATE, OTHER_PLATE, START_TIME, get_history


def get_rows():
    return list(Entry.objects.order_by("pk").values("pk", "text", "state", "at", "inside", "note", "best", "paired_at"))


@pytest.fixture
def type_entry(record_reading, reviewer_user):
    def type_entry(text, second=0, gate="In", direction="", start_time=START_TIME):
        camera, _ = Camera.objects.get_or_create(name=gate, direction=gate.lower() if gate != "Side" else "either")
        return manual_entries.create_entry(
            camera, direction, text, start_time + timedelta(seconds=second), reviewer_user
        )

    return type_entry


@pytest.mark.parametrize("typed_second", [-30, 30])
def test_undoing_correction_restores_typed_entry(
    record_reading, type_entry, submit_verdict, reviewer_user, typed_second
):
    reading = record_reading(OTHER_PLATE, is_confident=False)
    type_entry(CAR_PLATE, typed_second)
    before = get_rows()
    reading = submit_verdict(reading, CAR_PLATE)
    assert get_history() == [(CAR_PLATE, "confirmed")]
    verdicts.undo_verdict(reading.pk, reviewer_user, reading.verdict_id)
    assert get_rows() == before


@pytest.mark.parametrize("source", ["photos", "two gates", "one gate"])
def test_reentry_within_90_seconds_is_second_entry(record_reading, type_entry, source):
    for second, gate in ((0, "In"), (40, "Out"), (80, "In")):
        if source == "photos":
            record_reading(CAR_PLATE, second, gate)
        else:
            type_entry(CAR_PLATE, second, gate if source == "two gates" else "Side", gate.lower())
    assert (len(get_history()), visits.get_open_visits().get().at) == (3, START_TIME + timedelta(seconds=80))


@pytest.mark.parametrize("seconds", [(0, 0, 0), (0, 0, 60), (0, 60, 60)])
def test_reentry_typed_to_the_minute_is_second_entry(type_entry, seconds):
    entries = [type_entry(CAR_PLATE, second, gate) for second, gate in zip(seconds, ("In", "Out", "In"), strict=True)]
    assert (len(get_history()), visits.get_open_visits().get()) == (3, entries[2])


def test_both_cameras_of_one_gate_seeing_a_burst_make_one_entry_each(record_reading):
    for second in range(6):
        record_reading(CAR_PLATE, second, ("In", "Out")[second % 2])
    assert len(get_history()) == 2


def test_return_after_tracked_departure_is_second_entry(record_reading):
    first = record_reading(CAR_PLATE, x_offset=0)
    grouping.record_departure(first.pk, START_TIME + timedelta(seconds=20))
    assert record_reading(CAR_PLATE, 600, x_offset=0).entry_id != first.entry_id


@pytest.mark.parametrize("is_same", [True, False])
def test_form_asks_whether_similar_plate_is_same_vehicle(record_reading, log_in, is_same):
    entry, client = record_reading("MH14DX9938", is_confident=False).entry, log_in("guard")
    form = {"text": "MH14DX9939", "camera": "In", "at": (START_TIME + timedelta(seconds=20)).isoformat()}
    assert client.post("/gate/type/", form).context["similar_entries"] == [entry]
    assert get_history() == [("MH14DX9938", "unconfirmed")]
    client.post("/gate/type/", form | {"same_as": entry.pk if is_same else 0})
    assert get_history() == [("MH14DX9938", "unconfirmed"), ("MH14DX9939", "confirmed")][is_same:]


def test_each_amendment_applies_and_its_undo_restores_the_entry(record_reading, create_api_client):  # noqa: F811
    first, second = (record_reading(CAR_PLATE, second, vehicle_type="car") for second in (0, 20))
    other, api = record_reading(OTHER_PLATE, 30), create_api_client("reviewer")
    Camera.objects.create(name="Out", direction="out")
    path, before = f"entries/{first.entry_id}/", api.get_json("entries/")
    for action, body, expected in [
        ("note", {"note": "Ladder on the roof"}, {"note": "Ladder on the roof"}),
        ("vehicle", {"vehicle_type": "bus", "vehicle_colour": "red"}, {"vehicle_type": "bus", "vehicle_colour": "red"}),
        ("move", {"camera": "out"}, {"camera": "Out", "direction": "out", "inside": False}),
        ("move", {"camera": "In", "is_foreground": False}, {"is_foreground": False, "inside": False}),
        ("close", {}, {"inside": False}),
        ("decide", {"allow": False}, {"decision": {"outcome": "deny", "reason": "guard"}}),
        ("merge", {"entry": other.entry_id}, {"id": first.entry_id}),
        ("split", {"reading": second.pk}, {"reading": second.pk, "inside": True}),
    ]:
        audit_count, entry = AuditRecord.objects.count(), api.send_request(f"{path}{action}/", **body)
        assert (entry | expected, AuditRecord.objects.count()) == (entry, audit_count + 1), action
        assert len(get_history()) == {"merge": 1, "split": 3}.get(action, 2)
        observation = api.get_json(f"entries/{entry['id']}/observations/")["results"][0]["id"]
        create_api_client("guard").send_request(f"entries/{entry['id']}/undo/", 403, observation=observation)
        api.send_request(f"entries/{entry['id']}/undo/", observation=observation)
        assert api.get_json("entries/") == before, action
    api.send_request(f"{path}split/", 400, reading=first.pk)
    api.send_request(f"{path}merge/", 400, entry=10**9)
    api.send_request(f"{path}close/")
    assert api.send_request(f"{path}reopen/")["inside"]


def test_guard_correction_covers_later_identical_misreads_and_can_be_withdrawn(record_reading, log_in):
    entry, client = record_reading(MISREAD_PLATE).entry, log_in("guard")
    assert client.post(f"/history/{entry.pk}/correct/?next=/gate/", {"text": "bp-1 a1234"}).url == "/gate/"
    record_reading(MISREAD_PLATE, 5)
    assert get_history() == [(CAR_PLATE, "confirmed")]
    assert client.post(f"/history/{entry.pk}/withdraw/", {"next": "//example.org"}).url == entry.get_absolute_url()
    assert get_history() == [(MISREAD_PLATE, "accepted")]


def test_unpaired_exit_offers_similar_plates_inside(record_reading, log_in):
    arrival, _other = record_reading(CAR_PLATE).entry, record_reading(OTHER_PLATE, 200)
    departure, client = record_reading(MISREAD_PLATE, 3600, "Out").entry, log_in("guard")
    assert client.get(departure.get_absolute_url()).context["similar_visits"] == [arrival]
    assert "Stayed 1 h 0 min" in client.post(f"/history/{departure.pk}/correct/", {"text": CAR_PLATE}, follow=True).text


def test_entry_is_unchanged_after_its_photos_expire(record_reading, reviewer_user):
    entry = record_reading(CAR_PLATE).entry
    record_reading(MISREAD_PLATE, 1, is_confident=False)
    Photo.objects.all().delete()
    [before] = get_rows()
    observations.add_note(entry.pk, "Towed", reviewer_user)
    assert get_rows() == [before | {"note": "Towed"}]


@pytest.mark.parametrize("has_photos", [True, False])
def test_fixed_entry_changes_only_by_amendment(record_reading, submit_verdict, reviewer_user, has_photos):
    reading = record_reading(MISREAD_PLATE, is_confident=False)
    record_reading(MISREAD_PLATE, 9, is_confident=False)
    Sighting.objects.all().delete()  # as in a database of an earlier release
    Entry.objects.update(anchors=None, note="Old note")
    if not has_photos:
        Photo.objects.all().delete()
    assert observations.close_visits(Entry.objects.all(), reviewer_user) == 1
    [before] = get_rows()
    record_reading(MISREAD_PLATE, 5, is_confident=False, x_offset=0)
    assert (get_rows()[0], len(get_history())) == (before, 2)
    assert observations.reopen_visit(reading.entry_id, reviewer_user).closed_at is None
    assert get_rows()[0] == before
    if has_photos:
        reading = submit_verdict(reading, CAR_PLATE)
        assert get_rows()[0] == before | {"text": CAR_PLATE, "state": "confirmed", "inside": True}
        verdicts.undo_verdict(reading.pk, reviewer_user, reading.verdict_id)
        assert get_rows()[0] == before


def test_vehicle_type_is_voted_overridden_by_register_flagged_and_searchable(record_reading, log_in):
    for second, vehicle_type in enumerate(["bus", "truck", "", "truck"]):
        record_reading(CAR_PLATE, second, vehicle_type=vehicle_type, vehicle_colour="blue")
    (vehicle := Registration(text=OTHER_PLATE, category="Light vehicle")).clean()
    vehicle.save()
    reading, client = record_reading(OTHER_PLATE, 600, vehicle_type="two_wheeler"), log_in("reviewer")

    def search(query):
        results = client.get(f"/api/v1/entries/?{query}").json()["results"]
        return [(entry["plate"], entry["has_type_mismatch"]) for entry in results]

    assert search("vehicle_type=truck&vehicle_colour=blue") == [(CAR_PLATE, False)]
    assert search("vehicle_type=car") == [(OTHER_PLATE, True)]
    client.post(f"/review/{reading.pk}/vehicle/", {"vehicle_type": "bus"})
    assert search("vehicle_type=bus") == [(OTHER_PLATE, True)]
    client.post(f"/review/{reading.pk}/vehicle/", {"undo": ""})
    assert "Not the registered type" in client.get("/history/?vehicle_type=car").text
    client.post(f"/review/{reading.pk}/vehicle/", {"vehicle_type": "car"})  # the camera was wrong
    assert search("vehicle_type=car") == [(OTHER_PLATE, False)]


@pytest.mark.parametrize(
    ("category", "expected"),
    [
        ("Two-Wheeler", "two_wheeler"),
        ("Medium Bus", "bus"),
        ("LIGHT VEHICLE", "car"),
        ("Light truck", "truck"),
        ("Business", None),
    ],
)
def test_register_category_names_vehicle_type(category, expected):
    assert parse_category(category) == expected


def test_today_counts_each_direction_without_tomorrow_or_background(record_reading, type_entry):
    noon = timezone.localtime().replace(hour=12, minute=0)
    for second, gate in ((0, "In"), (600, "Out"), (1200, "In"), (86_400, "In"), (-86_400, "Out")):
        type_entry(CAR_PLATE, second, gate, start_time=noon)
    record_reading(OTHER_PLATE, (noon - START_TIME).total_seconds(), part="background")
    assert dashboard_statistics.count_passages_today() == {"in": 2, "out": 1, "either": 0}


def test_inside_can_be_searched_and_exported(record_reading, log_in):
    for index, (text, gate) in enumerate(
        [(CAR_PLATE, "In"), (OTHER_PLATE, "In"), (MISREAD_PLATE, "In"), (CAR_PLATE, "Out")]
    ):
        record_reading(text, index * 600, gate)
    client = log_in("reviewer")
    page = client.get("/inside/?plate=bp1")
    assert [entry.text for entry in page.context["page"]] == [MISREAD_PLATE]
    assert '<option value="In" selected>' in client.get("/inside/?camera=in").text
    assert "/history/entries.csv?plate=bp1&amp;inside=true" in page.text
    assert len(client.get("/history/entries.csv?plate=bp1&inside=true").getvalue().splitlines()) == 2
