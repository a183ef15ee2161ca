"""The public Python API of the engine."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from PIL import Image, ImageOps

from recognition.engine.decoding import convert_decoder_errors, convert_to_eight_bit, convert_to_rgbx
from recognition.engine.devices import override_device
from recognition.engine.geometry import Pixels
from recognition.engine.image import MAX_PHOTO_PIXELS, InvalidPhotoError, Picture
from recognition.engine.model_directory import EngineError
from recognition.engine.pipeline import Engine
from recognition.engine.regions import DEFAULT_REGIONS, parse_regions

__all__ = [
    "EngineError",
    "InvalidPhotoError",
    "PlateRecognizer",
    "RecognitionResult",
    "RecognizedPlate",
    "RecognizedVehicle",
]

ImageSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | Pixels


@dataclass(frozen=True)
class RecognizedPlate:
    text: str
    display: str
    confidence: float
    needs_review: bool
    doubt: str | None
    box: tuple[int, ...]
    vehicle_box: tuple[int, ...] | None
    country: str | None
    region: str | None
    ownership: str | None
    background_colour: str | None
    text_colour: str | None
    vehicle_type: str | None
    vehicle_colour: str | None


@dataclass(frozen=True)
class RecognizedVehicle:
    box: tuple[int, ...]
    confidence: float
    needs_review: bool
    type: str | None
    colour: str | None


@dataclass(frozen=True)
class RecognitionResult:
    plates: list[RecognizedPlate]  # best first
    vehicles: list[RecognizedVehicle]

    def as_json(self) -> dict[str, Any]:
        """The `plates` and `vehicles` of a line of `anpr read --json`."""
        return {name: [vars(item).copy() for item in items] for name, items in vars(self).items()}


def _check_dimensions(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PHOTO_PIXELS:
        raise InvalidPhotoError(
            f"image is {width} x {height} pixels. Expected between 1 and {MAX_PHOTO_PIXELS:,} pixels."
        )


def _load_picture(image: ImageSource) -> Picture:
    if isinstance(image, str | os.PathLike):
        return Picture.from_path(Path(image))
    if isinstance(image, bytes | bytearray | memoryview):
        return Picture(bytes(image))
    if isinstance(image, Image.Image):
        _check_dimensions(*image.size)
        with convert_decoder_errors():
            upright = ImageOps.exif_transpose(image)
            upright.format = image.format  # the copy has none, and the treatment of alpha depends on it
            return Picture.from_pixels(convert_to_rgbx(convert_to_eight_bit(upright)))
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or image.shape[2:] != (3,):
            raise InvalidPhotoError(
                f"image has shape {image.shape} and dtype {image.dtype}. Expected RGB: (height, width, 3) and uint8."
            )
        _check_dimensions(image.shape[1], image.shape[0])
        return Picture.from_pixels(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA))
    raise TypeError(f"image is a {type(image).__name__}. Expected a path, bytes, a Pillow image or an RGB array.")


class PlateRecognizer:
    """Reads plates with the shipped models. One instance may be shared between threads.

    A plate in no format of `regions` needs review. `device` defaults to ANPR_DEVICE, and `threads` applies to the CPU.
    Raises ValueError for invalid `regions` or `threads`, and EngineError if `device` is invalid or does not work.
    """

    def __init__(
        self, regions: str | Iterable[str] = DEFAULT_REGIONS, device: str | None = None, threads: int | None = None
    ) -> None:
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise ValueError(f"threads is {threads!r}. Expected an integer of 1 or more.")
        with override_device(device):
            self.engine = Engine.load_shipped(threads, parse_regions(regions))

    @classmethod
    def from_engine(cls, engine: Engine) -> Self:
        recognizer = cls.__new__(cls)
        recognizer.engine = engine
        return recognizer

    @property
    def device(self) -> str:
        return self.engine.device

    def read_plates(self, image: ImageSource) -> RecognitionResult:
        """Raises InvalidPhotoError for invalid image data, and OSError for a path that cannot be read."""
        picture = _load_picture(image)
        result = self.engine.add_attributes(picture, self.engine.read_picture(picture)).as_json()
        return RecognitionResult(
            [RecognizedPlate(**plate) for plate in result["plates"]],
            [RecognizedVehicle(**vehicle) for vehicle in result["vehicles"]],
        )
