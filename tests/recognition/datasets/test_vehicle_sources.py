import gzip

import pytest

from recognition.datasets.crop_sources import LABEL_SUFFIX, build_crop_sets, read_label_rows
from recognition.datasets.labelled_photos import load_labelled_photos
from recognition.datasets.vehicle_sources import build_vehicle_set
from recognition.engine.attributes import Colour, VehicleType
from tests.support import photos

LABEL_DIRECTORY = photos.REPOSITORY_ROOT / "training-data" / "classifier"


def test_label_file_becomes_crops_with_attributes(tmp_path):
    rows = [
        "repository,commit,path,box,plate_box,type,colour,split",
        "owner/name,abc,car.jpg,100 100 300 300,150 250 250 280,bus,red,test",
        "owner/name,abc,car.jpg,,,,,train",
    ]
    (tmp_path / f"source{LABEL_SUFFIX}").write_bytes(gzip.compress("\n".join(rows).encode()))
    with pytest.raises(FileNotFoundError, match="Check out owner/name at commit abc"):
        build_crop_sets(tmp_path, tmp_path, tmp_path / "crops", build_vehicle_set)
    (tmp_path / "owner/name").mkdir(parents=True)
    (tmp_path / "owner/name/car.jpg").write_bytes(photos.render_jpeg())
    assert build_crop_sets(tmp_path, tmp_path, tmp_path / "crops", build_vehicle_set) == {"source": 2}
    photo, negative = load_labelled_photos([tmp_path / "crops/source"])
    [label] = photo.classified_vehicles
    assert (label.box, label.vehicle_type, label.vehicle_colour) == ((30, 30, 230, 230), "bus", "red")
    assert (photo.plates[0].box, photo.is_held_out, negative.vehicles) == ((80, 180, 180, 210), True, [])


def test_committed_labels_are_valid_and_exclude_evaluation_sample():
    rows = [row for path in LABEL_DIRECTORY.glob(f"*{LABEL_SUFFIX}") for row in read_label_rows(path)]
    sample = read_label_rows(LABEL_DIRECTORY / "evaluation" / f"sample{LABEL_SUFFIX}")
    assert {row["type"] for row in rows} == {*VehicleType, ""}
    assert {row["colour"] for row in rows} == {*Colour, "unknown", ""}
    assert not {row["path"] for row in rows} & {row["path"] for row in sample}
