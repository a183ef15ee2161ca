import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from annotation.labels.quality_checks import LabelWarning, find_label_warnings
from annotation.models import Annotation, Dataset, Label, Lease
from recognition.accounts.roles import Role
from recognition.engine.geometry import Box
from recognition.models import Job, Photo
from recognition.photos import ingestion
from tests.support import photos
from tests.support.datasets import make_jpeg, make_truth_jsonl
from tests.support.labels import (
    PLATE_BOX,
    VEHICLE_BOX,
    build_operation,
    create_photo_with_reading,
    get_document,
    replace_boxes,
    send_operations,
)


@pytest.fixture
def photo(db):
    return create_photo_with_reading(vehicle_type="truck")


def test_suggestions_become_labels_only_when_verified(log_in, photo):
    client = log_in(Role.ANNOTATOR)
    boxes = get_document(client, photo)["boxes"]
    for box, expected in zip(boxes, [PLATE_BOX, VEHICLE_BOX | {"vehicle_type": "truck"}], strict=True):
        assert box.items() >= (expected | {"by": "Model", "suggested": True}).items()
    assert not Annotation.objects.exists()
    replace_boxes(client, photo, boxes, state="verified")
    assert Annotation.objects.filter_verified().get().verified_by == client.user
    replace_boxes(client, photo, [])
    assert not Annotation.objects.filter_verified()
    replace_boxes(client, photo, [], state="verified")
    assert (Annotation.objects.filter_verified().get().box_labels, get_document(client, photo)["boxes"]) == ([], [])


@pytest.mark.parametrize("orientation", [1, 6])
def test_queued_photo_is_read_synchronously(log_in, db, orientation):
    photo, _ = ingestion.ingest_photo(
        photos.encode_with_orientation(photos.render_car(), orientation), "car.jpg", purpose="training"
    )
    client = log_in(Role.ANNOTATOR)
    document = get_document(client, photo)
    plate = document["boxes"][0]
    assert (document["width"], document["height"], plate["text"]) == (1024, 640, "BP1A1234")
    assert Box(*plate["box"]).area < 1024 * 640 / 10
    assert client.post(f"/annotate/{photo.pk}/read/", plate, "application/json").json() == {"text": "BP1A1234"}


def test_each_box_records_its_last_author(log_in, photo):
    typed, vehicle = PLATE_BOX | {"text": "bp-2-b5678"}, VEHICLE_BOX | {"vehicle_type": "truck"}
    replace_boxes(log_in(Role.ANNOTATOR, "first"), photo, [typed, vehicle])
    document = replace_boxes(
        log_in(Role.ANNOTATOR, "other"), photo, [typed, vehicle, VEHICLE_BOX | {"box": [1, 2, 3, 4]}]
    ).json()
    assert [box["by"] for box in document["boxes"]] == ["first", "Model", "other"]
    assert [(version["by"], len(version["boxes"])) for version in document["versions"]] == [("other", 3), ("first", 2)]


def test_edits_of_different_fields_merge_and_edits_of_one_field_conflict(log_in, photo):
    client = log_in()
    document = get_document(client, photo)
    plate, vehicle = document["boxes"]
    typed, moved = plate | {"text": "AB1"}, plate | {"box": [21, 40, 60, 60]}
    first = build_operation(document, [typed, vehicle])
    send_operations(client, photo, first, build_operation(document, [moved, vehicle | {"vehicle_type": "bus"}]))
    expected = [("plate", (21, 40, 60, 60), "AB1", "", ""), ("vehicle", (0, 0, 150, 100), "", "bus", "")]
    conflicts = [
        build_operation(document, [plate | {"text": "CD2"}, vehicle]),
        build_operation(document, [vehicle]),
        build_operation(document, [plate, vehicle], "verified"),
    ]
    for operation in conflicts:
        response = send_operations(
            client, photo, first, operation, build_operation(document, [*document["boxes"], typed | {"id": "new"}])
        )
        assert (response.status_code, response.json()["applied"]) == (409, [first["id"]])
        assert Annotation.objects.get().box_labels == expected


def test_repeated_or_superseded_operation_has_no_effect(log_in, photo):
    client = log_in()
    document = get_document(client, photo)
    addition, delayed = (build_operation(document, [*document["boxes"], PLATE_BOX]) for _ in range(2))
    added = send_operations(client, photo, addition).json()
    send_operations(client, photo, build_operation(added, document["boxes"], supersedes=[delayed["id"]]))
    assert send_operations(client, photo, addition, delayed).status_code == 200
    assert Label.objects.count() == 2


