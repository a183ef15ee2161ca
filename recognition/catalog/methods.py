"""The detection and reading methods that a site can select. No Django."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from recognition.engine.detector import NeuralDetector
from recognition.engine.reader import READER_ARCHITECTURE, NeuralReader
from recognition.engine.runtime import NETWORK_FILE, SHIPPED_MODELS_DIRECTORY, WEIGHTS_FILE, Model
from recognition.engine.vehicle_classifier import (
    CLASSIFIER_ARCHITECTURE,
    SHIPPED_CLASSIFIER_DIRECTORY,
    VehicleClassifier,
)
from recognition.engine.yolo_detector import YoloDetector, is_yolo_model
from recognition.methods import model_files

DETECTOR_ROLE, READER_ROLE = MODEL_ROLES = "detector", "reader"
CLASSIFIER_ROLE = "classifier"  # not in MODEL_ROLES, as it has one method and so no setting
NEURAL_METHOD = "neural"


@dataclass(frozen=True)
class TrainingSpec:
    kind: str  # of its models, as in `anpr train KIND`
    trainer: str  # "module:function" that takes a TrainingPlan; only the training process imports it
    architecture: str
    files: frozenset[str]  # the file names that every model of this kind has
    min_example_count: int  # verified photos for a detector, distinct plates for a reader, vehicles for a classifier
    needs_torch: bool = False
    is_first_model_trained_on_all: bool = False  # the first model has no baseline, so no photo is held out


@dataclass(frozen=True)
class Method:
    role: str
    name: str
    title: str
    load_model: Callable[[Any, int | None], Any]  # takes a model directory or None, and a thread count
    training: TrainingSpec | None = None
    shipped_directory: Path | None = None


def _load_detector(directory: Path, threads: int | None) -> NeuralDetector | YoloDetector:
    return YoloDetector(directory, threads) if is_yolo_model(directory) else NeuralDetector(Model(directory, threads))


_NETWORK_FILES = frozenset([NETWORK_FILE, WEIGHTS_FILE])
METHODS = [
    Method(
        DETECTOR_ROLE,
        NEURAL_METHOD,
        "Detector",
        _load_detector,
        TrainingSpec(
            "detector", "recognition.training.build:build_detector", "mobilenetv4-centres-1", _NETWORK_FILES, 25, True
        ),
        SHIPPED_MODELS_DIRECTORY / "detector",
    ),
    Method(
        READER_ROLE,
        NEURAL_METHOD,
        "Reader",
        NeuralReader.from_directory,
        TrainingSpec(
            "reader", "recognition.training.build:build_reader", READER_ARCHITECTURE, _NETWORK_FILES, 40, True
        ),
        SHIPPED_MODELS_DIRECTORY / "reader",
    ),
    Method(
        CLASSIFIER_ROLE,
        NEURAL_METHOD,
        "Vehicle classifier",
        lambda directory, threads: VehicleClassifier(Model(directory, threads)),
        TrainingSpec(
            "classifier",
            "recognition.training.classifier_build:build_classifier",
            CLASSIFIER_ARCHITECTURE,
            _NETWORK_FILES,
            40,
            True,
        ),
        SHIPPED_CLASSIFIER_DIRECTORY,
    ),
    # Imported by name on first use, so that unselected methods do not load their libraries.
    Method(
        DETECTOR_ROLE,
        "dpm",
        "DPM detector",
        lambda directory, _: resolve_name("recognition.methods.dpm.detector:DpmDetector")(directory),
        TrainingSpec(
            model_files.DPM_KIND,
            "recognition.methods.dpm.training:train_dpm",
            model_files.ARCHITECTURES[model_files.DPM_KIND],
            frozenset([model_files.ARRAYS_FILE]),
            model_files.MIN_EXAMPLE_COUNT,
            is_first_model_trained_on_all=True,
        ),
    ),
    Method(
        READER_ROLE,
        "xgboost",
        "XGBoost reader",
        lambda directory, _: resolve_name("recognition.methods.thesis.reader:ThesisReader")(directory),
        TrainingSpec(
            model_files.THESIS_KIND,
            "recognition.methods.thesis.training:train_thesis_reader",
            model_files.ARCHITECTURES[model_files.THESIS_KIND],
            frozenset([model_files.ARRAYS_FILE]),
            2 * model_files.MIN_EXAMPLE_COUNT,  # some are held out, and some cannot be segmented
        ),
        model_files.THESIS_MODEL_DIRECTORY,
    ),
    Method(
        READER_ROLE,
        "tesseract",
        "Tesseract reader",
        lambda *_: resolve_name("recognition.methods.tesseract.reader:TesseractReader")(),
    ),
]
METHODS_BY_ROLE = {role: {method.name: method for method in METHODS if method.role == role} for role in MODEL_ROLES}
METHODS_BY_KIND = {method.training.kind: method for method in METHODS if method.training}
TRAINING_SPECS = {method.training.kind: method.training for method in METHODS if method.training}


def get_method(role: str, name: str) -> Method:
    return METHODS_BY_KIND[role] if role == CLASSIFIER_ROLE else METHODS_BY_ROLE[role][name]


def has_torch() -> bool:
    return all(map(find_spec, ("torch", "onnx", "safetensors")))
