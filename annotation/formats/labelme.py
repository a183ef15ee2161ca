"""LabelMe's JSON: one file for each photo, with the points of each shape in pixels."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

from annotation.formats import records
from annotation.formats.records import BoxLabel, ParsedLabels
from annotation.formats.source import DatasetSource


def is_format(data: Any) -> bool:
    return isinstance(data, dict) and {"shapes", "imagepath"} <= data.keys()


def _parse_shape(shape: dict[str, Any]) -> BoxLabel:
    shape_type, points = shape.get("shape_type"), shape["points"]
    if shape_type in {"point", "points", "line"}:
        return records.build_unsupported_label(shape["label"], shape_type)
    box = records.parse_bounding_box(chain.from_iterable(points))
    if shape_type == "circle":  # the centre, then a point on the circle
        (x, y), radius = points[0], math.hypot(box.width, box.height)
        box = records.parse_ellipse(x, y, radius, radius)
    return records.build_box_label(shape["label"], box, shape | (shape.get("attributes") or {}))


def read_document(source: DatasetSource, file: str, data: Any) -> Iterator[ParsedLabels]:
    # `imagePath` is stale if the photo and its JSON were renamed, so a matching stem takes priority.
    photo = source.resolve_photo(file, "" if source.has_photo(file) else data["imagepath"])
    size = records.parse_image_size(data.get("imagewidth"), data.get("imageheight"))
    yield ParsedLabels(file, photo, [_parse_shape(shape) for shape in data["shapes"]], size)