def test_operation_of_another_user_is_forbidden(log_in, photo):
    author = log_in(name="first").user
    operation = build_operation(get_document(log_in(), photo), [])
    assert send_operations(log_in(), photo, operation, user=author).status_code == 403
    assert not Annotation.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_concurrent_additions_are_all_stored(log_in):
    photo, session = create_photo_with_reading(), log_in()
    document = get_document(session, photo)

    def save_labels_in_thread(index):
        client = Client()
        client.cookies = session.cookies
        try:
            operation = build_operation(document, [*document["boxes"], PLATE_BOX | {"text": str(index)}])
            return send_operations(client, photo, operation, user=session.user).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(save_labels_in_thread, range(4))) == [200] * 4
    assert sorted(Label.objects.values_list("text", flat=True)) == ["", "0", "1", "2", "3", "BP1A1234"]


def test_lease_expires_and_finished_photos_are_skipped(log_in, db):
    first, second, third = (create_photo_with_reading(shade, model_text=str(shade) * 5) for shade in range(3))
    assert log_in(name="a").get("/annotate/start/").url == f"/annotate/{first.pk}/"
    replace_boxes(log_in(name="a"), third, [], "verified")
    assert log_in(name="b").get("/annotate/start/").url == f"/annotate/{second.pk}/"
    assert "Other annotators" in log_in(name="c").get("/annotate/start/", follow=True).text
    body = {"photos": [first.pk, second.pk, third.pk], "skip_finished": True}
    result = log_in(name="c").post("/annotate/lease/", body, "application/json").json()
    assert result == {"holder": "a", "skipped": [second.pk, third.pk]}
    Lease.objects.update(expires_at=timezone.now())
    assert log_in(name="c").get("/annotate/start/").url == f"/annotate/{first.pk}/"


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"box": [0, 0, 201, 9]},
        {"box": [5, 5, 5, 9]},
        {"box": [-1, 0, 5, 5]},
        {"box": [1]},
        {"kind": "dog"},
        {"vehicle_type": "boat"},
        {"text": "é"},
    ],
)
def test_invalid_box_returns_400_and_preserves_labels(log_in, photo, invalid_fields):
    client = log_in()
    replace_boxes(client, photo, [PLATE_BOX])
    response = replace_boxes(client, photo, [PLATE_BOX | invalid_fields])
    assert response.status_code == 400
    assert response.json()["error"]
    assert Label.objects.get().box == PLATE_BOX["box"]


def test_suggestions_complete_only_unverified_imports(log_in, photo, run_anpr, make_directory):
    path = make_directory(
        {
            "a.jpg": make_jpeg(),
            "truth.jsonl": make_truth_jsonl({"file": "a.jpg", "plates": [{"box": [21, 40, 60, 60]}]}),
        }
    )
    run_anpr("import", path)
    boxes = [(box["kind"], box["text"], box["by"]) for box in get_document(log_in(), photo)["boxes"]]
    assert boxes == [("plate", "BP1A1234", "Import"), ("vehicle", "", "Model")]
    run_anpr("import", path, "--verified")
    document = get_document(log_in(), photo)
    assert ([box["text"] for box in document["boxes"]], document["boxed"]) == ([""], ["plate"])


def test_send_to_annotation_copies_photo_with_corrected_text(log_in, db):
    gate = create_photo_with_reading(purpose="gate")
    gate.readings.update(model_text="BT2B5678")
    url = reverse("send-to-annotation", args=[gate.pk])
    assert log_in(Role.ANNOTATOR).post(url).status_code == log_in(Role.GUARD).post(url).status_code == 403
    assert log_in(Role.REVIEWER).post(url, headers={"Referer": "/photos/"}).url == "/photos/"
    assert log_in(Role.REVIEWER).post(url, {"next": "https://elsewhere.example/"}).url == gate.get_absolute_url()
    copy = Photo.objects.get(purpose="training")
    assert log_in().post(url).url == reverse("annotate", args=[copy.pk])
    document = get_document(log_in(Role.ANNOTATOR), copy)
    assert (document["state"], document["boxes"][0]["text"], copy.camera.name) == ("draft", "BT2B5678", "Uploads")


