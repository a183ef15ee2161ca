"""Creates ONNX Runtime sessions on the CPU and CUDA providers."""

import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from recognition.engine.geometry import Floats, Pixels
from recognition.engine.model_directory import CPU_NETWORK_FILE, NETWORK_FILE, EngineError, Manifest

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when onnxruntime is imported

CPU_PROVIDER, CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"
CUDA_OPTIONS = {
    "cudnn_conv_algo_search": "HEURISTIC",  # the default benchmarks every algorithm, which multiplies the warm-up
    "arena_extend_strategy": "kSameAsRequested",  # the default doubles the arena, and a fixed shape never uses that
}

RunBatch = Callable[[Pixels], list[Floats]]  # takes uint8 (batch, height, width, channels)


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


@cache
def load_cuda_libraries() -> None:
    import onnxruntime as ort

    if not has_nvidia_driver() or CUDA_PROVIDER not in ort.get_available_providers():
        raise EngineError("no NVIDIA driver or CUDA build of ONNX Runtime was found.")
    with redirect_stdout(sys.stderr):  # it prints its errors, which would corrupt the output of `anpr read --json`
        ort.preload_dlls()


def open_session(path: Path, threads: int, *, use_cuda: bool = False) -> Any:
    """Returns an InferenceSession. With `use_cuda`, call `load_cuda_libraries` first."""
    import onnxruntime as ort  # deferred: most site commands load no model

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    # Spinning threads would take the cores from decoding, the other network and the site.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = False  # it keeps a plan for every input shape
    providers = [(CUDA_PROVIDER, CUDA_OPTIONS)] if use_cuda else [CPU_PROVIDER]
    session = ort.InferenceSession(path, options, providers=providers)
    if use_cuda and CUDA_PROVIDER not in session.get_providers():
        raise EngineError("ONNX Runtime could not initialise its CUDA provider.")
    session.disable_fallback()
    return session


def create_session(path: Path, threads: int, *, use_cuda: bool = False) -> RunBatch:
    session = open_session(path, threads, use_cuda=use_cuda)
    return lambda batch: session.run(None, {"pixels": batch})


def create_cpu_session(directory: Path, manifest: Manifest, threads: int) -> RunBatch:
    """The default CPU path: any input shape, and int8 weights if `manifest` selects them."""
    return create_session(directory / (CPU_NETWORK_FILE if manifest.get("int8_on_cpu") else NETWORK_FILE), threads)
