"""Training samples for the reader: real crops, rendered plates on real backgrounds, and non-plates."""

from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from random import Random

import cv2
import numpy as np

from recognition.datasets.labelled_photos import Label, LabelledPhoto
from recognition.engine.geometry import Box, Pixels, compute_bounding_box, compute_box_homography
from recognition.engine.input_sizes import READER_MARGIN, READER_SIZE, WIDENING_RATIOS
from recognition.synthesis import degradation
from recognition.synthesis.plate_mixture import render_training_plate
from recognition.synthesis.plates import RenderedPlate
from recognition.synthesis.site_plates import render_similar_plate
from recognition.synthesis.truncation import (
    CROP_FRAME,
    Truncation,
    TruncationCause,
    apply_truncation,
    choose_truncation,
    find_visible_text,
)

NON_PLATE_RATIO = 0.03
SOURCE_BALANCE_EXPONENT = (
    0.4  # 0 draws all real crops equally often, and 1 all sources; the largest sources are the easiest
)
TRUNCATION_RATIO = 0.17  # of the plates; about half miss the text, so that a nearby object does not imply truncation
WIDENED_RATIO = 0.04  # framed as the engine does after it has widened a box on one side
CAMERA_SIMULATORS = degradation.simulate_camera, degradation.simulate_phone_camera, degradation.simulate_cctv
CAMERA_SIMULATOR_WEIGHTS, SITE_CAMERA_SIMULATOR_WEIGHTS = (5, 2, 3), (3, 5, 2)
SITE_STYLE_RATIO = 0.85  # of the rendered plates; the others prevent forgetting of other countries' plates
MIN_CHARACTER_SIZE = 4.8, 10  # pixels, with the gap between rows; smaller characters are illegible
MAX_BACKGROUNDS = 600
SAMPLE_BOX = CROP_FRAME.add_margin(*(-margin / (1 + 2 * margin) for margin in READER_MARGIN))  # the plate in a sample


@dataclass(frozen=True)
class ReaderSample:
    pixels: Pixels
    text: str | None  # unknown for a truncated real plate
    text_corners: Pixels | None = None  # known for rendered plates only
    truncated_side: int | None = None  # an index into Box


@dataclass(frozen=True)
class PlateCrop:
    grey: Pixels
    box: Box
    text: str
    source: str = ""  # the directory of its photo

    @property
    def network_input(self) -> Pixels:
        """The crop with the margin and size that the engine uses."""
        homography = compute_box_homography(self.box.add_margin(*READER_MARGIN), CROP_FRAME)
        return cv2.warpPerspective(self.grey, homography, READER_SIZE, borderMode=cv2.BORDER_REPLICATE)


Background = tuple[Pixels, list[Label]]  # a grey photo, and the plates that a background must not overlap


def _load_grey_pixels(photo: LabelledPhoto) -> Pixels:
    return cv2.cvtColor(photo.load_pixels(), cv2.COLOR_RGB2GRAY)


def extract_crops(photos: list[LabelledPhoto]) -> list[PlateCrop]:
    crops = []
    for photo in photos:
        for plate in photo.plates or []:
            if plate.text:
                x0, y0, x1, y1 = (max(0, edge) for edge in plate.box.add_margin(0.3, 0.6).round_edges())
                grey = _load_grey_pixels(photo)[y0:y1, x0:x1].copy()
                crops.append(PlateCrop(grey, plate.box.translate_by(-x0, -y0), plate.text, str(photo.path.parent)))
    return crops


def load_backgrounds(photos: list[LabelledPhoto]) -> list[Background]:
    scenes = [photo for photo in photos if photo.vehicles is not None] or photos
    chosen = Random(0).sample(scenes, min(len(scenes), MAX_BACKGROUNDS))
    return [(_load_grey_pixels(photo), photo.plates or []) for photo in chosen]


def compute_site_ratio(count: int, error_ratio: float) -> float:
    """Returns the ratio of samples to draw from a site's `count` plates. Few, easy plates would be overfitted."""
    return min(0.65, 0.2 + count / 5000 + error_ratio / 2)


