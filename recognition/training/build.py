"""Builds a network's model directory from labelled photos: trains, exports, and evaluates the exported model."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from safetensors.torch import load_file

from recognition.datasets.labelled_photos import LabelledPhoto
from recognition.datasets.training_plan import TrainingPlan
from recognition.engine.detector import NeuralDetector
from recognition.engine.model_directory import Manifest, read_manifest, write_manifest
from recognition.engine.numbering_prior import count_numbering
from recognition.engine.reader import READER_ARCHITECTURE, SHIPPED_READER_DIRECTORY, NeuralReader
from recognition.engine.runtime import CPU_NETWORK_FILE, WEIGHTS_FILE, Model
from recognition.evaluation import metrics
from recognition.evaluation.calibration import fit_calibration
from recognition.training.detector_net import DetectorNet
from recognition.training.export import export_network
from recognition.training.quantisation import quantise_detector, quantise_reader
from recognition.training.reader_calibration import collect_calibration_outcomes
from recognition.training.reader_data import load_backgrounds
from recognition.training.reader_net import ReaderNet
from recognition.training.trainers import train_detector, train_reader

MAX_INT8_LOSS_RATIO = 0.01  # of the float network's correct results; one lost result is always allowed

Score = TypeVar("Score")


def quantise_if_accurate(
    plan: TrainingPlan, quantise: Callable[[Path, list[LabelledPhoto]], None], score_model: Callable[[Model], Score],
    count_correct: Callable[[Score], list[int]],
) -> Score:  # fmt: skip
    """Keeps an int8 copy if its held-out loss is within MAX_INT8_LOSS_RATIO. Returns the CPU network's score."""
    manifest = read_manifest(plan.output_directory)
    float_score = score_model(Model(plan.output_directory, device="cpu"))
    if not any(count_correct(float_score)):
        return float_score
    quantise(plan.output_directory, plan.training_photos)
    write_manifest(plan.output_directory, manifest | {"int8_on_cpu": True})
    int8_score = score_model(Model(plan.output_directory, device="cpu"))
    counts = zip(count_correct(float_score), count_correct(int8_score), strict=True)
    if all(before - after <= max(1, MAX_INT8_LOSS_RATIO * before) for before, after in counts):
        return int8_score
    write_manifest(plan.output_directory, manifest)
    (plan.output_directory / CPU_NETWORK_FILE).unlink()
    return float_score


def _measure_detector(plan: TrainingPlan) -> Manifest:
    def score_model(model: Model) -> dict[str, metrics.BoxScore]:
        return metrics.compute_box_scores(
            plan.held_out_photos, metrics.run_detector(NeuralDetector(model), plan.held_out_photos)
        )

    held_out = quantise_if_accurate(
        plan, quantise_detector, score_model, lambda scores: [box_score["found"] for box_score in scores.values()]
    )
    return read_manifest(plan.output_directory) | {"held_out": held_out}


def _measure_reader(plan: TrainingPlan) -> Manifest:
    def score_model(model: Model) -> list[metrics.ReadOutcome]:
        return metrics.run_reader(NeuralReader(model), plan.held_out_photos)

    outcomes = quantise_if_accurate(
        plan, quantise_reader, score_model, lambda read: [metrics.compute_accuracy(read).correct_count]
    )
    manifest = read_manifest(plan.output_directory)
    if plan.is_adapting:
        keys = (plate.key for photo in plan.training_photos for plate in photo.plates or [] if plate.text)
        write_manifest(plan.output_directory, manifest := manifest | {"adapted": True, "habits": count_numbering(keys)})
        adapted = NeuralReader.from_directory(plan.output_directory, device="cpu")
        assert adapted.general_reader
        outcomes = metrics.run_reader(adapted, plan.held_out_photos)
        prior = adapted.general_reader.model.manifest["calibration"]
        general_outcomes = metrics.run_reader(adapted.general_reader, plan.held_out_photos)
        # Reads that fall back to the shipped reader already have that reader's calibration.
        calibration = fit_calibration(
            [
                (outcome.read.features, outcome.is_correct)
                for outcome, general_outcome in zip(outcomes, general_outcomes, strict=True)
                if outcome != general_outcome and outcome.read.text
            ],
            prior,
        )
    else:
        reader = NeuralReader(Model(plan.output_directory, device="cpu"))
        backgrounds = load_backgrounds(plan.training_photos)
        calibration = fit_calibration(collect_calibration_outcomes(reader, plan.held_out_photos, backgrounds))
    held_out = {"count": len(outcomes), "read": metrics.compute_accuracy(outcomes).correct_count}
    return manifest | {"held_out": held_out, "calibration": calibration}


def build_detector(plan: TrainingPlan) -> None:
    net = DetectorNet()
    if plan.initial_model_directory:
        net.load_state_dict(load_file(plan.initial_model_directory / WEIGHTS_FILE))
    else:
        net.load_imagenet_weights()
    export_network(train_detector(net, plan), plan.output_directory)
    write_manifest(plan.output_directory, _measure_detector(plan))


def build_reader(plan: TrainingPlan) -> None:
    """Starts from the shipped reader if the plan's initial model has the legacy architecture."""
    net = ReaderNet()
    if directory := plan.initial_model_directory:
        is_legacy = read_manifest(directory)["architecture"] != READER_ARCHITECTURE
        net.load_state_dict(load_file((SHIPPED_READER_DIRECTORY if is_legacy else directory) / WEIGHTS_FILE))
    export_network(train_reader(net, plan), plan.output_directory)
    write_manifest(plan.output_directory, _measure_reader(plan))
