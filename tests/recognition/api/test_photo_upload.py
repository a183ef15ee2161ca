from datetime import UTC, datetime

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from recognition.accounts.models import ApiKey
from recognition.accounts.roles import Role
from recognition.engine.image import MAX_PHOTO_BYTES, Picture
from recognition.models import Camera, Job, Photo
from tests.support import photos

pytestmark = pytest.mark.django_db


@pytest.fixture
def api_client():
    return Client(headers={"Authorization": f"Token {ApiKey(name='gate').issue_secret()}"})


def upload_photo(client, data=None, name="car.jpg", **fields):
    image = SimpleUploadedFile(name, photos.render_jpeg() if data is None else data)
    return client.post("/api/v1/photos/", {"image": image, **fields})


def test_api_result_matches_engine_output(api_client, run_read_jobs, engine):
    created = upload_photo(api_client, camera="North")
    assert (created.status_code, created.json()["status"]) == (201, "queued")
    run_read_jobs()
    photo = api_client.get(f"/api/v1/photos/{created.json()['id']}/").data
    assert (photo["status"], photo["camera"]) == ("done", "North")
    picture = Picture(photos.render_jpeg())
    expected = engine.add_attributes(picture, engine.read_picture(picture)).as_json()
    assert {key: photo[key] for key in ("plates", "vehicles")} == expected
    assert api_client.get(photo["image_url"], headers={"Accept": "image/*"}).getvalue() == photos.render_jpeg()
    assert api_client.get("/api/v1/photos/").data["results"] == [photo]


@pytest.mark.parametrize(("suffix", "missing_byte_count"), [("bmp", 0), ("avif", 0), ("jpeg", 2)])
def test_original_is_served_unchanged_with_its_content_type(
    api_client, run_read_jobs, log_in, suffix, missing_byte_count
):
    data = photos.encode_image(photos.render_car(), suffix.upper())[: -missing_byte_count or None]
    image_url = upload_photo(api_client, data).json()["image_url"]
    run_read_jobs()
    photo, response = Photo.objects.get(), api_client.get(image_url, headers={"Accept": "image/*"})
    assert (photo.readings.get().text, photo.file.name.rpartition(".")[2]) == ("BP1A1234", suffix)
    assert (response["Content-Type"], response.getvalue()) == (f"image/{suffix}", data)
    assert f",.{suffix}," in log_in().get("/photos/").text


def test_duplicate_upload_from_same_camera_is_idempotent(api_client):
    first, duplicate, other = (
        upload_photo(api_client, camera=name) for name in ("North gate", " north  GATE", "South")
    )
    assert (duplicate.status_code, duplicate.json()["id"]) == (200, first.json()["id"])
    assert other.json()["id"] != first.json()["id"]
    assert (Camera.objects.count(), Job.objects.count()) == (2, 2)


@pytest.mark.parametrize(
    ("build_content", "expected_message"),
    [
        (bytes, "empty"),
        (lambda: b"words", "not a photo"),
        (lambda: photos.render_jpeg()[:9000], "cut short"),
        (lambda: photos.encode_image(photos.render_car(), "PNG")[:9000], "cut short"),
        (lambda: bytes(MAX_PHOTO_BYTES + 1), "limit is 50 MB"),
    ],
)
def test_invalid_file_returns_400_and_stores_nothing(api_client, media_directory, build_content, expected_message):
    response = upload_photo(api_client, build_content(), camera="New")
    assert response.status_code == 400
    assert expected_message in response.json()["image"][0]
    assert not (Photo.objects.exists() or Camera.objects.exists() or media_directory.exists())


@pytest.mark.parametrize("fields", [{"captured_at": "01/02/2026"}, {"camera": "x" * 101}, {"camera": "a\0"}])
def test_upload_error_names_invalid_field(api_client, fields):
    response = upload_photo(api_client, **fields)
    assert (response.status_code, list(response.json())) == (400, list(fields))


@pytest.mark.parametrize("name", ["../../x.html", "<script>.jpg", "འབྲུག.jpg", "x" * 400])
def test_file_name_is_escaped(api_client, log_in, name):
    pk = upload_photo(api_client, name=name, camera="<script>").json()["id"]
    assert api_client.get(f"/api/v1/photos/{pk}/image/")["Content-Type"] == "image/jpeg"
    assert "<script>" not in log_in().get(f"/photos/{pk}/").text


@pytest.mark.parametrize(
    ("exif", "captured_at", "source", "expected"),
    [
        ("2026:03:04 12:00:00", "2026-05-06T07:00:00Z", "given", datetime(2026, 5, 6, 7, tzinfo=UTC)),
        ("2026:03:04 12:00:00", "2026-05-06 07:00", "given", datetime(2026, 5, 6, 1, tzinfo=UTC)),
        ("2026:03:04 12:00:00", "", "exif", datetime(2026, 3, 4, 6, tzinfo=UTC)),
        ("", "", "receipt", None),
    ],
)
def test_capture_time_source_precedence(api_client, exif, captured_at, source, expected):
    photo = Photo.objects.get(
        pk=upload_photo(api_client, photos.render_timestamped_jpeg(exif), captured_at=captured_at).json()["id"]
    )
    assert (photo.time_source, photo.captured_at) == (source, expected or photo.received_at)


@pytest.mark.parametrize("time", ["2000:01:01 00:03:00", "0001:01:01 00:00:00", "9999:12:31 23:59:59"])
def test_implausible_exif_time_is_flagged_and_ignored(api_client, log_in, time):
    photo = upload_photo(api_client, photos.render_timestamped_jpeg(time)).json()
    assert (photo["time_source"], photo["time_is_doubtful"]) == ("receipt", True)
    assert "clock" in log_in().get(f"/photos/{photo['id']}/").text


def test_revoked_or_missing_key_returns_401(api_client, client):
    ApiKey.objects.update(is_active=False)
    assert (upload_photo(api_client).status_code, upload_photo(client).status_code) == (401, 401)


@pytest.mark.parametrize(
    ("role", "gate", "training"),
    [(Role.VIEWER, 403, 403), (Role.GUARD, 201, 403), (Role.ANNOTATOR, 403, 201), (Role.ADMINISTRATOR, 201, 201)],
)
def test_upload_permission_depends_on_role_and_purpose(log_in, role, gate, training):
    assert [upload_photo(log_in(role), purpose=purpose).status_code for purpose in ("gate", "training")] == [
        gate,
        training,
    ]
