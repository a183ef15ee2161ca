"""Renders lines of plate text from the glyph sheets, with random typeface variations."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import hypot
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from recognition.engine.alphabet import ALPHABET
from recognition.engine.geometry import Pixels
from recognition.synthesis.glyphs import (
    CAP_HEIGHT,
    FONTS_BY_STYLE,
    GLYPH_HEIGHT,
    GLYPH_PADDING,
    LEVELS_PER_PIXEL,
    OUTLINE_LEVEL,
    get_glyph,
    list_fonts,
)

RAISED_DOT = "*"  # in a printed text, a separator dot at half height
_NARROW_CHARACTERS = "1I-."


@dataclass(frozen=True)
class Typeface:
    font: str
    weight: float = 0.0  # pixels added to each side of a stroke
    tracking: int = 4
    space: int = 14
    monospaced: bool = False
    crossbar_exponent: float = 1.0  # moves crossbars up or down
    squareness: float = 0.0  # widens bowls towards the glyph's sides, as on stamped plates
    distortion: float = 0.0
    has_stem_only_one: bool = False  # 1 is drawn with the glyph of I
    crossed_characters: str = ""  # get a dash through their stem, as a handwritten 7 or Z may
    secondary_font: str = ""  # replaces `font` for `secondary_characters`
    secondary_characters: str = ""
    stem_width: int = 1  # above 1, upright strokes are this much wider than the others
    stencil: int = 0  # the width of the bridge down each character
    slant: float = 0.0
    small_indices: range = range(0)  # characters at these indices are scaled by `small_scale`
    small_scale: float = 1.0
    has_tight_separators: bool = False  # dots and dashes touch their neighbours
    jitter: float = 0.0  # standard deviation of each glyph's height, baseline and shear, as a ratio of its height
    nib: tuple[int, int] = (0, 0)  # the edge of a flat brush, in pixels; strokes across it are thicker

    @classmethod
    def choose_standard_typeface(cls, rng: Random, style: str) -> "Typeface":
        mixed = style == "plate" and rng.random() < 0.5
        return cls(
            font=rng.choice(FONTS_BY_STYLE[style]),
            weight=rng.triangular(-0.9, 1.3, 0),
            tracking=rng.randint(1, 7),
            space=rng.randint(6, 26),
            monospaced=style == "plate" and rng.random() < 0.4,
            crossbar_exponent=rng.triangular(0.8, 1.25, 1),
            squareness=rng.uniform(0, 0.09) if style == "plate" else 0,
            distortion=rng.uniform(0, 1.3) if style == "hand" or rng.random() < 0.25 else 0,
            has_stem_only_one=style == "plate" and rng.random() < 0.15,
            secondary_font=rng.choice(FONTS_BY_STYLE["plate"]),
            secondary_characters="".join(rng.sample("123456790ABDGIJKMQRW", 7)) if mixed else "",
        )

    @classmethod
    def choose_custom_typeface(cls, rng: Random) -> "Typeface":
        """Returns a typeface of non-standard plates: heavy serifs, stencils or squared letters."""
        style = rng.choice(["fat", "fat", "serif", "shop", "shop", "square", "square"])
        if style == "square":
            font = rng.choice(["Play-Bold.ttf", "Play-Regular.ttf", "Jura-Bold.otf", "LiberationSans-Bold.ttf"])
            return replace(
                cls.choose_standard_typeface(rng, "arial"),
                font=font,
                squareness=rng.uniform(0.05, 0.2),
                stem_width=rng.randint(1, 3),
            )
        typeface = cls.choose_standard_typeface(rng, style)
        if style == "shop":
            return typeface
        return replace(
            typeface, weight=rng.uniform(-0.8, 0.7), stem_width=rng.randint(1, 5), stencil=rng.choice([0, 0, 2, 3])
        )

    @classmethod
    def choose_display_typeface(cls, rng: Random) -> "Typeface":
        """Returns a typeface of the display sheet, with a sign shop's variation in size and slant."""
        first = rng.choice([0, 0, 2, 4, 5])
        return replace(
            cls.choose_standard_typeface(rng, "arial"),
            font=rng.choice(list_fonts("display")),
            weight=rng.triangular(-1.2, 1, 0),
            tracking=rng.randint(0, 6),
            stem_width=rng.choice([1] * 6 + [2, 3]),
            slant=rng.uniform(0.1, 0.3) if rng.random() < 0.1 else 0,
            small_indices=range(first, first + rng.choice([2, 2, 3, 6]) * (rng.random() < 0.2)),
            small_scale=rng.uniform(0.6, 0.9),
            has_tight_separators=rng.random() < 0.4,
        )

    @classmethod
    def choose_brush_typeface(cls, rng: Random) -> "Typeface":
        """Returns a sign writer's lettering: glyphs of two fonts, each distorted separately."""
        fonts = rng.choice([list_fonts("brush"), list_fonts("brush"), list_fonts("display"), FONTS_BY_STYLE["arial"]])
        nib = (rng.randint(-3, 3), rng.randint(0, 3)) if rng.random() < 0.5 else (0, 0)
        return replace(
            cls.choose_display_typeface(rng),
            font=rng.choice(fonts),
            secondary_font=rng.choice(list_fonts("brush")),
            secondary_characters="".join(rng.sample(ALPHABET, 10)),
            weight=rng.triangular(-1.2, 1, 0) - hypot(*nib) / 6,
            stem_width=1,
            slant=rng.uniform(0.05, 0.38) if rng.random() < 0.35 else 0,
            crossed_characters=rng.choice([""] * 8 + ["7", "7Z"]),
            has_tight_separators=rng.random() < 0.55,
            distortion=rng.uniform(0.2, 1.5),
            jitter=rng.uniform(0.01, 0.05),
            nib=nib,
        )


