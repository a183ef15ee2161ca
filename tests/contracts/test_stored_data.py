"""JSON, file paths and keyed hashes that released versions have stored or sent."""

import hashlib
import json
import re
import zipfile
from io import BytesIO

import pytest
from django.test import TestCase
from django.utils.crypto import salted_hmac

from tests.contracts.sample_site import (
    EVENT_COLUMNS,
    WATCHED_PLATE,
    call_api,
    create_row,
    describe_json,
    get_rows,
    post_form,
    run_cli,
    update_row,
    upload_photo,
)

RETENTION_PLAN = {
    "rules": {"photo_days": 30, "entry_days": None, "audit_days": None, "gigabytes": None},
    "made": 1700000000.5,
    "last_id": 0,
    "stored_bytes": 0,
    "freed_bytes": 0,
    "orphans": 0,
}


def test_webhook_payloads(sample_site, internals, webhook_server, assert_snapshot):
    client = sample_site.client
    create_row("webhooks.Receiver", name="All", url=webhook_server.url, **EVENT_COLUMNS)
    for text in (WATCHED_PLATE, "BT2B5678"):
        entry = call_api(client, "entries/", {"plate": text, "camera": "Out"})
    internals.send_deliveries()  # a withdrawal drops an unsent match.allow
    call_api(client, f"entries/{entry['id']}/withdraw/")
    [reading] = get_rows("recognition.Reading", id=sample_site.reading_id)
    call_api(client, "reviews/", {"reading": reading["id"], "text": "BP1A7777", "replaces": reading["verdict_id"]})
    internals.send_deliveries()
    events = webhook_server.get_events()
    assert {"plate": WATCHED_PLATE, "state": "confirmed"} in [event["data"].get("previous") for event in events]
    assert_snapshot("webhooks", {event["type"]: describe_json(event) for event in events})


def test_job_kinds_queues_and_options(sample_site, internals, monkeypatch, assert_snapshot):
    messages = []
    monkeypatch.setattr(internals.celery_app, "send_task", lambda *args, queue, **_: messages.append((*args, queue)))
    with TestCase.captureOnCommitCallbacks(execute=True):
        upload_photo(sample_site.client, internals.render_jpeg("BP-1-A1234", 4))
        post_form(sample_site.client, sample_site.preview_path, {})
    jobs = get_rows("recognition.Job")
    assert messages == [("read_photo", [jobs[-2]["id"]], "recognition"), ("run_job", [jobs[-1]["id"]], "datasets")]
    assert "failed" not in {job["state"] for job in jobs if job["kind"] != "train"}
    actual = {f"{job['kind']} on {job['queue']}": describe_json(job["options"]) for job in jobs}
    actual |= {row["kind"]: row["options"] for row in get_rows("annotation.Transfer")}
    assert_snapshot("jobs", actual)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("retention preview", {"plan": RETENTION_PLAN}),
        ("retention", {"plan": RETENTION_PLAN, "counts": {"photos": 3, "entries": 2}}),
        ("reread", {"since": "2026-01-01", "doubtful": True, "after": 0, "last": 9}),
    ],
)
def test_a_stored_job_runs_and_keeps_its_options(kind, options, internals):
    create_row("keeping.Retention", id=1, photo_days=30)
    job = create_row("recognition.Job", kind=kind, queue="datasets", options=options)
    internals.run_queued_jobs()
    [row] = get_rows("recognition.Job", id=job.pk)
    assert (row["state"], row["error"]) == ("done", "")
    assert {key: row["options"][key] for key in options} == options


def test_a_stored_import_runs_with_its_options(sample_site, internals):
    [transfer] = get_rows("annotation.Transfer", kind="import")
    options = {"verified": True, "replace": True, "mapping": {"tree": "vehicle"}}
    update_row("annotation.Transfer", transfer["id"], options=options)
    update_row("recognition.Job", transfer["job_id"], state="queued")
    internals.run_queued_jobs()
    result = call_api(sample_site.client, f"transfers/{transfer['id']}/", method="get")
    assert (result["job"]["state"], result["options"], result["report"]["unknown"]) == ("done", options, [])


def test_stored_boxes_and_zones(sample_site, internals):
    client, photo_id = sample_site.client, sample_site.training_photo_id
    assert ["plate", [520, 420, 700, 480], WATCHED_PLATE] in get_rows("annotation.Version")[-1]["marks"]
    expected = {"kind": "plate", "box": [520, 420, 700, 480], "text": WATCHED_PLATE}
    assert expected in call_api(client, f"annotations/{photo_id}/", method="get")["boxes"]
    assert expected in call_api(client, f"annotations/{photo_id}/versions/", method="get")["results"][0]["boxes"]
    outline = [[0, 0], [1, 0], [1, 1], [0, 1]]
    create_row("recognition.Camera", name="Masked", outlines={"read": [outline], "ignore": [outline]})
    masked_id = upload_photo(client, internals.render_jpeg("BP-1-A1234"), camera="Masked")
    internals.run_queued_jobs()
    photo = call_api(client, f"photos/{masked_id}/", method="get")
    assert (photo["status"], photo["plates"]) == ("done", [])


