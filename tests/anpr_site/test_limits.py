"""Oversized input is rejected with a specific error by a site that runs under a memory limit."""

import socket
import struct
import zipfile
import zlib
from io import BytesIO
from urllib.parse import urlsplit

import pytest
import xlsxwriter

from annotation.formats import records, source
from anpr_site.cli.management.commands.serve import MAX_REQUEST_BYTES
from recognition.engine import image
from recognition.register import spreadsheets, workbooks
from tests.support import photos, servers
from tests.support.servers import wait_until

MEMORY_LIMIT_BYTES = 2**30  # for each process
MEGABYTE = 2**20


def make_zip(files):
    with zipfile.ZipFile(data := BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def make_png_with_declared_size(width, height):
    small = photos.encode_image(photos.render_car().resize((8, 8)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + small[24:29]
    return small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]


def make_workbook(content, part="worksheets/sheet1", before=b"</sheetData>"):
    """Returns an XLSX file with the XML `content` inserted into `part`, by default after the header row."""
    with xlsxwriter.Workbook(file := BytesIO()) as book:
        book.add_worksheet().write_row(0, 0, ["Plate"])
    name = f"xl/{part}.xml"
    parts = {name: zipfile.ZipFile(file).read(name) for name in zipfile.ZipFile(file).namelist()}
    return make_zip(parts | {name: parts[name].replace(before, content + before)})


def make_shared_strings_workbook(content):
    return make_workbook(content, "sharedStrings", b"</sst>")


def make_zip_with_member_count(count):
    """Returns a zip whose central directory has `count` records."""
    single_member_zip = make_zip({"a": b""})
    start, end = single_member_zip.index(b"PK\1\2"), single_member_zip.index(b"PK\5\6")
    index = single_member_zip[start:end] * count
    return (
        single_member_zip[:start]
        + index
        + single_member_zip[end : end + 12]
        + struct.pack("<I", len(index))
        + single_member_zip[end + 16 :]
    )


@pytest.fixture(scope="module")
def memory_limited_site(tmp_path_factory):
    with servers.create_site(tmp_path_factory.mktemp("capped")) as site:
        site.command = ["prlimit", f"--data={MEMORY_LIMIT_BYTES}", *servers.ANPR_COMMAND]
        yield site.start_server().create_api_session("administrator")


PHOTO_ENDPOINT, REGISTER_ENDPOINT = ("photos/", "image"), ("register/import/", "file")
OVERSIZED_FILES = {
    "a large photo": (*PHOTO_ENDPOINT, lambda: photos.render_jpeg().ljust(image.MAX_PHOTO_BYTES + 1), "50.1 MB"),
    "many pixels": (*PHOTO_ENDPOINT, lambda: make_png_with_declared_size(60_000, 60_000), "limit is 120"),
    "a large register": (*REGISTER_ENDPOINT, lambda: b"Plate\n".ljust(spreadsheets.MAX_FILE_BYTES + 1), "20 MB"),
    "many rows": (*REGISTER_ENDPOINT, lambda: b"Plate\n" + b"1\n" * (9 * MEGABYTE), "200,000 rows"),
    "many columns": (*REGISTER_ENDPOINT, lambda: b"Plate" + b",ab" * (6 * MEGABYTE), "cells"),
    "a workbook zip bomb": (
        *REGISTER_ENDPOINT,
        lambda: make_workbook(b" " * workbooks.MAX_UNPACKED_BYTES),
        "200 MB",
    ),
    "a large row index": (
        *REGISTER_ENDPOINT,
        lambda: make_workbook(b'<row r="999999999"><c><v>1</v></c></row>'),
        "200,000 rows",
    ),
    "a wide row": (
        *REGISTER_ENDPOINT,
        lambda: make_workbook(b"<row>" + b"<c/>" * (20 * MEGABYTE) + b"</row>"),
        "cells",
    ),
    "a wide row with false row tags": (
        *REGISTER_ENDPOINT,
        lambda: make_workbook(b"<row>" + (b"<c/>" * 2**16 + b"<!--row -->") * 300 + b"</row>"),
        "cells",
    ),
    "many element names": (
        *REGISTER_ENDPOINT,
        lambda: make_workbook(b"".join(b"<a%d/>" % number for number in range(2000))),
        "cells",
    ),
    "many empty rows": (*REGISTER_ENDPOINT, lambda: make_workbook(b"<row/>" * (3 * MEGABYTE)), "too many rows"),
    "many merged cells": (
        *REGISTER_ENDPOINT,
        lambda: make_workbook(b'<mergeCell ref="A2:A3"/>' * MEGABYTE),
        "merged cells",
    ),
    "many texts": (
        *REGISTER_ENDPOINT,
        lambda: make_shared_strings_workbook(b"<si><t>ab</t></si>" * (2 * MEGABYTE)),
        "too much text",
    ),
    "a text of many runs": (
        *REGISTER_ENDPOINT,
        lambda: make_shared_strings_workbook(b"<si>" + b"<r/>" * (2 * MEGABYTE) + b"</si>"),
        "too much text",
    ),
    "many styles": (
        *REGISTER_ENDPOINT,
        lambda: make_workbook(b"<font/>" * (2 * MEGABYTE), "styles", b"</fonts>"),
        "too many styles",
    ),
    "many parts": (*REGISTER_ENDPOINT, lambda: make_zip_with_member_count(300_000), "10,000 parts"),
}


@pytest.mark.parametrize("case", OVERSIZED_FILES)
def test_oversized_file_is_rejected(memory_limited_site, case):
    path, field, make_content, expected_error = OVERSIZED_FILES[case]
    response = memory_limited_site.api.post(
        f"{memory_limited_site.url}/api/v1/{path}", files={field: ("file", make_content())}, timeout=60
    )
    assert (response.status_code, expected_error in response.text) == (400, True), response.text[:300]


OVERSIZED_DATASETS = {
    "zip bomb": (lambda: {"b.txt": bytes(source.MAX_DATASET_LABEL_BYTES + MEGABYTE)}, "100 times its size"),
    "many values": (lambda: {"b.json": b"[" + b"{}," * (20 * MEGABYTE) + b"0]"}, f"{records.MAX_JSON_VALUES:,} values"),
    "many lines": (lambda: {"truth.jsonl": b"1\n" * (30 * MEGABYTE)}, "400,000 lines"),
    "a large label file": (lambda: {"a.txt": bytes(source.MAX_PHOTO_LABEL_BYTES + 1)}, "2 MB"),
    "many boxes": (lambda: {"a.txt": "0 0.5 0.5 0.1 0.1\n" * (records.MAX_BOXES_PER_PHOTO + 1)}, "500 boxes"),
}


def import_dataset(site, content):
    """Imports the zip `content`, and returns the transfer's JSON text once its job has finished."""
    transfers = f"{site.url}/api/v1/transfers/"
    pk = site.api.post(f"{transfers}import/", {"dataset": "Large"}, files={"file": ("set.zip", content)}).json()["id"]
    wait_until(lambda: site.api.get(f"{transfers}{pk}/").json()["job"]["state"] in {"done", "failed"})
    return site.api.get(f"{transfers}{pk}/").text


@pytest.mark.parametrize("case", OVERSIZED_DATASETS)
def test_oversized_dataset_is_rejected(memory_limited_site, case):
    make_content, expected_error = OVERSIZED_DATASETS[case]
    assert expected_error in import_dataset(
        memory_limited_site, make_zip({"a.jpg": photos.render_jpeg(), **make_content()})
    )


def test_zip_member_limit_applies_before_parsing(memory_limited_site):
    assert "200,000 files" in import_dataset(memory_limited_site, make_zip_with_member_count(2_000_000))


def test_oversized_content_length_is_rejected_before_body(memory_limited_site):
    with socket.create_connection(("127.0.0.1", urlsplit(memory_limited_site.url).port)) as connection:
        connection.sendall(
            b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (MAX_REQUEST_BYTES + 1)
        )
        assert b" 413 " in connection.recv(100)


def test_oversized_json_body_is_rejected(memory_limited_site):
    assert (
        memory_limited_site.api.post(
            f"{memory_limited_site.url}/api/v1/lists/", json={"name": "a" * 17 * MEGABYTE}
        ).status_code
        == 413
    )


def test_site_reads_photos_without_memory_errors_after_rejections(memory_limited_site):
    assert (
        memory_limited_site.wait_for_result(memory_limited_site.upload_photo(photos.render_jpeg()))["status"] == "done"
    )
    log = (memory_limited_site.directory / "0.log").read_text()
    assert "MemoryError" not in log
    assert "Starting another" not in log
