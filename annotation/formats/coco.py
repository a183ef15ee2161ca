"""COCO's JSON: one file for many photos, with boxes as [x, y, width, height]."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, count
from typing import IO, Any

from annotation.formats import records
from annotation.formats.records import (
    CLASSES,
    SPLIT_DIRECTORIES,
    BoxLabel,
    DatasetError,
    ExportSample,
    ParsedLabels,
    convert_parse_errors,
    parse_bounding_box,
)
from annotation.formats.source import DatasetSource
from annotation.formats.target import DatasetTarget, create_temporary_text_file

CATEGORY_IDS = {name: index for index, name in enumerate(CLASSES, 1)}  # COCO tools reserve 0 for the background


def _parse_annotation(row: dict[str, Any], names: dict[str, str]) -> BoxLabel:
    if row.get("bbox"):
        x, y, width, height = row["bbox"]
        box = records.parse_corner_box(x, y, width, height)
    else:
        box = parse_bounding_box(chain.from_iterable(row["segmentation"]))
    kind, attributes = str(row["category_id"]), row.get("attributes") or {}
    # A crowd box is not a single object, so it is imported only with an explicit class mapping.
    # CVAT, whose rows have attributes, also sets `iscrowd` on a single object that is drawn as a mask.
    is_crowd = row.get("iscrowd") in (1, "1") and not attributes
    name = names.get(kind, kind) + (" crowd" if is_crowd else "")
    return records.build_box_label(name, records.enclose_rotated_box(box, attributes.get("rotation")), attributes)


def is_format(data: Any) -> bool:
    return isinstance(data, dict) and {"images", "annotations"} <= data.keys()


def read_document(source: DatasetSource, file: str, data: Any) -> Iterator[ParsedLabels]:
    names = {str(row["id"]): str(row["name"]) for row in data.get("categories") or []}
    rows = defaultdict(list)
    for row in data["annotations"]:
        rows[str(row["image_id"])].append(row)
    images = {str(image["id"]): image for image in data["images"]}
    if len(images) < len(data["images"]):
        raise DatasetError("Two images have the same id, so their boxes cannot be told apart.")
    for key, image in images.items():
        with source.record_errors(f"{file}, image {key}"), convert_parse_errors():
            box_labels = [_parse_annotation(row, names) for row in rows.pop(key, [])]
            size = records.parse_image_size(image.get("width"), image.get("height"))
            yield ParsedLabels(file, source.resolve_photo(file, image["file_name"]), box_labels, size)
    source.errors += [(f"{file}, image {key}", "It has boxes, but is not listed under `images`.") for key in rows]


def _append_row(file: IO[str], row: dict[str, Any], start: int = 0) -> None:
    file.write((",\n" if file.tell() > start else "") + json.dumps(row))


def write_dataset(samples: Iterable[ExportSample], target: DatasetTarget) -> None:
    categories = [{"id": index, "name": name, "supercategory": ""} for name, index in CATEGORY_IDS.items()]
    header = f'{{"info": {{}}, "licenses": [], "categories": {json.dumps(categories)},\n"images": [\n'
    files = {
        split: target.open_spooled_file(f"annotations/instances_{name}.json")
        for split, name in SPLIT_DIRECTORIES.items()
    }
    ids = count(1)
    with ExitStack() as stack:
        boxes = {split: stack.enter_context(create_temporary_text_file()) for split in files}
        for file in files.values():
            file.write(header)
        for image_id, sample in enumerate(samples, 1):
            target.write_file(f"images/{sample.name}", sample.image)
            image = {"id": image_id, "file_name": sample.name, "width": sample.size[0], "height": sample.size[1]}
            _append_row(files[sample.split], image, len(header))
            for box_label in sample.box_labels:
                kind, box = box_label.kind, box_label.box
                row = {"id": next(ids), "image_id": image_id, "category_id": CATEGORY_IDS[kind], "iscrowd": 0}
                shape = {"bbox": [box.x0, box.y0, box.width, box.height], "area": box.area, "segmentation": []}
                _append_row(boxes[sample.split], {**row, **shape, "attributes": box_label.attributes})
        for split, file in files.items():
            file.write('\n],\n"annotations": [\n')
            boxes[split].seek(0)
            shutil.copyfileobj(boxes[split], file)
            file.write("\n]}\n")
