"""The mixture of layouts, typefaces and damage from which the reader's rendered training plates are drawn."""

from collections.abc import Sequence
from random import Random

import cv2

from recognition.synthesis import painted_plates, plate_numbers, plates
from recognition.synthesis.plates import RenderedPlate
from recognition.synthesis.text_rendering import Typeface

PAINTED_RATIO, VIETNAMESE_RATIO = 0.36, 0.08
BHUTANESE_RATIO = 0.2  # of the painted plates; the others are Indian
# The ratio of each layout's plates in a display typeface. Government-made plates seldom have one.
DISPLAY_FONT_RATIOS = {
    plates.render_bhutanese_plate: 0.35,
    plates.render_indian_plate: 0.45,
    plates.render_uneven_plate: 0.5,
    plates.render_european_plate: 0.25,
    plates.render_american_plate: 0.25,
}
LAYOUT_WEIGHTS = 26, 30, 5, 17, 22  # in the order of DISPLAY_FONT_RATIOS


def add_marks(rng: Random, plate: RenderedPlate) -> None:
    """Draws bolts through the text, chipped paint and an underline on `plate`, each at random."""
    box = plate.text_box
    text_pixels = plate.pixels[round(box.y0) : round(box.y1), round(box.x0) : round(box.x1)]
    background = text_pixels[:, ::4].reshape(-1, 3)
    background = background[background[:, 1].argsort()[len(background) // 2]].tolist()  # the median is the background

    def draw_spot(x: float, y: float, radius: float, colour: Sequence[float]) -> None:
        centre = round(box.x0 + x * box.width), round(box.y0 + y * box.height)
        cv2.circle(plate.pixels, centre, round(radius * box.height), colour, cv2.FILLED, cv2.LINE_AA)

    if rng.random() < 0.25:
        x, y, shade = rng.uniform(0, 0.35), rng.choice([0, 0.1, rng.random()]), rng.triangular(0, 230, 0)
        for side in (x, 1 - x):
            draw_spot(side + rng.gauss(0, 0.02), y, rng.uniform(0.05, 0.11), (shade,) * 3)
    if rng.random() < 0.15:
        for _ in range(rng.randint(5, 40)):
            draw_spot(rng.random(), rng.random(), rng.uniform(0.02, 0.07), background)
    if rng.random() < 0.04:
        y = round(box.y1) + rng.randint(0, 4)
        cv2.line(plate.pixels, (round(box.x0), y), (round(box.x1), y), plates.BLACK, rng.randint(1, 3))


def render_training_plate(rng: Random) -> RenderedPlate:
    draw = rng.random()
    if draw < PAINTED_RATIO:
        is_bhutanese = rng.random() < BHUTANESE_RATIO
        plate = (painted_plates.render_bhutanese_plate if is_bhutanese else painted_plates.render_indian_plate)(rng)
    elif draw < PAINTED_RATIO + VIETNAMESE_RATIO:
        printed = plate_numbers.fill_mask(rng, rng.choice(plate_numbers.VIETNAMESE_MASKS))
        typeface = (
            Typeface.choose_display_typeface(rng)
            if rng.random() < 0.3
            else Typeface.choose_standard_typeface(rng, "plate")
        )
        plate = painted_plates.render_rows(rng, printed, typeface, (plates.BLACK, plates.WHITE), is_regular=True)
    else:
        [layout] = rng.choices(list(DISPLAY_FONT_RATIOS), LAYOUT_WEIGHTS)
        is_display = rng.random() < DISPLAY_FONT_RATIOS[layout]
        plate = layout(
            rng, "", Typeface.choose_display_typeface(rng) if is_display else plates.choose_layout_typeface(rng, layout)
        )
    add_marks(rng, plate)
    return plate
