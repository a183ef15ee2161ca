"""Training samples whose text is incomplete on one side: behind an object, outside the photo, or outside the crop."""

from dataclasses import dataclass
from enum import Enum
from random import Random

import cv2
import numpy as np

from recognition.engine.geometry import Box, Pixels, compute_bounding_box, get_corners
from recognition.engine.input_sizes import READER_MARGIN, READER_SIZE
from recognition.synthesis import degradation
from recognition.synthesis.plates import RenderedPlate

CROP_FRAME = Box(0, 0, *READER_SIZE)
MIN_COMPLETE_RATIO = 0.7  # a character with less of its area visible makes the text incomplete
MIN_READABLE_RATIO = 0.55  # one with less is also left out of the label
UNBOUNDED_PIXELS = 1e4  # pixels


class TruncationCause(Enum):
    OBJECT = "object"
    PHOTO_EDGE = "photo_edge"
    SHORT_BOX = "short_box"


@dataclass(frozen=True)
class Truncation:
    """A straight boundary across a flat plate. Nothing beyond it is visible."""

    side: int  # an index into Box: left, top, right or bottom
    position: float  # in the flat plate's pixels
    cause: TruncationCause

    @property
    def visible_box(self) -> Box:
        return Box(-UNBOUNDED_PIXELS, -UNBOUNDED_PIXELS, UNBOUNDED_PIXELS, UNBOUNDED_PIXELS).replace_edge(
            self.side, self.position
        )

    def shorten_box(self, box: Box) -> Box:
        """Returns the box that a detector would give for the visible part of `box`."""
        box = box.intersect_box(self.visible_box)
        margin = READER_MARGIN[self.side % 2] if self.cause == TruncationCause.SHORT_BOX else 0
        return box.extend_side(self.side, -margin / (1 + margin))


def choose_truncation(rng: Random, box: Box, depth_range: tuple[float, float], is_vertical: bool) -> Truncation:
    """Returns a truncation of a ratio in `depth_range` of `box`, on one side. A negative ratio is outside `box`."""
    side = rng.choice([0, 2]) + is_vertical
    [cause] = rng.choices(list(TruncationCause), [5, 1, 4])
    return Truncation(side, box.extend_side(side, -rng.uniform(*depth_range))[side], cause)


def _draw_object(rng: Random, texture: Pixels) -> Pixels:
    """Returns a frame-sized surface: part of a real scene, or shading as on a post or a barrier arm."""
    if rng.random() < 0.4:
        return texture
    shape = rng.choice([(1, rng.randint(1, 14)), (rng.randint(1, 5), rng.randint(1, 5))])
    shades = np.random.default_rng(rng.getrandbits(32)).normal(rng.uniform(10, 245), rng.uniform(0, 40), shape)
    return cv2.resize(shades.clip(0, 255).astype(np.uint8), READER_SIZE)


def apply_truncation(
    rng: Random, grey: Pixels, truncation: Truncation, box: Box, homography: Pixels, texture: Pixels
) -> None:
    """Hides the area beyond `truncation` in `grey`, in place. `homography` maps the flat plate's `box` to it."""
    if truncation.cause == TruncationCause.SHORT_BOX:
        return
    if truncation.cause == TruncationCause.PHOTO_EDGE:  # the engine fills what is outside a photo with its edge pixels
        points = np.indices(READER_SIZE, np.float32).T
        flat_points = cv2.perspectiveTransform(points, np.linalg.inv(homography))
        clamped = flat_points.clip(truncation.visible_box[:2], truncation.visible_box[2:]).astype(np.float32)
        source_points = cv2.perspectiveTransform(clamped, homography)
        grey[:] = cv2.remap(grey, source_points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return
    opposite = (truncation.side + 2) % 4
    area = box.add_margin(0.8, 0) if truncation.side % 2 else box.add_margin(0, 1.5)
    area = area.replace_edge(opposite, truncation.position).replace_edge(truncation.side, truncation.position)
    thickness = (box.height * rng.uniform(0.6, 1.5)) if truncation.side % 2 else (box.width * rng.uniform(0.1, 0.7))
    outer = truncation.position + (thickness if truncation.side > 1 else -thickness)
    # The object covers at least the rest of the plate, or characters would reappear beyond it.
    outline = get_corners(
        area.replace_edge(truncation.side, (max if truncation.side > 1 else min)(outer, box[truncation.side]))
    )
    outline[:2, 0] += (slant := rng.gauss(0, 0.12) * box.height)
    outline[2:, 0] -= slant
    polygon = cv2.perspectiveTransform(outline[None], homography)[0]
    mask = cv2.fillConvexPoly(np.zeros(grey.shape, np.float32), polygon.round().astype(np.int32), (1,))
    mask = cv2.blur(mask, (size := rng.choice([1, 3, 3, 5]), size))
    grey[:] = cv2.blendLinear(_draw_object(rng, texture), grey, mask, (1 - mask).astype(np.float32))


def find_visible_text(plate: RenderedPlate, truncation: Truncation, homography: Pixels) -> tuple[str, Box, bool]:
    """Returns the text that remains visible in the crop, its box on the flat plate, and whether it is incomplete."""
    visible_box = (
        Box(-UNBOUNDED_PIXELS, -UNBOUNDED_PIXELS, UNBOUNDED_PIXELS, UNBOUNDED_PIXELS)
        if truncation.cause == TruncationCause.SHORT_BOX
        else truncation.visible_box
    )
    ratios = [
        min(
            box.compute_inside_ratio(visible_box),
            compute_bounding_box(degradation.project_box(homography, box)).compute_inside_ratio(CROP_FRAME),
        )
        for box in plate.character_boxes
    ]
    is_readable = [ratio >= MIN_READABLE_RATIO for ratio in ratios]
    if all(is_readable):
        return plate.text, plate.text_box, min(ratios) < MIN_COMPLETE_RATIO
    flags = iter(is_readable)
    rows = ("".join(character for character in row if next(flags)) for row in plate.text.split("/"))
    boxes = [box for box, flag in zip(plate.character_boxes, is_readable, strict=True) if flag]
    text_box = compute_bounding_box(np.array(boxes).reshape(-1, 2)) if boxes else plate.text_box
    return "/".join(filter(None, rows)), text_box, True
