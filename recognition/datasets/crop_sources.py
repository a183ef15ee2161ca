"""Builds the reader's real training crops from the label files in training-data/reader and their source checkouts."""

import csv
import gzip
import json
import re
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

import cv2

from recognition.datasets.labelled_photos import TRUTH_FILE
from recognition.engine.geometry import Box, Pixels

CONTEXT_MARGIN = 0.3, 0.6  # fractions of the box's width and height; the trainer's augmentation samples no further
MAX_PLATE_WIDTH = 200  # pixels; the reader's whole input is 192 wide
WEBP_QUALITY = 80
LABEL_SUFFIX = ".csv.gz"
MIN_ROW_OFFSET = 0.6  # in character heights; a smaller offset between adjacent characters is due to rotation
TEXT_PATTERN = re.compile("[A-Z0-9]+(/[A-Z0-9]+)?")


class AnnotatedCharacter(NamedTuple):
    """An annotated character. `x` and `y` are its centre, and all values are fractions of the image size."""

    x: float
    y: float
    height: float
    symbol: str


def join_characters(characters: list[AnnotatedCharacter]) -> str:
    """Returns the characters in reading order, with "/" between two rows. The plate may be rotated."""
    characters = sorted(characters)
    min_offset = MIN_ROW_OFFSET * median(character.height for character in characters)
    steps = [(right.x - left.x, right.y - left.y) for left, right in pairwise(characters)]
    if all(abs(dy) < min_offset for _, dy in steps):
        return "".join(character.symbol for character in characters)
    slope = median([dy / dx for dx, dy in steps if dx and abs(dy) < min_offset] or [0])
    offsets = [character.y - slope * character.x for character in characters]
    first_row_limit, _ = max(pairwise(sorted(offsets)), key=lambda pair: pair[1] - pair[0])
    rows = ["", ""]
    for character, offset in zip(characters, offsets, strict=True):
        rows[offset > first_row_limit] += character.symbol
    return "/".join(rows)


def read_yolo_characters(image_path: Path, class_symbols: str) -> list[AnnotatedCharacter]:
    """Reads the annotation file next to `image_path`, or else the one in the parallel `labels` directory."""
    label_path = image_path.with_suffix(".txt")
    if not label_path.exists():
        label_path = Path("/labels/".join(label_path.as_posix().rsplit("/images/", 1)))
    rows = (line.split() for line in label_path.read_text().splitlines() if line.strip())
    return [
        AnnotatedCharacter(float(x), float(y), float(height), class_symbols[int(index)])
        for index, x, y, _, height in rows
    ]


@cache
def _read_text_table(csv_path: Path) -> dict[str, str]:
    """Maps the last column, a file name, to the column before it."""
    with csv_path.open(newline="", encoding="utf-8-sig") as file:
        return {row[-1]: row[-2] for row in csv.reader(file)}


def resolve_text(row: dict[str, str], checkout: Path) -> str:
    """Returns the row's `text`. A publisher's text is not redistributed, so it is read from `checkout`."""
    image_path = checkout / row["path"]
    match row["annotation"].split(":", 1):
        case [""]:
            text = row["text"]
        case ["file_name"]:
            text = re.split("[_.]", image_path.name)[0]
        case ["csv", csv_path]:
            text = _read_text_table(checkout / csv_path)[image_path.name]
        case ["yolo", class_symbols]:
            text = join_characters(read_yolo_characters(image_path, class_symbols))
        case _:
            raise ValueError(f"Unknown annotation {row['annotation']!r} for {row['path']}.")
    if length := int(row["first_row_length"] or 0):
        text = f"{text[:length]}/{text[length:]}"
    if not TEXT_PATTERN.fullmatch(text):
        raise ValueError(f"The text {text!r} of {row['path']} does not match {TEXT_PATTERN.pattern}.")
    return text


def crop_plate(image_path: Path, box: Box) -> tuple[Pixels, Box]:
    """Returns the greyscale plate with its context, and `box` in the coordinates of that crop."""
    image = cv2.imread(str(image_path), cv2.IMREAD_GRAYSCALE)
    if image is None:
        raise ValueError(f"{image_path} cannot be decoded as an image.")
    frame = Box(0, 0, image.shape[1], image.shape[0])
    if box.compute_inside_ratio(frame) < 1:
        raise ValueError(
            f"The box {box.round_edges()} is not inside {image_path}, of {frame.width} x {frame.height} px."
        )
    x0, y0, x1, y1 = box.add_margin(*CONTEXT_MARGIN).intersect_box(frame).round_edges()
    scale = min(1, MAX_PLATE_WIDTH / box.width)
    width, height = round((x1 - x0) * scale), round((y1 - y0) * scale)
    crop = cv2.resize(image[y0:y1, x0:x1], (width, height), interpolation=cv2.INTER_AREA)
    return crop, box.translate_by(-x0, -y0).scale_by(width / (x1 - x0), height / (y1 - y0))


def read_label_rows(label_path: Path) -> list[dict[str, str]]:
    with gzip.open(label_path, "rt", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def locate_source_photo(row: dict[str, str], checkout_root: Path) -> Path:
    """Raises FileNotFoundError, with the commit to check out, if the photo of `row` is missing."""
    checkout = checkout_root / row["repository"]
    if not (checkout / row["path"]).is_file():
        raise FileNotFoundError(
            f"{row['path']} is missing. Check out {row['repository']} at commit {row['commit']} into {checkout}."
        )
    return checkout / row["path"]


def build_crop_set(label_path: Path, checkout_root: Path, output_directory: Path) -> int:
    """Writes the crops of one label file, then their truth.jsonl. Returns the crop count."""
    output_directory.mkdir(parents=True, exist_ok=True)
    lines = []
    for index, row in enumerate(read_label_rows(label_path)):
        image_path = locate_source_photo(row, checkout_root)
        text = resolve_text(row, checkout_root / row["repository"])
        crop, box = crop_plate(image_path, Box(*map(int, row["box"].split())))
        file_name = f"{index:05}.webp"
        (output_directory / file_name).write_bytes(
            cv2.imencode(".webp", crop, [cv2.IMWRITE_WEBP_QUALITY, WEBP_QUALITY])[1].tobytes()
        )
        plate = {"box": [round(edge, 1) for edge in box], "text": text}
        lines.append(json.dumps({"file": file_name, "source": output_directory.name, "plates": [plate]}) + "\n")
    (output_directory / TRUTH_FILE).write_text("".join(lines))
    return len(lines)


def build_crop_sets(
    label_directory: Path,
    checkout_root: Path,
    output_directory: Path,
    build_set: Callable[[Path, Path, Path], int] = build_crop_set,
) -> dict[str, int]:
    """Builds `output_directory`/SOURCE for each SOURCE.csv.gz, and returns the crop count of each source.

    Each repository must be checked out at `checkout_root`/OWNER/NAME.
    """
    label_paths = {path.name.removesuffix(LABEL_SUFFIX): path for path in label_directory.glob(f"*{LABEL_SUFFIX}")}
    if not label_paths:
        raise FileNotFoundError(f"label_directory {label_directory} contains no *{LABEL_SUFFIX} file.")
    return {
        source: build_set(label_path, checkout_root, output_directory / source)
        for source, label_path in sorted(label_paths.items())
    }
