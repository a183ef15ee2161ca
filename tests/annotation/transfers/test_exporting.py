import json
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from django.core.management import CommandError
from PIL import Image

from annotation.formats.catalog import WRITERS
from annotation.models import Annotation
from annotation.transfers.format_names import FORMAT_LABELS
from recognition.datasets import labelled_photos
from recognition.models import Photo
from tests.support import photos
from tests.support.datasets import get_stored_boxes, make_jpeg, make_truth_jsonl, make_voc_xml

PLATE_BOX = 20, 40, 60, 60


def make_marker_image():
    """Returns a black image in which PLATE_BOX is white."""
    image = Image.new("RGB", (200, 100))
    image.paste("white", PLATE_BOX)
    return image


def find_marker_box(image):
    return image.convert("L").point(lambda level: 255 * (level > 127)).getbbox()


def make_numbered_dataset(folder, texts, first_index=0):
    names = {f"{index}.jpg": text for index, text in enumerate(texts, first_index)}
    rows = [{"file": name, "plates": [{"box": PLATE_BOX, "text": text}]} for name, text in names.items()]
    return folder({name: make_jpeg(int(name[:-4])) for name in names} | {"truth.jsonl": make_truth_jsonl(*rows)})


def test_darknet_and_voc_exports_match_thesis_figure_11(run_anpr, make_directory, tmp_path):
    xml = make_voc_xml(
        ("Plate", 305, 515, 469, 605), ("Vehicle", 48, 198, 675, 797), size=(720, 960), name="NP1008.jpg"
    )
    run_anpr("import", make_directory({"NP1008.jpg": make_jpeg(size=(720, 960)), "NP1008.xml": xml}), "--verified")
    run_anpr("export", tmp_path / "darknet", "--format", "darknet")
    rows = np.loadtxt(tmp_path / "darknet/obj/NP1008.txt")
    expected = np.array([[0, 0.537500, 0.583333, 0.229167, 0.094792], [1, 0.502778, 0.518750, 0.872222, 0.625000]])
    assert (rows[:, [0, 3, 4]] == expected[:, [0, 3, 4]]).all()
    assert (abs(rows - expected)[:, 1:3] * [720, 960]).round(2).max() <= 1
    assert (tmp_path / "darknet/obj.names").read_text() == "plate\nvehicle\n"
    assert (tmp_path / "darknet/train.txt").read_text() == "obj/NP1008.jpg\n"
    run_anpr("export", tmp_path / "voc", "--format", "voc")
    edges = ElementTree.parse(tmp_path / "voc/Annotations/NP1008.xml").findall("object/bndbox/*")
    assert [int(edge.text) for edge in edges] == [305, 515, 469, 605, 48, 198, 675, 797]


def test_plate_class_index_is_0_for_any_import_order(run_anpr, make_directory, tmp_path):
    files = {"a.jpg": make_jpeg(), "classes.txt": "car\nplate", "a.txt": "0 .5 .5 1 1\n1 .2 .5 .2 .2"}
    run_anpr("import", make_directory(files), "--verified")
    run_anpr("export", tmp_path / "out")
    assert yaml.safe_load((tmp_path / "out/data.yaml").read_text())["names"] == {0: "plate", 1: "vehicle"}
    assert np.loadtxt(tmp_path / "out/labels/train/a.txt").tolist() == [[1, 0.5, 0.5, 1, 1], [0, 0.2, 0.5, 0.2, 0.2]]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_export_applies_exif_orientation_to_image_and_box(run_anpr, make_directory, tmp_path, orientation):
    files = {
        "a.jpg": photos.encode_with_orientation(make_marker_image(), orientation),
        "a.xml": make_voc_xml(("plate", 21, 41, 60, 60)),
    }
    run_anpr("import", make_directory(files), "--verified")
    run_anpr("export", tmp_path / "out", "--format", "truth")
    image, [photo] = Image.open(tmp_path / "out/a.jpg"), labelled_photos.load_labelled_photos([tmp_path / "out"])
    assert (image.size, image.getexif().get(274, 1)) == ((200, 100), 1)
    assert (
        find_marker_box(image)
        == find_marker_box(Image.fromarray(photo.load_pixels()))
        == photo.plates[0].box
        == PLATE_BOX
    )
    assert photo.vehicles is None
    assert "Photos added: 0" in run_anpr("import", tmp_path / "out", "--verified")


