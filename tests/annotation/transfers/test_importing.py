import json
import zipfile

import pytest
from django.core.management import CommandError

from annotation.formats import catalog, source
from annotation.models import Annotation, Dataset, Version
from recognition.models import Job, Photo
from tests.support import clips, photos
from tests.support.datasets import get_stored_boxes, make_jpeg, make_truth_jsonl, make_voc_xml

SHAPE_CLASS_MAPPING = ["bird=vehicle", "crack=vehicle", "Strawberry=PLATE"]
SHAPE_CLASS_MAPPING += [f"{name}=plate" for name in ("rectangle", "triangle", "circle", "ellipse", "line")]
EXPECTED_PLATE_BOXES = {"a.jpg": [("plate", 20, 40, 60, 60, "")]}


def make_label_studio_json(*urls, value=None, extra_results=()):
    value = value or {"x": 10, "y": 40, "width": 20, "height": 20}
    result = {"id": "r", "original_width": 200, "original_height": 100, "value": value | {"rectanglelabels": ["plate"]}}
    annotations = [{"result": [], "was_cancelled": True}, {"result": [result, *extra_results]}]
    return json.dumps([{"data": {"image": url}, "annotations": annotations} for url in urls])


def import_sample(anpr, name, mapping):
    return anpr(
        "import", photos.SHARED_DIRECTORY / "data/formats" / name, "--verified", *(f"--map={pair}" for pair in mapping)
    )


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "mapping", "count", "boxes"),
    [
        ("cvat-coco", SHAPE_CLASS_MAPPING, 4, 23),
        ("cvat-voc", SHAPE_CLASS_MAPPING, 4, 18),
        ("cvat-yolo", SHAPE_CLASS_MAPPING, 4, 18),
        ("labelimg-voc", SHAPE_CLASS_MAPPING, 4, 25),
        ("labelimg-yolo", SHAPE_CLASS_MAPPING, 4, 25),
        ("rectlabel", ["S5=plate", "S4=plate", "S7=plate"], 3, 3),
        ("roboflow-yolo", [], 3, 10),
    ],
)
def test_third_party_dataset_import_is_idempotent(run_anpr, name, mapping, count, boxes):
    first = import_sample(run_anpr, name, mapping)
    assert f"Verified: {count}. Boxes: {boxes}." in first
    assert "Unknown" not in first
    assert "Skipped" not in first
    assert f"Photos added: 0. Already here: {count}." in import_sample(run_anpr, name, mapping)
    assert (Photo.objects.count(), Version.objects.count(), Dataset.objects.get().name) == (count, count, name)


