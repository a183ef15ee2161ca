"""truth.jsonl, the training format: one line per photo, with no key for a class that was not labelled."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from annotation.formats import orientation
from annotation.formats.records import (
    PLATE,
    VEHICLE,
    BoxLabel,
    DatasetError,
    ExportSample,
    ParsedLabels,
    build_box_label,
    convert_parse_errors,
    parse_bounding_box,
    parse_json,
)
from annotation.formats.source import MAX_DATASET_LABEL_BYTES, DatasetSource
from annotation.formats.target import DatasetTarget
from recognition.datasets.labelled_photos import TRUTH_FILE
from recognition.engine.geometry import Box
from recognition.engine.image import Picture

JSON_KEYS_BY_CLASS = {PLATE: "plates", VEHICLE: "vehicles"}
CROP_MARGIN_RATIOS = 0.25, 0.5  # of the plate's width and height, per side; needed for augmentation


def _parse_row(source: DatasetSource, file: str, row: dict[str, Any]) -> ParsedLabels:
    boxed = [kind for kind, key in JSON_KEYS_BY_CLASS.items() if row.get(key) is not None]
    if not boxed:
        raise DatasetError("It has neither `plates` nor `vehicles`.")
    box_labels = [
        build_box_label(kind, parse_bounding_box(item["box"]), item)
        for kind in boxed
        for item in row[JSON_KEYS_BY_CLASS[kind]]
    ]
    return ParsedLabels(file, source.resolve_photo(file, row["file"]), box_labels, boxed=frozenset(boxed))


def read_labels(source: DatasetSource) -> Iterator[ParsedLabels]:
    for file in source.list_by_suffix(TRUTH_FILE):
        with source.record_errors(file):
            for line_number, line in source.read_lines(file, MAX_DATASET_LABEL_BYTES):
                with source.record_errors(f"{file}, line {line_number}"), convert_parse_errors():
                    yield _parse_row(source, file, parse_json(line))


def _serialise_box_label(box_label: BoxLabel) -> dict[str, Any]:
    attributes = {name.removeprefix("vehicle_"): value for name, value in box_label.attributes.items()}
    return {"box": box_label.box.round_edges(), **attributes}


def write_dataset(samples: Iterable[ExportSample], target: DatasetTarget) -> None:
    truth = target.open_spooled_file(TRUTH_FILE)
    for sample in samples:
        target.write_file(sample.name, sample.image)
        boxed = [kind for kind in JSON_KEYS_BY_CLASS if kind in sample.boxed]
        boxes = {
            JSON_KEYS_BY_CLASS[kind]: [
                _serialise_box_label(box_label) for box_label in sample.box_labels if box_label.kind == kind
            ]
            for kind in boxed
        }
        truth.write(json.dumps({"file": sample.name, "side": sample.split, **boxes}) + "\n")


def crop_plates(sample: ExportSample, picture: Picture) -> Iterator[ExportSample]:
    """Yields a sample for each plate that has a text. The boxes of `sample` are in `picture`."""
    for plate_number, box_label in enumerate((box_label for box_label in sample.box_labels if box_label.text), 1):
        crop_box = Box(*box_label.box.add_margin(*CROP_MARGIN_RATIOS).intersect_box(picture.frame).round_edges())
        size = int(crop_box.width), int(crop_box.height)
        box_labels = [box_label._replace(box=box_label.box.translate_by(-crop_box.x0, -crop_box.y0))]
        image = orientation.encode_jpeg(picture.extract_image(crop_box, size))
        yield ExportSample(
            f"{sample.stem}-{plate_number}.jpg", image, size, box_labels, sample.split, frozenset([PLATE])
        )


def write_crops(samples: Iterable[ExportSample], target: DatasetTarget) -> None:
    write_dataset((crop for sample in samples for crop in crop_plates(sample, Picture(sample.image))), target)