class ReaderSampler:
    """Draws reader samples. With `site_ratio`, `real_crops` are a site's, and most rendered plates imitate them."""

    def __init__(
        self, real_crops: list[PlateCrop], backgrounds: list[Background], rng: Random, site_ratio: float = 0, *,
        real_ratio: float = 0, truncation_ratio: float = TRUNCATION_RATIO,
    ) -> None:  # fmt: skip
        self.real_crops, self.backgrounds, self.rng = real_crops, backgrounds, rng
        self.real_ratio = site_ratio or real_ratio or min(0.38, 0.15 + len(real_crops) / 100_000)  # more would overfit
        self.truncation_ratio = truncation_ratio
        source_sizes = Counter(crop.source for crop in real_crops)
        self.cumulative_weights = list(
            accumulate(source_sizes[crop.source] ** -SOURCE_BALANCE_EXPONENT for crop in real_crops)
        )
        self.texts = [crop.text for crop in real_crops] if site_ratio else []

    def draw_sample(self) -> ReaderSample:
        draw = self.rng.random()
        if draw < NON_PLATE_RATIO:
            return ReaderSample(self._degrade_crop(self._choose_background(), 0.5, 2.5), "")
        has_truncation = self.rng.random() < self.truncation_ratio
        if draw < NON_PLATE_RATIO + self.real_ratio and self.real_crops:
            return self.augment_crop(
                self.rng.choices(self.real_crops, cum_weights=self.cumulative_weights)[0], has_truncation
            )
        return self.render_sample(has_truncation)

    def _choose_background(self) -> Pixels:
        rng = self.rng
        while True:
            grey, labels = rng.choice(self.backgrounds)
            height, width = grey.shape
            w = int(width * rng.uniform(0.08, 0.4))
            h = max(2, min(height // 2, int(w * rng.uniform(0.3, 0.7))))
            x, y = rng.randrange(width - w), rng.randrange(height - h)
            if not any(label.box.compute_inside_ratio(Box(x, y, x + w, y + h)) > 0.2 for label in labels):
                return cv2.resize(grey[y : y + h, x : x + w], READER_SIZE)

    def _choose_surroundings(self) -> Pixels:
        grey = self._choose_background()
        is_bodywork = self.rng.random() < 0.5
        return cv2.addWeighted(grey, 0.3, grey, 0, self.rng.uniform(0, 180)) if is_bodywork else grey

    def _choose_framing(self, box: Box, has_truncation: bool) -> Pixels:
        """Frames a plate as the engine would, from a detector's imperfect box."""
        x0, y0, x1, y1 = (self.rng.gauss(0.01, spread) for spread in (0.04, 0.08, 0.04, 0.08))
        draw = 1 if has_truncation else self.rng.random()  # a larger box would remove the truncation
        if draw < WIDENED_RATIO:
            side = self.rng.randrange(4)
            box = box.extend_side(side, self.rng.uniform(0.1, WIDENING_RATIOS[side % 2]))
        elif draw < WIDENED_RATIO + 0.11:
            box = box.add_margin(self.rng.uniform(0, 0.25), self.rng.uniform(0, 0.3))
        jittered = Box(
            box.x0 - x0 * box.width, box.y0 - y0 * box.height, box.x1 + x1 * box.width, box.y1 + y1 * box.height
        )
        return compute_box_homography(jittered.add_margin(*READER_MARGIN), CROP_FRAME)

    def _degrade_crop(self, grey: Pixels, resolution: float, aspect: float, blur: float = 1.0) -> Pixels:
        width = round(CROP_FRAME.width * resolution)
        size = width, min(READER_SIZE[1], max(12, round(width / aspect * 1.2)))
        grey = degradation.vary_exposure(self.rng, degradation.add_weathering(self.rng, grey))
        if self.rng.random() < 0.1:
            grey = degradation.add_glare(self.rng, grey)
        [camera] = self.rng.choices(
            CAMERA_SIMULATORS, SITE_CAMERA_SIMULATOR_WEIGHTS if self.texts else CAMERA_SIMULATOR_WEIGHTS
        )
        grey = camera(self.rng, grey, size, blur)
        return 255 - grey if self.rng.random() < 0.12 else grey

    def _choose_real_truncation(self, crop: PlateCrop) -> tuple[Truncation, bool]:
        """Returns a truncation and whether it hides text. The text's extent is unknown, so none is borderline."""
        if self.rng.random() < 0.5:
            return choose_truncation(self.rng, crop.box, (-0.2, -0.01), self.rng.random() < 0.3), False
        is_vertical = "/" in crop.text and self.rng.random() < 0.4
        return choose_truncation(self.rng, crop.box, (0.48, 0.58) if is_vertical else (0.26, 0.45), is_vertical), True

    def _choose_rendered_truncation(self, plate: RenderedPlate) -> Truncation:
        is_vertical, row_count = self.rng.random() < 0.3, plate.text.count("/") + 1
        if self.rng.random() < 0.4 or (is_vertical and row_count == 1):
            depth_range = (-0.4, 0.22 / row_count) if is_vertical else (-0.25, 0)
        else:
            depth_range = (0.6 / row_count, 1.05 / row_count) if is_vertical else (0.03, self.rng.choice([0.2, 0.42]))
        return choose_truncation(self.rng, plate.text_box, depth_range, is_vertical)

    def augment_crop(self, crop: PlateCrop, has_truncation: bool = False) -> ReaderSample:
        rng, (height, width) = self.rng, crop.grey.shape
        pose = degradation.sample_pose(rng, width, height, strength=0.55)
        truncation, is_truncated = self._choose_real_truncation(crop) if has_truncation else (None, False)
        outline = truncation.shorten_box(crop.box) if truncation else crop.box
        box = compute_bounding_box(degradation.project_box(pose, outline.add_margin(-0.02, -0.06))).add_margin(
            0.02, 0.05
        )
        grey, homography = self._choose_surroundings(), self._choose_framing(box, has_truncation) @ pose
        degradation.paste_image(grey, crop.grey, homography)  # some sets have crops without a margin
        if truncation:
            apply_truncation(rng, grey, truncation, crop.box, homography, self._choose_background())
        if rng.random() < 0.2:
            grey = rng.choice([cv2.erode, cv2.dilate])(grey, np.ones((2, 2), np.uint8))
        detail_ratio = min(1, max(0, crop.box.width - 60) / 140)  # a small crop has no detail to lose
        min_resolution = 1 - 0.7 * detail_ratio**0.3
        resolution = rng.triangular(min_resolution, 1, min_resolution + 0.2 * (1 - min_resolution))
        grey = self._degrade_crop(grey, resolution, box.width / box.height, blur=detail_ratio)
        return (
            ReaderSample(grey, None, None, truncation.side)
            if truncation and is_truncated
            else ReaderSample(grey, crop.text)
        )

    def render_sample(self, has_truncation: bool = False) -> ReaderSample:
        rng = self.rng
        is_local = self.texts and rng.random() < SITE_STYLE_RATIO
        plate = render_similar_plate(rng, self.texts) if is_local else render_training_plate(rng)
        height, width = plate.pixels.shape[:2]
        pose = degradation.sample_pose(rng, width, height)
        # Labellers box anything from the text alone to the plate with its holder.
        outline = Box(0, 0, width, height) if rng.random() < 0.85 else plate.text_box.add_margin(0.04, 0.2)
        outline = outline.add_margin(rng.uniform(0, 0.04), rng.uniform(0, 0.12))
        truncation = self._choose_rendered_truncation(plate) if has_truncation else None
        # A detector may also box the hidden part.
        if truncation and (truncation.cause != TruncationCause.OBJECT or rng.random() < 0.75):
            outline = truncation.shorten_box(outline)
        box = compute_bounding_box(degradation.project_box(pose, outline))
        homography = self._choose_framing(box, has_truncation) @ pose
        grey = self._choose_surroundings()
        if rng.random() < 0.5:
            holder = Box(0, 0, width, height).add_margin(rng.uniform(0.01, 0.08), rng.uniform(0.03, 0.25))
            cv2.fillConvexPoly(
                grey, degradation.project_box(homography, holder).astype(np.int32), (rng.triangular(0, 255, 0),)
            )
        flat = cv2.cvtColor(plate.pixels, cv2.COLOR_RGB2GRAY)
        degradation.paste_image(grey, degradation.bend_plate(rng, flat) if rng.random() < 0.25 else flat, homography)
        text, text_box, is_truncated = plate.text, plate.text_box, False
        if truncation:
            apply_truncation(rng, grey, truncation, Box(0, 0, width, height), homography, self._choose_background())
            text, text_box, is_truncated = find_visible_text(plate, truncation, homography)
        rows, projected_box = plate.text.split("/"), compute_bounding_box(degradation.project_box(pose, plate.text_box))
        scale = max(
            MIN_CHARACTER_SIZE[0] * max(map(len, rows)) / projected_box.width,
            MIN_CHARACTER_SIZE[1] * len(rows) / projected_box.height,
        )
        min_resolution = min(0.85, scale * box.add_margin(*READER_MARGIN).width / CROP_FRAME.width)
        detail_ratio = rng.triangular(0, 1, 0.1)
        resolution = min_resolution + (1 - min_resolution) * detail_ratio
        grey = self._degrade_crop(grey, resolution, box.width / box.height, blur=0.4 + 0.6 * detail_ratio**0.5)
        return ReaderSample(
            grey,
            text,
            degradation.project_box(homography, text_box),
            truncation.side if truncation and is_truncated else None,
        )