@pytest.mark.shared
def test_cvat_formats_yield_identical_boxes(run_anpr):
    results = []
    for name in ("cvat-coco", "cvat-voc", "cvat-yolo"):
        import_sample(run_anpr, name, SHAPE_CLASS_MAPPING)
        results.append(sorted(get_stored_boxes()["strawberry.jpg"]))
        Photo.objects.all().delete()
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "1 0.2 0.5 0.2 0.2\n", "classes.txt": "vehicle\nplate\n"},
        {"a.TXT": "\ufeff\r\n1\t0,2\t0,5\t0,2\t0,2\r\n\r\n", "obj.names": "\ufeffCar\r\nLicense Plate\r\n\r\n"},
        {"labels/a.txt": "3,0.2,0.5,0.2,0.2,0.93", "data.yaml": "names: {3: PLATE}"},
        {"a.txt": "0 0.1 0.4 0.3 0.4 0.3 0.6 0.15 0.5", "data.yml": "names: [number_plate]"},
        {"a.xml": make_voc_xml(("Plate", 21, 41, 60, 60), name="C:\\old\\name.jpg")},
        {"xml/other.xml": make_voc_xml(("plate", 60, 60, 21, 41), size=None, name="C:\\old\\A.JPG")},
        {"a.xml": make_voc_xml(("plate", 20.2, 39.8, "60,4", 60), size=(0, 0)).encode("utf-16")},
        {"a.xml": make_voc_xml(("plate", 41, 81, 120, 120), size=(400, 200))},
        {
            "a.xml": "<annotation><object><name>plate</name><polygon><x1>21</x1><y1>41</y1><x2>60</x2><y2>45</y2>"
            "<x3>30</x3><y3>60</y3></polygon></object></annotation>"
        },
        {
            "coco.json": json.dumps(
                {
                    "images": [{"id": "7", "file_name": "elsewhere/a.jpg"}],
                    "categories": [{"id": 9, "name": "plate"}],
                    "annotations": [{"image_id": 7, "category_id": 9, "segmentation": [[20, 40, 60, 41, 30, 60]]}],
                }
            )
        },
        {"a.txt": "0 .2 .5 .2 .2 .1 .4 2 .3 .4 2 .3 .6 1 0 0 0", "classes.txt": "plate"},
        {
            "a.txt": "0 .2 .5 .2 .2 .1 .4 .3 .6",
            "data.yaml": "names: [plate]\nkpt_shape: [2, 2]",
            "classes.txt": "plate",
        },
        {"a.txt": "0 .1 .4 .3 .4 .3 .6 .1 .6", "classes.txt": "plate"},
        {"%61.txt": "0 .2 .5 .2 .2", "classes.txt": "plate"},
        {"a.json": '{"imagePath": "..\\\\old.jpg", "shapes": [{"label": "plate", "points": [[60, 60], [20, 40]]}]}'},
        {
            "b.json": '[{"imagefilename": "a.jpg", "annotation": [{"label": "plate", "coordinates": {"x": 40, "y": 50, '
            '"width": 40, "height": 20}}]}]'
        },
        {
            "b.json": '{"_via_settings": {}, "_via_img_metadata": {"a.jpg9": {"filename": "a.jpg", "regions": {"0": {'
            '"shape_attributes": {"name": "ellipse", "cx": 40, "cy": 50, "rx": 10, "ry": 20, "theta": 1.571}, '
            '"region_attributes": {"thing": {"plate": true, "car": false}}}}}}}'
        },
        {
            "b.json": make_label_studio_json(
                "a.jpg", value={"x": 30, "y": 40, "width": 10, "height": 40, "rotation": 90}
            )
        },
        {
            "b.json": '[{"image": "/data/upload/1/0123abcd-a.jpg", "annotation_id": 1, "label": [{"x": 10, "y": 40, '
            '"width": 20, "height": 20, "original_width": 200, "rectanglelabels": ["plate"]}]}]'
        },
        {
            "b.xml": '<annotations><image name="a.jpg" subset="Train" width="200" height="100"><tag label="night"/>'
            '<polygon label="plate" points="20,40;60,45;30,60"/></image></annotations>'
        },
        {
            "a.xml": "<annotation><imagesize/><object><name>plate</name><polygon><pt><x>20</x><y>40</y></pt>"
            "<pt><x>60</x><y>60</y></pt></polygon></object><object><deleted>1</deleted></object></annotation>"
        },
        {"truth.jsonl": '\ufeff{"File": "a.jpg", "Plates": [{"box": [20.2, 40, "60", 60]}]}\r\n\r\n'},
    ],
)
def test_format_variants_yield_identical_box(run_anpr, make_directory, files):
    assert "Skipped" not in run_anpr("import", make_directory({"a.jpg": make_jpeg(), "__MACOSX/._a.jpg": "x", **files}))
    assert get_stored_boxes() == EXPECTED_PLATE_BOXES
    assert Annotation.objects.values_list("state", "boxed").get() == ("draft", ["plate"])


def test_labels_with_boxes_outrank_an_empty_file(run_anpr, make_directory):
    files = {"a.jpg": make_jpeg(), "a.txt": "0 .2 .5 .2 .2", "classes.txt": "plate", "a.xml": make_voc_xml()}
    assert "a.xml: a.jpg already has labels from a.txt" in run_anpr("import", make_directory(files))
    assert get_stored_boxes() == EXPECTED_PLATE_BOXES


def test_rotated_box_is_enclosed_and_crowd_is_unmapped(run_anpr, make_directory):
    rows = [
        {"image_id": 1, "category_id": 1, "bbox": [30, 30, 20, 40], "attributes": {"rotation": 90.0}},
        {"image_id": 1, "category_id": 2, "bbox": [0, 0, 200, 40], "iscrowd": 1},
    ]
    names = [{"id": 1, "name": "plate"}, {"id": 2, "name": "car"}]
    coco = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": names, "annotations": rows}
    assert "Unknown class “car crowd”" in run_anpr(
        "import", make_directory({"a.jpg": make_jpeg(), "a.json": json.dumps(coco)})
    )
    assert get_stored_boxes() == EXPECTED_PLATE_BOXES


def test_invalid_plate_text_is_reported_and_box_is_imported(run_anpr, make_directory):
    row = {"file": "a.jpg", "plates": [{"box": [20, 40, 60, 60], "text": "京A12345"}]}
    assert "The text '京A12345' is not" in run_anpr(
        "import", make_directory({"a.jpg": make_jpeg(), "truth.jsonl": make_truth_jsonl(row)})
    )
    assert get_stored_boxes() == EXPECTED_PLATE_BOXES


