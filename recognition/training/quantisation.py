"""An 8-bit copy of an exported network, which a CPU runs up to twice as fast."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from onnxruntime.quantization.shape_inference import quant_pre_process

from recognition.datasets.labelled_photos import LabelledPhoto
from recognition.engine.detector import FIRST_PASS_SIDE, build_network_input
from recognition.engine.geometry import Pixels
from recognition.engine.image import Picture
from recognition.engine.runtime import CPU_NETWORK_FILE, NETWORK_FILE
from recognition.training.reader_data import extract_crops

CALIBRATION_PHOTO_COUNT, CALIBRATION_PLATE_COUNT = 64, 200
# The last layers give scores and edges, which need finer steps. The reader's first ones are no faster in 8 bits.
DETECTOR_LAYER_PATTERN = re.compile(r"(?!.*/out/)")
READER_LAYER_PATTERN = re.compile(
    r"/net/(locate/locate\.[1-5]|features/features\.[1-9]|sequence\.(0|\d/(conv|Add|Relu)))"
)


class _CalibrationReader(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: Iterator[Pixels]) -> None:
        self.inputs = inputs

    def get_next(self) -> dict[str, Pixels] | None:
        return next(({"pixels": pixels} for pixels in self.inputs), None)


def _sample_photos(photos: list[LabelledPhoto], max_count: int) -> list[LabelledPhoto]:
    return Random(0).sample(photos, min(len(photos), max_count))


def quantise_network(directory: Path, inputs: Iterator[Pixels], layers: re.Pattern[str]) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        prepared = Path(temporary_directory, NETWORK_FILE)
        quant_pre_process(directory / NETWORK_FILE, prepared, skip_symbolic_shape=True)
        quantize_static(
            prepared,
            directory / CPU_NETWORK_FILE,
            _CalibrationReader(inputs),
            per_channel=True,
            reduce_range=True,  # full-range weights overflow on CPUs without VNNI
            activation_type=QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Add", "Resize", "Relu"],
            nodes_to_exclude=[node.name for node in onnx.load(prepared).graph.node if not layers.match(node.name)],
        )


def _build_detector_input(photo: LabelledPhoto) -> Pixels:
    picture = Picture.from_path(photo.path)
    pixels = build_network_input(picture, picture.frame, FIRST_PASS_SIDE)
    pixels[0, 0, :2] = [[0], [255]]  # calibrates the input's range to exactly 0 to 255
    return pixels


def remove_input_conversion(model: onnx.ModelProto) -> None:
    """Feeds uint8 RGBX pixels directly to the first convolution, whose kernel is much faster with four channels."""
    graph = model.graph
    producers = {output: node for node in graph.node for output in node.output}
    stem = next(node for node in graph.node if node.op_type == "Conv")
    levels, filters = producers[stem.input[0]], producers[stem.input[1]].input[0]
    for tensor in graph.initializer:
        if tensor.name == filters:
            widened = np.pad(numpy_helper.to_array(tensor), [(0, 0), (0, 1), (0, 0), (0, 0)])
            tensor.CopyFrom(numpy_helper.from_array(widened, filters))
    levels.input[0] = "channels"
    needed, nodes = {output.name for output in graph.output}, []
    for node in reversed([helper.make_node("Transpose", ["pixels"], ["channels"], perm=[0, 3, 1, 2]), *graph.node]):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    tensors = [tensor for tensor in graph.initializer if tensor.name in needed]
    graph.CopyFrom(helper.make_graph(nodes[::-1], graph.name, graph.input, graph.output, tensors))


def quantise_detector(directory: Path, photos: list[LabelledPhoto]) -> None:
    quantise_network(
        directory, map(_build_detector_input, _sample_photos(photos, CALIBRATION_PHOTO_COUNT)), DETECTOR_LAYER_PATTERN
    )
    model = onnx.load(directory / CPU_NETWORK_FILE)
    remove_input_conversion(model)
    onnx.save(model, directory / CPU_NETWORK_FILE)


def quantise_reader(directory: Path, photos: list[LabelledPhoto]) -> None:
    with_text = [photo for photo in photos if any(plate.text for plate in photo.plates or [])]
    plates = extract_crops(_sample_photos(with_text, CALIBRATION_PLATE_COUNT))
    quantise_network(directory, (plate.network_input[None, ..., None] for plate in plates), READER_LAYER_PATTERN)
