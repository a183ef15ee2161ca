"""CVAT's XML: one file for a task or project, with shapes under each image, or under each track of a video."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from annotation.formats import records
from annotation.formats.records import BoxLabel, ParsedLabels, convert_parse_errors
from annotation.formats.source import DatasetSource


def is_format(root: Element) -> bool:
    return root.tag == "annotations"


def _parse_shape(shape: Element, kind: str) -> BoxLabel:
    values, degrees = shape.attrib, shape.get("rotation")
    if shape.tag == "box":
        box = records.parse_bounding_box(values[name] for name in ("xtl", "ytl", "xbr", "ybr"))
        box = records.enclose_rotated_box(box, degrees)
    elif shape.tag in {"polygon", "polyline"}:
        box = records.parse_bounding_box(re.split("[,;]", values["points"].strip("; ")))
    elif shape.tag == "ellipse":
        box = records.parse_ellipse(values["cx"], values["cy"], values["rx"], values["ry"], degrees)
    elif shape.tag == "mask":
        box = records.parse_corner_box(values["left"], values["top"], values["width"], values["height"])
    else:
        return records.build_unsupported_label(kind, shape.tag)
    attributes = {item.get("name", "").lower(): item.text for item in shape.iterfind("attribute")}
    return records.build_box_label(
        kind, box, {name: text for name, text in attributes.items() if text != "__undefined__"}
    )


def _group_track_shapes(tracks: Iterable[Element]) -> dict[str, list[BoxLabel]]:
    """Returns the visible shapes by the name that CVAT gives their frame."""
    frames = defaultdict(list)
    for track in tracks:
        for shape in track:
            if shape.get("outside") != "1":
                frames[f"frame_{int(shape.attrib['frame']):06}"].append(_parse_shape(shape, track.attrib["label"]))
    return frames


def read_document(source: DatasetSource, file: str, root: Element) -> Iterator[ParsedLabels]:
    for image in root.iterfind("image"):
        with source.record_errors(f"{file}, image {image.get('name')}"), convert_parse_errors():
            box_labels = [_parse_shape(shape, shape.attrib["label"]) for shape in image if shape.tag != "tag"]
            path = "/".join(filter(None, [image.get("subset"), image.attrib["name"]]))
            size = records.parse_image_size(image.get("width"), image.get("height"))
            yield ParsedLabels(file, source.resolve_photo(file, path), box_labels, size)
    size = records.parse_image_size(*(root.findtext(f"meta//original_size/{side}") for side in ("width", "height")))
    for name, box_labels in _group_track_shapes(root.iterfind("track")).items():
        with source.record_errors(f"{file}, {name}"):
            yield ParsedLabels(file, source.resolve_photo(file, name), box_labels, size)
