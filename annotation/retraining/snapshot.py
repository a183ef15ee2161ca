"""Writes examples to a labelled directory, which isolates a run from later edits."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from annotation.formats import orientation, truth_jsonl
from annotation.formats.records import TEST, TRAIN, ExportSample
from annotation.formats.target import create_target
from annotation.retraining.training_example import TrainingExample
from recognition.catalog.methods import CLASSIFIER_ROLE, READER_ROLE
from recognition.datasets import vehicle_sources
from recognition.engine.image import InvalidPhotoError

CROP_MARGIN_RATIOS = 1, 2  # of the plate's width and height, per side; also used as synthesis backgrounds
MAX_CROP_SIDE_PIXELS = 768  # gives a plate width of 256 pixels, above the reader's input width
MAX_PHOTO_SIDE_PIXELS = {TRAIN: 1280, TEST: 2560}  # training decodes the photo again for each sample

logger = logging.getLogger(__name__)


def _build_sample(example: TrainingExample, role: str, name: str) -> ExportSample:
    picture, box_labels = example.load_upright_picture()
    area, max_side = picture.frame, MAX_PHOTO_SIDE_PIXELS[example.split]
    if role == READER_ROLE:
        area, max_side = box_labels[0].box.add_margin(*CROP_MARGIN_RATIOS).intersect_box(area), MAX_CROP_SIDE_PIXELS
    elif role == CLASSIFIER_ROLE:
        area = box_labels[0].box.add_margin(*vehicle_sources.CONTEXT_MARGIN).intersect_box(area)
        max_side = vehicle_sources.MAX_CROP_SIDE
    image = picture.extract_thumbnail(area, max_side)
    scale = image.width / area.width, image.height / area.height
    box_labels = [
        box_label._replace(box=box_label.box.translate_by(-area.x0, -area.y0).scale_by(*scale))
        for box_label in box_labels
    ]
    return ExportSample(name, orientation.encode_jpeg(image), image.size, box_labels, example.split, example.boxed)


def write_snapshot(
    examples: list[TrainingExample], role: str, directory: Path, progress: Callable[[int, int], None]
) -> None:
    """Creates `directory` atomically. Unreadable photos are logged and skipped."""

    def generate_samples() -> Iterator[ExportSample]:
        for index, example in enumerate(examples):
            progress(index, len(examples))
            try:
                yield _build_sample(example, role, f"{index}.jpg")
            except (InvalidPhotoError, FileNotFoundError) as error:
                logger.warning("Photo %s is left out of training: %s", example.photo.pk, error)

    with create_target(directory) as target:
        truth_jsonl.write_dataset(generate_samples(), target)
