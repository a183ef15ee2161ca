import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import permutations
from random import Random

import pytest
from django.db import connection
from PIL import Image

from recognition.entries import manual_entries, observations, review_queue, visits
from recognition.models import Camera, Entry, Reading
from recognition.synthesis import plates
from tests.support import photos
from tests.support.readings import CAR_PLATE, MISREAD_PLATE, OTHER_PLATE, START_TIME, create_reading, get_history


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_misread_photos_in_any_order_create_one_entry(record_reading, order):
    passage = [(CAR_PLATE, 0, "In", True), (MISREAD_PLATE, 70, "In", False), (CAR_PLATE, 140, "In", True)]
    for index in order:
        record_reading(*passage[index])
    entry = Entry.objects.get()
    assert (entry.text, entry.state, entry.readings.count(), entry.inside) == (CAR_PLATE, "accepted", 3, True)
    assert (entry.at, entry.last_seen_at) == (START_TIME, START_TIME + timedelta(seconds=140))
    assert not review_queue.get_pending_readings()


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_confident_plates_do_not_merge_via_unconfident_reading(record_reading, order):
    sightings = [(CAR_PLATE, 0, "In", True), ("BP1A1236", 1, "In", False), ("BP1A1235", 2, "In", True)]
    for index in order:
        record_reading(*sightings[index], x_offset=0)
    assert sorted(get_history()) == [(CAR_PLATE, "accepted"), ("BP1A1235", "accepted")]


@pytest.mark.django_db(transaction=True)
def test_concurrent_workers_create_one_entry():
    create_reading(OTHER_PLATE)

    def record_sighting(second):
        try:
            create_reading(CAR_PLATE, second)
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(record_sighting, range(12)))
    assert Entry.objects.get(text=CAR_PLATE).readings.count() == 12


def test_other_camera_or_later_passage_creates_new_entry(record_reading):
    for second, gate in ((0, "In"), (5, "Side"), (600, "In")):
        record_reading(CAR_PLATE, second, gate)
    assert len(get_history()) == 3


@pytest.mark.parametrize("text", [CAR_PLATE, ""])
def test_parked_vehicle_keeps_one_entry_among_other_traffic(record_reading, text):
    for minute in range(0, 180, 20):
        photo = record_reading(text, minute * 60, x_offset=0).photo
        record_reading(f"BT1A{minute:04}", minute * 60, x_offset=2000, photo=photo)
    assert Entry.objects.filter(text=text).count() == 1
    assert Entry.objects.count() == 10


def test_background_vehicle_keeps_one_entry_for_20_hours(record_reading):
    for hour in (0, 10, 20):
        record_reading(CAR_PLATE, hour * 3600, x_offset=0, part="background")
    assert len(get_history()) == 1


@pytest.mark.parametrize("intervening_passage", [(OTHER_PLATE, 300, "In"), (CAR_PLATE, 300, "Out")])
@pytest.mark.parametrize("x_offset", [0, 500])
def test_return_to_same_position_creates_new_entry(record_reading, intervening_passage, x_offset):
    record_reading(CAR_PLATE, 0, x_offset=0)
    record_reading(*intervening_passage, x_offset=x_offset)
    record_reading(CAR_PLATE, 600, x_offset=0)
    assert Entry.objects.filter(text=CAR_PLATE, direction="in").count() == 2


def test_unreadable_frame_merges_only_with_similar_vehicle(record_reading):
    record_reading(CAR_PLATE, 0, x_offset=0)
    record_reading("", 2, x_offset=20)
    record_reading("", 4, x_offset=20, signature_value=200)
    assert get_history() == [(CAR_PLATE, "accepted"), ("", "unconfirmed")]


def test_two_vehicles_in_one_photo_create_two_entries(record_reading):
    record_reading(MISREAD_PLATE, is_confident=False, photo=record_reading(CAR_PLATE).photo)
    assert len(get_history()) == 2


def test_extra_and_plateless_background_readings_create_no_entry(record_reading):
    record_reading("TOYOTA", is_confident=False, part="extra")
    record_reading("", box=None, doubt="no_plate", part="background")
    assert (get_history(), Reading.objects.count(), review_queue.get_pending_readings().count()) == ([], 2, 1)


def test_plate_without_vehicle_requires_verdict_or_close_up_camera(read_photo, submit_verdict):
    background = Image.new("RGB", (900, 600), (190, 200, 190))
    background.paste(Image.fromarray(plates.render_bhutanese_plate(Random(3), "BP-1-A1234").pixels), (300, 250))
    reading = read_photo(photos.encode_image(background)).readings.get()
    assert get_history() == []
    submit_verdict(reading, CAR_PLATE)
    Camera.objects.create(name="Close", is_close_up=True)
    read_photo(photos.encode_image(background), camera="Close")
    assert get_history() == [(CAR_PLATE, "confirmed"), (CAR_PLATE, "accepted")]


def test_only_gate_photos_create_entries(read_photo):
    read_photo(purpose="training")
    assert get_history() == []
    read_photo()
    read_photo(photos.render_jpeg(None, seed=8))
    assert get_history() == [(CAR_PLATE, "accepted"), ("", "unconfirmed")]


