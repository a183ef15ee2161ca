import json
from random import Random

import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from recognition.engine.alphabet import merge_o_and_zero
from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.engine.pipeline import match_vehicle
from recognition.engine.reader import NeuralReader
from recognition.engine.results import Detection, Doubt
from recognition.engine.runtime import SHIPPED_MODELS_DIRECTORY, Model
from recognition.synthesis import plates
from tests.support import models
from tests.support.photos import SHARED_DIRECTORY, convert_to_picture, encode_image, render_car, render_car_scene


def read_image(engine, image):
    return engine.read_picture(Picture(encode_image(image, quality=92)))


def get_accepted_texts(result):
    return [plate.read.text for plate in result.plates if not plate.doubt]


@pytest.mark.parametrize("adapted", [False, True])
def test_adapted_reader_falls_back_to_shipped_reader(tmp_path, adapted):
    reader = NeuralReader.from_directory(models.make_reader_model(tmp_path / "own", adapted=adapted))
    run = reader.model.run_batch
    reader.model.run_batch = lambda crops: run(crops[:, ::-1].copy())  # simulates forgetting by flipping the input
    assert (reader.read_plate(convert_to_picture(render_car()), render_car_scene().plate).text == "BP1A1234") == adapted
    assert reader.version.endswith(Model(SHIPPED_MODELS_DIRECTORY / "reader").version) == adapted


def test_legible_plate_is_accepted_with_vehicle(engine):
    result = read_image(engine, render_car())
    assert get_accepted_texts(result) == ["BP1A1234"]
    assert result.plates[0].vehicle.box.compute_iou(render_car_scene().vehicle) > 0.7


def test_two_row_plate_is_read(engine):
    assert read_image(engine, render_car("BT-2/B5678")).plates[0].read.text == "BT2B5678"


def test_tilted_plate_is_read(engine):
    assert read_image(engine, render_car().rotate(22, Image.Resampling.BICUBIC)).plates[0].read.text == "BP1A1234"


def test_vehicle_without_plate_needs_review(engine):
    result = read_image(engine, render_car(None))
    assert not result.plates
    assert [vehicle["needs_review"] for vehicle in result.as_json()["vehicles"]] == [True]


def test_plate_without_vehicle_needs_review(engine):
    wall = Image.new("RGB", (900, 600), (190, 200, 190))
    wall.paste(Image.fromarray(plates.render_bhutanese_plate(Random(3), "BP-1-A1234").pixels), (300, 250))
    [plate] = read_image(engine, wall).plates
    assert (plate.read.text, plate.doubt) == ("BP1A1234", Doubt.NO_VEHICLE)


def test_blurred_plate_is_not_accepted(engine):
    result = read_image(engine, render_car().filter(ImageFilter.GaussianBlur(7)))
    assert result.vehicles
    assert not get_accepted_texts(result)


def test_plate_truncated_by_frame_is_not_accepted(engine):
    box = render_car_scene().plate
    assert not get_accepted_texts(read_image(engine, render_car().crop((0, 0, box.x1 - box.width * 0.17, 640))))


def test_alphabetic_text_is_not_accepted(engine):
    [plate] = read_image(engine, render_car("MAHENDRA")).plates
    assert (plate.read.text, plate.doubt) == ("MAHENDRA", Doubt.UNSURE)


def test_timestamp_overlay_is_not_accepted(engine):
    image = render_car()
    ImageDraw.Draw(image).text((20, 20), "2026-03-04 10:22:31  CAM 01", "white", ImageFont.load_default(30))
    assert get_accepted_texts(read_image(engine, image)) == ["BP1A1234"]


def test_all_plates_in_4k_scene_are_read(engine):
    street = Image.new("RGB", (3840, 2160), (110, 110, 112))
    texts = [f"BP-{1 + index % 5}-C{4720 + index}" for index in range(10)]
    for index, text in enumerate(texts):
        street.paste(render_car(text, index, (760, 520)), (index % 5 * 760, 700 + index // 5 * 700))
    assert {plate.read.text for plate in read_image(engine, street).plates} == {text.replace("-", "") for text in texts}


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000), (640, 480)])
def test_blank_photo_returns_empty_result(engine, size):
    assert read_image(engine, Image.new("RGB", size, "grey")).as_json() == {"plates": [], "vehicles": []}


def test_match_vehicle_selects_best_fit_for_partial_overlap():
    bus, small_car = Detection(Box(0, 0, 1000, 700), 0.9), Detection(Box(300, 400, 600, 650), 0.8)
    assert match_vehicle(Box(420, 630, 480, 655), [bus, small_car]) == small_car
    assert match_vehicle(Box(1200, 630, 1260, 655), [bus, small_car]) is None


def test_shipped_models_are_under_40_mb():
    assert sum(path.stat().st_size for path in SHIPPED_MODELS_DIRECTORY.glob("*/*")) < 40_000_000


@pytest.mark.shared
@pytest.mark.parametrize(
    ("sets", "min_accuracy"), [(["openalpr", "caltech", "india"], 0.85), (["bhutan-rendered"], 0.93)]
)
def test_accuracy_meets_minimum(engine, sets, min_accuracy):
    matches = []
    for directory in (SHARED_DIRECTORY / "data" / "eval" / name for name in sets):
        for row in map(json.loads, (directory / "truth.jsonl").read_text().splitlines()[::4]):
            texts = {
                merge_o_and_zero(plate.read.text)
                for plate in engine.read_picture(Picture.from_path(directory / row["file"])).plates
            }
            matches += [merge_o_and_zero(plate["text"]) in texts for plate in row["plates"] if plate.get("text")]
    assert sum(matches) / len(matches) >= min_accuracy
