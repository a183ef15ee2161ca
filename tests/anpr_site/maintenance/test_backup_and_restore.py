import errno
import gzip
import json
import tarfile
from io import BytesIO
from uuid import uuid4

import pytest
from django.core.management import CommandError
from django.db import connection
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from annotation.models import Annotation, AppliedOperation, HeldOutFailure, LabelCheck, Lease, Rank
from anpr_site.maintenance import archive, backup, restore, tables
from carpark.models import Area, CarParkSettings, Charge, Payment, Shift, Tariff
from recognition.infrastructure import locks
from recognition.infrastructure.storage import site_storage
from recognition.models import Camera, Entry, Job, Photo, Video
from recognition.photos import ingestion
from tests.support import photos, servers, site_contents
from tests.support.datasets import make_jpeg
from tests.support.maintenance import run_on_new_connection

pytestmark = pytest.mark.django_db(transaction=True)


def create_annotation_and_car_park_rows(user):
    annotation, entry, now = Annotation.objects.first(), Entry.objects.first(), timezone.now()
    photo = annotation.photo
    AppliedOperation.objects.create(photo=photo, key="a")
    LabelCheck.objects.get_or_create(annotation=annotation, defaults={"revision": 1, "checked_at": now})
    Lease.objects.create(photo=photo, user=user, expires_at=now)
    Rank.objects.update_or_create(photo=photo, defaults={"signature": b"\0\xff", "priority": 0.3})
    HeldOutFailure.objects.create(job=Job.objects.first(), photo=photo, cause="missed", label_box=[1, 2, 3, 4])
    CarParkSettings.objects.update_or_create(pk=1, defaults={"qr_image": b"\0\xff"})
    Area.objects.create(name="Level 1", capacity=5).cameras.add(entry.camera)
    tariff = Tariff.objects.create(name="Cars", period_price="10.05", night_start="22:00", holidays=["2027-02-21"])
    bill = {"kind": "stay", "tariff": tariff, "terms": {}, "amount": "20.10"}
    shift = Shift.objects.create(cashier=user, opening_float=100)
    Payment.objects.create(number=1, request_id=uuid4(), shift=shift, arrival=entry.sightings.first(), **bill)
    Charge.objects.create(entry=entry, settled=0, **bill)


def test_restore_reproduces_all_rows_and_files(populated_site, run_anpr, tmp_path):
    """A round trip through a second site. On Postgres, this covers Postgres to SQLite and back."""
    create_annotation_and_car_park_rows(populated_site.user)
    last_camera = Camera.objects.create(name="Gone").pk
    Camera.objects.filter(pk=last_camera).delete()
    run_anpr("backup", tmp_path / "a.tar")
    source = site_contents.dump_contents()
    assert (tmp_path / "a.tar").stat().st_mode & 0o777 == 0o600
    unused = {name for name, rows in source["rows"].items() if not rows and not name.startswith(("auth.", "axes."))}
    assert unused == {"recognition.Worker", "anpr_site.User_groups", "anpr_site.User_user_permissions"}
    assert {name.split("/")[0] for name in source["files"]} == {
        "photos",
        "derived",
        "models",
        "runs",
        "videos",
        "transfers",
    }

    other = servers.Site(tmp_path / "other", {"DATABASE_URL": "", "REDIS_URL": ""})
    result = other.run_command("restore", tmp_path / "a.tar")
    assert result.returncode == 0, result.stderr
    assert site_contents.dump_site_contents(other) == source
    assert json.loads((other.directory / "data/media/models/in-use.json").read_text())["versions"]["reader"]
    assert other.run_command("backup", tmp_path / "b.tar").returncode == 0

    ingestion.ingest_photo(make_jpeg(), "later.jpg", "Later")
    changed = site_contents.dump_contents()
    with pytest.raises(CommandError, match="already has data"):
        run_anpr("restore", tmp_path / "b.tar")
    assert site_contents.dump_contents() == changed
    run_anpr("restore", tmp_path / "b.tar", "--replace")
    restored = site_contents.dump_contents()
    assert restored["rows"]["anpr_site.AuditRecord"].pop()["details"].endswith("b.tar")
    assert restored == source
    assert Camera.objects.create(name="Next").pk == last_camera + 1
    assert populated_site.get("/history/").status_code == 200  # sessions remain valid