@pytest.mark.parametrize("orientation", range(5, 9))
def test_import_transposes_boxes_that_ignore_exif_orientation(run_anpr, make_directory, orientation):
    path = make_directory({"a.jpg": photos.encode_with_orientation(make_marker_image(), orientation)})
    x0, y0, x1, y1 = find_marker_box(Image.open(path / "a.jpg"))
    (path / "a.xml").write_text(make_voc_xml(("plate", x0 + 1, y0 + 1, x1, y1), size=(100, 200)))
    assert "turned upright" in run_anpr("import", path)
    assert get_stored_boxes() == {"a.jpg": [("plate", *PLATE_BOX, "")]}


def test_heic_is_exported_as_upright_jpeg(run_anpr, make_directory, tmp_path):
    heic = (photos.REPOSITORY_ROOT / "tests/recognition/engine/rendered-portrait.heic").read_bytes()
    run_anpr("import", make_directory({"a.HEIC": heic, "a.txt": "0 .5 .5 .5 .5", "classes.txt": "plate"}), "--verified")
    run_anpr("export", tmp_path / "out", "--format", "coco")
    image = Image.open(tmp_path / "out/images/a.jpg")
    [listed] = json.loads((tmp_path / "out/annotations/instances_train.json").read_text())["images"]
    assert (image.format, image.size) == ("JPEG", (listed["width"], listed["height"]))
    assert image.size == Photo.objects.values_list("width", "height").get()


@pytest.mark.parametrize(("suffix", "missing_byte_count"), [("bmp", 0), ("avif", 0), ("jpeg", 2)])
def test_non_portable_image_is_exported_as_complete_jpeg(
    run_anpr, make_directory, tmp_path, suffix, missing_byte_count
):
    data = photos.encode_image(make_marker_image(), suffix.upper())[: -missing_byte_count or None]
    run_anpr(
        "import", make_directory({f"a.{suffix}": data, "a.txt": "0 .5 .5 .5 .5", "classes.txt": "plate"}), "--verified"
    )
    run_anpr("export", tmp_path / "out", "--format", "coco")
    with Image.open(tmp_path / "out/images/a.jpg") as image:
        image.load()
        assert (image.format, image.size) == ("JPEG", make_marker_image().size)


def test_crop_export_round_trips_box_and_text(run_anpr, make_directory, tmp_path):
    row = {"file": "a.png", "plates": [{"box": PLATE_BOX, "text": "BP1/A1234"}, {"box": [100, 0, 120, 9]}]}
    run_anpr(
        "import",
        make_directory(
            {"a.png": photos.encode_image(make_marker_image(), "PNG"), "truth.jsonl": make_truth_jsonl(row)}
        ),
        "--verified",
    )
    run_anpr("export", tmp_path / "out", "--format", "crops")
    [crop] = labelled_photos.load_labelled_photos([tmp_path / "out"])
    assert find_marker_box(Image.open(crop.path)) == crop.plates[0].box
    run_anpr("import", tmp_path / "out")
    assert get_stored_boxes()["a-1.jpg"] == [("plate", *crop.plates[0].box, "BP1/A1234")]


@pytest.mark.parametrize("format_name", ["yolo", "darknet", "voc", "coco", "truth"])
def test_export_round_trips_attributes_and_boxed_classes(run_anpr, make_directory, tmp_path, format_name):
    rows = (
        {"file": "a.jpg", "plates": [{"box": PLATE_BOX, "text": "BP1/A1"}]},
        {"file": "b.jpg", "plates": [], "vehicles": [{"box": PLATE_BOX, "type": "bus", "colour": "red"}]},
    )
    run_anpr(
        "import",
        make_directory({"a.jpg": make_jpeg(1), "b.jpg": make_jpeg(2), "truth.jsonl": make_truth_jsonl(*rows)}),
        "--verified",
    )
    before = get_stored_boxes()
    run_anpr("export", tmp_path / "out.zip", "--format", format_name)
    Photo.objects.all().delete()
    assert "Skipped" not in run_anpr("import", tmp_path / "out.zip", "--verified")
    assert get_stored_boxes() == before
    assert Annotation.objects.get(photo__name="b.jpg").box_labels[0][3:] == ("bus", "red")
    assert dict(Annotation.objects.values_list("photo__name", "boxed")) == {
        "a.jpg": ["plate"],
        "b.jpg": ["plate", "vehicle"],
    }


