"""The plate renderer: flat plates in Bhutanese, Indian, European and American layouts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from random import Random

import cv2
import numpy as np

from recognition.engine.geometry import Box, Pixels
from recognition.synthesis import plate_numbers
from recognition.synthesis.glyphs import CAP_HEIGHT, DZONGKHA_FONT, DZONGKHA_WORDS, GLYPH_PADDING
from recognition.synthesis.text_rendering import Typeface, render_line

Colour = tuple[float, ...]
WHITE, BLACK, RED, YELLOW = (238, 238, 235), (22, 22, 26), (190, 28, 36), (240, 196, 30)
GREEN, BLUE = (24, 130, 70), (26, 60, 160)
_BHUTAN_COLOURS = {  # foreground and background; the last of each series is for electric vehicles
    "BP": [(WHITE, RED)] * 7 + [(WHITE, GREEN)],
    "BG": [(YELLOW, RED)] * 7 + [(YELLOW, GREEN)],
    "BT": [(BLACK, YELLOW)] * 7 + [(BLACK, GREEN)],
    "RB": [(WHITE, BLUE), (WHITE, BLACK)],
}
_SIGN_WORDS = [
    "STOP", "CHECK", "POST", "NO", "PARKING", "ENTRY", "EXIT", "GATE", "HOTEL", "SHOP", "GENERAL", "WELCOME", "SLOW",
    "ROAD", "OFFICE", "BLOW", "HORN", "PUBLIC", "CARRIER", "SCHOOL", "BUS", "ZONE", "LIMIT", "30", "KM", "OPEN",
]  # fmt: skip


@dataclass(frozen=True)
class RenderedPlate:
    pixels: Pixels  # RGB
    text: str  # "/" separates rows
    text_box: Box
    character_boxes: list[Box]  # one for each letter and digit of `text`


class PlateCanvas:
    """A drawing surface for one plate. Coordinates are ratios of its width and height."""

    def __init__(self, rng: Random, aspect: float, foreground: Colour, background: Colour) -> None:
        self.rng = rng
        self.height = round((17_000 / aspect) ** 0.5)
        self.width = round(self.height * aspect)
        self.foreground, background = self.jitter_colour(foreground), self.jitter_colour(background)
        self.pixels: Pixels = np.empty((self.height, self.width, 3), np.uint8)
        self.draw_rectangle(Box(0, 0, 1, 1), background)
        self.character_boxes: list[Box] = []

    def jitter_colour(self, colour: Colour) -> Colour:
        return tuple(min(255, max(0, channel + self.rng.uniform(-20, 20))) for channel in colour)

    def choose_colour(self) -> Colour:
        return tuple(self.rng.uniform(0, 255) for _ in range(3))

    def draw_rectangle(self, box: Box, colour: Colour, thickness: int = cv2.FILLED) -> None:
        x0, y0, x1, y1 = box.scale_by(self.width, self.height).round_edges()
        cv2.rectangle(self.pixels, (x0, y0), (x1, y1), colour, thickness)

    def draw_dot(self, x: float, y: float, radius: float, colour: Colour) -> None:
        centre = round(x * self.width), round(y * self.height)
        cv2.circle(self.pixels, centre, max(1, round(radius * self.height)), colour, cv2.FILLED, cv2.LINE_AA)

    def draw_text(
        self,
        typeface: Typeface,
        text: Iterable[str],
        box: Box,
        foreground: Colour | None = None,
        is_registration: bool = False,
    ) -> list[float]:
        """Scales the capitals of `text` to `box`, and returns the x coordinate of each space."""
        line, spaces, spans = render_line(self.rng, typeface, text)
        target = box.scale_by(self.width, self.height).add_margin(
            GLYPH_PADDING / (line.shape[1] - 2 * GLYPH_PADDING), GLYPH_PADDING / CAP_HEIGHT
        )
        x0, y0, x1, y1 = target.round_edges()
        line = cv2.resize(line, (max(1, x1 - x0), max(1, y1 - y0)), interpolation=cv2.INTER_AREA)
        window = self.pixels[max(0, y0) : y1, max(0, x0) : x1]
        if window.size:
            line = line[max(0, -y0) :, max(0, -x0) :][: window.shape[0], : window.shape[1]]
            opacity = line.astype(np.float32) / 255
            paint = cv2.rectangle(
                np.empty_like(window), (0, 0), line.shape[::-1], foreground or self.foreground, cv2.FILLED
            )
            window[:] = cv2.blendLinear(paint, window, opacity, 1 - opacity)
        if is_registration:
            top, bottom = box.y0 * self.height, box.y1 * self.height
            self.character_boxes += [
                Box(left, top, right, bottom).scale_by(x1 - x0, 1).translate_by(x0, 0) for left, right in spans
            ]
        return [(x0 + space * (x1 - x0)) / self.width for space in spaces]

    def draw_small_print(self, y0: float, y1: float, foreground: Colour | None = None) -> None:
        """Draws random text, like a state's name or a slogan, which the reader must ignore."""
        words = plate_numbers.fill_mask(
            self.rng, self.rng.choice(["@@@@@@@", "@@@@ @@@@@", "@@-@@@@@@@@@", "@@@@@", "@@@ ####"])
        )
        half = min(0.42, len(words) * (y1 - y0) * self.height / self.width * self.rng.uniform(0.3, 0.55))
        typeface = Typeface.choose_standard_typeface(self.rng, self.rng.choice(["arial", "serif", "hand", "plate"]))
        self.draw_text(typeface, words, Box(0.5 - half, y0, 0.5 + half, y1), foreground)

    def draw_dzongkha(self, bottom: float) -> None:
        """Writes the centred Dzongkha line above `bottom`, a ratio of the plate's height."""
        half = self.rng.uniform(0.12, 0.36)
        words = [DZONGKHA_WORDS[0], *self.rng.sample(DZONGKHA_WORDS[1:], 1 + int(half * 8) // 2)]
        script = Typeface(DZONGKHA_FONT, weight=self.rng.uniform(0, 0.9), tracking=1)
        self.draw_text(script, words, Box(0.5 - half, 0.06, 0.5 + half, bottom - 0.05))

    def finish_plate(
        self, typeface: Typeface, printed: str, box: Box, has_emblems: bool = False, top: float = 0
    ) -> RenderedPlate:
        """Draws the registration, the rim and the bolts. A non-zero `top` is the first row's ratio of the height."""
        rng, rows = self.rng, printed.split("/")
        row_boxes = [box]
        if len(rows) == 2:
            middle = box.y0 + box.height * (top or rng.uniform(0.44, 0.52))
            gap = box.height * rng.uniform(0.03, 0.09)
            row_boxes = [box._replace(y1=middle - gap), box._replace(y0=middle + gap)]
        for row, row_box in zip(rows, row_boxes, strict=True):
            slack = box.width * (1 - len(row) / max(map(len, rows))) * rng.uniform(0 if top else 0.6, 1)
            left = slack * rng.choice([0.5, 0.5, 0.5, 0, 1])
            row_box = row_box._replace(x0=box.x0 + left, x1=box.x1 - slack + left)
            if rng.random() < 0.2:  # the shadow or the shine of embossing
                shift = row_box.translate_by(rng.uniform(-2, 2) / self.width, rng.uniform(-2, 2) / self.height)
                self.draw_text(typeface, row, shift, (rng.uniform(60, 220),) * 3)
            for x in self.draw_text(typeface, row, row_box, is_registration=True)[
                : has_emblems and typeface.space > 14
            ]:
                for y in rng.choice([[0.5], [0.28, 0.72]]):
                    self.draw_dot(x, row_box.y0 + y * row_box.height, row_box.height * 0.16, self.choose_colour())
        return self.add_rim_and_bolts(printed, box)

    def add_rim_and_bolts(self, printed: str, text_box: Box) -> RenderedPlate:
        rng = self.rng
        if rng.random() < 0.6:
            inset = rng.uniform(0, 0.04)
            rim = Box(0, 0, 1, 1).add_margin(-inset * self.height / self.width, -inset)
            self.draw_rectangle(rim, rng.choice([self.foreground, BLACK, self.choose_colour()]), rng.randint(1, 4))
        if rng.random() < 0.5:
            x, y, shade = rng.uniform(0.03, 0.3), rng.choice([0.12, 0.12, 0.5]), (rng.uniform(20, 230),) * 3
            for side in (x, 1 - x):
                self.draw_dot(side, y, rng.uniform(0.02, 0.045), shade)
        text_box = text_box.scale_by(self.width, self.height)
        return RenderedPlate(self.pixels, plate_numbers.remove_separators(printed), text_box, self.character_boxes)


def choose_bhutanese_colours(rng: Random, printed: str) -> tuple[Colour, Colour]:
    """Returns the foreground and background colours for the series of `printed`."""
    return rng.choice(_BHUTAN_COLOURS.get(printed[:2], [(WHITE, BLUE)]))


def render_bhutanese_plate(rng: Random, printed: str = "", typeface: Typeface | None = None) -> RenderedPlate:
    printed = printed or plate_numbers.generate_bhutanese_number(rng)
    has_two_rows = "/" in printed
    aspect = rng.uniform(1.4, 2) if has_two_rows else rng.triangular(2, 4.6, 2.5)
    plate = PlateCanvas(rng, aspect, *choose_bhutanese_colours(rng, printed))
    top = rng.uniform(0.27, 0.33) if has_two_rows else rng.uniform(0.38, 0.54)
    plate.draw_dzongkha(top)
    side = rng.triangular(0.025, 0.16, 0.05)
    typeface = typeface or Typeface.choose_standard_typeface(
        rng, rng.choice(["arial"] * 4 + ["serif"] * 2 + ["plate"] * 3 + ["hand"])
    )
    return plate.finish_plate(typeface, printed, Box(side, top, 1 - side, rng.uniform(0.82, 0.94)))


def render_indian_plate(rng: Random, printed: str = "", typeface: Typeface | None = None) -> RenderedPlate:
    printed = printed or plate_numbers.generate_indian_number(rng, rng.random() < 0.25)
    has_two_rows = "/" in printed
    colours = rng.choice([(BLACK, WHITE)] * 8 + [(BLACK, YELLOW)] * 2 + [(YELLOW, BLACK), (WHITE, GREEN)])
    plate = PlateCanvas(rng, rng.uniform(1.5, 2.4) if has_two_rows else rng.uniform(3.6, 5.4), *colours)
    left = right = rng.uniform(0.02, 0.1)
    if rng.random() < 0.5:
        left = rng.uniform(0.09, 0.14)
        plate.draw_text(
            Typeface.choose_standard_typeface(rng, "arial"), "IND", Box(0.02, 0.55, left - 0.025, 0.68), BLUE
        )
        plate.draw_dot(left / 2, 0.36, 0.07, plate.choose_colour())
    edge = rng.uniform(0.08, 0.16) if has_two_rows else rng.uniform(0.12, 0.27)
    top = rng.uniform(0.3, 0.45) if rng.random() < (0.6 if typeface else 0.1) else 0
    typeface = typeface or Typeface.choose_standard_typeface(
        rng, rng.choice(["arial"] * 4 + ["plate"] * 8 + ["serif"] * 3 + ["hand"])
    )
    return plate.finish_plate(typeface, printed, Box(left, edge, 1 - right, 1 - edge), top=top)


def render_uneven_plate(rng: Random, printed: str = "", typeface: Typeface | None = None) -> RenderedPlate:
    """Renders an Indian plate with a tall serial, after a smaller prefix in one or two rows."""
    printed = printed or plate_numbers.generate_indian_number(rng, False)
    prefix, serial = printed[:-4].strip(" -."), printed[-4:]
    plate = PlateCanvas(rng, rng.uniform(3.2, 5), *rng.choice([(BLACK, WHITE)] * 4 + [(BLACK, YELLOW)]))
    typeface = typeface or Typeface.choose_standard_typeface(rng, rng.choice(["arial", "plate", "plate", "serif"]))
    side, edge = rng.uniform(0.04, 0.14), rng.uniform(0.12, 0.25)
    box = Box(side, edge, 1 - side, 1 - edge)
    if rng.random() < 0.4:
        prefix = plate_numbers.remove_separators(prefix)
        split_index = rng.choice([2, min(4, len(prefix) - 1)])
        end = side + box.width * rng.uniform(0.08, 0.11) * max(split_index, len(prefix) - split_index)
        plate.draw_text(typeface, prefix[:split_index], box._replace(x1=end, y1=0.47), is_registration=True)
        second_row = box._replace(x1=side + (end - side) * min(1, len(prefix) / split_index - 1), y0=0.53)
        plate.draw_text(typeface, prefix[split_index:], second_row, is_registration=True)
        prefix = f"{prefix[:split_index]}/{prefix[split_index:]}"
    else:
        end, lower = side + box.width * rng.uniform(0.45, 0.58), box.height * rng.uniform(0.12, 0.4)
        prefix_box = box._replace(x1=end, y0=edge + lower).translate_by(0, -lower * rng.choice([0, 0, 0.5]))
        plate.draw_text(typeface, prefix, prefix_box, is_registration=True)
    rendered = plate.finish_plate(typeface, serial, box._replace(x0=end + 0.03))
    return replace(
        rendered,
        text=plate_numbers.remove_separators(prefix + serial),
        text_box=box.scale_by(plate.width, plate.height),
    )


def render_european_plate(rng: Random, printed: str = "", typeface: Typeface | None = None) -> RenderedPlate:
    masks = plate_numbers.TWO_ROW_MASKS if rng.random() < 0.18 else plate_numbers.LONG_MASKS
    printed = printed or plate_numbers.fill_mask(rng, rng.choice(masks))
    has_two_rows = "/" in printed
    colours = rng.choice([(BLACK, WHITE)] * 6 + [(BLACK, YELLOW)] * 2 + [(WHITE, BLACK), (RED, WHITE)])
    plate = PlateCanvas(rng, rng.uniform(1.2, 2.1) if has_two_rows else rng.uniform(3.8, 5), *colours)
    left, right, edge = rng.uniform(0.03, 0.1), rng.uniform(0.03, 0.1), rng.uniform(0.1, 0.2)
    if rng.random() < 0.65:
        left = rng.uniform(0.11, 0.16)
        plate.draw_rectangle(Box(0, 0, 0.09, 1), plate.jitter_colour(BLUE))
        plate.draw_text(
            Typeface.choose_standard_typeface(rng, "arial"),
            plate_numbers.fill_mask(rng, "@@"),
            Box(0.02, 0.64, 0.07, 0.84),
            WHITE,
        )
    bottom = 1 - edge
    if rng.random() < 0.3:
        bottom -= 0.1
        plate.draw_rectangle(Box(0, 0.86, 1, 1), BLACK)
        plate.draw_small_print(0.89, 0.98, WHITE)
    typeface = typeface or Typeface.choose_standard_typeface(rng, "plate")
    return plate.finish_plate(typeface, printed, Box(left, edge, 1 - right, bottom), rng.random() < 0.4)


def render_american_plate(rng: Random, printed: str = "", typeface: Typeface | None = None) -> RenderedPlate:
    grey = (rng.uniform(140, 200),) * 3
    colours: list[tuple[Colour, Colour]] = [(foreground, WHITE) for foreground in (BLACK, BLUE, BLUE, RED, GREEN)]
    colours += [(BLACK, grey), (BLACK, grey), (YELLOW, BLUE), (grey, BLUE), (WHITE, RED), (BLACK, YELLOW)]
    plate = PlateCanvas(rng, rng.choice([2, 2, 3]) * rng.uniform(0.92, 1.1), *rng.choice(colours))
    if rng.random() < 0.5:  # scenery behind the text
        noise = np.random.default_rng(rng.getrandbits(32)).integers(0, 256, (rng.randint(2, 7), rng.randint(1, 12), 3))
        scenery = cv2.resize(noise.astype(np.uint8), (plate.width, plate.height), interpolation=cv2.INTER_CUBIC)
        blend_ratio = rng.uniform(0.1, 0.4)
        plate.pixels = cv2.addWeighted(plate.pixels, 1 - blend_ratio, scenery, blend_ratio, 0)
    top, bottom = rng.uniform(0.26, 0.38), rng.uniform(0.75, 0.9)
    for y0, y1 in ((0.07, top - 0.06), (bottom + 0.05, 0.96)):
        if y1 - y0 > 0.06 and rng.random() < 0.9:
            is_framed = rng.random() < 0.3
            if is_framed:
                plate.draw_rectangle(Box(0, y0 - 0.05, 1, y1 + 0.03), plate.jitter_colour(BLACK))
            plate.draw_small_print(y0, y1, WHITE if is_framed else rng.choice([plate.foreground, RED]))
    for x in (0.04, 0.82):
        if rng.random() < 0.45:
            plate.draw_rectangle(Box(x, 0.06, x + 0.14, top - 0.06), plate.choose_colour())
            plate.draw_text(
                Typeface.choose_standard_typeface(rng, "arial"),
                plate_numbers.fill_mask(rng, "???"),
                Box(x + 0.01, 0.09, x + 0.13, 0.19),
            )
    printed = printed or plate_numbers.fill_mask(rng, rng.choice(plate_numbers.SHORT_MASKS))
    left = right = rng.uniform(0.04, 0.09) + 0.05 * max(0, 7 - len(printed))
    if rng.random() < 0.12:  # a picture beside the text
        left = max(left, 0.22)
        plate.draw_dot(0.11, 0.55, 0.16, plate.choose_colour())
    typeface = typeface or Typeface.choose_standard_typeface(rng, "plate")
    return plate.finish_plate(typeface, printed, Box(left, top, 1 - right, bottom), rng.random() < 0.4)


def render_signboard(rng: Random) -> Pixels:
    """Renders words on a board, as a negative sample for the detector."""
    board = PlateCanvas(rng, rng.uniform(1, 4), *rng.sample([WHITE, BLACK, RED, YELLOW, GREEN, BLUE], 2))
    typeface, rows = Typeface.choose_standard_typeface(rng, rng.choice(["arial", "serif", "hand"])), rng.randint(1, 4)
    for row in range(rows):
        words = " ".join(rng.sample(_SIGN_WORDS, rng.randint(1 if rows > 1 else 2, 3)))
        side = rng.uniform(0.04, 0.2)
        board.draw_text(typeface, words, Box(side, (row + 0.25) / rows, 1 - side, (row + 0.75) / rows))
    return board.pixels


_CUSTOM_TYPEFACE_RATIOS = {
    render_bhutanese_plate: 0.25,
    render_indian_plate: 0.4,
    render_uneven_plate: 0.4,
    render_european_plate: 0.08,
    render_american_plate: 0.12,
}


def choose_layout_typeface(rng: Random, layout: Callable[..., RenderedPlate]) -> Typeface | None:
    """Returns a custom typeface at the ratio for `layout`, and otherwise None for the layout's default."""
    return Typeface.choose_custom_typeface(rng) if rng.random() < _CUSTOM_TYPEFACE_RATIOS[layout] else None
