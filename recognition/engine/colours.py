"""Measures a plate's background and text colours, and detects a photo that has no colour."""

import colorsys

import cv2
import numpy as np

from recognition.engine.attributes import UNKNOWN_COLOURS, Colour, PlateColours
from recognition.engine.geometry import Box, Floats
from recognition.engine.image import Picture

MONOCHROME_SAMPLE_SIZE = 32, 32
MAX_GREY_CHROMA, MIN_GREY_AREA_RATIO = 2, 0.9  # the remaining area may have a coloured timestamp overlay
# Without an infrared filter, red and blue both exceed green. The ratio between their excesses excludes maroon.
MIN_MAGENTA_EXCESS_RATIO, MIN_MAGENTA_AREA_RATIO = 0.4, 0.7

PLATE_SAMPLE_SIZE = 64, 24
PLATE_MARGIN = -0.08, -0.12
# An ellipse excludes the plate's border, and the vehicle's paint in the corners of a tilted plate's box.
PLATE_MASK = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, PLATE_SAMPLE_SIZE).astype(bool)
MIN_CONTRAST = 20  # grey levels between text and background
# Of the area. The range between is ambiguous, as shadows and dark surroundings reduce a light background's area.
MAX_LIGHT_TEXT_RATIO, MIN_LIGHT_BACKGROUND_RATIO = 0.44, 0.5
# Light text has no long horizontal runs. A tilted or unevenly lit white plate has, though it covers as small an area.
LIGHT_RUN_KERNEL, MAX_LIGHT_RUN_RATIO = np.ones((1, 15), np.uint8), 0.02
MAX_BLACK_LEVEL = 110  # a lighter grey is a white plate in shadow, next to a highlight
# A white plate under a tinted light has a saturation between these two, as has a faded coloured one.
MAX_NEUTRAL_SATURATION, MIN_COLOURED_SATURATION = 0.27, 0.4
MAX_BLACK_CHROMA, MIN_BACKGROUND_CHROMA = 30, 40  # levels of 255; a dark colour's saturation is mostly noise
MAX_YELLOW_BLUE_RATIO, MIN_WHITE_BLUE_RATIO = 0.5, 0.65  # of light text's gain in blue to its gain in red or green
MIN_TEXT_CHROMA = 30  # of dark text, after white balancing on the background
HUE_RANGES = [  # degrees; a hue between two ranges is ambiguous
    (0, 16, Colour.RED),
    (28, 68, Colour.YELLOW),
    (85, 182, Colour.GREEN),
    (200, 255, Colour.BLUE),
    (325, 360, Colour.RED),
]


def is_monochrome(picture: Picture) -> bool:
    """Whether the photo is grey or has a magenta cast throughout, as under infrared light."""
    pixels = picture.extract_pixels(picture.frame, MONOCHROME_SAMPLE_SIZE).reshape(-1, 3).astype(np.int16)
    is_grey, excess = np.ptp(pixels, axis=1) <= MAX_GREY_CHROMA, pixels[:, ::2] - pixels[:, 1:2]
    is_magenta = ~is_grey & (excess.min(axis=1) > MIN_MAGENTA_EXCESS_RATIO * np.abs(excess).max(axis=1))
    return bool(is_grey.mean() >= MIN_GREY_AREA_RATIO or is_magenta.mean() >= MIN_MAGENTA_AREA_RATIO)


def _name_hue(rgb: Floats) -> Colour | None:
    hue = 360 * colorsys.rgb_to_hsv(*rgb)[0]
    return next((colour for low, high, colour in HUE_RANGES if low <= hue <= high), None)


def _name_background(background: Floats, is_text_light: bool) -> Colour | None:
    chroma = np.ptp(background)
    saturation = chroma / max(background.max(), 1)
    if saturation >= MIN_COLOURED_SATURATION and chroma >= MIN_BACKGROUND_CHROMA:
        colour = _name_hue(background)
        # Dark text on red or blue is a white plate under brake lights, infrared or dusk.
        return colour if is_text_light or colour in {Colour.YELLOW, Colour.GREEN} else None
    if is_text_light:
        return Colour.BLACK if chroma < MAX_BLACK_CHROMA and background.mean() <= MAX_BLACK_LEVEL else None
    return Colour.WHITE if saturation <= MAX_NEUTRAL_SATURATION else None


def _name_light_text(text: Floats, background: Floats) -> Colour | None:
    """Uses the difference from the background, whose direction is not changed by blur."""
    red, green, blue = text - background
    blue_ratio = blue / max(red, green, 1)
    if blue_ratio >= MIN_WHITE_BLUE_RATIO or text[2] >= text.max() * (1 - MAX_NEUTRAL_SATURATION):
        return Colour.WHITE
    return Colour.YELLOW if blue_ratio <= MAX_YELLOW_BLUE_RATIO else None


def _name_dark_text(text: Floats, background: Floats, background_colour: Colour) -> Colour | None:
    balanced = text * background.max() / np.maximum(background, 1)
    if background_colour != Colour.WHITE or np.ptp(balanced) < MIN_TEXT_CHROMA:
        return Colour.BLACK
    return _name_hue(balanced) if np.ptp(balanced) >= MIN_COLOURED_SATURATION * balanced.max() else None


def measure_plate_colours(picture: Picture, box: Box) -> PlateColours:
    """Splits the upright plate in `box` by brightness. The text is the part with the smaller area."""
    sample = picture.extract_pixels(box.add_margin(*PLATE_MARGIN), PLATE_SAMPLE_SIZE)
    grey_sample = cv2.cvtColor(sample, cv2.COLOR_RGB2GRAY)
    pixels, grey = sample[PLATE_MASK], grey_sample[PLATE_MASK]
    is_light = (grey_sample > cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[0]).astype(np.uint8)
    light_ratio = is_light[PLATE_MASK].mean()
    is_text_light = bool(light_ratio < MIN_LIGHT_BACKGROUND_RATIO)
    ordered = pixels[grey.argsort(axis=None)[:: -1 if is_text_light else 1]].astype(np.float32)
    # Blur mixes the two colours, so the text's comes from its most contrasting pixels.
    text, background = ordered[: grey.size // 10].mean(axis=0), np.median(ordered[grey.size // 2 :], axis=0)
    if (
        MAX_LIGHT_TEXT_RATIO < light_ratio < MIN_LIGHT_BACKGROUND_RATIO
        or abs((text - background).mean()) < MIN_CONTRAST
    ):
        return UNKNOWN_COLOURS
    background_colour = _name_background(background, is_text_light)
    light_run_ratio = cv2.morphologyEx(is_light, cv2.MORPH_OPEN, LIGHT_RUN_KERNEL)[PLATE_MASK].mean()
    if not background_colour or (background_colour == Colour.BLACK and light_run_ratio > MAX_LIGHT_RUN_RATIO):
        return UNKNOWN_COLOURS
    text_colour = (
        _name_light_text(text, background) if is_text_light else _name_dark_text(text, background, background_colour)
    )
    return PlateColours(background_colour.value, text_colour.value if text_colour else None)