def test_boxes_are_clamped_and_dropped_box_prevents_verification(run_anpr, make_directory):
    files = {"a.jpg": make_jpeg(), "a.xml": make_voc_xml(("car", -5, 0, 900, 101), ("plate", 300, 10, 320, 20))}
    assert "A box is empty or outside a.jpg" in run_anpr("import", make_directory(files), "--verified")
    assert get_stored_boxes() == {"a.jpg": [("vehicle", 0, 0, 200, 100, "")]}
    assert not Annotation.objects.filter_verified()


def test_unknown_classes_are_reported_and_mappable(run_anpr, make_directory):
    path = make_directory(
        {"a.jpg": make_jpeg(), "a.xml": make_voc_xml(("kennzeichen", 21, 41, 60, 60), *[("dog", 1, 1, 9, 9)] * 2)}
    )
    output = run_anpr("import", path, "--verified")
    assert "Unknown class “kennzeichen”: 1" in output
    assert "Unknown class “dog”: 2" in output
    assert get_stored_boxes() == {}
    run_anpr("import", path, "--verified", "--map", "KENNZEICHEN=plate", "--map", "dog=ignore")
    assert get_stored_boxes() == EXPECTED_PLATE_BOXES
    with pytest.raises(CommandError, match="Choose from plate, vehicle, ignore"):
        run_anpr("import", path, "--map", "dog=cat")


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ({"a.txt": "0 0.5 0.5 0.1 0.1\n0 0.5 nan 0.1 0.1"}, "a.txt: Line 2: 'nan' is not a coordinate"),
        ({"a.txt": "0 .2 .5 .2 .2 .1 .4 .3 .6", "data.yaml": "names: [plate]"}, "could be an outline, or a box"),
        ({"a.txt": "0 .5 .5 .8 .8 .4 .6 .5 .7", "classes.txt": "plate"}, "could be an outline, or a box"),
        ({"a.txt": "0 .2 .5 .2 .2 .93 1", "classes.txt": "plate"}, "could be an outline, or a box"),
        ({"a.txt": "0 .1 .4 .3 .4 .3 .6", "data.yaml": "names: [plate]\nkpt_shape: [4, 3]"}, "requires 16 numbers"),
        (
            {"b.json": make_label_studio_json("0123abcd-a.jpg", "4567abcd-a.jpg")},
            "Several photos were uploaded as a.jpg",
        ),
        ({"a.txt": "0 50 50 10 10"}, "from 0 to 1"),
        ({"a.txt": "0 0.5 0.5 0.1 0.1"}, "Unknown class “0”"),
        ({"a.txt": "0 0.5 0.5 0.1 0.1", "classes.txt": "plate", "obj.names": "car"}, "number the classes differently"),
        ({"a.txt": "0 0.5 0.5 0.1 0.1", "a.png": make_jpeg(1)}, "It could be for a.jpg or a.png"),
        ({"a.xml": "<annotation><object>"}, "a.xml: The file is not valid XML"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>'}, "declares entities"),
        ({"a.xml": make_voc_xml(("plate", 1, 1, 9, 9), size=(300, 300))}, "The labels are for 300 x 300 pixels"),
        ({"a.xml": make_voc_xml(("p" * 201, 1, 1, 9, 9))}, "a.xml: A box's class or text is longer than 200"),
        ({"a.txt": "0 0.5 0.5 0.1 0.1", "classes.txt": "p" * 201}, "a.txt: A box's class or text is longer"),
        ({"a.xml": " " * (source.MAX_PHOTO_LABEL_BYTES + 1)}, "the limit is 2 MB"),
        ({"b.xml": make_voc_xml(name="b.jpg")}, "b.xml: Its photo, b.jpg, is not among the files"),
        ({"truth.jsonl": make_truth_jsonl({"file": "../../b.jpg", "plates": []})}, "line 1: Its photo"),
        ({"notes.pdf": "words"}, "notes.pdf: It is not a photo"),
        ({"b.jpg": make_jpeg(1)[:400]}, "b.jpg: The file is cut short"),
    ],
)
def test_invalid_labels_are_reported_and_photo_is_imported(run_anpr, make_directory, files, expected_message):
    valid_files = {"z/z.jpg": make_jpeg(9), "z/z.xml": make_voc_xml()}
    assert expected_message in run_anpr(
        "import", make_directory({"a.jpg": make_jpeg(), **valid_files, **files}), "--verified"
    )
    assert Photo.objects.filter(name="a.jpg", purpose="training").exists()
    assert "a.jpg" not in get_stored_boxes()


