import numpy as np
import pytest
from onnx import TensorProto
from PIL import Image

from recognition.engine.model_directory import NETWORK_FILE, EngineError
from recognition.engine.yolo_detector import ClassMapping, YoloDetector, write_model_files
from tests.support import photos
from tests.support.yolo_graphs import build_graph, build_output

RED_PICTURE = photos.convert_to_picture(Image.new("RGB", (640, 320), "red"))
# A plate, its duplicate, a plate below the threshold, a vehicle that extends into the padding, and another class.
DETECTIONS = [
    (10, 20, 20, 24, 0.9, 1),
    (10, 20, 21, 24, 0.6, 1),
    (40, 2, 50, 6, 0.2, 1),
    (2, 2, 40, 40, 0.8, 0),
    (1, 1, 9, 9, 0.9, 2),
]


def load_detector(directory, graph, mapping):
    (directory / NETWORK_FILE).write_bytes(graph)
    write_model_files(directory, mapping)
    return YoloDetector(directory, 1)


@pytest.mark.parametrize("layout", ["v5", "v8", "v8_transposed", "end_to_end", "batched_end_to_end"])
def test_each_layout_yields_the_same_boxes(tmp_path, layout):
    detector = load_detector(tmp_path, build_graph(build_output(layout, DETECTIONS, 3)), ClassMapping([1], [0]))
    plate, vehicle = ((100, 200, 200, 240), pytest.approx(0.9)), ((20, 20, 400, 320), pytest.approx(0.8))
    assert detector.detect_objects(RED_PICTURE) == ([plate], [vehicle], True)
    assert detector.detect_objects(photos.convert_to_picture(Image.new("RGB", (9, 900), "blue"))) == ([], [], True)


def test_one_class_v5_rows_are_not_taken_for_end_to_end_rows(tmp_path):
    graph = build_graph(build_output("v5", [(10, 20, 20, 24, 0.81, 0)], 1), input_type=TensorProto.FLOAT16)
    detections = load_detector(tmp_path, graph, ClassMapping([0], [])).detect_objects(RED_PICTURE)
    assert detections == ([((100, 200, 200, 240), pytest.approx(0.81))], [], False)


@pytest.mark.parametrize(
    ("graph", "expected_message"),
    [
        (b"not a graph", "cannot be used"),
        (build_graph(np.zeros((1, 1000))), r"shape \(1, 1000\)"),
        (build_graph(np.zeros((1, 30, 6)), input_type=TensorProto.UINT8), "floating-point input"),
    ],
    ids=["damaged", "classifier", "integer input"],
)
def test_other_graphs_are_rejected(tmp_path, graph, expected_message):
    with pytest.raises(EngineError, match=expected_message):
        load_detector(tmp_path, graph, ClassMapping([0], []))
