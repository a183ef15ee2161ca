"""Backups and data directories of earlier schemas.

The files in releases/ hold `used_site` without its model's files, written by the named release. Never regenerate them.
"""

import gzip
import hashlib
import json
import lzma
import tarfile
from datetime import UTC, datetime
from io import BytesIO
from itertools import compress
from pathlib import Path

import pytest
from django.apps import apps
from django.contrib.auth.models import Permission
from django.core.management import CommandError, call_command
from django.db import connection

from anpr_site.maintenance import archive, backup_migration, tables
from recognition.infrastructure.storage import site_storage
from recognition.models import Camera, Entry, Photo
from tests.support import site_contents
from tests.support.maintenance import FIRST_PLATE, SECOND_PLATE

pytestmark = pytest.mark.django_db(transaction=True)

RELEASES_DIRECTORY = Path(__file__).with_name("releases")
DROPPED_COLUMNS = {("annotation_annotation", "stamp")}  # the id of the last request; no user data
PERMIT_TABLE = "sample_app_permit"
PERMIT_COLUMNS = ["id", "is_active", "issued_at", "signature", "text"]
PERMIT_ROW = [3, True, "2027-01-02 03:04:05", "AP8=", FIRST_PLATE]


def select_rows(table_name, columns):
    """Returns the rows in the backup's JSON encoding, with JSON columns parsed, as Postgres reformats them."""
    quote = connection.ops.quote_name
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {', '.join(map(quote, columns))} FROM {quote(table_name)} ORDER BY 1")
        return parse_rows(json.dumps(cursor.fetchall(), default=tables._serialise_value))


def parse_rows(batch):
    def parse_value(value):
        return json.loads(value) if isinstance(value, str) and value.startswith(("{", '["', "[[")) else value

    return [[parse_value(value) for value in row] for row in json.loads(batch)]


def assert_rows_preserved(layout, expected_rows):
    """A migration may add rows and columns. One that renames or converts a column must be mapped here."""
    assert len(expected_rows) > 30
    for table_name, table_rows in expected_rows.items():
        is_kept = [(table_name, column) not in DROPPED_COLUMNS for column in layout[table_name]]
        actual_rows = select_rows(table_name, compress(layout[table_name], is_kept))
        assert [row for row in table_rows if list(compress(row, is_kept)) not in actual_rows] == [], table_name


def assert_site_works(client):
    assert set(Entry.objects.values_list("text", flat=True)) == {FIRST_PLATE, SECOND_PLATE, "BG3C9012"}
    assert [hashlib.sha256(photo.read_bytes()).hexdigest() == photo.sha256 for photo in Photo.objects.all()] == [
        True
    ] * 4
    assert "Depot" in client.get("/register/").text
    for instance in [*Entry.objects.all(), *Photo.objects.all()]:
        assert client.get(instance.get_absolute_url()).status_code == 200
    assert_fixed_entries_survive_amendment(client)


def assert_fixed_entries_survive_amendment(client):
    for before in client.get("/api/v1/entries/").json()["results"]:
        after = client.post(f"/api/v1/entries/{before['id']}/note/", {"note": "Seen"}, "application/json").json()
        note = "; ".join(filter(None, [before["note"], "Seen"]))
        assert after == before | {"note": note, "decision": after["decision"]}


@pytest.mark.parametrize("fixture_path", sorted(RELEASES_DIRECTORY.glob("*.tar.xz")), ids=lambda path: path.name)
def test_released_backup_preserves_rows_and_files(fixture_path, run_anpr, tmp_path, log_in):
    (path := tmp_path / "old.tar").write_bytes(data := lzma.decompress(fixture_path.read_bytes()))
    members = {name: content.read() for name, content in archive.iterate_checksummed_members(BytesIO(data))}
    run_anpr("restore", path, "--replace")
    expected_rows = {}
    for name, content in members.items():
        if name.startswith("rows/"):
            expected_rows.setdefault(name.split("/")[1], []).extend(parse_rows(gzip.decompress(content)))
        elif name.startswith("files/"):
            with site_storage.open(name.removeprefix("files/")) as file:
                assert file.read() == content
    assert_rows_preserved(json.loads(members["anpr-backup.json"])["tables"], expected_rows)
    assert_site_works(log_in())


