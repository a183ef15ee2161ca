"""One pass of a reader network over a box, and the widening of a box that is too short for its text."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recognition.engine.confidence import Texts
from recognition.engine.ctc import decode_ctc
from recognition.engine.geometry import Box, Floats, Pixels, compute_bounding_box
from recognition.engine.image import Picture
from recognition.engine.input_sizes import READER_MARGIN, READER_SIZE, WIDENING_RATIOS
from recognition.engine.regions import (
    Regions,
    build_prefix_test,
    compute_completion_weight,
    describe_plate,
    is_expected,
)
from recognition.engine.runtime import Network
from recognition.engine.split_crops import split_crop

MIN_SUSPECT_TRUNCATION = 0.05  # a side with this probability or more is widened
MAX_TEXT_EXTENT = 0.93  # 0 is the crop's centre and 1 its edge; a larger extent touches the edge
MAX_WIDENINGS = 2
PLATE_MARGIN = 0.05, 0.15  # from a text's box to its plate's
RIGHT_SIDE = 2  # an index into Box
MAX_MISSING_DIGITS = 4


def _lacks_final_digits(text: str) -> bool:
    """Whether more digits would give `text` a preferred format. A box that ends in a gap shows no other sign."""
    if len(text) < MAX_MISSING_DIGITS or describe_plate(text).weight > 1:
        return False
    return compute_completion_weight(text, "1" * MAX_MISSING_DIGITS) > 1


@dataclass(frozen=True)
class ReaderPass:
    """A network's outputs for one crop. Networks of the legacy architecture lack the last one or two."""

    box: Box
    view: Box  # the part of the photo that the crop shows
    crop: Pixels
    rows: Floats
    corners: Floats | None = None  # of the text, from -1 to 1 across the crop
    truncation: Floats | None = None  # the probability that the text continues unseen, by side of a Box

    @cached_property
    def texts(self) -> Texts:
        return decode_ctc(self.rows)

    def search_formats(self, regions: Regions) -> Texts:
        """Returns the most probable texts in the formats of `regions`, however improbable they are among all texts."""
        texts = decode_ctc(self.rows, build_prefix_test(regions))
        return {text: probability for text, probability in texts.items() if is_expected(text, regions)}

    @property
    def text(self) -> str:
        return max(self.texts, key=self.texts.__getitem__)

    @cached_property
    def suspect_sides(self) -> list[int]:
        """The sides on which the text may continue, or touches the crop's edge."""
        if self.corners is None or self.truncation is None:  # a legacy network; the general reader estimates truncation
            return []
        extents = np.concatenate([-self.corners.min(0), self.corners.max(0)])
        is_suspect = (self.truncation >= MIN_SUSPECT_TRUNCATION) | (extents > MAX_TEXT_EXTENT)
        is_suspect[RIGHT_SIDE] |= _lacks_final_digits(self.text)
        return np.flatnonzero(is_suspect).tolist()

    def fit_box(self, sides: set[int], original: Box) -> Box:
        """Returns `original` with `sides` moved out as far as the text that this pass found."""
        assert self.corners is not None
        points = (self.corners + 1) / 2 * (self.view.width, self.view.height) + self.view[:2]
        text = compute_bounding_box(points).add_margin(*PLATE_MARGIN)
        for side in sides:
            original = original.replace_edge(side, (max if side > 1 else min)(original[side], text[side]))
        return original


def run_passes(
    network: Network, picture: Picture, box: Box, margins: tuple[tuple[float, float], ...] = (READER_MARGIN,)
) -> list[ReaderPass]:
    """Runs `network` on `box` once for each of `margins`, as one batch."""
    views = [box.add_margin(*margin) for margin in margins]
    crops = np.stack([picture.extract_pixels(view, READER_SIZE, "L") for view in views])
    return [ReaderPass(box, *fields) for fields in zip(views, crops, *network.run_batch(crops[..., None]), strict=True)]


def read_in_parts(network: Network, full_pass: ReaderPass) -> list[Texts]:
    """Reads the rows or halves of the text in `full_pass` separately, enlarged. Returns one result for each split."""
    if full_pass.corners is None or not (crops := split_crop(full_pass.crop, full_pass.rows, full_pass.corners)):
        return []
    rows = network.run_batch(np.stack(crops)[..., None])[0][:, -1]
    return [*map(decode_ctc, rows.reshape(-1, 2, *rows.shape[1:]))]


def widen_box(network: Network, picture: Picture, first: ReaderPass) -> ReaderPass:
    """Widens the suspect sides of `first`. Returns the wider box's pass if its text is longer, else `first`."""
    latest, sides = first, set[int]()
    for _ in range(MAX_WIDENINGS):
        box = latest.box
        for side in latest.suspect_sides:
            box = box.extend_side(side, WIDENING_RATIOS[side % 2])
        if (box := box.intersect_box(picture.frame)) == latest.box.intersect_box(picture.frame):
            break
        [wider] = run_passes(network, picture, box)
        if len(wider.text) <= len(latest.text):
            break
        sides.update(latest.suspect_sides)
        latest = wider
    if not sides:
        return first
    [fitted] = run_passes(network, picture, latest.fit_box(sides, first.box).intersect_box(picture.frame))
    return fitted if len(fitted.text) > len(first.text) else first