def test_small_exports_suit_other_trainers_and_overwriting_keeps_texts(run_anpr, make_directory, tmp_path):
    for count, expected_directory in [(1, "images/train"), (2, "images/val")]:
        run_anpr("import", make_numbered_dataset(make_directory, ["A1", "A2"][:count]), "--verified")
        run_anpr("export", output := tmp_path / str(count))
        assert yaml.safe_load((output / "data.yaml").read_text())["val"] == expected_directory
        assert [path.name for path in (output / expected_directory).iterdir()] == [f"{count - 1}.jpg"]
    (output / "anpr.jsonl").unlink()
    (output / "labels/val/1.txt").write_text("0 .21 .5 .2 .2")
    run_anpr("import", output, "--verified", "--replace")
    assert get_stored_boxes()["1.jpg"] == [("plate", 22, 40, 62, 60, "A2")]
    run_anpr("export", tmp_path / "coco", "--format", "coco")
    coco = json.loads((tmp_path / "coco/annotations/instances_train.json").read_text())
    assert ([row["id"] for row in coco["categories"]], coco["annotations"][0]["category_id"]) == ([1, 2], 1)


def test_split_ratio_is_one_fifth_and_stable_per_plate(run_anpr, make_directory):
    run_anpr("import", make_numbered_dataset(make_directory, [f"BO{index}" for index in range(10)]), "--verified")
    splits = list(Annotation.objects.order_by("pk").values_list("side", flat=True))
    assert splits.count("test") == 2
    run_anpr(
        "import",
        make_numbered_dataset(make_directory, [f"B0/{index}" for index in range(10)][::-1], first_index=10),
        "--verified",
    )
    run_anpr(
        "import",
        make_numbered_dataset(make_directory, [f"NEW{index}" for index in range(10)]),
        "--verified",
        "--replace",
    )
    later = dict(Annotation.objects.values_list("photo__name", "side"))
    names = sorted(f"{index}.jpg" for index in range(10))
    assert [later[name] for name in names] == splits == [later[f"{19 - index}.jpg"] for index in range(10)]


def test_export_includes_only_verified_photos_of_dataset(run_anpr, make_directory, tmp_path):
    run_anpr("import", make_numbered_dataset(make_directory, ["A1"]), "--dataset", "Gate")
    with pytest.raises(CommandError, match="No photo is verified"):
        run_anpr("export", tmp_path / "out")
    run_anpr("import", make_numbered_dataset(make_directory, ["A2"], first_index=1), "--dataset", "gate", "--verified")
    run_anpr("import", make_numbered_dataset(make_directory, ["A3"], first_index=2), "--verified")
    assert "not verified: 1" in run_anpr("export", tmp_path / "out", "--dataset", "GATE")
    assert [path.name for path in (tmp_path / "out").rglob("*.jpg")] == ["1.jpg"]
    for arguments, reason in {(): "already exists", ("--dataset", "other"): "The datasets are"}.items():
        with pytest.raises(CommandError, match=reason):
            run_anpr("export", tmp_path / "out", *arguments)


def test_exported_file_names_are_sanitised_and_unique(run_anpr, make_directory, tmp_path):
    run_anpr("import", make_numbered_dataset(make_directory, ["A1"] * 4), "--verified")
    for photo, name in zip(
        Photo.objects.order_by("pk"), ["../<a> b.jpg", "A_B.png", "classes.jpg", "..."], strict=True
    ):
        Photo.objects.filter(pk=photo.pk).update(name=name)
    run_anpr("export", tmp_path / "out", "--format", "darknet")
    names = [path.stem.lower() for path in (tmp_path / "out/obj").glob("*.jpg")]
    assert len(set(names)) == 4
    assert {"a_b", "photo"} < set(names)
    assert "classes" not in names


def test_every_writer_has_format_label():
    assert FORMAT_LABELS.keys() == WRITERS.keys()
