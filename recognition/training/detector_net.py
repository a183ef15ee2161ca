"""The detector: an anchor-free, one-pass network on the first four stages of MobileNetV4-Conv-Small."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recognition.engine.input_sizes import PLATE_STRIDE, VEHICLE_STRIDE
from recognition.training.backbone import Backbone
from recognition.training.layers import ConvBlock

NECK_CHANNELS = 64
DISTILLATION_WEIGHT = 4.0
# Capped, so that boosts do not accumulate over versions.
CONFIRMED_VEHICLE_LOGIT = 0.8
MAX_LOGIT_BOOST = 1.5


class _Head(nn.Module):
    """For each cell: a score's logit, and the distances in pixels to the box's left, top, right and bottom."""

    def __init__(self, width: int, usual_distance: float) -> None:
        super().__init__()
        self.hidden = nn.Sequential(ConvBlock(NECK_CHANNELS, width), ConvBlock(width, width))
        self.out = nn.Conv2d(width, 5, 1)
        self.out.weight.data *= 0.1
        self.out.bias = nn.Parameter(torch.tensor([-4.0, 0, 0, 0, 0]))
        self.usual_distance = usual_distance

    def forward(self, x: Tensor) -> Tensor:
        x = self.hidden(x)
        with torch.autocast(x.device.type, enabled=False):
            y = self.out(x.float())
        return torch.cat([y[:, :1], y[:, 1:].clamp(max=5).exp() * self.usual_distance], 1)


class DetectorNet(Backbone):
    """RGB photos (N, 3, H, W), 0 to 255, to one map for plates and one for vehicles."""

    def __init__(self) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(ConvBlock(width, NECK_CHANNELS, 1) for width in (64, 96, 128))
        self.merge = ConvBlock(NECK_CHANNELS, NECK_CHANNELS)
        self.plates = _Head(32, 2 * PLATE_STRIDE)
        self.vehicles = _Head(NECK_CHANNELS, 4 * VEHICLE_STRIDE)

    def forward(self, photos: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.compute_fine_features(photos)
        middle = self.blocks[2](fine)
        coarse = self.lateral[2](self.blocks[3](middle))
        middle = self.merge(self.lateral[1](middle) + F.interpolate(coarse, scale_factor=2.0))
        return self.plates(self.lateral[0](fine) + F.interpolate(middle, scale_factor=2.0)), self.vehicles(middle)


def compute_detection_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Returns the focal loss of the scores plus the generalised IoU loss. `target` is a batch of `build_targets`."""
    logit, distances = predicted[:, 0], predicted[:, 1:]
    positive, negative, expected = target[:, 0], target[:, 1], target[:, 2:]
    score = logit.sigmoid()
    positive_loss = positive * (1 - score) ** 2 * -F.logsigmoid(logit)
    negative_loss = negative * score**2 * -F.logsigmoid(-logit)

    def compute_area(sides: Tensor) -> Tensor:
        return (sides[:, 0] + sides[:, 2]) * (sides[:, 1] + sides[:, 3])

    # Multiplies by masks, because boolean indexing would synchronise with the device.
    inside = expected.amin(1) > 0
    predicted_sides, expected_sides = distances, expected.where(inside[:, None], 1)
    intersection = compute_area(torch.minimum(predicted_sides, expected_sides))
    hull = compute_area(torch.maximum(predicted_sides, expected_sides))
    union = compute_area(predicted_sides) + compute_area(expected_sides) - intersection
    box_loss = (2 - intersection / union - union / hull) * positive * inside
    return (positive_loss.sum() + negative_loss.sum() + 4 * box_loss.sum()) / positive.sum().clamp(min=4)


def boost_vehicles_with_plates(vehicles: Tensor, plate_target: Tensor) -> Tensor:
    """Returns the map `vehicles` with low logits raised in the cells whose box contains a labelled plate."""
    weight, cell = plate_target[:, 0].flatten(1).max(1)
    indices = cell // plate_target.shape[3], cell % plate_target.shape[3]
    y, x = ((index[:, None, None] + 0.5) * PLATE_STRIDE for index in indices)
    rows, columns = ((torch.arange(count, device=x.device) + 0.5) * VEHICLE_STRIDE for count in vehicles.shape[2:])
    logit, left, top, right, bottom = vehicles.unbind(1)
    offset_x, offset_y = x - columns, y - rows[:, None]
    contains_plate = (
        (weight > 0)[:, None, None] & (-left < offset_x) & (offset_x < right) & (-top < offset_y) & (offset_y < bottom)
    )
    boost = (CONFIRMED_VEHICLE_LOGIT - logit.where(contains_plate, -torch.inf).amax((1, 2), keepdim=True)).clamp(
        0, MAX_LOGIT_BOOST
    )
    return torch.stack([logit + boost * contains_plate, left, top, right, bottom], 1)


def compute_distillation_loss(predicted: Tensor, teacher: Tensor, target: Tensor) -> Tensor:
    """Penalises deviation from the `teacher` map, in the photos where the class is not annotated."""
    is_unlabelled = target[:, :2].amax((1, 2, 3))[:, None, None] == 0
    score = teacher[:, 0].sigmoid()
    score_loss = F.binary_cross_entropy_with_logits(predicted[:, 0], score, reduction="none")
    score_loss = score_loss - F.binary_cross_entropy_with_logits(teacher[:, 0], score, reduction="none")
    box_loss = (predicted[:, 1:] / teacher[:, 1:]).log().abs().mean(1) * score**2
    return (
        DISTILLATION_WEIGHT
        * ((score_loss + box_loss) * is_unlabelled).sum()
        / (score.square() * is_unlabelled).sum().clamp(min=4)
    )
