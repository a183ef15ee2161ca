from datetime import timedelta

import pytest
from django.utils import timezone

from anpr_site.maintenance import erasure
from recognition import jobs, registry
from recognition.models import Entry, Job, Reading
from recognition.models.reading import MODEL_OUTPUT_FIELDS
from recognition.photos import processing, rereading
from recognition.review import verdicts
from tests.support import models, photos
from tests.support.readings import CAR_PLATE, MISREAD_PLATE, OTHER_PLATE, create_live_reading, get_history
from tests.support.webhooks import list_event_plates


def run_reread(client, **form):
    """Starts and runs a reread job. Returns its (state, photo count)."""
    client.post("/admin/models/reread/", form)
    while job := Job.objects.filter(kind=rereading.REREAD_JOB_KIND, state="queued").first():
        jobs.execute_job(job.pk, "tests")
    return Job.objects.filter(kind=rereading.REREAD_JOB_KIND).values_list("state", "steps_done").latest("pk")


@pytest.fixture
def reread(record_reading, monkeypatch):
    """A function that rereads the photo of `reading`, with an engine output that differs by `changes`."""

    def reread(reading, **changes):
        output = {field: getattr(reading, field) for field in MODEL_OUTPUT_FIELDS} | changes
        monkeypatch.setattr(
            processing, "process_photo", lambda photo, _: [Reading(photo=photo, at=reading.at, **output)]
        )
        rereading.reread_photo(reading.photo, None)
        reading.refresh_from_db()

    return reread


def test_reread_uses_active_model_and_preserves_verdicts(read_photo, log_in, tmp_path, monkeypatch):
    monkeypatch.setattr(rereading, "PHOTOS_PER_BATCH", 2)
    client, now = log_in(), timezone.now()
    plates = ["BP-1-A1234", "BT-2-B5678", "BG-1-0421"]
    misread, reviewed, old = (
        read_photo(photos.render_jpeg(plate, seed), captured_at=now - timedelta(days=days)).readings.get()
        for plate, seed, days in zip(plates, (3, 11, 8), (0, 0, 9), strict=True)
    )
    Reading.objects.update(model_text="BP9Z9999", doubt="unsure", model_version="older")
    verdicts.submit_verdict(reviewed.pk, "plate", "BT2B5679", client.user, None)
    before = list(Entry.objects.order_by("pk").values_list("pk", flat=True))
    version = registry.register_model(models.make_reader_model(tmp_path / "new"), "")
    registry.activate_model("reader", version)
    registry.publish_active_models()

    assert run_reread(client, doubtful="on", since=timezone.localdate() - timedelta(days=2)) == ("done", 1)
    assert Reading.objects.get(pk=old.pk).model_version == "older"
    assert run_reread(client) == ("done", 3)
    assert list(Entry.objects.order_by("pk").values_list("pk", "text", "state")) == [
        *zip(before, ("BP1A1234", "BT2B5679", "BG10421"), ("accepted", "confirmed", "accepted"), strict=True)
    ]
    names = dict(Reading.objects.values_list("pk", "model_version"))
    assert (len(names), names[misread.pk].split()[1], names[reviewed.pk]) == (3, version.name, "older")
    for reading in (misread, old):  # rereading `misread` twice stores one earlier read
        [read] = Reading.objects.get(pk=reading.pk).earlier_reads
        assert (read["model_text"], read["doubt"], read["model_version"]) == ("BP9Z9999", "unsure", "older")
    assert "<dt>Earlier read</dt><dd>BP9Z9999</dd>" in client.get(misread.photo.get_absolute_url()).text
    erasure.erase_plate("BP9Z9999", "Asked", client.user)
    assert "BP9Z9999" not in str([*Reading.objects.values_list("earlier_reads")])


def test_reread_adds_missed_plate_to_existing_entry(read_photo, log_in):
    photo = read_photo()
    photo.readings.update(box=None, model_text="", doubt="no_plate", urgency=2, is_spot_check=False)
    Entry.objects.update(text="", key="", state="unconfirmed")
    run_reread(log_in(), doubtful="on")
    assert (Entry.objects.get().text, photo.readings.get().urgency) == ("BP1A1234", 0)


@pytest.mark.parametrize(
    "changes",
    [
        {"part": "loose"},
        {"part": "extra"},
        {"part": "background"},
        {"doubt": "unsure"},
        {"model_text": "", "doubt": "unreadable"},
        {"model_text": MISREAD_PLATE, "doubt": "unsure"},
        {"model_text": MISREAD_PLATE},
    ],
)
def test_reread_drops_no_vehicle(record_reading, reread, changes):
    reading = record_reading(CAR_PLATE)
    record_reading(MISREAD_PLATE, 20)
    reread(reading, **changes)
    assert get_history() == [(CAR_PLATE, "accepted"), (MISREAD_PLATE, "accepted")]
    assert Entry.objects.filter(inside=True).count() == 2
    assert bool(reading.urgency) == bool(changes.get("model_text"))


def test_reread_corrects_each_photo_of_live_entry_and_opens_no_barrier(reread, create_plate_list, all_events_webhook):
    create_plate_list("allow", CAR_PLATE)
    readings = [create_live_reading(OTHER_PLATE, age_seconds) for age_seconds in (4, 2, 0)]
    entry_id = readings[0].entry_id
    for reading in readings:
        reread(reading, model_text=CAR_PLATE)
        assert [read["model_text"] for read in reading.earlier_reads] == [OTHER_PLATE]
    assert [*Entry.objects.values_list("pk", "text", "decision")] == [(entry_id, CAR_PLATE, "allow")]
    assert (list_event_plates("entry.corrected")[0], list_event_plates("match.allow")) == (CAR_PLATE, [])
