from datetime import timedelta

import pytest
from django.utils import timezone

from annotation.models import Annotation, Dataset, Transfer
from annotation.transfers import transfer_jobs
from recognition import jobs
from recognition.infrastructure import disk
from recognition.models import Job, Photo
from tests.support.datasets import get_stored_boxes, make_jpeg, make_voc_xml


@pytest.fixture
def client(log_in, db):
    return log_in()


@pytest.fixture
def upload_urls(client):
    return client.post("/datasets/import/", {"dataset": "Gate", "verified": "on", "size": 1000}).json()


def put_chunk(client, upload_urls, name, content, offset=0):
    return client.put(upload_urls["piece"], content, query_params={"name": name, "offset": offset})


def run_transfer(client, url, data=None):
    page = client.post(url, data).url
    jobs.execute_job(Transfer.objects.first().job_id, "tests")
    return client.get(page).text


def test_chunk_upload_is_idempotent_and_deleted_after_import(client, upload_urls):
    data = make_jpeg()
    for offset in (0, 0, 500, 500):
        put_chunk(client, upload_urls, "set/a.jpg", data[offset : offset + 500 if offset == 0 else None], offset)
    put_chunk(client, upload_urls, "set/a.xml", make_voc_xml(("plate", 21, 41, 60, 60)))
    run_transfer(client, upload_urls["start"])
    assert (Transfer.objects.get().job.state, Annotation.objects.get().state) == ("done", "verified")
    assert get_stored_boxes() == {"a.jpg": [("plate", 20, 40, 60, 60, "")]}
    assert not Transfer.objects.get().directory.exists()


@pytest.mark.parametrize(("name", "offset"), [("../a.jpg", 0), ("/a.jpg", 0), ("a" * 300, 0), ("a.jpg", 9), ("", 0)])
def test_chunk_with_invalid_name_or_offset_is_rejected(client, upload_urls, media_directory, name, offset):
    assert put_chunk(client, upload_urls, name, b"bytes", offset).status_code == 400
    assert not [path for path in media_directory.rglob("*") if path.is_file()]


def test_oversized_upload_is_rejected_at_creation(client):
    assert client.post("/datasets/import/", {"dataset": "Gate", "size": 2**40}).status_code == 400
    assert not Transfer.objects.exists()


def test_import_fails_on_insufficient_disk_space(client, upload_urls, monkeypatch):
    put_chunk(client, upload_urls, "a.jpg", make_jpeg())
    monkeypatch.setattr("recognition.infrastructure.disk.MIN_FREE_BYTES_AFTER_UPLOAD", 2**60)
    assert put_chunk(client, upload_urls, "b.jpg", make_jpeg()).json() == {"error": disk.INSUFFICIENT_SPACE_MESSAGE}
    run_transfer(client, upload_urls["start"])
    assert Job.objects.values_list("state", "error").get() == ("failed", disk.INSUFFICIENT_SPACE_MESSAGE)
    assert not Photo.objects.exists()


def test_failed_import_leaves_no_dataset_and_can_run_again(client, upload_urls):
    put_chunk(client, upload_urls, "a.jpg", make_jpeg())
    put_chunk(client, upload_urls, "a.json", "{}")
    assert "No label file was understood" in run_transfer(client, upload_urls["start"])
    assert not Dataset.objects.exists()
    (Transfer.objects.get().directory / "a.json").unlink()
    run_transfer(client, upload_urls["start"])
    assert Dataset.objects.get(name="Gate").photos.count() == 1


def test_long_report_is_truncated_with_omitted_count(client, upload_urls, monkeypatch):
    monkeypatch.setattr("annotation.transfers.reports.MAX_REPORT_ROWS", 1)
    for name in ("a.jpg", "b.pdf", "c.pdf", "d.pdf"):
        put_chunk(client, upload_urls, name, make_jpeg())
    assert "And 2 more" in run_transfer(client, upload_urls["start"])


def test_failed_or_cancelled_job_shows_error(client):
    assert "No photo is verified" in run_transfer(client, "/datasets/export/", {"format": "coco"})
    page = client.post("/datasets/export/", {"format": "coco"}).url
    assert "It was cancelled" in run_transfer(client, f"{page}cancel/")
    assert client.get(f"{page}download/").status_code == 404


def test_prune_deletes_expired_transfer_files(client, upload_urls):
    put_chunk(client, upload_urls, "a.jpg", make_jpeg())
    directory = Transfer.objects.get().directory
    transfer_jobs.prune_transfers()
    assert directory.exists()
    Transfer.objects.update(created_at=timezone.now() - timedelta(days=8))
    transfer_jobs.prune_transfers()
    assert not directory.exists()