def test_media_paths(sample_site, internals, settings):
    digest = hashlib.sha256(internals.render_jpeg("BP-1-A1234", 3)).hexdigest()
    [reading] = get_rows("recognition.Reading", id=sample_site.reading_id)
    [export] = get_rows("annotation.Transfer", kind="export")
    assert sample_site.client.get(f"/photos/{sample_site.photo_id}/preview.jpg").getvalue()
    suffixes = ["thumbnail", "preview", "-".join(map(str, reading["box"]))]
    expected = [f"photos/{digest[:2]}/{digest}.jpeg", f"transfers/{export['id']}/export.zip"]
    expected += [f"derived/{digest[:2]}/{digest}-{suffix}.jpg" for suffix in suffixes]
    assert [path for path in expected if not (settings.MEDIA_ROOT / path).is_file()] == []


def test_dataset_exports(sample_site, internals, assert_snapshot):
    actual = {}
    for name in ("yolo", "darknet", "voc", "coco", "truth", "crops"):
        transfer_id = call_api(sample_site.client, "transfers/export/", {"format": name})["id"]
        internals.run_queued_jobs()
        content = sample_site.client.get(f"/api/v1/transfers/{transfer_id}/download/").getvalue()
        with zipfile.ZipFile(BytesIO(content)) as archive:
            for path in archive.namelist():
                text = "image" if path.endswith(".jpg") else archive.read(path).decode()
                key, value = (re.sub(r"[0-9a-f]{64}|(?<=car-)[0-9a-f]+", "HASH", item) for item in (path, text))
                actual[f"{name}: {key}"] = value
    assert_snapshot("exports", actual)


def test_the_salt_of_erased_plates(internals, create_client):
    client = create_client("administrator")
    create_row("recognition.Camera", name="In")
    call_api(client, "entries/", {"plate": WATCHED_PLATE, "camera": "In"})
    post_form(client, "/data/erase/", {"plate": WATCHED_PLATE, "erase": ""})
    [record] = get_rows("anpr_site.AuditRecord", action="deletion")
    assert salted_hmac("erased plate", WATCHED_PLATE).hexdigest()[:16] in record["details"]


def test_the_salt_of_trained_plates_and_the_files_of_a_run(sample_site, internals, settings, monkeypatch):
    """The first DPM run trains on every verified photo. Its process fails here, so its files are kept."""
    monkeypatch.setattr("sys.executable", "false")
    job = create_row("recognition.Job", kind="train", queue="light_training")
    run = create_row("annotation.TrainingRun", kind="dpm", job_id=job.pk, minutes=1)
    internals.run_queued_jobs()
    directory = settings.MEDIA_ROOT / "training" / str(run.pk)
    fingerprints = json.loads((directory / "trained-on.json").read_text())
    assert salted_hmac("plate", WATCHED_PLATE).hexdigest()[:16] in fingerprints
    expected = {"kind": "dpm", "minutes": 1, "models": str(settings.MEDIA_ROOT / "models"), "live": ""}
    assert expected.items() <= json.loads((directory / "order.json").read_text()).items()
    assert {"log.txt", "snapshot"} <= {path.name for path in directory.iterdir()}
    assert json.loads((directory / "snapshot" / "truth.jsonl").read_text())["side"] == "train"


def test_region_file_keys(internals, tmp_path):
    region = """
        name = "Testland"
        code = "zz"
        weight = 20
        top_crop = 0.1
        [areas]
        1 = "North"
        [[formats]]
        pattern = '(?P<kind>ZZ)(?P<area>{areas})(?P<serial>[0-9]{4})'
        display = "{kind}/{area}/{serial}"
        ownership = "Private"
        colours = "white-on-red"
        weight = 30
    """
    (tmp_path / "regions").mkdir()
    (tmp_path / "regions" / "zz.toml").write_text(region)
    (tmp_path / "car.jpg").write_bytes(internals.render_jpeg("ZZ-1-2345"))
    row = json.loads(run_cli("read", tmp_path / "car.jpg", "--json", "--regions", "zz", data_directory=tmp_path))
    assert [row["plates"][0][key] for key in ("display", "region", "ownership")] == ["ZZ/1/2345", "North", "Private"]
