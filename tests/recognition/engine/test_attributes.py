from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from recognition.engine import PlateRecognizer
from recognition.engine.attributes import UNKNOWN_ATTRIBUTES, Colour
from recognition.engine.colours import measure_plate_colours
from recognition.engine.devices import CPU_PADDED_DEVICE
from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.engine.runtime import Model
from recognition.engine.vehicle_classifier import SHIPPED_CLASSIFIER_DIRECTORY, VehicleClassifier, estimate_vehicle_box
from recognition.synthesis import plates
from tests.support import photos

BLUE_CAR_SEED = 0


def read_attributes(engine, image):
    result = PlateRecognizer.from_engine(engine).read_plates(image)
    [plate], [vehicle] = result.plates, result.vehicles
    assert (plate.vehicle_type, plate.vehicle_colour) == (vehicle.type, vehicle.colour)
    return vehicle.type, vehicle.colour, plate.text_colour, plate.background_colour


def measure_image(image):
    picture = photos.convert_to_picture(image)
    return measure_plate_colours(picture, picture.frame)


@pytest.mark.parametrize("degrees", [0, 90])
def test_result_has_vehicle_attributes_and_plate_colours(engine, degrees):
    assert read_attributes(engine, photos.render_car(seed=BLUE_CAR_SEED).rotate(degrees, expand=True)) == (
        "car",
        "blue",
        "white",
        "red",
    )


@pytest.mark.parametrize("tint", ["#808080", "#a060a0"])
def test_infrared_photo_has_type_and_no_colours(engine, tint):
    image = ImageOps.colorize(photos.render_car().convert("L"), "black", "white", tint)
    ImageDraw.Draw(image).text((10, 10), "2026-05-06 07:00", "red", font_size=24)
    assert read_attributes(engine, photos.encode_image(image)) == ("car", None, None, None)


@pytest.mark.parametrize(
    "colours",
    ["white red", "white green", "white blue", "yellow red", "yellow green", "black yellow", "black green"],
)
def test_plate_colours_are_correct_or_unknown(colours, monkeypatch):
    text, background = colours.split()
    pair = getattr(plates, text.upper()), getattr(plates, background.upper())
    monkeypatch.setattr(plates, "choose_bhutanese_colours", lambda *_: pair)
    results = [measure_image(Image.fromarray(plates.render_bhutanese_plate(Random(seed)).pixels)) for seed in range(10)]
    assert all(result.background in {background, None} and result.text in {text, None} for result in results)
    assert results.count((background, text)) >= 8


@given(st.integers(0, 2**32 - 1), st.integers(1, 40), st.integers(1, 255))
def test_plate_colours_of_arbitrary_pixels_are_valid(seed, side, max_level):
    pixels = np.random.default_rng(seed).integers(0, max_level, (side, side, 3), np.uint8)
    assert set(measure_image(Image.fromarray(pixels))) <= {*Colour, None}


def test_plate_without_vehicle_box_is_classified_by_its_surroundings(engine):
    picture = photos.convert_to_picture(photos.render_car())
    result = engine.read_picture(picture)
    plate = replace(result.plates[0], vehicle=None)
    assert (
        engine.add_attributes(picture, replace(result, plates=[plate], vehicles=[])).get_attributes(plate).type == "car"
    )
    assert estimate_vehicle_box(Box(10, 10, 190, 60), Box(0, 0, 200, 70)) is None


def test_tiny_vehicle_is_skipped_and_jpeg_is_not_decoded_again(engine, monkeypatch):
    picture = Picture(photos.encode_image(photos.render_car(size=(320, 200)).resize((6400, 400))))
    assert picture.frame.width == 6400
    monkeypatch.delattr(Picture, "_decode_pixels")
    tiny, small = Box(0, 0, 60, 60), Box(3000, 100, 3200, 300)
    attributes = engine.classifier.classify_vehicles(picture, [tiny, small])
    assert attributes == [UNKNOWN_ATTRIBUTES, *engine.classifier.classify_vehicles(picture, [small])]


def test_fixed_shape_path_matches_int8_path(engine):
    picture, boxes = photos.convert_to_picture(photos.render_car()), [photos.render_car_scene().vehicle] * 17
    padded = VehicleClassifier(Model(SHIPPED_CLASSIFIER_DIRECTORY, 1, CPU_PADDED_DEVICE))
    [expected] = engine.classifier.classify_vehicles(picture, boxes[:1])
    assert [item[:2] for item in padded.classify_vehicles(picture, boxes)] == [expected[:2]] * 17


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "expected_type"),
    [("india-trucks", "truck"), ("vietnam-car-park", "car"), ("vietnam-motorcycles", "two_wheeler")],
)
def test_most_gate_photos_have_their_usual_type(engine, name, expected_type):
    paths = sorted(
        path for path in (photos.SHARED_DIRECTORY / "data/gates" / name).iterdir() if path.suffix != ".jsonl"
    )
    results = map(PlateRecognizer.from_engine(engine).read_plates, paths[::4][:15])
    assert sum(any(plate.vehicle_type == expected_type for plate in result.plates) for result in results) >= 8


@pytest.mark.parametrize("degrees", [0, 12, 18, -24])
def test_tilted_white_plate_on_dark_vehicle_is_not_white_on_black(degrees):
    plate = Image.new("RGB", (260, 56), (220, 220, 220))
    ImageDraw.Draw(plate).text((8, 0), "WB74A1234", (20, 20, 20), font_size=44, stroke_width=1)
    assert measure_image(plate.rotate(degrees, expand=True, fillcolor=(15, 15, 15))).background in {"white", None}
