"""The JSON of VGG Image Annotator 1 and 2, as an export or a project: regions in pixels, with free attributes."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

from annotation.formats import records
from annotation.formats.records import BoxLabel, ParsedLabels, convert_parse_errors
from annotation.formats.source import DatasetSource
from recognition.engine.geometry import Box

PROJECT_KEY = "_via_img_metadata"
CLASS_ATTRIBUTES = ["class", "label", "labels", "category", "object", "name", "type"]
DEFAULT_CLASS = "region"  # for a region with no class attribute; the user maps it


def is_format(data: Any) -> bool:
    first = next(iter(data.values()), None) if isinstance(data, dict) else None
    return isinstance(first, dict) and (PROJECT_KEY in data or {"filename", "regions"} <= first.keys())


def _find_class(attributes: dict[str, Any]) -> str:
    """Returns the value of a conventional class attribute, or of the only attribute that is not a label's own."""
    others = [name for name in attributes if not records.is_attribute_name(name)]
    names = [name for name in CLASS_ATTRIBUTES if name in attributes] or (others if len(others) == 1 else [])
    value = attributes[names[0]] if names else ""
    if isinstance(value, dict):  # a checkbox attribute
        value = " ".join(option for option, is_checked in value.items() if is_checked)
    return str(value or "").strip() or DEFAULT_CLASS


def _parse_shape(shape: dict[str, Any]) -> Box | None:
    match shape["name"]:
        case "rect":
            return records.parse_corner_box(shape["x"], shape["y"], shape["width"], shape["height"])
        case "polygon" | "polyline":
            return records.parse_bounding_box(chain(*zip(shape["all_points_x"], shape["all_points_y"], strict=True)))
        case "circle":
            return records.parse_ellipse(shape["cx"], shape["cy"], shape["r"], shape["r"])
        case "ellipse":
            degrees = math.degrees(records.parse_coordinate(shape.get("theta", 0)))
            return records.parse_ellipse(shape["cx"], shape["cy"], shape["rx"], shape["ry"], degrees)
    return None


def _parse_region(region: dict[str, Any]) -> BoxLabel:
    shape, attributes = region["shape_attributes"], region.get("region_attributes") or {}
    kind, box = _find_class(attributes), _parse_shape(shape)
    if not box:
        return records.build_unsupported_label(kind, shape["name"])
    return records.build_box_label(kind, box, {name: value for name, value in attributes.items() if value != kind})


def read_document(source: DatasetSource, file: str, data: Any) -> Iterator[ParsedLabels]:
    for key, image in data.get(PROJECT_KEY, data).items():
        with source.record_errors(f"{file}, {key}"), convert_parse_errors():
            regions = image["regions"].values() if isinstance(image["regions"], dict) else image["regions"]
            yield ParsedLabels(file, source.resolve_photo(file, image["filename"]), [*map(_parse_region, regions)])
