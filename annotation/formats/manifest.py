"""An export's sidecar file, with the per-photo metadata that the standard formats cannot store."""

import json
from typing import NamedTuple

from annotation.formats.records import (
    CLASSES,
    MAX_BOXES_PER_PHOTO,
    BoxLabel,
    build_box_label,
    convert_parse_errors,
    parse_bounding_box,
    parse_json,
)
from annotation.formats.source import MAX_DATASET_LABEL_BYTES, DatasetSource

MANIFEST_FILE = "anpr.jsonl"


class ManifestEntry(NamedTuple):
    original_sha256: str  # of the photo before EXIF orientation was applied
    boxed: frozenset[str]
    box_labels: list[BoxLabel]  # those with attributes that the export's format cannot store


def format_entry(file: str, sha256: str, entry: ManifestEntry) -> str:
    row = {"file": file, "sha256": sha256, "original": entry.original_sha256, "boxed": sorted(entry.boxed)}
    boxes = [{"kind": item.kind, "box": item.box.round_edges(), **item.attributes} for item in entry.box_labels]
    return json.dumps({**row, "boxes": boxes} if boxes else row) + "\n"


def read_entries(source: DatasetSource) -> dict[str, ManifestEntry]:
    """Returns the entries by the exported photo's SHA-256, so a photo that was modified later has no entry."""
    entries = {}
    for file in source.list_by_suffix(MANIFEST_FILE):
        with source.record_errors(file), convert_parse_errors():
            for _, text in source.read_lines(file, MAX_DATASET_LABEL_BYTES):
                row = parse_json(text)
                original = bytes.fromhex(row["original"]).hex()  # validated, because it is used in a query
                items = row.get("boxes", [])[:MAX_BOXES_PER_PHOTO]
                box_labels = [build_box_label(item["kind"], parse_bounding_box(item["box"]), item) for item in items]
                boxed = frozenset(row["boxed"]).intersection(CLASSES)
                entries[row["sha256"]] = ManifestEntry(original, boxed, box_labels)
    return entries
