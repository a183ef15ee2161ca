"""Seeded samples for model comparison: rendered general samples, and degraded copies of a site's plates."""

from math import ceil
from pathlib import Path
from random import Random

import cv2

from recognition.datasets.labelled_photos import Label, LabelledPhoto
from recognition.engine.geometry import Pixels
from recognition.engine.input_sizes import READER_MARGIN
from recognition.synthesis import degradation, plate_numbers
from recognition.synthesis.scenes import render_scene
from recognition.synthesis.truncation import CROP_FRAME
from recognition.training.reader_data import SAMPLE_BOX, ReaderSample, ReaderSampler, extract_crops

RANDOM_SEED = 20_000
CAR_COUNT, PLATE_COUNT, BACKGROUND_COUNT = 60, 400, 6
TARGET_COPY_COUNT, MAX_COPIES_PER_PLATE = 600, 10


def _save_png(directory: Path, name: str, pixels: Pixels) -> Path:
    path = directory / f"{name}.png"
    cv2.imwrite(str(path), pixels[..., ::-1] if pixels.ndim == 3 else pixels)
    return path


def write_rendered_cars(directory: Path) -> list[LabelledPhoto]:
    rng, photos = Random(RANDOM_SEED), []
    for index in range(CAR_COUNT):
        rendered = render_scene(rng, plate_numbers.generate_bhutanese_number(rng), (rng.randint(400, 900), 360))
        path = _save_png(directory, f"car-{index}", degradation.vary_exposure(rng, rendered.pixels))
        photos.append(LabelledPhoto(path, [Label(rendered.plate)] if rendered.plate else [], [Label(rendered.vehicle)]))
    return photos


def _build_sample_generator() -> ReaderSampler:
    rng = Random(RANDOM_SEED)
    scenes = (
        cv2.cvtColor(render_scene(rng, None, (560, 380)).pixels, cv2.COLOR_RGB2GRAY) for _ in range(BACKGROUND_COUNT)
    )
    return ReaderSampler([], [(grey, []) for grey in scenes], rng)


def _write_sample(directory: Path, name: str, sample: ReaderSample, scale_x: float = 1) -> LabelledPhoto:
    box = SAMPLE_BOX.scale_by(scale_x, 1)
    pixels = cv2.resize(sample.pixels, None, fx=scale_x, fy=1)
    return LabelledPhoto(_save_png(directory, name, pixels), [Label(box, sample.text or "")], None)


def write_rendered_plates(directory: Path) -> list[LabelledPhoto]:
    """Writes PLATE_COUNT degraded plates, in all of the renderer's layouts."""
    data = _build_sample_generator()
    return [_write_sample(directory, f"plate-{index}", data.render_sample()) for index in range(PLATE_COUNT)]


def write_degraded_copies(directory: Path, photos: list[LabelledPhoto]) -> list[LabelledPhoto]:
    """Writes augmented copies of the plates in `photos`. A small site has too few originals to rank two readers."""
    data, real, copies = _build_sample_generator(), extract_crops(photos), []
    for index, crop in enumerate(real):
        view = crop.box.add_margin(*READER_MARGIN)
        scale_x = min(
            4, max(0.5, view.width / view.height * CROP_FRAME.height / CROP_FRAME.width)
        )  # the original aspect ratio
        for copy_index in range(min(MAX_COPIES_PER_PLATE, ceil(TARGET_COPY_COUNT / len(real)))):
            copies.append(_write_sample(directory, f"copy-{index}-{copy_index}", data.augment_crop(crop), scale_x))
    return copies