def test_backup_includes_region_files(run_anpr, tmp_path):
    (directory := tmp_path / "regions").mkdir()
    content = (photos.REPOSITORY_ROOT / "recognition/engine/regions/bhutan.toml").read_bytes()
    (directory / "own.toml").write_bytes(content)
    run_anpr("backup", tmp_path / "a.tar")
    (directory / "own.toml").rename(directory / "later.toml")
    assert restore.has_site_data()
    run_anpr("restore", tmp_path / "a.tar", "--replace")
    assert {path.name: path.read_bytes() for path in directory.iterdir()} == {"own.toml": content}


def test_restore_migrates_between_directory_and_bucket(populated_site, run_anpr, tmp_path, settings, use_bucket):
    run_anpr("backup", tmp_path / "a.tar")
    source, local_storages = site_contents.dump_contents(), settings.STORAGES
    use_bucket()
    settings.MEDIA_ROOT = tmp_path / "working copies"
    run_anpr("restore", tmp_path / "a.tar", "--replace")
    assert site_contents.dump_contents() == source
    assert [path.name for path in settings.MEDIA_ROOT.iterdir()] == ["models"]
    run_anpr("backup", tmp_path / "b.tar")
    settings.STORAGES, settings.BUCKET, settings.MEDIA_ROOT = local_storages, {}, tmp_path / "out again"
    run_anpr("restore", tmp_path / "b.tar", "--replace")
    assert site_contents.hash_files() == source["files"]


def test_backup_is_consistent_under_concurrent_writes(populated_site, run_anpr, tmp_path, monkeypatch):
    dump, snapshots = tables.dump_rows, []

    def modify_site():
        ingestion.ingest_photo(make_jpeg(len(snapshots)), "meanwhile.jpg", f"Gate {len(snapshots)}")
        Job.objects.filter(kind=Video.JOB_KIND).update(state="done")
        site_storage.delete_path(Video.objects.get().path)
        with pytest.raises(locks.LockUnavailableError), locks.lock_file_deletion(wait=False):
            pass

    def dump_with_concurrent_writes(table):
        snapshots.append(snapshots[0] if snapshots else site_contents.dump_contents())
        run_on_new_connection(modify_site)
        return dump(table)

    monkeypatch.setattr(tables, "dump_rows", dump_with_concurrent_writes)
    monkeypatch.setattr(tables, "BATCH_SIZE", 2)
    run_anpr("backup", tmp_path / "a.tar")
    assert Photo.objects.count() > 30
    run_anpr("restore", tmp_path / "a.tar", "--replace")
    assert site_contents.dump_rows() == snapshots[0]["rows"]
    assert site_contents.hash_files().items() >= snapshots[0]["files"].items()


def rewrite_backup(data, transform):
    """Returns a backup with a valid checksum, after applying `transform` to each (name, content)."""
    writer = archive.ArchiveWriter(file := BytesIO())
    for member, content in archive.iterate_members(BytesIO(data)):
        if member.name != archive.CHECKSUM_MEMBER_NAME:
            writer.add_bytes(*transform(member.name, content.read()))
    writer.finish_archive()
    return file.getvalue()


