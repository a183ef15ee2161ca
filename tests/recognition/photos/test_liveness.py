from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from recognition.models import Camera, Entry, Photo
from recognition.photos import ingestion
from tests.support import photos, site_contents
from tests.support.api_client import make_upload
from tests.support.webhooks import list_event_plates


def ingest(index=0, data=None, **details):
    return ingestion.ingest_photo(data or photos.render_jpeg(comment=str(index)), "a.jpg", **details)[0]


@pytest.mark.parametrize(
    ("age", "expected"),
    [
        (timedelta(seconds=20), True),
        (timedelta(minutes=-6), True),
        (timedelta(minutes=3), False),
        (timedelta(days=9500), False),
    ],
)
def test_photo_that_claims_old_time_is_not_live(db, age, expected):
    photo = ingest(captured_at=timezone.now() - age)
    assert photo.live_at == (min(photo.captured_at, photo.received_at) if expected else None)


def test_file_is_live_only_if_its_time_and_exif_are_recent(db):
    now, old_jpeg = timezone.now(), photos.render_timestamped_jpeg("2020:01:01 00:00:00")
    files = [(None, now), (None, now - timedelta(days=365)), (old_jpeg, now)]
    results = [
        ingest(index, data, captured_at=at, time_source="file").is_live for index, (data, at) in enumerate(files)
    ]
    assert results == [True, False, False]


@pytest.mark.parametrize(
    ("year", "elapsed_seconds", "clock_seconds", "expected"),
    [(2000, 5, 5, True), (2000, 5, 0, False), (2000, 3, 600, False), (2020, 5, 5, False), (2020, 300, 302, True)],
)
def test_wrong_clock_is_live_once_it_is_seen_running(db, monkeypatch, year, elapsed_seconds, clock_seconds, expected):
    now, clock_time = timezone.now(), datetime(year, 1, 1, tzinfo=UTC)
    monkeypatch.setattr(timezone, "now", lambda: now)
    assert not ingest(captured_at=clock_time).is_live
    now += timedelta(seconds=elapsed_seconds)
    assert ingest(1, captured_at=clock_time + timedelta(seconds=clock_seconds)).is_live == expected


def test_upload_is_live_unless_it_says_otherwise(log_in):
    camera, client = Camera.objects.create(name="North"), log_in("guard")
    for index, (fields, expected) in enumerate([({}, True), ({"live": "false"}, False), ({"live": "true"}, True)]):
        form = {"image": make_upload(photos.render_jpeg(comment=str(index))), "camera_id": camera.pk, **fields}
        response = client.post("/api/v1/photos/", form).json()
        assert (response["is_live"], response["camera"]) == (expected, "North")
    assert client.post("/api/v1/photos/", {"image": make_upload(), "camera_id": camera.pk + 1}).status_code == 400


def test_samples_raise_nothing_and_are_removed_alone(read_photo, create_plate_list, all_events_webhook, log_in):
    create_plate_list("watch", "BP1A1234")
    assert read_photo(purpose="sample").readings.get().text == "BP1A1234"
    assert (Entry.objects.count(), list_event_plates("match.watch")) == (0, [])
    real_photo, files = read_photo(), site_contents.hash_files()  # the same bytes as the sample
    read_photo(photos.render_jpeg("BT-2-B5678"), purpose="sample")
    log_in("guard").post("/photos/samples/remove/")
    assert (Photo.objects.get(), Entry.objects.count(), site_contents.hash_files()) == (real_photo, 1, files)


def test_photos_forwarded_with_constant_delay_are_not_live(db, monkeypatch):
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)
    for index in range(2):
        now += timedelta(minutes=1)
        assert not ingest(index, captured_at=now - timedelta(days=30)).is_live
