import threading
from base64 import b64encode
from urllib.parse import urlencode

import pytest
from django.test import Client

from recognition.engine.image import Picture
from recognition.models import Camera, Entry, Photo, Reading
from recognition.photos import synchronous_reading
from tests.support import photos
from tests.support.api_client import make_upload
from tests.support.datasets import make_jpeg

PLATE_READER_PATH = "/v1/plate-reader/"


def test_response_matches_protocol_and_reading_is_stored(create_api_client, engine):
    api_client, ignored = create_api_client(), {"regions": ["bt", "in"], "mmc": "true", "config": "{}"}
    payload = api_client.send_request(
        PLATE_READER_PATH[:-1], 201, upload=make_upload(), camera_id="North", timestamp="2026-05-06T07:00:00", **ignored
    )
    [plate], [result] = engine.read_picture(Picture(photos.render_jpeg())).plates, payload["results"]
    assert result["candidates"][0] == {"plate": "bp1a1234", "score": round(plate.read.confidence, 3)}
    assert (result["plate"], result["region"]["code"], result["dscore"]) == ("bp1a1234", "bt", round(plate.score, 3))
    assert result["box"] == dict(zip(("xmin", "ymin", "xmax", "ymax"), plate.box.round_edges(), strict=True))
    assert tuple(result["vehicle"]["box"].values()) == plate.vehicle.box.round_edges()
    assert (payload["filename"], payload["version"], payload["camera_id"]) == ("car.jpg", 1, "North")
    assert payload["timestamp"] == "2026-05-06T07:00:00.000000Z"
    assert payload["usage"]["calls"] <= 1 < payload["usage"]["max_calls"]
    [entry] = api_client.get_json("entries/", plate="BP1A1234", camera="North")["results"]
    assert entry["photo"] == payload["photo"]
    assert api_client.get_json(f"photos/{entry['photo']}/image/") == photos.render_jpeg()
    assert api_client.get_json(f"readings/{entry['reading']}/crop/")[:2] == b"\xff\xd8"


def test_vehicle_attributes_and_plate_colours_are_stored_and_reported(create_api_client):
    api_client = create_api_client()
    [result] = api_client.send_request(PLATE_READER_PATH, 201, upload=make_upload(photos.render_jpeg(seed=0)))[
        "results"
    ]
    [entry] = api_client.get_json("entries/", vehicle_type="car", vehicle_colour="blue")["results"]
    assert (result["vehicle"]["type"], result["color"][0]["color"]) == ("Sedan", "blue")
    photo, reading = (api_client.get_json(f"{name}s/{entry[name]}/") for name in ("photo", "reading"))
    assert [(vehicle["type"], vehicle["colour"]) for vehicle in photo["vehicles"]] == [("car", "blue")]
    expected = {"vehicle_type": "car", "vehicle_colour": "blue", "background_colour": "red", "text_colour": "white"}
    assert expected.items() <= photo["plates"][0].items()
    assert expected.items() <= reading.items()


def test_base64_upload_with_basic_auth_is_idempotent(create_api_client):
    text = b64encode(photos.render_jpeg()).decode()
    basic_auth_client = Client(
        headers={"Authorization": "Basic " + b64encode(f"any:{create_api_client().secret}".encode()).decode()}
    )
    form = "application/x-www-form-urlencoded"
    for body, content_type in [
        (urlencode({"upload": text}), form),
        (f"upload={text}", form),
        ({"upload": f"data:image/jpeg;base64,{text}"}, "application/json"),
    ]:
        assert basic_auth_client.post(PLATE_READER_PATH, body, content_type).json()["results"][0]["plate"] == "bp1a1234"
    assert (Photo.objects.count(), Reading.objects.count(), Entry.objects.count()) == (1, 1, 1)
    assert basic_auth_client.get("/api/v1/entries/").status_code == Client().post(PLATE_READER_PATH).status_code == 401


def test_already_queued_photo_is_read_and_stored_once(create_api_client, run_read_jobs):
    api_client = create_api_client()
    api_client.send_request("photos/", 201, image=make_upload())
    assert api_client.send_request(PLATE_READER_PATH, 201, upload=make_upload())["results"][0]["plate"] == "bp1a1234"
    run_read_jobs()
    assert Reading.objects.count() == 1


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00", "0001-01-01T00:00:00+06:00", "9999-12-31T23:59:59-06:00"])
def test_out_of_range_timestamp_is_flagged_and_photo_is_stored(create_api_client, time):
    api_client = create_api_client()
    assert api_client.send_request("photos/", 201, image=make_upload(make_jpeg(1)), captured_at=time)[
        "time_is_doubtful"
    ]
    payload = api_client.send_request(PLATE_READER_PATH, 201, upload=make_upload(make_jpeg()), timestamp=time)
    assert api_client.get_json(f"photos/{payload['photo']}/")["time_is_doubtful"]


def test_photo_without_plate_returns_empty_results(create_api_client):
    assert create_api_client().send_request(PLATE_READER_PATH, 201, upload=make_upload(make_jpeg()))["results"] == []


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (lambda: {"upload_url": "http://example.invalid/car.jpg"}, "upload_url"),
        (lambda: {"upload": "not base64!"}, "upload"),
        (lambda: {"upload": make_upload(photos.render_jpeg()[:9000])}, "upload"),
        (lambda: {"upload": make_upload(), "timestamp": "soon"}, "timestamp"),
        (dict, "upload"),
    ],
)
def test_invalid_input_names_field_and_stores_nothing(create_api_client, media_directory, body, field):
    assert list(create_api_client().send_request(PLATE_READER_PATH, 400, camera_id="New", **body())) == [field]
    assert not (Camera.objects.exists() or media_directory.exists())


def test_read_slot_timeout_returns_429(create_api_client, monkeypatch):
    monkeypatch.setattr(synchronous_reading, "_read_slots", threading.Semaphore(0))
    monkeypatch.setattr(synchronous_reading, "SLOT_TIMEOUT_SECONDS", 0.01)
    response = create_api_client().post(PLATE_READER_PATH, {"upload": make_upload()}, format="multipart")
    assert (response.status_code, response.data["detail"].code, response["Retry-After"]) == (429, "throttled", "1")
    assert not Photo.objects.exists()


@pytest.mark.parametrize(
    ("plate_text", "regions", "needs_review", "region_code"),
    [
        ("7ABC123", [], True, "unknown"),
        ("7ABC123", ["in", "us-ca"], False, "unknown"),
        ("7ABC123", ["not a region code!"], True, "unknown"),
        ("BP-1-A1234", ["IN"], True, "bt"),
        ("BP-1-A1234", ["in", "bt"], False, "bt"),
        ("11-CD-21", [], False, "unknown"),
        ("11-CD-21", ["in-dl"], False, "in"),
    ],
)
def test_regions_parameter_overrides_expected_regions(
    create_api_client, plate_text, regions, needs_review, region_code
):
    [result] = create_api_client().send_request(
        PLATE_READER_PATH, 201, upload=make_upload(photos.render_jpeg(plate_text)), regions=regions
    )["results"]
    assert (result["needs_review"], result["region"]["code"]) == (needs_review, region_code)


@pytest.mark.parametrize(("regions", "needs_review"), [(["gb"], False), ("bt,gb", False), (None, True), ([3], True)])
def test_regions_parameter_is_parsed_from_json(create_api_client, regions, needs_review):
    payload = create_api_client().send_request(
        PLATE_READER_PATH, 201, upload=b64encode(photos.render_jpeg("7ABC123")).decode(), regions=regions
    )
    assert payload["results"][0]["needs_review"] == needs_review
