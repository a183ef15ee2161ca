"""The registry of format readers and writers."""

import re
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from types import ModuleType

from annotation.formats import coco, create_ml, cvat, label_studio, labelme, truth_jsonl, via, voc, yolo
from annotation.formats.records import (
    DatasetError,
    ExportSample,
    ParsedLabels,
    convert_parse_errors,
    parse_json,
    parse_xml,
)
from annotation.formats.source import (
    MAX_DATASET_LABEL_BYTES,
    MAX_PHOTO_LABEL_BYTES,
    DatasetSource,
    compute_path_similarity,
)
from annotation.formats.target import DatasetTarget
from recognition.datasets.labelled_photos import TRUTH_FILE

WRITERS: dict[str, Callable[[Iterable[ExportSample], DatasetTarget], None]] = {
    "yolo": yolo.write_dataset,
    "darknet": yolo.write_darknet,
    "voc": voc.write_dataset,
    "coco": coco.write_dataset,
    "truth": truth_jsonl.write_dataset,
    "crops": truth_jsonl.write_crops,
}
ATTRIBUTELESS_FORMATS = {"yolo", "darknet"}  # their texts, types and colours are written to the manifest
# Each module has `is_format` and `read_document`, which take the parsed file.
DOCUMENT_FORMATS: dict[str, dict[str, ModuleType]] = {
    ".json": {"COCO": coco, "Create ML": create_ml, "Label Studio": label_studio, "LabelMe": labelme, "VIA": via},
    ".xml": {"CVAT": cvat, "VOC": voc},
}
# If a photo has labels in two formats, the more expressive format is used, unless it has no boxes.
FORMAT_PRIORITY = [TRUTH_FILE, "COCO", "CVAT", "Label Studio", "VOC", "LabelMe", "VIA", "Create ML", "YOLO"]
UNSUPPORTED_LABEL_PATTERN = re.compile(r".*(\.(csv|ndjson|tfrecord)|(^|/)labels/.*\.txt)", re.IGNORECASE)
MAX_TOTAL_BOXES = 2_000_000  # all boxes stay in memory during an import


def _read_document(source: DatasetSource, file: str, suffix: str) -> Iterator[tuple[str, ParsedLabels]]:
    is_photo_xml = suffix == ".xml" and source.has_photo(file)  # a photo's JSON may embed the photo
    data = source.read_file(file, MAX_PHOTO_LABEL_BYTES if is_photo_xml else MAX_DATASET_LABEL_BYTES)
    document, formats = (parse_xml if suffix == ".xml" else parse_json)(data), DOCUMENT_FORMATS[suffix]
    if not (name := next((name for name, module in formats.items() if module.is_format(document)), None)):
        raise DatasetError(f"It is in none of these formats: {', '.join(formats)}.")
    for parsed in formats[name].read_document(source, file, document):
        yield name, parsed


def _read_all_labels(source: DatasetSource) -> Iterator[tuple[str, ParsedLabels]]:
    """Yields (format name, labels)."""
    yield from ((TRUTH_FILE, parsed) for parsed in truth_jsonl.read_labels(source))
    for suffix in DOCUMENT_FORMATS:
        for file in source.list_by_suffix(suffix):
            with source.record_errors(file), convert_parse_errors():
                yield from _read_document(source, file, suffix)
    source.used_names.update(filter(voc.IGNORED_FILE_PATTERN.search, source.names))
    yield from (("YOLO", parsed) for parsed in yolo.read_labels(source))


def find_labels(source: DatasetSource) -> tuple[dict[str, ParsedLabels], list[str]]:
    """Returns the labels by photo path, and the names of their formats. Duplicates are added to `source.errors`."""
    candidates, box_count = [], 0
    for name, parsed in _read_all_labels(source):
        if (box_count := box_count + len(parsed.box_labels)) > MAX_TOTAL_BOXES:
            raise DatasetError(f"The labels hold more than {MAX_TOTAL_BOXES:,} boxes. Import them in parts.")
        similarity = compute_path_similarity(parsed.label_file, parsed.photo)
        rank = bool(parsed.box_labels), -FORMAT_PRIORITY.index(name), similarity
        candidates.append((rank, name, parsed))
    labels: dict[str, ParsedLabels] = {}
    formats = []
    for _rank, name, parsed in sorted(candidates, key=itemgetter(0), reverse=True):
        first = labels.setdefault(parsed.photo, parsed)
        if first is not parsed:
            source.errors.append((parsed.label_file, f"{parsed.photo} already has labels from {first.label_file}."))
        elif name not in formats:
            formats.append(name)
    return labels, formats


def list_label_errors(source: DatasetSource) -> list[tuple[str, str]]:
    """Returns (location, message) for the label files that `find_labels` could not use."""
    unread_names = (name for name in source.names if name not in source.used_names)
    message = "It is in no supported format, or its photo is not among the files."
    return source.errors + [(name, message) for name in filter(UNSUPPORTED_LABEL_PATTERN.fullmatch, unread_names)]
