from random import Random

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from PIL import Image

from annotation.models import Annotation, HeldOutFailure, TrainingRun
from annotation.retraining import runs
from recognition import jobs, registry
from recognition.models import Job, ModelVersion
from recognition.review import verdicts
from recognition.training import comparison_samples, retrain
from tests.support import photos
from tests.support.labels import replace_boxes
from tests.support.yolo_graphs import build_graph, build_output


def bring_yolo_model(client, names, **fields):
    graph = build_graph(build_output("v8", [(10, 20, 20, 24, 0.9, len(names) - 1)], len(names)), names)
    return client.post("/admin/models/bring/", {"model": SimpleUploadedFile("best.ONNX", graph), **fields}, follow=True)


def test_yolo_model_is_mapped_compared_and_activated_on_request(
    log_in, db, monkeypatch, django_capture_on_commit_callbacks
):
    client, names = log_in(), ["Car", "Kennzeichen"]
    assert "classes are: 0 “Car”, 1 “Kennzeichen”" in bring_yolo_model(client, names).text
    assert "There is no class “2”" in bring_yolo_model(client, names, plate_classes="2").text
    bring_yolo_model(client, names, plate_classes=" kennzeichen,")
    TrainingRun.objects.update(should_activate=True)
    monkeypatch.setattr(comparison_samples, "CAR_COUNT", 3)
    run = TrainingRun.objects.get()
    monkeypatch.setattr(
        "annotation.retraining.run_execution._run_training_process",
        lambda run, _: retrain.execute_request(run.directory) or 0,
    )
    with django_capture_on_commit_callbacks(execute=True):
        jobs.execute_job(run.job_id, "tests")
    run.refresh_from_db()
    assert (run.finding, run.version.is_active) == ("forgot", True)
    detections = registry.get_engine().detector.detect_objects(
        photos.convert_to_picture(Image.new("RGB", (640, 320), "red"))
    )
    assert (detections.plates[0].box, detections.detects_vehicles) == ((100, 200, 200, 240), True)
    bundle = SimpleUploadedFile("model.zip", client.get(f"/admin/models/{run.version}.zip").getvalue())
    assert "already has the model" in client.post("/admin/models/bring/", {"model": bundle}, follow=True).text


def test_rollback_reaches_the_shipped_model_after_any_activation_order(db):
    versions, rng = [ModelVersion.objects.create(kind="reader", name=name) for name in "abcd"], Random(1)
    expected_chain = []
    for _ in range(80):
        if expected_chain and rng.random() < 0.35:
            registry.set_active_version("reader", registry.get_active_version("reader").replaced, is_rollback=True)
            expected_chain.pop()
        else:
            registry.set_active_version("reader", version := rng.choice(versions))
            expected_chain = [*(item for item in expected_chain if item != version), version]
        assert registry.get_active_version("reader") == (expected_chain or [None])[-1]
    ModelVersion.objects.update(is_active=False)
    for index, version in enumerate(versions):  # a cycle, as earlier releases could store
        ModelVersion.objects.filter(pk=version.pk).update(replaced=versions[index - 1], is_active=not index)
    for _ in versions:
        registry.set_active_version("reader", registry.get_active_version("reader").replaced, is_rollback=True)
    assert registry.get_active_version("reader") is None


def test_cancelled_run_is_listed_as_cancelled(log_in, db):
    log_in().post(f"{runs.create_run('reader', 1, None).get_absolute_url()}cancel/")
    assert "Cancelled" in log_in().get("/admin/models/").text


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("detector", [("accepted", 0), ("missed", 0), ("loose_box", 1), ("accepted", 2)]),
        ("reader", [("accepted", 0), ("misread", 0), ("accepted", 3)]),
    ],
)
def test_error_browser_lists_held_out_failures_by_cause(log_in, read_photo, kind, expected):
    client, rows = (
        log_in(),
        [read_photo(photos.render_jpeg(comment=str(index)), purpose="training") for index in range(3)],
    )
    box = rows[0].readings.get().plate
    plate = {"kind": "plate", "box": box, "text": "BP1A1234"}
    wide_box = box.extend_side(2, 0.6).extend_side(3, 0.6).round_edges()
    label_sets = [
        [plate | {"text": "BP1A1284"}, plate | {"box": [5, 5, 95, 35]}],
        [plate | {"box": wide_box, "text": ""}],
        [],
    ]
    for photo, boxes in zip(rows, label_sets, strict=True):
        replace_boxes(client, photo, boxes, "verified")
    Annotation.objects.update(side="test")
    rows.append(read_photo(photos.render_jpeg(comment="gate")))
    verdicts.submit_verdict(rows[3].readings.get().pk, "plate", "BP1A1284", client.user, None)
    url = f"/admin/models/{kind}/errors/"
    for _ in range(2):
        client.post(url)
        jobs.execute_job(Job.objects.latest("pk").pk, "tests")
    assert sorted((item.cause, rows.index(item.photo)) for item in HeldOutFailure.objects.all()) == sorted(expected)
    page = client.get(url).text
    assert f'href="/annotate/{rows[0].pk}/' in page
    assert (f'action="/photos/{rows[3].pk}/annotate/"' in page) == (kind == "reader")
    assert client.get(url, {"model": "unknown"}).status_code == 404
