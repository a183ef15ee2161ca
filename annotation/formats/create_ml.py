"""Create ML's JSON: a list of photos, with each box's centre and size in pixels."""

from collections.abc import Iterator
from typing import Any

from annotation.formats import records
from annotation.formats.records import BoxLabel, ParsedLabels, convert_parse_errors
from annotation.formats.source import DatasetSource

KEY_PAIRS = [("image", "annotations"), ("imagefilename", "annotation"), ("imagefilename", "annotations")]


def _find_keys(row: Any) -> tuple[str, str] | None:
    """Returns the keys of the photo's name and of its boxes, which differ between tools."""
    return next((pair for pair in KEY_PAIRS if isinstance(row, dict) and row.keys() >= {*pair}), None)


def is_format(data: Any) -> bool:
    return isinstance(data, list) and any(map(_find_keys, data[:1]))


def _parse_box(item: dict[str, Any]) -> BoxLabel:
    values = (item["coordinates"][name] for name in ("x", "y", "width", "height"))
    return records.build_box_label(item["label"], records.parse_centred_box(*values), item)


def read_document(source: DatasetSource, file: str, data: Any) -> Iterator[ParsedLabels]:
    for number, row in enumerate(data, 1):
        with source.record_errors(f"{file}, photo {number}"), convert_parse_errors():
            name_key, boxes_key = _find_keys(row) or KEY_PAIRS[0]
            yield ParsedLabels(file, source.resolve_photo(file, row[name_key]), [*map(_parse_box, row[boxes_key])])
