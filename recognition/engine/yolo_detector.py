"""A site's own YOLO detector, run from its ONNX file on the CPU."""

import ast
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from recognition.engine.devices import CPU_DEVICE
from recognition.engine.geometry import Box, Floats, Pixels
from recognition.engine.image import Picture
from recognition.engine.model_directory import (
    FORMAT_VERSION,
    NETWORK_FILE,
    EngineError,
    compute_checksum,
    get_model_version,
    read_manifest,
    write_checksums,
    write_manifest,
)
from recognition.engine.results import Detection, Detections
from recognition.engine.sessions import open_session
from recognition.engine.yolo_decoding import decode_output, infer_layout

YOLO_ARCHITECTURE = "yolo-onnx-1"
CLASSES_FILE = "classes.json"  # also has the network's checksum, so that its own identifies the model version
DEFAULT_INPUT_SIDE, MAX_INPUT_SIDE = 640, 2560
PADDING_VALUE = 114
MIN_SCORE, NMS_IOU = 0.25, 0.5  # the trainers' own defaults are 0.25 and 0.45 to 0.7
INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class ClassMapping(NamedTuple):
    """The network's class indexes for each of the engine's classes."""

    plate: list[int]
    vehicle: list[int]


@contextmanager
def _convert_load_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors have no other common base class
        raise EngineError(f"It cannot be used as a YOLO detector. {str(error)[:300]}") from error


class YoloNetwork:
    """An ONNX graph with one RGB input (1, 3, height, width) from 0 to 1. Raises EngineError for any other graph."""

    def __init__(self, path: Path, threads: int | None) -> None:
        with _convert_load_errors():
            self._session = open_session(path, threads or 0)
            metadata, inputs = self._session.get_modelmeta().custom_metadata_map, self._session.get_inputs()
            if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in INPUT_TYPES:
                raise ValueError("It must have one floating-point input of shape (1, 3, height, width).")
            if metadata.get("task") in {"obb", "classify"}:
                raise ValueError(f"Its task is {metadata['task']}. Export a model whose task is detect.")
            self._input = inputs[0]
            self._is_dynamic = not all(isinstance(side, int) for side in self._input.shape[2:])
            stated_size = json.loads(metadata.get("imgsz", "0")) or [DEFAULT_INPUT_SIDE] * 2
            self._height, self._width = stated_size if self._is_dynamic else self._input.shape[2:]
            self._stride = int(metadata.get("stride", 32))
            if (
                not 0
                < self._stride
                <= min(self._width, self._height)
                <= max(self._width, self._height)
                <= MAX_INPUT_SIDE
            ):
                raise ValueError(f"Its input's sides must be from its stride to {MAX_INPUT_SIDE} pixels.")
            output = self._run_canvas(np.zeros((self._height, self._width, 3), np.uint8))
            self.layout, self.max_class_count = infer_layout(output.shape, self._width, self._height)
            names = ast.literal_eval(metadata.get("names", "[]"))
            names = [str(name) for name in (names.values() if isinstance(names, dict) else names)]
            self.class_names = names[: self.max_class_count] or [*map(str, range(self.max_class_count or 1))]

    def _run_canvas(self, canvas: Pixels) -> Floats:
        batch = cv2.dnn.blobFromImage(canvas, 1 / 255).astype(INPUT_TYPES[self._input.type], copy=False)
        return self._session.run(None, {self._input.name: batch})[0].astype(np.float32, copy=False)

    def run_picture(self, picture: Picture) -> tuple[Floats, tuple[int, int]]:
        """Returns the output, and the size to which the picture was scaled before padding on its right and bottom."""
        frame = picture.frame
        scale = min(self._width / frame.width, self._height / frame.height)
        width, height = max(1, round(frame.width * scale)), max(1, round(frame.height * scale))
        right, bottom = (
            (-width % self._stride, -height % self._stride)
            if self._is_dynamic
            else (self._width - width, self._height - height)
        )
        pixels = picture.extract_pixels(frame, (width, height))
        canvas = cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=(PADDING_VALUE,) * 3)
        return self._run_canvas(canvas), (width, height)


def write_model_files(directory: Path, mapping: ClassMapping) -> None:
    """Completes a model directory that contains only NETWORK_FILE."""
    classes = {"network": compute_checksum(directory / NETWORK_FILE), **mapping._asdict()}
    (directory / CLASSES_FILE).write_text(json.dumps(classes), encoding="utf-8")
    manifest = {"format": FORMAT_VERSION, "architecture": YOLO_ARCHITECTURE, "kind": "detector"}
    write_manifest(directory, manifest | {"sha256": compute_checksum(directory / CLASSES_FILE)})
    write_checksums(directory)


def is_yolo_model(directory: Path) -> bool:
    return read_manifest(directory).get("architecture") == YOLO_ARCHITECTURE


class YoloDetector:
    device = CPU_DEVICE

    def __init__(self, directory: Path, threads: int | None) -> None:
        self.version = get_model_version(read_manifest(directory))
        self._network, classes = (
            YoloNetwork(directory / NETWORK_FILE, threads),
            json.loads((directory / CLASSES_FILE).read_bytes()),
        )
        self._mapping = ClassMapping(classes["plate"], classes["vehicle"])

    def detect_objects(self, picture: Picture, is_thorough: bool = True) -> Detections:
        frame, (output, (width, height)) = picture.frame, self._network.run_picture(picture)

        def decode_class(class_indexes: list[int]) -> list[Detection]:
            if not class_indexes:
                return []
            boxes, scores = decode_output(output, self._network.layout, class_indexes, MIN_SCORE)
            rectangles, detections = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist(), []
            for index in cv2.dnn.NMSBoxes(rectangles, scores.tolist(), MIN_SCORE, NMS_IOU):
                box = Box(*boxes[index].tolist()).scale_by(frame.width / width, frame.height / height)
                if (box := Box(*box.intersect_box(frame).round_edges())).area:
                    detections.append(Detection(box, float(scores[index])))
            return detections

        return Detections(
            decode_class(self._mapping.plate), decode_class(self._mapping.vehicle), bool(self._mapping.vehicle)
        )
