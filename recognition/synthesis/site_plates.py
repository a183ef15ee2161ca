"""Rendered plates for a site that retrains: numbered and laid out as its own, in many more typefaces."""

import re
from collections.abc import Sequence
from random import Random

from recognition.engine.regions import describe_plate
from recognition.synthesis import plate_numbers, plates
from recognition.synthesis.plate_mixture import add_marks
from recognition.synthesis.plates import RenderedPlate
from recognition.synthesis.text_rendering import Typeface

DISPLAY_FONT_RATIO, UNEVEN_LAYOUT_RATIO, TWO_ROW_RATIO = 0.6, 0.07, 0.06


def _split_into_two_rows(rng: Random, printed: str) -> str:
    breaks = [*re.finditer(r"(?<=\w\w)(\W|(?<=\d)(?=[A-Z])|(?<=[A-Z])(?=\d))(?=\w\w)", printed)]
    if not breaks:
        return printed
    gap = rng.choice(breaks)
    return f"{printed[: gap.start()]}/{printed[gap.end() :]}"


def render_similar_plate(rng: Random, texts: Sequence[str]) -> RenderedPlate:
    printed = plate_numbers.generate_similar_number(rng, texts)
    printed = printed.replace("/", "", max(0, printed.count("/") - 1))  # these layouts have at most two rows
    if "/" not in printed and rng.random() < TWO_ROW_RATIO:
        printed = _split_into_two_rows(rng, printed)
    is_one_row = "/" not in printed
    default_layout = (
        rng.choice([plates.render_european_plate, plates.render_american_plate])
        if is_one_row and len(printed) < 9
        else plates.render_european_plate
    )
    country = describe_plate(rng.choice(texts).replace("/", "")).country
    layout = {"Bhutan": plates.render_bhutanese_plate, "India": plates.render_indian_plate}.get(country, default_layout)
    if (
        layout is plates.render_indian_plate
        and is_one_row
        and len(plate_numbers.remove_separators(printed)) > 7
        and rng.random() < UNEVEN_LAYOUT_RATIO
    ):
        layout = plates.render_uneven_plate
    default_typeface = plates.choose_layout_typeface(rng, layout)
    plate = layout(
        rng, printed, Typeface.choose_display_typeface(rng) if rng.random() < DISPLAY_FONT_RATIO else default_typeface
    )
    add_marks(rng, plate)
    return plate
