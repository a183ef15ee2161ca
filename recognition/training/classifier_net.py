"""The vehicle classifier: MobileNetV4-Conv-Small with one linear layer for type and colour."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recognition.engine.vehicle_classifier import COLOURS, VEHICLE_TYPES
from recognition.training.backbone import Backbone
from recognition.training.layers import ConvBlock

SHAPE_FEATURE_COUNT, PAINT_FEATURE_COUNT = 960, 64
FEATURE_COUNT = SHAPE_FEATURE_COUNT + PAINT_FEATURE_COUNT
PAINT_GAIN = 4.0  # multiplies the effective learning rate of layers that have no pretrained weights
COLOUR_LOSS_WEIGHT = 2.0  # about half of the vehicles have no colour label
REPLAY_SAMPLE_COUNT = 500
DROPOUT_RATIO = 0.2
CLASS_COUNTS = [len(VEHICLE_TYPES), len(COLOURS)]


class _PaintPooling(nn.Module):
    """Averages early features, which retain colour, with learnt attention to the body's panels."""

    def __init__(self) -> None:
        super().__init__()
        self.values = ConvBlock(64, PAINT_FEATURE_COUNT, 1)
        self.attention = nn.Sequential(ConvBlock(64 + 96, 16, 1), nn.Conv2d(16, 1, 1))
        self.norm = nn.BatchNorm1d(PAINT_FEATURE_COUNT)

    def forward(self, fine: Tensor, middle: Tensor) -> Tensor:
        fine = F.avg_pool2d(fine, 2)
        weights = self.attention(torch.cat([fine, middle], 1)).flatten(2).softmax(2)
        features: Tensor = self.norm((self.values(fine).flatten(2) * weights).sum(2))
        return PAINT_GAIN * features


class ClassifierNet(Backbone):
    """RGB crops (N, 3, H, W), 0 to 255, to the probabilities of VEHICLE_TYPES and of COLOURS."""

    replay_features: Tensor  # of the shipped model's training samples, so that a site's retraining forgets no class

    def __init__(self) -> None:
        super().__init__()
        self.blocks.append(nn.Sequential(ConvBlock(128, SHAPE_FEATURE_COUNT, 1)))
        self.paint = _PaintPooling()
        self.out = nn.Linear(FEATURE_COUNT, sum(CLASS_COUNTS))
        nn.init.zeros_(self.out.weight)
        self.register_buffer("replay_features", torch.zeros(REPLAY_SAMPLE_COUNT, FEATURE_COUNT))

    def compute_features(self, crops: Tensor) -> Tensor:
        fine = self.compute_fine_features(crops)
        middle = self.blocks[2](fine)
        shape = self.blocks[4](self.blocks[3](middle)).mean((2, 3))
        return torch.cat([F.dropout(shape, DROPOUT_RATIO, self.training), self.paint(fine, middle)], 1)

    def compute_logits(self, features: Tensor) -> tuple[Tensor, ...]:
        logits: Tensor = self.out(features)
        return tuple(logits.float().split(CLASS_COUNTS, 1))

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        return tuple(logits.softmax(1) for logits in self.compute_logits(self.compute_features(crops)))


def compute_classifier_loss(logits: tuple[Tensor, ...], targets: list[Tensor]) -> Tensor:
    """Sums the cross-entropy of both heads. A target row's sum is its weight, so a row of zeros is ignored."""
    type_loss, colour_loss = map(F.cross_entropy, logits, targets)
    return type_loss + COLOUR_LOSS_WEIGHT * colour_loss
