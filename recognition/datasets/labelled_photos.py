"""Labelled directories, the input format of all trainers: upright photos with a truth.jsonl."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2

from recognition.datasets.splits import DEFAULT_HELD_OUT_INTERVAL, is_key_held_out
from recognition.engine.alphabet import merge_o_and_zero
from recognition.engine.geometry import Box, Pixels

TRUTH_FILE = "truth.jsonl"
INDETERMINATE_COLOUR = "unknown"  # the `colour` of a vehicle whose colour the lighting conceals
MIN_CONFIDENT_SCORE = 0.85  # a model's box with a lower score is excluded from the loss


def get_plate_key(text: str) -> str:
    """Returns `text` normalised for comparison: without row separators, and with O as 0."""
    return merge_o_and_zero(text.replace("/", ""))


@dataclass(frozen=True)
class Label:
    box: Box
    text: str = ""  # "/" separates two rows
    score: float = 1.0  # below 1 when a model drew the box
    rough: bool = False  # the box locates the object, but its edges are inexact
    vehicle_type: str = ""  # empty if it is not labelled
    vehicle_colour: str = ""

    @property
    def key(self) -> str:
        return get_plate_key(self.text)

    @property
    def is_confident(self) -> bool:
        return self.score >= MIN_CONFIDENT_SCORE


@dataclass(frozen=True)
class LabelledPhoto:
    """A class that is None was not annotated in this photo; an empty list means that it has no instances."""

    path: Path
    plates: list[Label] | None
    vehicles: list[Label] | None
    split: str = ""  # "train" or "test", if truth.jsonl specifies it

    def load_pixels(self) -> Pixels:
        """Returns RGB pixels. Raises ValueError if the file is missing or cannot be decoded."""
        pixels = cv2.imread(str(self.path), cv2.IMREAD_COLOR_RGB)
        if pixels is None:
            raise ValueError(f"{self.path} is missing or is not a photo.")
        return pixels

    @property
    def classified_vehicles(self) -> list[Label]:
        """The vehicles that have a type or a colour."""
        return [label for label in self.vehicles or [] if label.vehicle_type or label.vehicle_colour]

    @property
    def is_held_out(self) -> bool:
        """Photos of one plate have the same split, so that no held-out text occurs in training."""
        if self.split:
            return self.split == "test"
        text = self.plates[0].text.replace("/", "") if self.plates else ""
        return is_key_held_out(text or self.path.stem, DEFAULT_HELD_OUT_INTERVAL)


def _parse_labels(rows: list[dict[str, Any]] | None) -> list[Label] | None:
    if rows is None:
        return None
    return [
        Label(
            Box(*row["box"]),
            row.get("text") or "",
            row.get("score", 1.0),
            row.get("rough", False),
            row.get("type") or "",
            row.get("colour") or "",
        )
        for row in rows
    ]


def load_labelled_photos(directories: Iterable[Path]) -> list[LabelledPhoto]:
    photos = []
    for directory in directories:
        for line in filter(str.strip, (directory / TRUTH_FILE).read_text(encoding="utf-8-sig").splitlines()):
            row = json.loads(line)
            plates, vehicles = _parse_labels(row.get("plates")), _parse_labels(row.get("vehicles"))
            photos.append(LabelledPhoto(directory / row["file"], plates, vehicles, row.get("side", "")))
    return photos