@pytest.mark.parametrize("seed", range(8))
def test_visit_pairing_is_independent_of_order_and_corrections(record_reading, submit_verdict, seed):
    rng = Random(seed)
    passages = [(rng.choice([CAR_PLATE, OTHER_PLATE]), hour * 3600, rng.choice(["In", "Out"])) for hour in range(14)]
    readings = [record_reading(*passage) for passage in rng.sample(passages, len(passages))]
    for reading in rng.sample(readings, 5):
        submit_verdict(reading, *rng.choice([(CAR_PLATE,), (OTHER_PLATE,), ("", "not_a_plate"), ("", "unreadable")]))
    for text in (CAR_PLATE, OTHER_PLATE):
        sequence = [None, *Entry.objects.exclude_dismissed().filter(text=text).order_by("at"), None]
        for before, entry, after in zip(sequence, sequence[1:], sequence[2:], strict=False):
            partner = after if entry.direction == "in" else before
            assert entry.paired_at == (partner.at if partner and partner.direction != entry.direction else None)
            assert entry.inside == (entry.direction == "in" and not after)
    assert not visits.get_open_visits().filter(text="")


def test_late_exit_photo_sets_duration_of_closed_visit(record_reading, log_in):
    entry = record_reading(CAR_PLATE).entry
    assert list(log_in("viewer").get("/inside/").context["page"]) == [entry]
    log_in("guard").post("/inside/close/", {"before_today": ""})
    assert not visits.get_open_visits()
    record_reading(CAR_PLATE, 5400, "Out")
    page = log_in("viewer").get(entry.get_absolute_url()).text
    assert "Stayed 1 h 30 min" in page
    assert "guard" in page


def test_manual_entry_pairs_and_can_be_withdrawn(record_reading, log_in):
    record_reading(CAR_PLATE)
    client = log_in("guard")
    assert list(client.post("/gate/type/", {"text": "<b>", "camera": "In"}).context["form"].errors) == ["text"]
    assert client.post("/gate/type/", {"text": "bp-1 a1234", "camera": "In", "direction": "out"}).url == "/gate/"
    page = Entry.objects.get(direction="out").get_absolute_url()
    assert not visits.get_open_visits()
    assert log_in("guard", "another").post(f"{page}withdraw/").status_code == 403
    log_in("guard").post(f"{page}withdraw/")
    assert (get_history(), visits.get_open_visits().count()) == ([(CAR_PLATE, "accepted")], 1)


def test_manual_entry_form_preselects_only_unambiguous_camera(record_reading, log_in):
    def get_selected_camera(query=""):
        return re.search(r'<option value="([^"]*)" selected', log_in("guard").get(f"/gate/type/{query}").text)[1]

    record_reading(CAR_PLATE)
    assert get_selected_camera() == "In"
    record_reading(CAR_PLATE, 600, "Out")
    assert (get_selected_camera(), get_selected_camera("?camera=Out")) == ("", "Out")


@pytest.mark.parametrize(("text", "expected_count"), [(CAR_PLATE, 1), (MISREAD_PLATE, 2)])
def test_manual_entry_merges_with_late_photo_of_same_text_only(record_reading, reviewer_user, text, expected_count):
    manual_entries.create_entry(
        Camera.objects.create(name="In", direction="in"), "", CAR_PLATE, START_TIME, reviewer_user
    )
    record_reading(text, 20, is_confident=False)
    assert (len(get_history()), review_queue.get_pending_readings().count()) == (expected_count, expected_count - 1)


def test_withdrawing_manual_entry_restores_merged_misread(record_reading, reviewer_user):
    reading = record_reading(MISREAD_PLATE, gate="Side", is_confident=False)
    at = START_TIME + timedelta(seconds=20)
    entry = manual_entries.create_entry(reading.photo.camera, "in", CAR_PLATE, at, reviewer_user, "", reading.entry_id)
    assert (get_history(), visits.get_open_visits().count()) == ([(CAR_PLATE, "confirmed")], 1)
    observations.withdraw_typed_plate(entry.pk, reviewer_user)
    assert (get_history(), visits.get_open_visits().count()) == ([(MISREAD_PLATE, "unconfirmed")], 0)
    assert review_queue.get_pending_readings().count() == 1


def test_adjacent_plate_with_different_appearance_creates_new_entry(record_reading):
    record_reading(CAR_PLATE, is_confident=False, signature_value=20)
    record_reading("BP1A1235", 60, signature_value=220)
    assert len(get_history()) == 2


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_reentry_is_recorded_in_any_photo_order(record_reading, order):
    passages = [(CAR_PLATE, 0, "In"), (CAR_PLATE, 600, "Out"), (CAR_PLATE, 1200, "In")]
    for index in order:
        record_reading(*passages[index], x_offset=0)
    assert (len(get_history()), visits.get_open_visits().get().at) == (3, START_TIME + timedelta(seconds=1200))


def test_parked_vehicle_has_one_entry_per_camera(record_reading):
    for step in range(6):
        record_reading(CAR_PLATE, step * 300, ("In", "Out")[step % 2], x_offset=0, part="background")
    assert len(get_history()) == 2
