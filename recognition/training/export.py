"""Exports a network to a model directory: ONNX for inference, weights for further training, and a manifest."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from safetensors.torch import save_file
from torch import Tensor, nn

from recognition.catalog.methods import TRAINING_SPECS
from recognition.engine.alphabet import ALPHABET
from recognition.engine.input_sizes import READER_SIZE
from recognition.engine.model_directory import FORMAT_VERSION, compute_checksum, write_manifest
from recognition.engine.runtime import NETWORK_FILE, WEIGHTS_FILE
from recognition.training.detector_net import DetectorNet
from recognition.training.reader_net import ReaderNet


class ByteInputAdapter(nn.Module):
    """Adapts `net` to the decoder's layout: uint8 (N, height, width, channels)."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, pixels: Tensor) -> Any:
        return self.net(pixels.permute(0, 3, 1, 2)[:, :3].float())


def _store_filters_in_half_precision(path: Path) -> None:
    """Halves the file's size. ONNX Runtime folds the casts back to float32 as it loads the network."""
    model = onnx.load(path)
    filter_names = {node.input[1] for node in model.graph.node if node.op_type in {"Conv", "Gemm"}}
    for tensor in model.graph.initializer:
        if (name := tensor.name) in filter_names:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), f"{name}.half"))
            model.graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    onnx.save(model, path)


def export_network(net: DetectorNet | ReaderNet, directory: Path) -> None:
    manifest: dict[str, Any] = {}
    if isinstance(net, DetectorNet):
        manifest |= {"kind": "detector", "input_shape": [1, 320, 480, 4], "classes": ["plate", "vehicle"]}
        outputs, axes = ["plates", "vehicles"], {0: "photos", 1: "height", 2: "width"}
    else:
        shape = [1, *READER_SIZE[::-1], 1]
        manifest |= {"kind": "reader", "input_shape": shape, "alphabet": ALPHABET, "calibration": [1.0, 0.0]}
        outputs, axes = ["rows", "corners", "truncation"], {0: "crops"}
    write_network(net, directory, manifest, outputs, axes)


def write_network(
    net: nn.Module, directory: Path, manifest: dict[str, Any], outputs: list[str], axes: dict[int, str]
) -> None:
    """`manifest` needs `kind` and `input_shape`. `outputs` names the outputs, and `axes` the input's dynamic axes."""
    manifest = {"format": FORMAT_VERSION} | manifest
    manifest["architecture"] = TRAINING_SPECS[manifest["kind"]].architecture
    directory.mkdir(parents=True, exist_ok=True)
    # The tracing exporter needs no further packages, and writes no source paths into the file.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            ByteInputAdapter(net).eval(),
            (torch.zeros(manifest["input_shape"], dtype=torch.uint8),),
            directory / NETWORK_FILE,
            input_names=["pixels"],
            output_names=outputs,
            dynamic_axes={"pixels": axes},
            opset_version=17,
            dynamo=False,
        )
    _store_filters_in_half_precision(directory / NETWORK_FILE)
    half_precision = {key: (t.half() if t.ndim > 1 else t).contiguous() for key, t in net.state_dict().items()}
    save_file(half_precision, directory / WEIGHTS_FILE)
    manifest["sha256"] = compute_checksum(directory / NETWORK_FILE)
    write_manifest(directory, manifest)
