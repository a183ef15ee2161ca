"""Cheap random changes to whole batches, on the GPU, for samples that a replay buffer supplies more than once."""

import torch
from torch import Tensor
from torch.nn import functional as F


def _draw_uniform(batch: Tensor, low: float, high: float, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
    """Returns uniform numbers of `shape` for each sample of `batch`, on its device."""
    return torch.empty(len(batch), *shape, device=batch.device).uniform_(low, high)


def _vary_exposure(pixels: Tensor) -> Tensor:
    """Changes gamma, lighting and noise of `pixels` (N, channels, height, width), from 0 to 255."""
    lighting = F.interpolate(_draw_uniform(pixels, 0.85, 1.15, (1, 3, 5)), pixels.shape[2:], mode="bilinear")
    pixels = (pixels / 255) ** _draw_uniform(pixels, -0.3, 0.3).exp() * lighting * 255
    noise_level = pixels.std((1, 2, 3), keepdim=True) * _draw_uniform(pixels, -0.1, 0.08).clamp(min=0)
    return (pixels + torch.randn_like(pixels) * noise_level).clamp(0, 255)


def augment_reader_batch(pixels: Tensor, corners: Tensor, *labels: Tensor) -> list[Tensor]:
    """Warps, sharpens and relights the crops of a ReaderBatch, and moves their text corners with them."""
    crops = pixels[:, None].float()
    # A point p of the result comes from scale * p + shear * p.flip() + shift. Zooming in would truncate the text.
    scale, shift = _draw_uniform(crops, 1, 1.1, (1, 2)), _draw_uniform(crops, -0.03, 0.03, (1, 2))
    shear = _draw_uniform(crops, -0.04, 0.04, (1, 2))
    axes = (torch.linspace(1 / size - 1, 1 - 1 / size, size, device=crops.device) for size in crops.shape[:1:-1])
    points = torch.stack(torch.meshgrid(*axes, indexing="xy"), -1)
    grid = scale[:, None] * points + shear[:, None] * points.flip(-1) + shift[:, None]
    displacement = _draw_uniform(crops, -1, 1, (2, 6, 14)) * _draw_uniform(crops, -0.012, 0.022).clamp(min=0)
    grid += F.interpolate(displacement, crops.shape[2:], mode="bilinear").permute(0, 2, 3, 1)
    crops = F.grid_sample(crops, grid, padding_mode="border", align_corners=False)
    offsets = corners - shift
    determinant = scale.prod(-1, keepdim=True) - shear.prod(-1, keepdim=True)
    corners = (scale.flip(-1) * offsets - shear * offsets.flip(-1)) / determinant

    for sign in (1, -1):  # thickens light strokes, then dark ones
        thickened = sign * F.max_pool2d(sign * crops, 3, 1, 1)
        crops = crops.lerp(thickened, _draw_uniform(crops, -2.5, 0.5).clamp(min=0))
    blurred = F.avg_pool2d(crops, 3, 1, 1, count_include_pad=False)
    crops = _vary_exposure((crops + (crops - blurred) * _draw_uniform(crops, -0.3, 1)).clamp(0, 255))
    return [torch.where(_draw_uniform(crops, 0, 1) < 0.08, 255 - crops, crops)[:, 0], corners, *labels]


def augment_detector_batch(pixels: Tensor, *targets: Tensor) -> list[Tensor]:
    """Relights the photos (N, height, width, 3), and mirrors half of them with their target maps."""
    is_mirrored = _draw_uniform(pixels, 0, 1) < 0.5

    def mirror_target(target: Tensor) -> Tensor:
        positive, negative, left, top, right, bottom = target.flip(3).unbind(1)
        return torch.stack([positive, negative, right, top, left, bottom], 1).where(is_mirrored, target)

    photos = pixels.flip(2).where(is_mirrored, pixels).permute(0, 3, 1, 2).float()
    return [_vary_exposure(photos).permute(0, 2, 3, 1), *map(mirror_target, targets)]
