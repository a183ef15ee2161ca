"""The reads on which a general reader's confidence is fitted. Held-out crops alone contain too few errors."""

from collections.abc import Iterator, Sequence
from random import Random

import cv2

from recognition.datasets.labelled_photos import LabelledPhoto, get_plate_key
from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.engine.regions import ANY_REGION, DEFAULT_REGIONS, Regions, describe_plate
from recognition.engine.results import Reader
from recognition.training.reader_data import SAMPLE_BOX, Background, ReaderSampler, extract_crops

SAMPLES_PER_CROP = 2  # degraded or rendered, for each held-out crop
ANY_REGION_RATIO, FOREIGN_RATIO = 0.25, 0.15  # of the plates in a known format, and of the others

LabelledBox = tuple[Picture, Box, str | None]  # a truncated plate has no correct text


def _choose_regions(rng: Random, text: str) -> Regions:
    """Returns the regions of a site that might see `text`. Some foreign plates arrive where they are not expected."""
    if codes := describe_plate(text).region_codes:
        return ANY_REGION if rng.random() < ANY_REGION_RATIO else codes
    return DEFAULT_REGIONS if rng.random() < FOREIGN_RATIO else ANY_REGION


def _generate_plates(photos: list[LabelledPhoto], backgrounds: list[Background], rng: Random) -> Iterator[LabelledBox]:
    for photo in photos:
        yield from (
            (Picture.from_path(photo.path), plate.box, plate.text) for plate in photo.plates or [] if plate.text
        )
    sampler = ReaderSampler(crops := extract_crops(photos), backgrounds, rng, real_ratio=0.65, truncation_ratio=0.03)
    for _ in range(SAMPLES_PER_CROP * len(crops)):
        sample = sampler.draw_sample()
        picture = Picture.from_pixels(cv2.cvtColor(sample.pixels, cv2.COLOR_GRAY2RGBA))
        yield picture, SAMPLE_BOX, sample.text if sample.truncated_side is None else None


def collect_calibration_outcomes(
    reader: Reader, held_out_photos: list[LabelledPhoto], backgrounds: list[Background]
) -> list[tuple[Sequence[float], bool]]:
    """Returns the features of each read that has a text, and whether it is correct."""
    rng = Random(0)
    outcomes: list[tuple[Sequence[float], bool]] = []
    for picture, box, text in _generate_plates(held_out_photos, backgrounds, rng):
        read = reader.read_plate(picture, box, _choose_regions(rng, (text or "").replace("/", "")))
        if read.text:
            outcomes.append((read.features, get_plate_key(read.text) == get_plate_key(text or "")))
    return outcomes
