import re

import pytest
from django.core.management import call_command

from recognition.datasets import labelled_photos
from recognition.engine.image import Picture
from recognition.entries import dashboard_statistics, review_queue, visits
from recognition.models import Entry, Reading, SiteSettings, Verdict
from recognition.review import verdicts
from tests.support import photos
from tests.support.plate_lists import create_listed_plate
from tests.support.readings import CAR_PLATE, MISREAD_PLATE, OTHER_PLATE, get_history


def post_verdict(client, reading, outcome="plate", text="", seen=""):
    return client.post(f"/review/{reading.pk}/verdict/", {"outcome": outcome, "text": text, "seen": seen})


def test_queue_lists_each_entry_once_by_urgency(record_reading):
    create_listed_plate("watch", OTHER_PLATE)
    watched = record_reading(OTHER_PLATE, is_confident=False)
    unconfident = record_reading(CAR_PLATE, 1000, is_confident=False, confidence=0.8)
    record_reading(MISREAD_PLATE, 1001, is_confident=False)
    unreadable = record_reading("", 2000)
    assert list(review_queue.get_pending_readings()) == [watched, unconfident, unreadable]


def test_correction_updates_entry_and_visit_and_undo_restores_them(record_reading, submit_verdict, reviewer_user):
    record_reading(CAR_PLATE)
    reading = submit_verdict(record_reading(OTHER_PLATE, 3600, "Out", is_confident=False), "bp-1-a1234")
    assert (get_history()[1], visits.get_open_visits().count(), review_queue.get_pending_readings().count()) == (
        (CAR_PLATE, "confirmed"),
        0,
        0,
    )
    verdict = Verdict.objects.get(is_current=True)
    assert (verdict.by, verdict.photo, verdict.box, verdict.text) == (
        reviewer_user,
        reading.photo,
        reading.box,
        CAR_PLATE,
    )
    verdicts.undo_verdict(reading.pk, reviewer_user, reading.verdict_id)
    assert (get_history()[1], visits.get_open_visits().count(), review_queue.get_pending_readings().count()) == (
        (OTHER_PLATE, "unconfirmed"),
        1,
        1,
    )
    assert not Verdict.objects.filter(is_current=True)


def test_correction_merges_entries_and_undo_splits_them(record_reading, submit_verdict, reviewer_user):
    record_reading(CAR_PLATE)
    reading = submit_verdict(record_reading(OTHER_PLATE, 5, is_confident=False), CAR_PLATE)
    assert get_history() == [(CAR_PLATE, "confirmed")]
    verdicts.undo_verdict(reading.pk, reviewer_user, reading.verdict_id)
    assert get_history() == [(CAR_PLATE, "accepted"), (OTHER_PLATE, "unconfirmed")]


def test_correction_applies_to_identical_misreads(record_reading, submit_verdict):
    readings = [record_reading(MISREAD_PLATE, second) for second in range(3)]
    submit_verdict(readings[1], CAR_PLATE)
    assert get_history() == [(CAR_PLATE, "confirmed")]


def test_reading_corrected_to_other_plate_splits_from_entry(record_reading, submit_verdict):
    record_reading(CAR_PLATE)
    submit_verdict(record_reading(MISREAD_PLATE, 5, is_confident=False), MISREAD_PLATE)
    assert get_history() == [(CAR_PLATE, "accepted"), (MISREAD_PLATE, "confirmed")]


def test_dismissed_entry_stays_dismissed_and_unreadable_entry_is_kept(record_reading, submit_verdict):
    submit_verdict(record_reading("H0TEL1", is_confident=False, x_offset=0), outcome="not_a_plate")
    record_reading("H0TEL1", 600, is_confident=False, x_offset=0)
    submit_verdict(record_reading(CAR_PLATE, 900, is_confident=False), outcome="unreadable")
    assert (get_history(), review_queue.get_pending_readings().count()) == ([("", "unreadable")], 0)


def test_stale_verdict_returns_409(record_reading, log_in):
    reading = record_reading(MISREAD_PLATE, is_confident=False)
    first = post_verdict(log_in("reviewer", "first"), reading, text=CAR_PLATE).json()["item"]
    assert post_verdict(log_in("reviewer", "first"), reading, text=CAR_PLATE).status_code == 200
    second = log_in("reviewer", "second")
    conflict_response = post_verdict(second, reading, text=OTHER_PLATE)
    assert (conflict_response.status_code, conflict_response.json()["item"]["seen"]) == (409, first["seen"])
    assert post_verdict(second, reading, "undo", seen=first["seen"]).status_code == 409
    assert post_verdict(second, reading, text=OTHER_PLATE, seen=first["seen"]).status_code == 200
    assert get_history() == [(OTHER_PLATE, "confirmed")]


def test_concurrent_reviewers_reserve_disjoint_items(record_reading, log_in):
    for index in range(12):
        record_reading(f"BP1A{index:04}", index * 1000, is_confident=False)
    batches = [log_in("reviewer", name).get("/review/").context["batch"]["items"] for name in "ab"]
    assert len({item["id"] for batch in batches for item in batch}) == 12


def test_invalid_correction_creates_no_verdict(record_reading, log_in):
    assert post_verdict(log_in(), record_reading(CAR_PLATE, is_confident=False), text="བྷ?").status_code == 400
    assert not Verdict.objects.exists()