def test_editor_requires_annotator_role_and_training_photo(log_in, photo):
    gate = create_photo_with_reading(purpose="gate")
    for part in ("", "labels/", "full/", "close-up/20-40-60-60/"):
        assert log_in(Role.REVIEWER).get(f"/annotate/{photo.pk}/{part}").status_code == 403
        assert log_in(Role.ANNOTATOR).get(f"/annotate/{photo.pk}/{part}").status_code == 200
        assert log_in(Role.ANNOTATOR).get(f"/annotate/{gate.pk}/{part}").status_code == 404
    for path in ("/annotate/", "/datasets/", "/datasets/all/", "/datasets/transfers/1/download/"):
        assert log_in(Role.REVIEWER).get(path).status_code == 403


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        ([PLATE_BOX, VEHICLE_BOX], set()),
        ([PLATE_BOX, VEHICLE_BOX, VEHICLE_BOX | {"box": [1, 0, 150, 100]}], {LabelWarning.DOUBLED}),
        ([PLATE_BOX, VEHICLE_BOX, VEHICLE_BOX | {"box": [160, 0, 162, 50]}], {LabelWarning.TINY}),
        ([PLATE_BOX, VEHICLE_BOX, PLATE_BOX | {"box": [90, 0, 100, 50]}], {LabelWarning.TALL}),
        ([PLATE_BOX, VEHICLE_BOX | {"box": [25, 45, 50, 55]}], {LabelWarning.SWAPPED}),
        ([PLATE_BOX], {LabelWarning.NO_VEHICLE}),
        ([VEHICLE_BOX], {LabelWarning.MISSED}),
        ([PLATE_BOX | {"text": ""}, VEHICLE_BOX], {LabelWarning.NO_TEXT}),
        ([PLATE_BOX | {"text": "8P1A1234"}, VEHICLE_BOX], {LabelWarning.MISREAD, LabelWarning.NO_FORMAT}),
    ],
)
def test_find_label_warnings_detects_each_kind(log_in, db, boxes, expected):
    replace_boxes(log_in(), create_photo_with_reading(confidence=0.99), boxes, state="verified")
    assert set(find_label_warnings(None)) == expected


def test_label_warnings_follow_edits_reads_and_rereads(log_in, db, django_assert_max_num_queries):
    photo = create_photo_with_reading(confidence=0.99)
    replace_boxes(log_in(), photo, [PLATE_BOX], state="verified")
    assert set(find_label_warnings(None)) == {LabelWarning.NO_VEHICLE}
    replace_boxes(log_in(), photo, [PLATE_BOX, VEHICLE_BOX], state="verified")
    Photo.objects.update(status="queued")
    assert not find_label_warnings(None)
    Photo.objects.update(status="done")
    photo.readings.update(model_text="BT2B5678")
    assert set(find_label_warnings(None)) == {LabelWarning.MISREAD}
    with django_assert_max_num_queries(4):
        assert set(find_label_warnings(None)) == {LabelWarning.MISREAD}
    photo.readings.update(model_text=PLATE_BOX["text"])
    Job.objects.create(kind="reread", touched_at=timezone.now())
    assert not find_label_warnings(None)


def test_dataset_page_shows_counts_and_split_leakage(log_in, db):
    client, (first, second, _) = log_in(name="first"), map(create_photo_with_reading, range(3))
    for photo in (first, second):
        replace_boxes(client, photo, [PLATE_BOX, VEHICLE_BOX], state="verified")
    Annotation.objects.filter(photo=second).update(side="test")
    url = client.post("/datasets/", {"name": "<b>Gate"}).url
    assert client.post("/datasets/", {"name": "<B>gate"}).context["form"].errors
    assert Dataset.objects.count() == 1
    page = client.post(f"{url}gather/", follow=True)
    assert page.context["counts"] == {
        **{"photos": 3, "waiting": 1, "verified": 2, "set_aside": 0, "duplicates": 0},
        **{"plates": 2, "texts": 2, "vehicles": 2, "train": 1, "test": 1},
    }
    assert (page.context["annotators"], "<b>" in page.text) == ([("first", 2)], False)
    assert str(LabelWarning.BOTH_SIDES.value) in client.get(url, headers={"HX-Request": "true"}).text
    client.post(f"{url}delete/")
    assert Annotation.objects.count() == 2


def test_empty_queue_upload_link_preselects_training_purpose(log_in):
    client = log_in()
    link = re.search(r'href="([^"]+)">Upload photos', client.get("/annotate/").text)[1]
    assert '<option value="training" selected>' in client.get(link).text