def test_restore_rejects_invalid_backup_without_changes(run_anpr, tmp_path):
    ingestion.ingest_photo(make_jpeg(1), "backed up.jpg")
    run_anpr("backup", path := tmp_path / "a.tar")
    assert "is whole" in run_anpr("restore", path, "--check")
    ingestion.ingest_photo(make_jpeg(2), "later.jpg")
    valid_backup, before = path.read_bytes(), site_contents.dump_contents()
    with tarfile.open(path) as tar:
        end, photo = (
            tar.getmember("checksum").offset,
            next(member for member in tar if "photos/" in member.name).offset_data,
        )
    no_camera = gzip.compress(b"[]")
    for data, expected_error in [
        (b"", "no backup"),
        (make_jpeg(), "no backup"),
        (gzip.compress(valid_backup), "unpack it first"),
        (valid_backup[:end], "end is missing"),
        (valid_backup[: photo + 10], "cut short"),
        (valid_backup[:photo] + b"?" + valid_backup[photo + 1 :], "checksum is wrong"),
        (
            rewrite_backup(valid_backup, lambda name, data: (name, data.replace(b'"format": 1', b'"format": 2'))),
            "another layout",
        ),
        (
            rewrite_backup(valid_backup, lambda name, data: (name, data.replace(b'"0001_', b'"9999_'))),
            "not installed.*9999_initial",
        ),
        (rewrite_backup(valid_backup, lambda name, data: (name, data.replace(b'"sha256"', b'"md5"'))), "do not match"),
        (
            rewrite_backup(valid_backup, lambda name, data: (name.replace("photos/", "../"), data)),
            "no place in a backup",
        ),
        (
            rewrite_backup(valid_backup, lambda name, data: (name, no_camera if "_camera/" in name else data)),
            "refuses a row",
        ),
    ]:
        path.write_bytes(data)
        with pytest.raises(CommandError, match=f"(?s){expected_error}.*Nothing was changed"):
            run_anpr("restore", path, "--replace")
        assert site_contents.dump_contents() == before


@given(st.lists(st.binary(max_size=700), min_size=1, max_size=3), st.integers(0, 10**6), st.integers(1, 255))
def test_checksum_detects_every_content_change(parts, position, xor_mask):
    writer = archive.ArchiveWriter(file := BytesIO())
    for number, part in enumerate(parts):
        writer.add_bytes(f"files/{number}", part)
    writer.finish_archive()
    data = bytearray(file.getvalue().rstrip(b"\0"))
    data[position % len(data)] ^= xor_mask
    try:
        archive.verify_checksum(corrupted := BytesIO(data + bytes(2048)))
    except archive.InvalidBackupError:
        return
    assert [content.read() for _member, content in archive.iterate_members(corrupted)][:-1] == parts


def test_restore_rejects_database_in_use(run_anpr, tmp_path):
    run_anpr("backup", tmp_path / "a.tar")
    other = connection.copy()
    other.cursor().execute("SELECT count(*) FROM recognition_photo").fetchall()
    try:
        with pytest.raises(CommandError, match="Stop the site"):
            run_anpr("restore", tmp_path / "a.tar", "--replace")
    finally:
        other.close()


def test_backup_requires_replace_flag_and_cleans_up_on_failure(run_anpr, tmp_path, media_directory, monkeypatch):
    (directory := tmp_path / "backups").mkdir()
    (path := directory / "a.tar").write_text("last week's")
    photo, _ = ingestion.ingest_photo(make_jpeg(), "a.jpg")
    for target, expected_error in {
        path: "already exists",
        directory / "drive/a.tar": "no folder",
        media_directory / "a": "among",
    }.items():
        with pytest.raises(CommandError, match=expected_error):
            run_anpr("backup", target)

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(CommandError, match="No space left"):
        patch.setattr(archive.ArchiveWriter, "finish_archive", raise_disk_full)
        run_anpr("backup", path, "--replace")
    assert ([*directory.iterdir()], path.read_text(), backup.get_last_backup_time()) == ([path], "last week's", None)

    site_storage.delete_file(photo.file.name)
    with pytest.raises(CommandError, match="the backup lacks: 1"):
        run_anpr("backup", path, "--replace")
    assert "is whole" in run_anpr("restore", path, "--check")