def test_grid_confirms_batch_and_reports_conflicts(record_reading, log_in, submit_verdict):
    readings = [record_reading(f"BP1A{index}000", index * 1000, is_confident=False) for index in range(4)]
    client = log_in()
    assert len(client.get("/review/grid/").context["items"]) == 4
    submit_verdict(readings[2], OTHER_PLATE)
    texts = {f"text-{reading.pk}": reading.text for reading in readings} | {f"text-{readings[1].pk}": CAR_PLATE}
    response = client.post("/review/grid/", {"reading": [r.pk for r in readings[:3]], **texts}, follow=True)
    assert [message.level_tag for message in response.context["messages"]] == ["error", "success"]
    assert get_history() == [
        ("BP1A0000", "confirmed"),
        (CAR_PLATE, "confirmed"),
        (OTHER_PLATE, "confirmed"),
        ("BP1A3000", "unconfirmed"),
    ]


def test_disputed_characters_are_marked():
    reading = Reading(model_text=CAR_PLATE, candidates=[[CAR_PLATE, 0.6], [MISREAD_PLATE, 0.3], ["8P1A1234", 0.001]])
    assert [character for character, marked in review_queue.mark_disputed_characters(reading) if marked] == ["3"]


def test_spot_checks_measure_accuracy(record_reading, submit_verdict, log_in):
    SiteSettings.objects.update(spot_check_percent=100)
    for index in range(10):
        record_reading(f"BP1A000{index}", index * 1000)
    record_reading("BP1A0000", 1)
    assert (review_queue.get_pending_readings().count(), Entry.objects.filter(state="accepted").count()) == (10, 10)
    for reading in review_queue.get_pending_readings():
        submit_verdict(reading, reading.text.replace("9", "X"))
    assert dashboard_statistics.compute_accuracy().confidence_interval == pytest.approx((0.596, 0.982), abs=0.001)
    accuracy = log_in().get("/").context["accuracy"]
    assert (accuracy.correct_count, accuracy.total_count) == (9, 10)


def test_photo_api_returns_corrected_text(read_photo, submit_verdict, log_in):
    photo = read_photo()
    submit_verdict(photo.readings.get(), OTHER_PLATE)
    assert log_in().get(f"/api/v1/photos/{photo.pk}/").json()["plates"][0]["text"] == OTHER_PLATE


def test_correction_is_exported_as_reader_training_data(read_photo, submit_verdict, engine, tmp_path):
    reading = read_photo(photos.encode_with_orientation(photos.render_car(), 6)).readings.get()
    submit_verdict(reading, MISREAD_PLATE)
    submit_verdict(reading, OTHER_PLATE)
    call_command("export", tmp_path / "out", format="reviews")
    [crop] = labelled_photos.load_labelled_photos([tmp_path / "out"])
    assert crop.plates[0].text == OTHER_PLATE
    assert engine.reader.read_plate(Picture.from_path(crop.path), crop.plates[0].box).text == CAR_PLATE


def test_review_item_links_to_annotation_editor(read_photo, log_in):
    reading, client = read_photo().readings.get(), log_in()
    item = client.get(f"/review/{reading.pk}/").context["batch"]["items"][0]["html"]
    assert "annotation/editor.html" in [
        t.name for t in client.post(re.search('formaction="(.*?)"', item)[1], follow=True).templates
    ]


def test_undo_restores_passage_merged_by_correction(record_reading, submit_verdict, reviewer_user):
    record_reading(CAR_PLATE, signature_value=20)
    reading, _ = (record_reading("", second, signature_value=220, x_offset=0) for second in (60, 62))
    reading = submit_verdict(reading, CAR_PLATE)
    assert get_history() == [(CAR_PLATE, "confirmed")]
    verdicts.undo_verdict(reading.pk, reviewer_user, reading.verdict_id)
    assert get_history() == [(CAR_PLATE, "accepted"), ("", "unconfirmed")]
    assert (Entry.objects.get(text="").readings.count(), review_queue.get_pending_readings().count()) == (2, 1)


def test_readable_photo_requeues_unreadable_entry(record_reading, submit_verdict):
    submit_verdict(record_reading("", x_offset=0), outcome="unreadable")
    record_reading(CAR_PLATE, 3, is_confident=False, x_offset=0)
    assert (get_history(), review_queue.get_pending_readings().count()) == ([(CAR_PLATE, "unconfirmed")], 1)


def test_watched_plate_without_vehicle_has_highest_urgency(record_reading):
    create_listed_plate("watch", CAR_PLATE)
    loose = record_reading(CAR_PLATE, part="loose", doubt="no_vehicle", vehicle_box=None)
    record_reading(OTHER_PLATE, is_confident=False)
    assert review_queue.get_pending_readings()[0] == loose


@pytest.mark.parametrize("doubt", ["", "unsure", "format"])
def test_unreadable_verdict_on_best_photo_applies_to_whole_entry(record_reading, submit_verdict, doubt):
    entry = [record_reading(CAR_PLATE, second, doubt=doubt) for second in range(3)][-1].entry
    submit_verdict(entry.best, outcome="unreadable")
    assert (get_history(), review_queue.get_pending_readings().count()) == ([("", "unreadable")], 0)


def test_grid_batch_can_be_undone(record_reading, log_in):
    readings, client = [record_reading(f"BP1A{n}000", n * 1000, is_confident=False) for n in range(2)], log_in()
    texts = {f"text-{reading.pk}": reading.text for reading in readings}
    assert (
        "Undo the last 2"
        in client.post("/review/grid/", {"reading": [r.pk for r in readings], **texts}, follow=True).text
    )
    assert "Undo the last" not in client.post("/review/grid/", {"undo": ""}, follow=True).text
    assert review_queue.get_pending_readings().count() == 2