@pytest.mark.parametrize("fixture_path", sorted(RELEASES_DIRECTORY.glob("data/*.tar.xz")), ids=lambda path: path.name)
def test_released_data_directory_preserves_rows_and_files(fixture_path, tmp_path, log_in):
    with tarfile.open(fixture_path) as tar:
        tar.extractall(tmp_path, filter="data")
    with backup_migration.use_sqlite_database(tmp_path / "anpr.sqlite3"):
        with connection.cursor() as cursor:
            layout = {
                name: [column.name for column in connection.introspection.get_table_description(cursor, name)]
                for name in connection.introspection.table_names()
            }
        expected_rows = {name: select_rows(name, columns) for name, columns in layout.items()}
        call_command("migrate", verbosity=0)
        assert_rows_preserved(layout, expected_rows)
        assert_site_works(log_in())


@pytest.fixture
def write_old_backup(run_anpr, settings, tmp_path):
    """Installs sample_app. Returns a function that writes a backup with the given permits at its first migration."""
    Camera.objects.create(name="North")
    run_anpr("backup", tmp_path / "base.tar")

    def write_old_backup(permit_rows):
        with (tmp_path / "base.tar").open("rb") as source, (tmp_path / "old.tar").open("wb") as target:
            writer = archive.ArchiveWriter(target)
            for name, content in archive.iterate_checksummed_members(source):
                data = content.read()
                if name == "anpr-backup.json":
                    header = json.loads(data)
                    header["tables"][PERMIT_TABLE] = PERMIT_COLUMNS
                    header["migrations"].append(["sample_app", "0001_initial"])
                    data = json.dumps(header).encode()
                elif name == "last-ids.json":
                    writer.add_bytes(f"rows/{PERMIT_TABLE}/0.json.gz", gzip.compress(json.dumps(permit_rows).encode()))
                    data = json.dumps(json.loads(data) | {PERMIT_TABLE: 7}).encode()
                writer.add_bytes(name, data)
            writer.finish_archive()
        return tmp_path / "old.tar"

    settings.INSTALLED_APPS = [*settings.INSTALLED_APPS, "tests.support.sample_app"]
    call_command("migrate", verbosity=0)
    yield write_old_backup
    call_command("migrate", "sample_app", "zero", verbosity=0)


def test_restore_applies_added_and_renamed_columns(write_old_backup, run_anpr, tmp_path):
    run_anpr("restore", write_old_backup([PERMIT_ROW]), "--replace")
    permits = apps.get_model("sample_app", "Permit").objects
    permit, issued_at = permits.get(), datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert (permit.pk, permit.plate_text, permit.text_length) == (3, FIRST_PLATE, 8)
    assert (permit.is_active, permit.issued_at, bytes(permit.signature)) == (True, issued_at, b"\0\xff")
    assert permits.create(is_active=False, issued_at=issued_at).pk == 8  # the ids of deleted rows are not reused
    assert Permission.objects.filter(codename="add_fee", content_type__model="fee").exists()
    assert Camera.objects.get().name == "North"
    assert not (tmp_path / backup_migration.WORK_DIRECTORY).exists()


def test_failed_migration_leaves_site_unchanged(write_old_backup, run_anpr, tmp_path):
    Camera.objects.create(name="Later")
    expected = site_contents.dump_contents()
    with pytest.raises(CommandError, match=r"cannot be migrated.*Nothing was changed"):
        run_anpr("restore", write_old_backup([PERMIT_ROW, PERMIT_ROW]), "--replace")
    assert site_contents.dump_contents() == expected
    assert not (tmp_path / backup_migration.WORK_DIRECTORY).exists()
