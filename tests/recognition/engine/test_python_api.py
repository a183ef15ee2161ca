import re
import subprocess
import sys
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from recognition.engine import EngineError, InvalidPhotoError, PlateRecognizer
from recognition.engine.image import Picture
from tests.support import photos


@pytest.fixture
def recognizer(engine):
    return PlateRecognizer.from_engine(engine)


def test_documented_example_prints_documented_output(monkeypatch, capsys):
    example, expected = re.findall(
        r"```\w+\n(.*?)```", (photos.REPOSITORY_ROOT / "docs/python.md").read_text(), re.DOTALL
    )
    monkeypatch.chdir(photos.REPOSITORY_ROOT)
    exec(example, {})
    assert capsys.readouterr().out == expected


def test_every_input_type_returns_engine_json(recognizer, engine, tmp_path):
    data = photos.encode_with_orientation(photos.render_car(), 6, "PNG")
    path = tmp_path / "car.png"
    array = np.asarray(photos.render_car())
    path.write_bytes(data)
    picture, sideways = Picture(data), Image.open(BytesIO(data))
    expected = engine.add_attributes(picture, engine.read_picture(picture)).as_json()
    non_contiguous = array[..., ::-1].copy()[..., ::-1]
    for image in (
        path,
        str(path),
        data,
        bytearray(data),
        sideways,
        photos.render_car().convert("RGBA"),
        array,
        non_contiguous,
    ):
        result = recognizer.read_plates(image)
        assert result.as_json() == expected
        assert (result.plates[0].text, result.plates[0].vehicle_box) == ("BP1A1234", result.vehicles[0].box)
    assert sideways.size == photos.render_car().size[::-1]


@pytest.mark.parametrize(
    ("image", "error", "message"),
    [
        (None, TypeError, "image is a NoneType"),
        ("missing.jpg", FileNotFoundError, "missing.jpg"),
        (b"", InvalidPhotoError, "empty"),
        (b"text", InvalidPhotoError, "not a photo"),
        (np.zeros((8, 8), np.uint8), InvalidPhotoError, r"shape \(8, 8\)"),
        (np.zeros((8, 8, 3)), InvalidPhotoError, "dtype float64"),
        (np.zeros((0, 8, 3), np.uint8), InvalidPhotoError, "8 x 0 pixels"),
        (Image.new("RGB", (0, 0)), InvalidPhotoError, "0 x 0 pixels"),
    ],
)
def test_invalid_image_raises_error_that_names_cause(recognizer, image, error, message):
    with pytest.raises(error, match=message):
        recognizer.read_plates(image)


@pytest.mark.parametrize(
    ("parameters", "error", "message"),
    [
        ({"regions": "xx"}, ValueError, "'xx'"),
        ({"device": "gpu"}, EngineError, "^device is 'gpu'"),
        ({"threads": 0}, ValueError, "threads is 0"),
    ],
)
def test_invalid_parameter_error_includes_value(parameters, error, message):
    with pytest.raises(error, match=message):
        PlateRecognizer(**parameters)


def test_plate_outside_regions_needs_review():
    [plate] = PlateRecognizer(regions=["in"], device="cpu").read_plates(photos.render_jpeg()).plates
    assert (plate.text, plate.needs_review, plate.doubt) == ("BP1A1234", True, "format")


def test_importing_another_engine_module_does_not_import_onnx_runtime():
    code = "import sys, recognition.engine.geometry; assert not {'onnxruntime', 'cv2'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=photos.REPOSITORY_ROOT).returncode == 0
