import zipfile
from io import BytesIO

from recognition import jobs
from recognition.api.base import NewestFirstPagination
from recognition.photos import rereading
from tests.support import photos
from tests.support.api_client import make_upload
from tests.support.datasets import make_jpeg, make_voc_xml


def test_put_saves_labels_and_rejects_stale_revision(create_api_client):
    api = create_api_client("annotator")
    pk = api.send_request("photos/", 201, image=make_upload(), purpose="training")["id"]
    path = f"annotations/{pk}/"
    assert (api.get_json(path)["revision"], api.list_field_values("annotations/", "photo", state="draft")) == (0, [pk])
    boxes = api.get_json(f"{path}suggestions/")
    assert api.send_request(f"{path}read/", **boxes[0])["text"] == boxes[0]["text"] == "BP1A1234"
    boxes[-1] |= {"vehicle_type": "three_wheeler", "vehicle_colour": "green"}
    labels = {"boxes": boxes, "boxed": ["plate", "vehicle"], "state": "verified", "revision": 0}
    saved = api.send_request(path, method="put", **labels)
    assert (saved["revision"], saved["boxes"], saved["side"]) == (1, boxes, "train")
    api.send_request(path, 409, "put", **labels | {"boxes": []})
    out_of_bounds = [{"kind": "plate", "box": [0, 0, 9999, 10]}]
    assert "boxes" in api.send_request(path, 400, "put", **labels | {"boxes": out_of_bounds})
    assert api.list_field_values(f"{path}versions/", "boxes") == [boxes]
    dataset = f"datasets/{api.send_request('datasets/', 201, name='Gate')['id']}/"
    api.send_request("datasets/", 400, name="GATE")
    assert (
        api.send_request(f"{dataset}gather/")["verified"] == api.get_json(f"{dataset}health/")["counts"]["plates"] == 1
    )
    api.send_request(dataset, 204, "delete")
    assert api.list_field_values("annotations/", "photo", state="verified") == [pk]


def test_photo_from_review_has_highest_queue_priority(create_api_client, read_photo, monkeypatch):
    monkeypatch.setattr(NewestFirstPagination, "page_size", 2)
    api = create_api_client("annotator")
    unread = [
        api.send_request("photos/", 201, image=make_upload(make_jpeg(n)), purpose="training")["id"] for n in range(3)
    ]
    assert api.list_field_values("annotations/queue/", "photo") == unread
    gate = read_photo(photos.render_jpeg())
    api.get_json(f"annotations/{gate.pk}/", 404)
    copy = create_api_client("reviewer").send_request("annotations/from-gate/", 201, photo=gate.pk)["photo"]
    assert api.list_field_values("annotations/queue/", "photo") == [copy, unread[0]]  # the others are near-duplicates


def test_dataset_import_and_export_round_trip(create_api_client):
    api, archive = create_api_client("annotator"), BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("a.jpg", make_jpeg())
        files.writestr("a.xml", make_voc_xml(("kennzeichen", 21, 41, 60, 60)))

    def run_transfer(transfer):
        jobs.execute_job(transfer["job"]["id"], "tests")
        return api.get_json(f"transfers/{transfer['id']}/")

    first = run_transfer(
        api.send_request("transfers/import/", 202, file=make_upload(archive.getvalue()), dataset="Gate", verified=True)
    )
    assert first["report"]["unknown"] == ["kennzeichen"]
    api.send_request(f"transfers/{first['id']}/again/", 400, mapping={"other": "plate"})
    run_transfer(api.send_request(f"transfers/{first['id']}/again/", 202, mapping={"kennzeichen": "plate"}))
    export = run_transfer(api.send_request("transfers/export/", 202, format="voc", dataset=first["dataset"]))
    with zipfile.ZipFile(BytesIO(api.get_json(f"transfers/{export['id']}/download/"))) as files:
        assert any(b"<xmin>21</xmin>" in files.read(name) for name in files.namelist())
    queued = api.send_request("transfers/export/", 202)
    assert api.send_request(f"jobs/{queued['job']['id']}/cancel/")["state"] == "failed"
    api.send_request(f"jobs/{rereading.start_reread_job(None, False).pk}/cancel/", 404)
