"""Rendered plates as sign writers make them for trucks and two-wheelers: up to three unequal rows, on any outline."""

from itertools import accumulate, pairwise
from random import Random

import cv2
import numpy as np

from recognition.engine.geometry import Box
from recognition.synthesis import plate_numbers
from recognition.synthesis.plates import (
    BLACK,
    WHITE,
    YELLOW,
    Colour,
    PlateCanvas,
    RenderedPlate,
    choose_bhutanese_colours,
)
from recognition.synthesis.text_rendering import RAISED_DOT, Typeface

ASPECT_RANGES = {1: (3.0, 5.2), 2: (1.2, 2.4), 3: (0.9, 1.6)}  # width to height, by the number of rows
MAX_ROW_STRETCH = 1.5  # of the characters of a short row, against those of the longest
SEPARATORS = ["", " ", " ", ".", ".", RAISED_DOT, RAISED_DOT, "-"]


def _choose_typeface(rng: Random) -> Typeface:
    draw = rng.random()
    if draw < 0.55:
        return Typeface.choose_brush_typeface(rng)
    return (
        Typeface.choose_display_typeface(rng)
        if draw < 0.8
        else Typeface.choose_standard_typeface(rng, rng.choice(["arial", "plate"]))
    )


def _join_groups(rng: Random, groups: list[str], row_count: int) -> str:
    """Returns `groups` as a printed text with `row_count` rows and mostly one kind of separator."""
    default_separator = rng.choice(SEPARATORS)
    separators = [default_separator if rng.random() < 0.7 else rng.choice(SEPARATORS) for _ in groups[1:]]
    first_break = 1 if row_count == 2 else 0  # two rows keep the first two groups together
    for index in rng.sample(range(first_break, len(separators)), row_count - 1):
        separators[index] = default_separator + "/" if default_separator != " " and rng.random() < 0.15 else "/"
    return "".join(group + separator for group, separator in zip(groups, [*separators, ""], strict=True))


def _chamfer_corners(rng: Random, canvas: PlateCanvas, text_box: Box, last_row: Box) -> None:
    """Chamfers the two lower corners, as far as `last_row` leaves space."""
    inset = min(last_row.x0, 1 - last_row.x1) + rng.uniform(0, 1 - text_box.y1)
    height, colour = rng.uniform(0.1, 0.55), (rng.triangular(0, 200, 20),) * 3
    for corner, inner in ((0, inset), (1, 1 - inset)):
        triangle = np.array([(corner, 1 - height), (corner, 1), (inner, 1)]) * (canvas.width, canvas.height)
        cv2.fillConvexPoly(canvas.pixels, triangle.astype(np.int32), colour, cv2.LINE_AA)


def render_rows(
    rng: Random, printed: str, typeface: Typeface, colours: tuple[Colour, Colour], *, is_regular: bool = False,
    has_dzongkha: bool = False,
) -> RenderedPlate:  # fmt: skip
    """Renders `printed`, whose rows "/" separates. With `is_regular`, rows are equal and the plate is a rectangle."""
    rows = printed.split("/")
    aspect = rng.uniform(*ASPECT_RANGES[len(rows)]) * (0.8 if has_dzongkha else 1)
    canvas = PlateCanvas(rng, aspect, *colours)
    margin_x, top, bottom = rng.triangular(0.03, 0.16, 0.06), rng.triangular(0.04, 0.2, 0.1), rng.uniform(0.06, 0.2)
    if has_dzongkha:
        canvas.draw_dzongkha(top := rng.uniform(0.5, 0.7) / (len(rows) + 0.6))
    text_box = Box(margin_x, top, 1 - margin_x, 1 - bottom)
    heights = [1.0 if is_regular else rng.triangular(0.55, 1.15, 0.95) for _ in rows[1:]] + [1.0]
    gap = rng.uniform(0.07, 0.35)
    unit = text_box.height / (sum(heights) + gap * (len(rows) - 1))
    edges = pairwise(accumulate((unit * (height + gap) for height in heights), initial=top))
    lengths = [sum(1 if character.isalnum() else 0.45 for character in row) for row in rows]
    justification = rng.uniform(0.6, 1) if is_regular else rng.uniform(0.1, 1)  # 0 stretches each row to the margins
    for row, length, (y0, y1) in zip(rows, lengths, edges, strict=True):
        length_ratio = length / max(lengths)
        slack = text_box.width * max((1 - length_ratio) * justification, 1 - length_ratio * MAX_ROW_STRETCH)
        left = slack * rng.triangular(0.2, 0.8)
        row_box = Box(text_box.x0 + left, y0, text_box.x1 - slack + left, y1 - unit * gap)
        canvas.draw_text(typeface, row, row_box, is_registration=True)
    plate = canvas.add_rim_and_bolts(printed, text_box)
    if not is_regular and rng.random() < 0.35:
        _chamfer_corners(rng, canvas, text_box, row_box)
    return plate


def render_indian_plate(rng: Random) -> RenderedPlate:
    printed = _join_groups(rng, plate_numbers.generate_indian_groups(rng), rng.choices([1, 2, 3], [27, 67, 6])[0])
    colours = rng.choice([(BLACK, YELLOW)] * 6 + [(BLACK, WHITE)] * 3 + [(WHITE, BLACK)])
    return render_rows(rng, printed, _choose_typeface(rng), colours)


def render_bhutanese_plate(rng: Random) -> RenderedPlate:
    masks = f"B{rng.choice('PPGT')}", rng.choice("1122345#"), rng.choice(["", "@", "@"]), "####"
    groups = [plate_numbers.fill_mask(rng, mask) for mask in masks if mask]
    printed = _join_groups(rng, groups, rng.choices([1, 2, 3], [30, 35, 35])[0]).replace(RAISED_DOT, "-")
    colours = choose_bhutanese_colours(rng, printed)
    return render_rows(rng, printed, _choose_typeface(rng), colours, has_dzongkha=rng.random() < 0.6)