@pytest.mark.parametrize(
    "files", [{"a.json": '{"boxes": []}'}, {"boxes.csv": "a.jpg,1,2"}, {"labels/b.txt": "0 1 1 1 1"}]
)
def test_import_fails_if_no_label_file_is_understood(run_anpr, make_directory, files):
    with pytest.raises(CommandError, match=f"No label file was understood.* {next(iter(files))}: It is in no"):
        run_anpr("import", make_directory({"a.jpg": make_jpeg(), **files}))
    assert (Photo.objects.count(), Dataset.objects.count()) == (0, 0)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["createml", "cvat-xml", "label-studio", "labelme", "via", "yolo-pose"])
def test_label_samples_import_to_the_pixel(run_anpr, name):
    directory = photos.SHARED_DIRECTORY / "data/cases/files/labels"
    assert "Skipped" not in run_anpr("import", directory / name, "--verified")
    rows = map(json.loads, (directory / "truth.jsonl").read_text().splitlines())
    assert get_stored_boxes() == {row["file"]: [("plate", *row["plates"][0]["box"], "")] for row in rows}


@pytest.mark.parametrize(
    "url",
    [
        "/data/upload/1/3f9a1c7e-my_car_1.jpg",
        "/data/local-files/?d=x%5Cmy%20car%20%281%29.jpg",
        "s3://b/my%20car%20(1).jpg",
    ],
)
def test_label_studio_names_and_texts(run_anpr, make_directory, url):
    labels = make_label_studio_json(url, extra_results=[{"id": "r", "value": {"text": ["bp-1", "a1234"]}}])
    run_anpr("import", make_directory({"my car (1).jpg": make_jpeg(), "export.json": labels}))
    assert get_stored_boxes() == {"my car (1).jpg": [("plate", 20, 40, 60, 60, "BP1/A1234")]}


def test_video_is_imported_as_its_distinct_frames(run_anpr, tmp_path):
    idle_frames, passage_frames = list(clips.repeat_frame(seconds=1)), list(clips.render_passage("BP-1-A1234", 1.2))
    path = clips.write_clip(tmp_path / "gate.mp4", [*idle_frames, *passage_frames, *idle_frames])
    run_anpr("import", path)
    names = list(Dataset.objects.get(name="gate").photos.values_list("name", flat=True))
    assert (min(names), 3 <= len(names) <= 5) == ("gate-00000.0s.jpg", True)
    archive = write_zip(tmp_path / "clips.zip", {"a/gate.mp4": path.read_bytes(), "b.mov": b"damaged"})
    assert "b.mov: The file is damaged" in (output := run_anpr("import", archive))
    assert f"Photos added: 0. Already here: {len(names)}." in output


def test_same_file_name_resolves_by_directory(run_anpr, make_directory):
    files = {"data.yaml": "names: [plate]", "images/train/a.jpg": make_jpeg(1), "images/val/a.jpg": make_jpeg(2)}
    labels = {"labels/train/a.txt": "0 0.2 0.5 0.2 0.2", "labels/val/a.txt": "", "labels/test/a.txt": "0 .5 .5 1 1"}
    assert "labels/test/a.txt: Its photo" in run_anpr("import", make_directory(files | labels))
    assert [len(item.box_labels) for item in Annotation.objects.order_by("pk")] == [1, 0]


def test_reimport_merges_labels_without_data_loss(run_anpr, make_directory):
    plates = make_truth_jsonl({"file": "a.jpg", "plates": [{"box": [20, 40, 60, 60], "text": "bp-1-a1234"}]})
    run_anpr("import", make_directory({"a.jpg": make_jpeg(), "truth.jsonl": plates}), "--verified")
    both = make_voc_xml(("plate", 21, 41, 60, 60), ("car", 1, 1, 100, 100))
    run_anpr("import", make_directory({"a.jpg": make_jpeg(), "a.xml": both}), "--verified")
    merged = {"a.jpg": [("plate", 20, 40, 60, 60, "BP1A1234"), ("vehicle", 0, 0, 100, 100, "")]}
    assert get_stored_boxes() == merged
    moved = make_directory({"a.jpg": make_jpeg(), "a.xml": make_voc_xml(("plate", 101, 41, 160, 60))})
    assert "they were kept" in run_anpr("import", moved, "--verified")
    assert get_stored_boxes() == merged
    run_anpr("import", moved, "--replace")
    assert get_stored_boxes() == {"a.jpg": [("plate", 100, 40, 160, 60, "")]}
    assert Version.objects.count() == 3


