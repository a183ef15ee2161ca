"""The training configuration of each network: its data, loss and learning rate.

A site lacks the shipped networks' training photos. To limit forgetting, adaptation uses a low learning rate, includes
rendered plates, and interpolates the result towards the initial weights.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import cycle
from random import Random

import numpy as np
import torch
from torch import Tensor, nn

from recognition.datasets.labelled_photos import LabelledPhoto
from recognition.datasets.training_plan import TrainingPlan
from recognition.engine.detector import NeuralDetector
from recognition.engine.geometry import Floats, Pixels
from recognition.engine.model_directory import Manifest
from recognition.engine.reader import NeuralReader
from recognition.evaluation import metrics
from recognition.training.batch_loading import Chunk, get_device, stream_batches
from recognition.training.detector_data import DetectorSampler
from recognition.training.detector_net import (
    DetectorNet,
    boost_vehicles_with_plates,
    compute_detection_loss,
    compute_distillation_loss,
)
from recognition.training.device_augmentation import augment_detector_batch, augment_reader_batch
from recognition.training.export import ByteInputAdapter
from recognition.training.loop import fit_network
from recognition.training.reader_data import (
    Background,
    PlateCrop,
    ReaderSampler,
    compute_site_ratio,
    extract_crops,
    load_backgrounds,
)
from recognition.training.reader_loss import ReaderBatch, collate_samples, compute_reader_loss, split_rows
from recognition.training.reader_net import ReaderNet

# Small views train plate detection cheaply. Only large ones contain a whole vehicle at the engine's scale.
DETECTOR_BATCH_SHAPES = [((256, 256), 24), ((448, 320), 12)]
READER_BATCH_SIZE = 48
CORNER_GRADIENT_START_RATIO, CORNER_GRADIENT_SCALE = 0.06, 0.3  # an untrained reader's gradient is noise
DETECTOR_LEARNING_RATE, DETECTOR_ADAPTATION_RATE, DETECTOR_INITIAL_WEIGHT_RATIO = 1e-3, 3e-4, 0.25
READER_LEARNING_RATE, READER_ADAPTATION_RATE, READER_INITIAL_WEIGHT_RATIO = 1.5e-3, 7e-4, 0.35
VALIDATION_PHOTO_COUNT, VALIDATION_PLATE_COUNT = 30, 100  # of the held-out ones, scored at each checkpoint


class TorchNetwork:
    """Implements the engine's Network protocol with a torch module."""

    version, device = "", "cpu"

    def __init__(self, net: nn.Module) -> None:
        self.net = ByteInputAdapter(net)
        self.manifest: Manifest = {"calibration": [1.0, 0.0]}

    @torch.no_grad()
    def run_batch(self, batch: Pixels) -> list[Floats]:
        return [output.numpy() for output in self.net(torch.from_numpy(batch))]


def _generate_detector_batches(photos: list[LabelledPhoto], rng: Random) -> Iterator[Chunk]:
    sampler = DetectorSampler(photos, rng)
    for size, count in cycle(DETECTOR_BATCH_SHAPES):
        yield [np.stack(arrays) for arrays in zip(*(sampler.draw_sample(size) for _ in range(count)), strict=True)]


def train_detector(net: DetectorNet, plan: TrainingPlan) -> DetectorNet:
    batches = stream_batches(
        partial(_generate_detector_batches, plan.training_photos), augment_detector_batch, len(DETECTOR_BATCH_SHAPES)
    )
    teacher = deepcopy(net).to(get_device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    net.keeps_statistics = plan.is_adapting

    def compute_batch_loss(_budget_ratio: float) -> Tensor:
        pixels, *targets = next(batches)
        pixels = pixels.permute(0, 3, 1, 2).float()
        maps = net(pixels)
        losses = [*map(compute_detection_loss, maps, targets)]
        if plan.initial_model_directory:
            with torch.no_grad():
                plates, vehicles = teacher(pixels)
            losses += map(
                compute_distillation_loss, maps, (plates, boost_vehicles_with_plates(vehicles, targets[0])), targets
            )
        return torch.stack(losses).sum()

    def measure_score(net: DetectorNet) -> float | None:
        sample = plan.held_out_photos[:VALIDATION_PHOTO_COUNT]
        scores = metrics.compute_box_scores(sample, metrics.run_detector(NeuralDetector(TorchNetwork(net)), sample))
        return metrics.compute_mean_ap(scores) if scores else None

    if plan.is_adapting:
        return fit_network(
            net, compute_batch_loss, plan, DETECTOR_ADAPTATION_RATE, measure_score, DETECTOR_INITIAL_WEIGHT_RATIO
        )
    return fit_network(net, compute_batch_loss, plan, DETECTOR_LEARNING_RATE, measure_score)


def _generate_reader_batches(
    real_crops: list[PlateCrop], scenes: list[Background], site_ratio: float, rng: Random
) -> Iterator[Chunk]:
    sampler = ReaderSampler(real_crops, scenes, rng, site_ratio)
    while True:
        yield collate_samples([sampler.draw_sample() for _ in range(READER_BATCH_SIZE)])


def train_reader(net: ReaderNet, plan: TrainingPlan) -> ReaderNet:
    def measure_score(trained: ReaderNet) -> float | None:
        photos = plan.held_out_photos[:VALIDATION_PLATE_COUNT]
        outcomes = metrics.run_reader(NeuralReader(TorchNetwork(trained)), photos)
        return metrics.compute_accuracy(outcomes).ratio if outcomes else None

    real_crops, site_ratio = extract_crops(plan.training_photos), 0.0
    if plan.is_adapting:
        site_ratio = compute_site_ratio(len(real_crops), 1 - (measure_score(net.eval()) or 0))
        # Reviewers enter a text without row separators.
        real_crops = [crop if "/" in crop.text else replace(crop, text=split_rows(net, crop)) for crop in real_crops]
    batches = stream_batches(
        partial(_generate_reader_batches, real_crops, load_backgrounds(plan.training_photos), site_ratio),
        augment_reader_batch,
    )

    def compute_batch_loss(budget_ratio: float) -> Tensor:
        batch = ReaderBatch(*next(batches))
        gradient_scale = (
            CORNER_GRADIENT_SCALE if plan.initial_model_directory or budget_ratio > CORNER_GRADIENT_START_RATIO else 0
        )
        logits = net.compute_logits(batch.pixels[:, None].float(), gradient_scale)
        return compute_reader_loss(logits, batch, plan.is_adapting)

    learning_rate, initial_weight_ratio = (
        (READER_ADAPTATION_RATE, READER_INITIAL_WEIGHT_RATIO) if plan.is_adapting else (READER_LEARNING_RATE, 0)
    )
    return fit_network(net, compute_batch_loss, plan, learning_rate, measure_score, initial_weight_ratio, net.filters)
