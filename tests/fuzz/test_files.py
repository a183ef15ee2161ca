"""Corrupt files are parsed or rejected with a message. They raise no other exception and yield only storable values."""

import zipfile
from contextlib import suppress
from io import BytesIO

import openpyxl
import pytest
from django.core.exceptions import ValidationError
from PIL import Image

from annotation.formats import box_conversion, catalog, manifest, source, target
from annotation.formats.records import CLASSES, PLATE, TRAIN, VEHICLE, BoxLabel, DatasetError, ExportSample
from recognition.engine.geometry import Box
from recognition.engine.image import InvalidPhotoError, Picture
from recognition.register import importing
from tests.support import photos
from tests.support.mutations import generate_mutations

REGISTER_ROWS = [
    ["Plate", "Owner", "Category", "Valid from", "Valid until"],
    ["BP-1-A1234", "Depot", "Car", "25/01/2026", "3 Feb 2027"],
    ["BT2B0001", "Hotel", "Taxi", "2026-01-02", "46400"],
]
PHOTO_FRAME = Box(0, 0, 64, 48)
BOX_LABELS = [BoxLabel(PLATE, Box(20, 30, 40, 36), "BP1/A1234"), BoxLabel(VEHICLE, Box(2, 2, 60, 44))]


def make_zip(files):
    with zipfile.ZipFile(data := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def read_zip(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist() if not name.endswith("/")}


def try_import_register(content):
    with suppress(ValidationError):
        plan = importing.build_import_plan(content)
        importing.apply_import_plan(plan)
        return True
    return False


def test_mutated_csv_register_is_imported_or_rejected(db):
    valid = "\n".join(map(",".join, REGISTER_ROWS))
    contents = [
        *(text.encode() for text in generate_mutations(valid, 200)),
        *generate_mutations(valid.encode("utf-16"), 50),
    ]
    assert {*map(try_import_register, contents)} == {True, False}


def test_mutated_excel_register_is_imported_or_rejected(db):
    workbook, sheet = openpyxl.Workbook(), "xl/worksheets/sheet1.xml"
    for row in REGISTER_ROWS:
        workbook.active.append(row)
    workbook.active.merge_cells("B2:B3")
    workbook.save(file := BytesIO())
    parts = read_zip(file)
    contents = [
        *(make_zip(parts | {sheet: xml}) for xml in generate_mutations(parts[sheet], 60)),
        *generate_mutations(make_zip(parts), 20),
    ]
    assert {*map(try_import_register, contents)} == {True, False}


def export_sample_files(format_name, directory):
    with target.create_target(directory / "sound.zip") as out:
        catalog.WRITERS[format_name](
            [ExportSample("a.jpg", b"pixels", (64, 48), BOX_LABELS, TRAIN, frozenset(CLASSES))], out
        )
    manifest_line = manifest.format_entry(
        "a.jpg", "0" * 64, manifest.ManifestEntry("1" * 64, frozenset(CLASSES), BOX_LABELS)
    )
    return read_zip(directory / "sound.zip") | {manifest.MANIFEST_FILE: manifest_line}


def has_labels(path, content):
    path.write_bytes(content)
    with suppress(DatasetError), source.open_source(path) as files:
        assert all(entry.original_sha256.isprintable() for entry in manifest.read_entries(files).values())
        labels = catalog.find_labels(files)[0]
        for parsed in labels.values():
            with files.record_errors(parsed.label_file):
                for box in filter(None, box_conversion.convert_boxes(parsed, b"", PHOTO_FRAME)[0]):
                    assert box.area and box.intersect_box(PHOTO_FRAME) == box
        return bool(labels)
    return False


@pytest.mark.shared
@pytest.mark.parametrize(
    "pattern",
    [
        "createml/*.json",
        "cvat-xml/*.xml",
        "label-studio/*.json",
        "labelme/suv.json",
        "via/*.json",
        "yolo-pose/labels/val/*",
    ],
)
def test_mutated_files_of_other_tools_are_parsed_or_rejected(pattern, tmp_path):
    [path] = (photos.SHARED_DIRECTORY / "data/cases/files/labels").glob(pattern)
    corrupted = (make_zip({"suv.jpg": b"pixels", path.name: text}) for text in generate_mutations(path.read_text(), 60))
    assert {has_labels(tmp_path / "damaged.zip", content) for content in corrupted} == {True, False}


@pytest.mark.parametrize("format_name", ["yolo", "darknet", "voc", "coco", "truth"])
def test_mutated_label_files_are_parsed_or_rejected(format_name, tmp_path):
    files = export_sample_files(format_name, tmp_path)
    corrupted = (make_zip(files | {name: text}) for name in files for text in generate_mutations(files[name], 60))
    assert {has_labels(tmp_path / "damaged.zip", content) for content in corrupted} == {True, False}


def test_mutated_dataset_zip_is_parsed_or_rejected(tmp_path):
    valid = make_zip(export_sample_files("coco", tmp_path))
    tail_mutants = (
        content[::-1] for content in generate_mutations(valid[::-1], 200)
    )  # a zip's directory is at its end
    assert {
        has_labels(tmp_path / "damaged.zip", content) for content in [*generate_mutations(valid, 100), *tail_mutants]
    } == {True, False}


def make_small_photo(format_name):
    if format_name == "HEIC":
        return (photos.REPOSITORY_ROOT / "tests/recognition/engine/rendered-portrait.heic").read_bytes()
    with Image.open(BytesIO(photos.render_timestamped_jpeg("2026:01:02 03:04:05", "+06:00"))) as dated:
        exif = dated.getexif()
        exif[274] = 6  # EXIF orientation: rotated by 90 degrees
        return photos.encode_image(dated.resize((64, 48)), format_name, exif=exif.tobytes())


def try_decode_photo(data):
    try:
        picture = Picture(data)
        picture.read_capture_time()
        picture.check_integrity()
        return picture.encode_jpeg(picture.frame, 32, 80).startswith(b"\xff\xd8")
    except InvalidPhotoError:
        return False


@pytest.mark.parametrize(
    ("format_name", "count"),
    [("JPEG", 200), ("PNG", 200), ("WEBP", 200), ("TIFF", 200), ("HEIC", 30), ("AVIF", 30), ("BMP", 100)],
)
def test_mutated_photo_is_decoded_or_rejected(format_name, count):
    valid = make_small_photo(format_name)
    assert {*map(try_decode_photo, [valid, *generate_mutations(valid, count)])} == {True, False}
