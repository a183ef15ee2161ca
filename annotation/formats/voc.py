"""PASCAL VOC's XML, as RectLabel writes it: pixels count from 1, and a box includes its last row and column.

LabelMe's older XML has the same root and objects, and is also read here.
"""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from annotation.formats.records import (
    SPLIT_DIRECTORIES,
    BoxLabel,
    ExportSample,
    ParsedLabels,
    build_box_label,
    enclose_rotated_box,
    parse_bounding_box,
    parse_image_size,
)
from annotation.formats.source import DatasetSource
from annotation.formats.target import DatasetTarget

EDGE_TAGS = "xmin", "ymin", "xmax", "ymax"
IGNORED_FILE_PATTERN = re.compile(r"(imagesets/|labelmap).*\.txt$", re.IGNORECASE)


def _parse_object(element: Element) -> BoxLabel:
    if box_tag := next((tag for tag in ("bndbox", "segm/box") if element.find(f"{tag}/*") is not None), None):
        box = parse_bounding_box(element.findtext(f"{box_tag}/{edge}", "") for edge in EDGE_TAGS)
    else:  # <x1>, <y1>, <x2>... or <pt> with <x> and <y>
        box = parse_bounding_box(point.text for point in element.iterfind("polygon//*") if point.tag[0] in "xy")
    attributes = {row.findtext("name", "").lower(): row.findtext("value", "") for row in element.iter("attribute")}
    return build_box_label(
        element.findtext("name", ""), enclose_rotated_box(box, attributes.get("rotation")), attributes
    )


def is_format(root: Element) -> bool:
    return root.tag == "annotation"


def read_document(source: DatasetSource, file: str, root: Element) -> Iterator[ParsedLabels]:
    box_labels = [_parse_object(element) for element in root.iterfind("object") if element.findtext("deleted") != "1"]
    is_labelme = root.find("imagesize") is not None
    # LabelMe, and tools that write fractional coordinates, such as CVAT, use 0-based edges.
    if not is_labelme and all(edge == int(edge) for box_label in box_labels for edge in box_label.box):
        box_labels = [
            BoxLabel(kind, box._replace(x0=box.x0 - 1, y0=box.y0 - 1), *values) for kind, box, *values in box_labels
        ]
    # <filename> is stale if the photo and its XML were renamed, so a matching stem takes priority.
    photo = source.resolve_photo(file, "" if source.has_photo(file) else root.findtext("filename", ""))
    size_tags = ("imagesize/ncols", "imagesize/nrows") if is_labelme else ("size/width", "size/height")
    yield ParsedLabels(file, photo, box_labels, parse_image_size(*map(root.findtext, size_tags)))


def _add_children(parent: Element, **children: object) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)


def _format_xml(sample: ExportSample) -> str:
    root = Element("annotation")
    _add_children(root, folder="JPEGImages", filename=sample.name)
    _add_children(SubElement(root, "size"), width=sample.size[0], height=sample.size[1], depth=3)
    _add_children(root, segmented=0)
    for box_label in sample.box_labels:
        element = SubElement(root, "object")
        _add_children(element, name=box_label.kind, pose="Unspecified", truncated=0, occluded=0, difficult=0)
        x0, y0, x1, y1 = box_label.box.round_edges()
        _add_children(SubElement(element, "bndbox"), xmin=x0 + 1, ymin=y0 + 1, xmax=x1, ymax=y1)
        if box_label.attributes:
            attributes = SubElement(element, "attributes")
            for name, value in box_label.attributes.items():
                _add_children(SubElement(attributes, "attribute"), name=name, value=value)
    indent(root, "    ")
    return tostring(root, "unicode") + "\n"


def write_dataset(samples: Iterable[ExportSample], target: DatasetTarget) -> None:
    split_lists = {
        split: target.open_spooled_file(f"ImageSets/Main/{name}.txt") for split, name in SPLIT_DIRECTORIES.items()
    }
    for sample in samples:
        target.write_file(f"JPEGImages/{sample.name}", sample.image)
        target.write_file(f"Annotations/{sample.stem}.xml", _format_xml(sample))
        split_lists[sample.split].write(f"{sample.stem}\n")