def test_cvat_tracks_and_vehicle_attributes(run_anpr, make_directory):
    box = '<box frame="{}" outside="{}" xtl="1" ytl="2" xbr="30" ybr="40">'
    box += '<attribute name="Color">Silver</attribute></box>'
    xml = f'<annotations><track label="Motorbike">{box.format(3, 0)}{box.format(4, 1)}</track></annotations>'
    files = {f"images/frame_00000{index}.PNG": make_jpeg(index) for index in (3, 4)}
    run_anpr("import", make_directory(files | {"annotations.xml": xml}))
    assert Annotation.objects.get().box_labels == [("vehicle", (1, 2, 30, 40), "", "two_wheeler", "grey")]


def write_zip(path, files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def test_zip_paths_are_not_extracted_and_photos_use_training_queue(run_anpr, tmp_path):
    run_anpr(
        "import",
        write_zip(
            tmp_path / "set.zip", {"../up/a.jpg": make_jpeg(), "..\\up\\a.xml": make_voc_xml(("plate", 21, 41, 60, 60))}
        ),
    )
    assert get_stored_boxes() == EXPECTED_PLATE_BOXES
    assert not (tmp_path.parent / "up").exists()
    assert Job.objects.get().queue == "training_photos"


def test_zip_exceeding_limits_is_rejected(run_anpr, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_DATASET_LABEL_BYTES", 2**20)
    monkeypatch.setattr(source, "MAX_FILES", 2)
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04")
    expected_errors = {
        write_zip(tmp_path / "bomb.zip", {"a.jpg": make_jpeg(), "b.txt": bytes(2**22)}): "100 times its size",
        write_zip(tmp_path / "many.zip", dict.fromkeys(["a.jpg", "b", "c"], make_jpeg())): "more than 2 files",
        write_zip(tmp_path / "lzma.zip", {"a.jpg": make_jpeg()}, zipfile.ZIP_LZMA): "unusual compression",
        write_zip(tmp_path / "labels.zip", {"a.xml": make_voc_xml()}): "no photos",
        tmp_path / "cut.zip": "nor a whole zip",
        tmp_path / "missing": "does not exist",
    }
    for path, expected_message in expected_errors.items():
        with pytest.raises(CommandError, match=expected_message):
            run_anpr("import", path)
    assert not Photo.objects.exists()
    assert not Dataset.objects.exists()


def test_duplicate_frame_names_resolve_in_linear_time(make_directory, monkeypatch):
    clip_ids = range(40)
    files = {f"images/{clip}/1.jpg": "" for clip in clip_ids} | {f"labels/{clip}/1.txt": "" for clip in clip_ids}
    rows = [{"id": clip, "file_name": f"{clip}/1.jpg"} for clip in clip_ids]
    ranked, compute_similarity = [], source.compute_path_similarity
    monkeypatch.setattr(
        source, "compute_path_similarity", lambda *paths: ranked.append(paths) or compute_similarity(*paths)
    )
    with source.open_source(
        make_directory(files | {"all.json": json.dumps({"images": rows, "annotations": []})})
    ) as dataset_source:
        labels, _ = catalog.find_labels(dataset_source)
    assert set(labels) == {f"images/{clip}/1.jpg" for clip in clip_ids}
    assert dataset_source.errors == [
        (f"labels/{clip}/1.txt", f"images/{clip}/1.jpg already has labels from all.json.")
        for clip in sorted(map(str, clip_ids))
    ]
    assert len(ranked) == 2 * len(clip_ids)


@pytest.mark.parametrize(
    ("limit", "expected_message"),
    [
        ("catalog.MAX_TOTAL_BOXES", "2 boxes"),
        ("source.MAX_ERRORS", "2 faults"),
        ("source.MAX_FILES", "2 files"),
    ],
)
def test_dataset_exceeding_total_limits_is_rejected(run_anpr, make_directory, monkeypatch, limit, expected_message):
    monkeypatch.setattr(f"annotation.formats.{limit}", 2)
    files = {"a.jpg": make_jpeg(), "a.txt": "0 0.5 0.5 0.1 0.1\n" * 3, "truth.jsonl": "1\n" * 3}
    with pytest.raises(CommandError, match=f"more than {expected_message}"):
        run_anpr("import", make_directory(files))
    assert not Photo.objects.exists()
