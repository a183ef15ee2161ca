"""A vehicle's type and colour, and a plate's colours. A value of None means that it is unknown."""

from enum import StrEnum
from typing import NamedTuple


class VehicleType(StrEnum):
    CAR = "car"  # includes vans and pickups
    TWO_WHEELER = "two_wheeler"
    THREE_WHEELER = "three_wheeler"
    BUS = "bus"
    TRUCK = "truck"


class Colour(StrEnum):
    BLACK = "black"
    WHITE = "white"
    GREY = "grey"  # includes silver
    RED = "red"
    ORANGE = "orange"
    YELLOW = "yellow"
    GREEN = "green"
    BLUE = "blue"
    BROWN = "brown"  # includes beige


class VehicleAttributes(NamedTuple):
    type: str | None = None  # a VehicleType's value
    colour: str | None = None  # a Colour's value
    type_confidence: float = 0  # 0 if `type` is None
    colour_confidence: float = 0


class PlateColours(NamedTuple):
    background: str | None = None  # a Colour's value
    text: str | None = None


UNKNOWN_ATTRIBUTES, UNKNOWN_COLOURS = VehicleAttributes(), PlateColours()