class TextLine(NamedTuple):
    opacity: Pixels  # with GLYPH_PADDING on every side
    spaces: list[float]  # the centre of each space, as a ratio of the width
    spans: list[tuple[float, float]]  # the left and right edge of each letter and digit, likewise


def _shape_glyph(typeface: Typeface, character: str) -> Pixels:
    if character == RAISED_DOT:
        return np.roll(get_glyph(typeface.font, "."), -CAP_HEIGHT * 2 // 5, axis=0)
    if character == "1" and typeface.has_stem_only_one:
        return get_glyph(FONTS_BY_STYLE["arial"][0], "I")
    field = get_glyph(
        typeface.secondary_font if character in typeface.secondary_characters else typeface.font, character
    )
    if character in _NARROW_CHARACTERS or len(character) > 1:
        return field
    glyph_width = field.shape[1] - 2 * GLYPH_PADDING
    width = get_glyph(typeface.font, "H").shape[1] - 2 * GLYPH_PADDING if typeface.monospaced else glyph_width
    positions = np.arange(width) / (width - 1)
    columns = GLYPH_PADDING + (positions + typeface.squareness * 0.5 * np.sin(2 * np.pi * positions)) * (
        glyph_width - 1
    )
    inner = field[:, columns.round().astype(int)]
    shaped = np.hstack([field[:, :GLYPH_PADDING], inner, field[:, -GLYPH_PADDING:]])
    if character in typeface.crossed_characters:
        shaped = np.maximum(shaped, cv2.resize(get_glyph(FONTS_BY_STYLE["arial"][0], "-"), shaped.shape[::-1]))
    if typeface.stem_width > 1:
        shaped = cv2.dilate(shaped, np.ones((1, typeface.stem_width), np.uint8))
    if typeface.stencil and character not in "TYJ4":
        shaped[:, (shaped.shape[1] - typeface.stencil) // 2 :][:, : typeface.stencil] = 0
    return shaped


def _shrink_glyph(field: Pixels, size: float) -> Pixels:
    """Scales `field` by `size`, and keeps its baseline."""
    width = round((field.shape[1] - 2 * GLYPH_PADDING) * size) + 2 * GLYPH_PADDING
    matrix = np.array([(size, 0, GLYPH_PADDING * (1 - size)), (0, size, (GLYPH_HEIGHT - GLYPH_PADDING) * (1 - size))])
    return cv2.warpAffine(field, matrix, (width, GLYPH_HEIGHT))


def _jitter_glyph(rng: Random, field: Pixels, jitter: float) -> Pixels:
    shear, scale, shift = rng.gauss(0, 1.5 * jitter), rng.gauss(1 - jitter, jitter), rng.gauss(0, jitter * CAP_HEIGHT)
    matrix = np.array([(1, shear, -shear * GLYPH_HEIGHT / 2), (0, scale, (1 - scale) * GLYPH_HEIGHT / 2 + shift)])
    return cv2.warpAffine(field, matrix, field.shape[::-1])


def _build_nib_kernel(x: int, y: int) -> Pixels:
    return cv2.line(np.zeros((y + 1, abs(x) + 1), np.uint8), (max(0, -x), 0), (max(0, x), y), (1,))


def render_line(rng: Random, typeface: Typeface, text: Iterable[str]) -> TextLine:
    glyphs, spaces, spans, x = [], [], [], 0
    for index, character in enumerate(text):
        if character == " ":
            spaces.append(x + GLYPH_PADDING + (typeface.space - typeface.tracking) / 2)
            x += typeface.space
            continue
        field = _shape_glyph(typeface, character)
        if index in typeface.small_indices:
            field = _shrink_glyph(field, typeface.small_scale)
        if typeface.jitter:
            field = _jitter_glyph(rng, field, typeface.jitter)
        side = 4 if typeface.monospaced and character in "1I" else 0
        if typeface.has_tight_separators and character in f"-.{RAISED_DOT}" and x:
            side = -typeface.tracking
        glyphs.append((x + side, field))
        if character in ALPHABET:
            spans.append((x + side + GLYPH_PADDING, x + side + field.shape[1] - GLYPH_PADDING))
        x += field.shape[1] - 2 * GLYPH_PADDING + typeface.tracking + 2 * side
    line = np.zeros((GLYPH_HEIGHT, glyphs[-1][0] + glyphs[-1][1].shape[1]), np.uint8)
    for x, field in glyphs:
        window = line[:, x : x + field.shape[1]]
        np.maximum(window, field, out=window)

    if any(typeface.nib):
        line = cv2.dilate(line, _build_nib_kernel(*typeface.nib))
    rows = np.arange(GLYPH_HEIGHT, dtype=np.float32)
    rows[GLYPH_PADDING:-GLYPH_PADDING] = (
        GLYPH_PADDING + CAP_HEIGHT * (np.arange(CAP_HEIGHT) / CAP_HEIGHT) ** typeface.crossbar_exponent
    )
    grid = np.empty((*line.shape, 2), np.float32)
    grid[..., 0], grid[..., 1] = np.arange(line.shape[1]), rows[:, None]
    if typeface.slant:
        compression = typeface.slant * CAP_HEIGHT / line.shape[1]  # keeps the slanted ends in the image
        grid[..., 0] = grid[..., 0] * (1 + compression) - typeface.slant * (GLYPH_HEIGHT - GLYPH_PADDING - grid[..., 1])
    if typeface.distortion:
        noise = np.random.default_rng(rng.getrandbits(32)).normal(
            0, typeface.distortion, (4, line.shape[1] // 14 + 2, 2)
        )
        grid += cv2.resize(noise.astype(np.float32), line.shape[::-1])
    line = cv2.remap(line, grid, None, cv2.INTER_LINEAR)
    opacity = np.clip((np.arange(256) - OUTLINE_LEVEL) / LEVELS_PER_PIXEL + typeface.weight + 0.5, 0, 1) * 255
    width = line.shape[1]
    return TextLine(
        cv2.LUT(line, opacity.astype(np.uint8)),
        [x / width for x in spaces],
        [(left / width, right / width) for left, right in spans],
    )
