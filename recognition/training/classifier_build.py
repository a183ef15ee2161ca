"""Builds the vehicle classifier's model directory: trains, exports, selects thresholds and quantises."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random

import cv2
import numpy as np
import onnx
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from recognition.datasets.labelled_photos import INDETERMINATE_COLOUR, LabelledPhoto
from recognition.datasets.training_plan import TrainingPlan
from recognition.engine.geometry import Floats, Pixels
from recognition.engine.model_directory import read_manifest, write_manifest
from recognition.engine.runtime import CPU_NETWORK_FILE, WEIGHTS_FILE, Model
from recognition.engine.vehicle_classifier import CLASSIFIER_SIDE, COLOURS, VEHICLE_TYPES, VehicleClassifier
from recognition.evaluation.attribute_metrics import (
    ATTRIBUTE_NAMES,
    AttributeOutcome,
    add_pseudo_labels,
    count_outcomes,
    run_classifier,
)
from recognition.training.batch_loading import Chunk, get_device, stream_batches
from recognition.training.build import quantise_if_accurate
from recognition.training.classifier_data import ClassifierSampler
from recognition.training.classifier_net import REPLAY_SAMPLE_COUNT, ClassifierNet, compute_classifier_loss
from recognition.training.export import write_network
from recognition.training.loop import fit_network
from recognition.training.quantisation import quantise_network, remove_input_conversion
from recognition.training.trainers import TorchNetwork

BATCH_SIZE = 40
REDUCED_SIDE, REDUCED_SIDE_BUDGET_RATIO = 96, 0.5  # the first half of the training runs at about twice the speed
LEARNING_RATE, ADAPTATION_RATE = 6e-4, 1e-3
REPLAY_WEIGHT = 2  # relative to the loss on the site's vehicles
VALIDATION_PHOTO_COUNT = 50  # of the held-out ones, scored at each checkpoint
CALIBRATION_SAMPLE_COUNT, THRESHOLD_SAMPLE_COUNT = 200, 2000
QUANTISED_LAYER_PATTERN = re.compile(r"(?!.*/(out|paint)/)")
# The cost of a wrong value, where a correct one gains 1 and None gains 0. A fee may depend on the type.
WRONG_VALUE_COSTS = {"type": 2, "colour": 1}
THRESHOLD_CANDIDATES = [step / 20 for step in range(8, 19)]  # all are well above the uniform output for a non-vehicle
NO_THRESHOLDS = dict.fromkeys(ATTRIBUTE_NAMES, 0.0)


def _generate_batches(photos: list[LabelledPhoto], is_adapting: bool, rng: Random) -> Iterator[Chunk]:
    sampler = ClassifierSampler(photos, rng, is_adapting)
    while True:
        yield sampler.draw_batch(BATCH_SIZE)


def _mirror_batch(pixels: Tensor, *targets: Tensor) -> list[Tensor]:
    is_mirrored = torch.rand(len(pixels), 1, 1, 1, device=pixels.device) < 0.5
    return [pixels.flip(2).where(is_mirrored, pixels), *targets]


def _train_network(net: ClassifierNet, plan: TrainingPlan) -> ClassifierNet:
    """Adaptation trains only the output layer, and keeps its outputs for `net.replay_features`."""
    photos = plan.training_photos
    if plan.is_adapting and plan.initial_model_directory:
        photos = add_pseudo_labels(VehicleClassifier(Model(plan.initial_model_directory, device="cpu")), photos)
    batches = stream_batches(partial(_generate_batches, photos, plan.is_adapting), _mirror_batch)
    with torch.no_grad():
        replay_targets = [
            logits.softmax(1).to(get_device()) for logits in net.eval().compute_logits(net.replay_features)
        ]
    if plan.is_adapting:
        net.keeps_statistics = True
        net.requires_grad_(False).out.requires_grad_(True)

    def compute_batch_loss(budget_ratio: float) -> Tensor:
        pixels, *targets = next(batches)
        crops = pixels.permute(0, 3, 1, 2).float()
        if budget_ratio < REDUCED_SIDE_BUDGET_RATIO and not plan.is_adapting:
            crops = F.interpolate(crops, REDUCED_SIDE, mode="bilinear")
        loss = compute_classifier_loss(net.compute_logits(net.compute_features(crops)), targets)
        if plan.is_adapting:
            loss += REPLAY_WEIGHT * compute_classifier_loss(net.compute_logits(net.replay_features), replay_targets)
        return loss

    def measure_score(trained: ClassifierNet) -> float | None:
        network = TorchNetwork(trained)
        network.manifest["min_probabilities"] = NO_THRESHOLDS
        photos = Random(0).sample(plan.held_out_photos, min(VALIDATION_PHOTO_COUNT, len(plan.held_out_photos)))
        outcomes = run_classifier(VehicleClassifier(network), photos)
        return sum(outcome.is_correct for outcome in outcomes) / len(outcomes) if outcomes else None

    learning_rate = ADAPTATION_RATE if plan.is_adapting else LEARNING_RATE
    return fit_network(net, compute_batch_loss, plan, learning_rate, measure_score)


@torch.no_grad()
def _store_replay_features(net: ClassifierNet, photos: list[LabelledPhoto]) -> None:
    pixels = torch.from_numpy(ClassifierSampler(photos, Random(0)).draw_batch(REPLAY_SAMPLE_COUNT)[0])
    batches = pixels.permute(0, 3, 1, 2).split(BATCH_SIZE)
    net.replay_features = torch.cat([net.compute_features(batch.float()) for batch in batches])


def _select_threshold(probabilities: Floats, targets: Floats, wrong_value_cost: float) -> float:
    """Returns the lowest of THRESHOLD_CANDIDATES with the highest gain. Any value is wrong for a uniform target."""
    is_correct = (probabilities.argmax(1) == targets.argmax(1)) & (np.ptp(targets, axis=1) > 0)
    gains = np.where(is_correct, 1, -wrong_value_cost) * targets.any(axis=1)
    return max(THRESHOLD_CANDIDATES, key=lambda threshold: gains[probabilities.max(1) >= threshold].sum())


def select_thresholds(model: Model, photos: list[LabelledPhoto]) -> dict[str, float]:
    """Uses augmented views of `photos`, because a gate camera rarely sees a whole vehicle."""
    if not any(photo.classified_vehicles for photo in photos):
        return dict.fromkeys(ATTRIBUTE_NAMES, min(THRESHOLD_CANDIDATES))
    pixels, *targets = ClassifierSampler(photos, Random(0)).draw_batch(THRESHOLD_SAMPLE_COUNT)
    results = [model.run_batch(cv2.cvtColor(crop, cv2.COLOR_RGB2RGBA)[np.newaxis]) for crop in pixels]
    outputs = map(np.concatenate, zip(*results, strict=True))
    return {
        name: _select_threshold(probabilities, expected, WRONG_VALUE_COSTS[name])
        for name, probabilities, expected in zip(ATTRIBUTE_NAMES, outputs, targets, strict=True)
    }


def _quantise_classifier(directory: Path, photos: list[LabelledPhoto]) -> None:
    def build_input(pixels: Pixels) -> Pixels:
        pixels[0, :2] = [[0], [255]]  # calibrates the input's range to exactly 0 to 255
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)[np.newaxis]

    samples = ClassifierSampler(photos, Random(0)).draw_batch(CALIBRATION_SAMPLE_COUNT)[0]
    quantise_network(directory, map(build_input, samples), QUANTISED_LAYER_PATTERN)
    model = onnx.load(directory / CPU_NETWORK_FILE)
    remove_input_conversion(model)
    onnx.save(model, directory / CPU_NETWORK_FILE)


def _validate_labels(plan: TrainingPlan) -> None:
    if not any(photo.classified_vehicles for photo in plan.training_photos):
        raise ValueError("No training photo has a vehicle with a `type` or a `colour`.")
    for photo in plan.photos:
        for label in photo.classified_vehicles:
            for value, names in (
                (label.vehicle_type, VEHICLE_TYPES),
                (label.vehicle_colour, [*COLOURS, INDETERMINATE_COLOUR]),
            ):
                if value and value not in names:
                    raise ValueError(f"{photo.path} has the label {value!r}. Expected one of: {', '.join(names)}.")


def build_classifier(plan: TrainingPlan) -> None:
    """Raises ValueError for an unknown type or colour, or if no training vehicle has either."""
    _validate_labels(plan)
    net, directory, thresholds = ClassifierNet(), plan.output_directory, NO_THRESHOLDS
    if plan.initial_model_directory:
        net.load_state_dict(load_file(plan.initial_model_directory / WEIGHTS_FILE))
        if plan.is_adapting:  # a site has too few held-out errors to select its own
            thresholds = read_manifest(plan.initial_model_directory)["min_probabilities"]
    else:
        net.load_imagenet_weights()
    net = _train_network(net, plan)
    if not plan.is_adapting:
        _store_replay_features(net, plan.training_photos)
    manifest = {
        "kind": "classifier",
        "input_shape": [1, CLASSIFIER_SIDE, CLASSIFIER_SIDE, 4],
        "types": VEHICLE_TYPES,
        "colours": COLOURS,
        "min_probabilities": thresholds,
    }
    write_network(net, directory, manifest, ["types", "colours"], {0: "crops"})

    def score_model(model: Model) -> list[AttributeOutcome]:
        return run_classifier(VehicleClassifier(model), plan.held_out_photos)

    outcomes = quantise_if_accurate(
        plan,
        _quantise_classifier,
        score_model,
        lambda outcomes: [counts["correct"] for counts in count_outcomes(outcomes).values()],
    )
    if not plan.is_adapting:
        thresholds = select_thresholds(Model(directory, device="cpu"), plan.held_out_photos)
    held_out = count_outcomes(
        [item if item.confidence >= thresholds[item.name] else item._replace(predicted=None) for item in outcomes]
    )
    write_manifest(directory, read_manifest(directory) | {"min_probabilities": thresholds, "held_out": held_out})
