"""Small ONNX graphs with the inputs and outputs of YOLO detectors."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

INPUT_SIDE = 64
CELL_COUNT = 8**2 + 4**2 + 2**2


def build_output(layout, detections, class_count):
    """Each detection is (x0, y0, x1, y1, score, class index), in the input's pixels."""
    if layout == "end_to_end":
        return np.array([[*detections, *[[0] * 6] * (30 - len(detections))]])
    if layout == "batched_end_to_end":
        return np.array([[0, *box, index, score] for *box, score, index in detections]).reshape(-1, 7)
    offset = 5 if layout == "v5" else 4
    rows = np.zeros((CELL_COUNT * (3 if layout == "v5" else 1), offset + class_count))
    for row, (x0, y0, x1, y1, score, index) in zip(rows, detections, strict=False):
        row[:offset] = [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0, score**0.5][:offset]
        row[offset + index] = score**0.5 if layout == "v5" else score
    return (rows.T if layout == "v8" else rows)[None]


def build_graph(output, names=None, input_type=TensorProto.FLOAT):
    """Returns the bytes of a graph whose output is `output` times the red value of the input's top left pixel."""
    constants = {"output": output.astype(np.float32), "starts": np.zeros(4, np.int64), "ends": np.ones(4, np.int64)}
    nodes = [
        helper.make_node("Cast", ["images"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Slice", ["floats", "starts", "ends"], ["corner"]),
        helper.make_node("Squeeze", ["corner"], ["red"]),
        helper.make_node("Mul", ["output", "red"], ["output0"]),
    ]
    graph = helper.make_graph(
        nodes,
        "yolo",
        [helper.make_tensor_value_info("images", input_type, [1, 3, INPUT_SIDE, INPUT_SIDE])],
        [helper.make_tensor_value_info("output0", TensorProto.FLOAT, output.shape)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, {"names": str(dict(enumerate(names)))} if names else {})
    return model.SerializeToString()
