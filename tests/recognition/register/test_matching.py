from datetime import date

import pytest

from recognition.models import Entry, ListedPlate, Match, PlateList, Registration
from tests.support.plate_lists import create_listed_plate, get_matches
from tests.support.readings import CAR_PLATE, MISREAD_PLATE, OTHER_PLATE


@pytest.mark.parametrize(
    ("text", "is_confident", "expected"),
    [
        (CAR_PLATE, True, [("allow", False), ("watch", False)]),
        (CAR_PLATE, False, [("watch", True)]),
        (MISREAD_PLATE, False, [("watch", True)]),
        ("P1A1234", False, [("watch", True)]),
        ("8P1A1234", True, [("watch", True)]),
        ("BP1A1235", True, []),
        (OTHER_PLATE, False, []),
    ],
)
def test_allow_list_requires_exact_confident_read_and_watch_list_accepts_near(
    record_reading, text, is_confident, expected
):
    create_listed_plate("allow", CAR_PLATE)
    create_listed_plate("watch", CAR_PLATE)
    record_reading(text, is_confident=is_confident)
    assert (get_matches(), Entry.objects.count()) == (expected, 1)


def test_match_persists_until_acknowledged_and_is_not_duplicated(record_reading, log_in):
    create_listed_plate("watch", CAR_PLATE)
    record_reading(CAR_PLATE)
    record_reading(OTHER_PLATE, 10, "Side")
    client = log_in("guard")
    assert "data-watch" in client.get("/gate/").text
    client.post("/gate/", {"match": Match.objects.get().pk})
    record_reading(CAR_PLATE, 20)
    assert "data-watch" not in client.get("/gate/").text
    assert Match.objects.get().acknowledged_by == client.user


def test_corrections_raise_and_withdraw_matches(record_reading, submit_verdict):
    create_listed_plate("allow", CAR_PLATE)
    create_listed_plate("watch", MISREAD_PLATE)
    reading = record_reading(MISREAD_PLATE, is_confident=False)
    submit_verdict(reading, CAR_PLATE)
    assert get_matches() == [("allow", False)]
    submit_verdict(reading, MISREAD_PLATE)
    assert get_matches() == [("watch", False)]


@pytest.mark.parametrize(("until", "expected"), [(None, [("allow", False)]), (date(2020, 1, 1), [])])
def test_register_group_matches_within_validity_dates(record_reading, log_in, until, expected):
    PlateList.objects.create(name="Staff", kind="allow", group="STAFF")
    fields = {"text": "bp-1-a1234", "group": "Staff", "valid_until": until or ""}
    log_in().post("/register/new/", fields)
    assert log_in().post("/register/new/", fields).context["form"].non_field_errors()
    record_reading(CAR_PLATE)
    assert (get_matches(), Registration.objects.count()) == (expected, 1)
    assert len(log_in().get("/api/v1/entries/?list=Staff").json()["results"]) == len(expected)


def test_reviewer_can_edit_plate_list(record_reading, log_in):
    client = log_in("reviewer")
    page = client.post("/lists/", {"name": "Stolen", "kind": "watch"}).url
    assert client.post(page, {"plates": "BP-1-A1234\n???"}).context["plates_form"].has_error("plates")
    client.post(page, {"plates": "bp-1-a1234\r\n\r\nBT 2 B5678, BP1A1234", "note": "Call the office"})
    client.post(page, {"remove": ListedPlate.objects.get(text=OTHER_PLATE).pk})
    record_reading(CAR_PLATE)
    record_reading(OTHER_PLATE)
    assert Match.objects.get().note == "Call the office"
    client.post(page, {"name": "Stolen"})
    record_reading(CAR_PLATE, 5000)
    assert Match.objects.count() == 1


@pytest.mark.parametrize("step", [1, -1])
def test_watched_reading_does_not_merge_with_adjacent_allowed_plate(record_reading, step):
    create_listed_plate("watch", CAR_PLATE)
    create_listed_plate("allow", "BP1A1235")
    for text, is_confident in [(CAR_PLATE, False), ("BP1A1235", True)][::step]:
        record_reading(text, is_confident=is_confident)
    assert get_matches() == [("allow", False), ("watch", True)]


def test_near_match_is_withdrawn_only_by_confirmed_plate(record_reading, submit_verdict):
    create_listed_plate("watch", CAR_PLATE)
    record_reading(MISREAD_PLATE, is_confident=False)
    reading = record_reading("BP1A7284", 2, is_confident=False, confidence=0.7)
    submit_verdict(reading, outcome="unreadable")
    assert get_matches() == [("watch", True)]
    submit_verdict(reading, "BP1A7284")
    assert get_matches() == []


def test_list_page_shows_register_group_size(record_reading, log_in):
    client = log_in("reviewer")
    for text, until in ((CAR_PLATE, ""), (OTHER_PLATE, "2020-01-01")):
        client.post("/register/new/", {"text": text, "group": "Staff", "valid_until": until})

    def create_group_list(group):
        return client.post("/lists/", {"name": group, "kind": "allow", "group": group}, follow=True).text

    assert "1 vehicle of the register" in create_group_list("STAFF")
    assert "No vehicles" not in client.get("/lists/").text
    assert "Check its spelling" in create_group_list("Staf")
    assert "No vehicles" in client.get("/lists/").text
