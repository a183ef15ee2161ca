"""Validates a photo against the size limits, and extracts any region of it at any size."""

from contextlib import suppress
from datetime import datetime
from functools import cached_property
from math import ceil
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from recognition.engine.decoding import (
    JPEG_FORMATS,
    InvalidPhotoError,
    convert_decoder_errors,
    decode_image,
    open_image,
)
from recognition.engine.formats import FORMAT_NAMES, PHOTO_SUFFIXES
from recognition.engine.geometry import Box, Pixels
from recognition.engine.jpeg_markers import restore_end_marker

__all__ = [
    "FORMAT_NAMES",
    "INITIAL_DECODE_SIDE",
    "MAX_PHOTO_BYTES",
    "MAX_PHOTO_PIXELS",
    "PHOTO_SUFFIXES",
    "InvalidPhotoError",
    "Picture",
    "check_file_size",
    "resample_region",
]

MAX_PHOTO_BYTES = 50 * 1024 * 1024
MAX_PHOTO_PIXELS = 120_000_000
MAX_AVIF_PIXELS = 52_000_000  # its decoder holds up to twice the bytes per pixel of the others
INITIAL_DECODE_SIDE = 1500  # minimum long side of a JPEG's first decoding; sufficient for most plates
_MAX_VERIFIED_PROGRESSIVE_PIXELS = 16_000_000  # a pixel takes 6 bytes at any scale, and checks run concurrently
_MIN_RESOLUTION_RATIO = 0.65  # of the output width; below it, a JPEG is decoded again at a higher resolution
_ROTATE_CODES = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


def check_file_size(size: int) -> None:
    """Raises InvalidPhotoError unless `size` is from 1 to MAX_PHOTO_BYTES."""
    if not size:
        raise InvalidPhotoError("The file is empty.")
    if size > MAX_PHOTO_BYTES:
        raise InvalidPhotoError(
            f"The file is too large: {ceil(size * 10 / 2**20) / 10} MB, and the limit is {MAX_PHOTO_BYTES // 2**20} MB."
        )


