"""Record types and value parsers shared by the dataset formats."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from recognition.engine.geometry import Box
from recognition.engine.reader import MAX_CHARACTERS

PLATE, VEHICLE = CLASSES = "plate", "vehicle"  # the order defines the class index in every export
ATTRIBUTE_NAMES = "text", "vehicle_type", "vehicle_colour"
TRAIN, TEST = "train", "test"
SPLIT_DIRECTORIES = {TRAIN: "train", TEST: "val"}  # the split names of YOLO, VOC and COCO
MAX_BOXES_PER_PHOTO = 500
MAX_LABEL_LENGTH = 200  # characters in a class name or text; bounds an import's memory
MAX_COORDINATE = 1e7
MAX_JSON_VALUES = 10_000_000  # per JSON or XML document; each parsed value can use 100 bytes
_ATTRIBUTE_ALIASES = {
    "text": ["text", "transcription", "ocr", "plate_text", "plate_number"],
    "vehicle_type": ["vehicle_type", "type"],
    "vehicle_colour": ["vehicle_colour", "vehicle_color", "colour", "color"],
}


class DatasetError(ValueError):
    """Invalid dataset input. The message is shown to the user."""


class BoxLabel(NamedTuple):
    """A box with its class and its attributes. An attribute is empty if it is unknown or of the other class."""

    kind: str
    box: Box
    text: str = ""
    vehicle_type: str = ""
    vehicle_colour: str = ""

    @property
    def attributes(self) -> dict[str, str]:
        """The attributes that are not empty, by name."""
        return {name: value for name in ATTRIBUTE_NAMES if (value := getattr(self, name))}

    def fill_attributes(self, other: "BoxLabel | None") -> "BoxLabel":
        """Returns this label with its empty attributes copied from `other`."""
        return BoxLabel(self.kind, self.box, **(other.attributes | self.attributes)) if other else self

    def rotate(self, degrees: int, frame: Box) -> "BoxLabel":
        """Returns this label after its photo, of size `frame`, is rotated clockwise."""
        return self._replace(box=self.box.rotate_in_frame(degrees, frame))


@dataclass(frozen=True)
class ParsedLabels:
    """One photo's labels as parsed, with the file's own class names and coordinates."""

    label_file: str
    photo: str
    box_labels: list[BoxLabel]
    size: tuple[float, float] | None = None  # the photo size that the label file declares
    is_normalised: bool = False  # coordinates are ratios of the photo's width and height
    boxed: frozenset[str] | None = None  # the completely labelled classes, if the format records them

    def __post_init__(self) -> None:
        if any(len(value) > MAX_LABEL_LENGTH for kind, _, *values in self.box_labels for value in (kind, *values)):
            raise DatasetError(f"A box's class or text is longer than {MAX_LABEL_LENGTH} characters.")


@dataclass(frozen=True)
class ExportSample:
    """One EXIF-oriented photo and its labels, as passed to a format writer."""

    name: str
    image: bytes
    size: tuple[int, int]
    box_labels: list[BoxLabel]
    split: str
    boxed: frozenset[str]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem


def is_attribute_name(name: str) -> bool:
    return any(name in aliases for aliases in _ATTRIBUTE_ALIASES.values())


def build_box_label(kind: object, box: Box, attributes: Mapping[str, object]) -> BoxLabel:
    """Returns a label with the recognised `attributes`, whose names are in lower case. Values are not validated."""
    values = {
        name: next((str(attributes[alias]) for alias in aliases if attributes.get(alias)), "")
        for name, aliases in _ATTRIBUTE_ALIASES.items()
    }
    return BoxLabel(str(kind), box, **values)


def parse_plate_text(raw_text: str) -> str:
    """Returns upper-case letters and digits, with "/" between two rows. Raises DatasetError for other text."""
    rows = re.split(r"[/\n]", raw_text.upper())
    text = "/".join(filter(None, (re.sub(r"[\s._·-]", "", row) for row in rows)))
    if not re.fullmatch(r"([0-9A-Z]+(/[0-9A-Z]+)?)?", text) or len(text.replace("/", "")) > MAX_CHARACTERS:
        raise DatasetError(
            f"The text {raw_text[:40]!r} is not one or two rows of at most {MAX_CHARACTERS} characters, A-Z and 0-9."
        )
    return text


def parse_coordinate(value: object) -> float:
    """Parses a number, with a comma accepted as the decimal separator. Raises DatasetError if it is out of range."""
    try:
        parsed = float(str(value).replace(",", "."))
    except ValueError:
        parsed = math.nan
    if not abs(parsed) < MAX_COORDINATE:
        raise DatasetError(f"{str(value)[:40]!r} is not a coordinate.")
    return parsed


def parse_bounding_box(values: Iterable[object]) -> Box:
    """Returns the bounding box of the points in `values`, a flat sequence x, y, x, y..."""
    numbers = [parse_coordinate(value) for value in values]
    if len(numbers) < 4 or len(numbers) % 2:
        raise DatasetError("A box needs two corners or an outline.")
    xs, ys = numbers[::2], numbers[1::2]
    return Box(min(xs), min(ys), max(xs), max(ys))


def parse_centred_box(x: object, y: object, width: object, height: object) -> Box:
    box = parse_corner_box(x, y, width, height)
    return box.translate_by(-parse_coordinate(width) / 2, -parse_coordinate(height) / 2)


def parse_corner_box(x: object, y: object, width: object, height: object) -> Box:
    """Returns the box whose top left corner is (x, y)."""
    x0, y0 = parse_coordinate(x), parse_coordinate(y)
    return parse_bounding_box([x0, y0, x0 + parse_coordinate(width), y0 + parse_coordinate(height)])


def parse_ellipse(x: object, y: object, radius_x: object, radius_y: object, degrees: object = 0) -> Box:
    """Returns the axis-aligned bounds of an ellipse that is rotated about its centre (x, y)."""
    angle, a, b = math.radians(parse_coordinate(degrees or 0)), parse_coordinate(radius_x), parse_coordinate(radius_y)
    cos, sin = math.cos(angle), math.sin(angle)
    return parse_centred_box(x, y, 2 * math.hypot(a * cos, b * sin), 2 * math.hypot(a * sin, b * cos))


def build_unsupported_label(kind: object, shape: object) -> BoxLabel:
    """Returns a placeholder for a shape that has no bounds, such as a keypoint. It is reported as an unknown class."""
    return BoxLabel(f"{kind} {shape}", Box(0, 0, 0, 0))


def enclose_rotated_box(box: Box, degrees: object) -> Box:
    """Returns the axis-aligned bounds of `box` rotated about its centre. CVAT stores the box and angle separately."""
    angle = math.radians(parse_coordinate(degrees or 0))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    dx, dy = (box.width * (cos - 1) + box.height * sin) / 2, (box.height * (cos - 1) + box.width * sin) / 2
    return Box(box.x0 - dx, box.y0 - dy, box.x1 + dx, box.y1 + dy)


def parse_image_size(width: object, height: object) -> tuple[float, float] | None:
    """Returns None if `width` or `height` is missing or 0, which is how tools record an unknown size."""
    size = parse_coordinate(width or 0), parse_coordinate(height or 0)
    return size if min(size) > 0 else None


@contextmanager
def convert_parse_errors() -> Iterator[None]:
    """Converts the exceptions from accessing JSON of an unexpected structure into DatasetError."""
    try:
        yield
    except DatasetError:
        raise
    except json.JSONDecodeError as error:
        raise DatasetError(f"It is not valid JSON: {error}.") from error
    except KeyError as error:
        raise DatasetError(f"{error} is missing.") from error
    except (ValueError, TypeError, AttributeError, IndexError, ArithmeticError, RecursionError) as error:
        raise DatasetError(f"It is not laid out as its format requires: {error}.") from error


def _normalise_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {sys.intern(key.strip().lower()): value for key, value in pairs}


def parse_json(text: str | bytes) -> Any:
    """Parses JSON and converts its keys to lower case. Raises DatasetError if it is invalid or too large."""
    if sum(map((text.encode() if isinstance(text, str) else text).count, b",[{")) > MAX_JSON_VALUES:
        raise DatasetError(f"The JSON holds more than {MAX_JSON_VALUES:,} values. Split it.")
    with convert_parse_errors():
        return json.loads(text, object_pairs_hook=_normalise_keys)


def parse_xml(data: bytes) -> Element:
    """Parses XML, with tags in lower case and without namespaces. Raises DatasetError if it is invalid or too large."""
    if data.count(b"<") + data.count(b"=") > MAX_JSON_VALUES:
        raise DatasetError(f"The XML holds more than {MAX_JSON_VALUES:,} values. Split it.")
    try:
        root = fromstring(data)
    except DefusedXmlException as error:
        raise DatasetError("The XML declares entities, which are not allowed.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise DatasetError(f"The file is not valid XML: {error}.") from error
    for element in root.iter():
        element.tag, element.text = sys.intern(element.tag.rpartition("}")[2].lower()), (element.text or "").strip()
    return root