def resample_region(source: Pixels, box: Box, size: tuple[int, int]) -> Pixels:
    """Returns `box` of `source`, resampled bilinearly to `size` (width, height)."""
    scale_x, scale_y = box.width / size[0], box.height / size[1]
    to_source = np.array([(scale_x, 0, box.x0 + scale_x / 2 - 0.5), (0, scale_y, box.y0 + scale_y / 2 - 0.5)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(source, to_source, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


class Picture:
    """One photo. The constructor parses only the header; pixels are decoded lazily, at the resolution required.

    Raises InvalidPhotoError for a file that is empty, too large, corrupt or in an unsupported format.
    """

    def __init__(self, data: bytes) -> None:
        check_file_size(len(data))
        self._data = data
        self._header = open_image(data)
        self._pyramid: list[Pixels] = []  # level 0 is the decoded pixels, and each level halves the size
        self.format = "JPEG" if self._header.format in JPEG_FORMATS else str(self._header.format)
        pixels = self._header.width * self._header.height
        max_pixels = MAX_AVIF_PIXELS if self.format == "AVIF" else MAX_PHOTO_PIXELS
        if pixels > max_pixels:
            megapixels = ceil(pixels / 10**5) / 10  # rounded up, or it could equal the limit
            raise InvalidPhotoError(
                f"The photo is too large: {megapixels} megapixels, and the limit is {max_pixels // 10**6}."
            )

    @classmethod
    def from_path(cls, path: Path) -> "Picture":
        check_file_size(path.stat().st_size)
        return cls(path.read_bytes())

    @classmethod
    def from_pixels(cls, pixels: Pixels) -> "Picture":
        """Wraps upright RGBX or RGBA pixels that have no file, such as a video frame."""
        picture = cls.__new__(cls)
        picture._pyramid, picture._frame, picture._is_full_resolution = [pixels], Box(0, 0, *pixels.shape[1::-1]), True
        return picture

    @cached_property
    def complete_data(self) -> bytes:
        """The file's bytes, with the end marker appended to a JPEG that lacks only that."""
        return restore_end_marker(self._data, len(self._header.getbands())) if self.format == "JPEG" else self._data

    def _decode_pixels(self, reduction: int) -> None:
        self._pyramid = []  # first, so that two decodings are never held at once
        pixels, self._frame, self._is_full_resolution = decode_image(self.complete_data, self._header, reduction)
        self._pyramid = [pixels]

    @property
    def frame(self) -> Box:
        """The whole photo, upright and at full size."""
        if not self._pyramid:
            self._decode_pixels(max(self._header.size) // INITIAL_DECODE_SIDE)
        return self._frame

    def read_capture_time(self) -> datetime | None:
        """Returns EXIF DateTimeOriginal, or None. It is naive unless the camera recorded an offset."""
        with suppress(InvalidPhotoError), convert_decoder_errors():
            # The base class's method does not decode the pixels, whereas the PNG override does.
            exif = Image.Image.getexif(self._header).get_ifd(ExifTags.IFD.Exif)
            timestamp = datetime.strptime(str(exif.get(ExifTags.Base.DateTimeOriginal))[:19], "%Y:%m:%d %H:%M:%S")
            with suppress(ValueError):
                return datetime.fromisoformat(f"{timestamp}{exif.get(ExifTags.Base.OffsetTimeOriginal, '')}")
            return timestamp
        return None

    def check_integrity(self) -> None:
        """Raises InvalidPhotoError for most truncated files, at a fraction of the cost of decoding them."""
        if (
            self._header.info.get("progressive")
            and self._header.width * self._header.height > _MAX_VERIFIED_PROGRESSIVE_PIXELS
        ):
            return
        image = open_image(self.complete_data)
        with convert_decoder_errors():
            if image.draft("L", (1, 1)):
                image.load()
            else:
                image.verify()

    def _select_pyramid_level(self, box: Box, size: tuple[int, int]) -> tuple[Pixels, Box]:
        """Returns the smallest pyramid level in which `box` has at least `size` pixels, and `box` in that level."""
        frame, required_scale = self.frame, min(1, _MIN_RESOLUTION_RATIO * size[0] / box.width)
        if not self._is_full_resolution and self._pyramid[0].shape[1] / frame.width < required_scale:
            self._decode_pixels(int(1 / required_scale))
        pixels, level = self._pyramid[0], 0
        box = box.scale_by(pixels.shape[1] / frame.width, pixels.shape[0] / frame.height)
        while box.width >= 2 * size[0] and box.height >= 2 * size[1] and min(pixels.shape[:2]) > 1:
            level += 1
            if level == len(self._pyramid):
                height, width = (side // 2 for side in pixels.shape[:2])
                even = pixels[: 2 * height, : 2 * width]
                self._pyramid.append(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))
            pixels, box = self._pyramid[level], box.scale_by(0.5, 0.5)
        return pixels, box

    def extract_pixels(self, box: Box, size: tuple[int, int], mode: str = "RGB") -> Pixels:
        """Returns `box` resized to `size` (width, height), in `mode` RGB, RGBX or L. The border is replicated."""
        source, box = self._select_pyramid_level(box, size)
        height, width = source.shape[:2]
        step_x, step_y = max(1, int(box.width / size[0])), max(1, int(box.height / size[1]))
        x0, y0 = (min(max(0, int(edge) - 1), side - 1) for edge, side in ((box.x0, width), (box.y0, height)))
        source = source[y0 : max(y0, ceil(box.y1)) + step_y, x0 : max(x0, ceil(box.x1)) + step_x]
        box = box.translate_by(-x0, -y0)
        if mode == "L":
            source = cv2.cvtColor(source, cv2.COLOR_RGBA2GRAY)
        if step_x > 1 or step_y > 1:  # downscaled along one axis only, so blurring prevents aliasing
            source = cv2.blur(source, (step_x | 1, step_y | 1), borderType=cv2.BORDER_REPLICATE)
        view = resample_region(source, box, size)
        return cv2.cvtColor(view, cv2.COLOR_RGBA2RGB) if mode == "RGB" else view

    def rotate_clockwise(self, degrees: int) -> "Picture":
        """Returns a view that is rotated clockwise by a multiple of 90 degrees. It shares the decoded pixels."""
        return _RotatedPicture(self, degrees % 360) if degrees % 360 else self

    def extract_image(self, box: Box, size: tuple[int, int]) -> Image.Image:
        return Image.fromarray(self.extract_pixels(box, size))

    def _fit_region(self, box: Box, long_side: int) -> tuple[Box, tuple[int, int]]:
        box = box.intersect_box(self.frame)
        scale = min(1, long_side / max(box.width, box.height))
        return box, (ceil(box.width * scale - 0.01) or 1, ceil(box.height * scale - 0.01) or 1)

    def extract_thumbnail(self, box: Box, long_side: int) -> Image.Image:
        """Returns `box`, clipped to the frame and downscaled to at most `long_side`, with its aspect ratio."""
        return self.extract_image(*self._fit_region(box, long_side))

    def encode_jpeg(self, box: Box, long_side: int, quality: int) -> bytes:
        """Returns the region of `extract_thumbnail` as a JPEG file without metadata."""
        return simplejpeg.encode_jpeg(
            self.extract_pixels(*self._fit_region(box, long_side), "RGBX"), quality, "RGBX", "420"
        )


class _RotatedPicture(Picture):
    """Has pixels and no file, like the result of `from_pixels`."""

    def __init__(self, source: Picture, degrees: int) -> None:
        self._source, self._degrees = source, degrees

    @property
    def frame(self) -> Box:
        return self._source.frame.rotate_in_frame(self._degrees, self._source.frame)

    def extract_pixels(self, box: Box, size: tuple[int, int], mode: str = "RGB") -> Pixels:
        source_size = (size[1], size[0]) if self._degrees % 180 else size
        pixels = self._source.extract_pixels(box.rotate_in_frame(-self._degrees, self.frame), source_size, mode)
        return cv2.rotate(pixels, _ROTATE_CODES[self._degrees])
