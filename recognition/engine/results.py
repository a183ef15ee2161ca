"""The engine's result types, and the Detector and Reader protocols."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from recognition.engine.attributes import UNKNOWN_ATTRIBUTES, UNKNOWN_COLOURS, PlateColours, VehicleAttributes
from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.engine.regions import ANY_REGION, Regions, describe_plate


class Doubt(StrEnum):
    """The reason why a read needs review."""

    NO_PLATE = "no_plate"
    UNREADABLE = "unreadable"
    NO_VEHICLE = "no_vehicle"
    CUT_OFF = "cut_off"
    UNSURE = "unsure"
    SECOND_PLATE = "second_plate"
    UNEXPECTED_FORMAT = "format"
    SHORT_SERIAL = "short_serial"
    PARTIAL = "partial"  # set by a site, for a read that is a watch-listed plate without its first or last characters


# These have the lowest priority: a read that has one has no other doubt, so a site may accept it for a known plate.
FORMAT_DOUBTS = frozenset({Doubt.UNEXPECTED_FORMAT, Doubt.SHORT_SERIAL})


class Detection(NamedTuple):
    box: Box
    confidence: float


class Detections(NamedTuple):
    plates: list[Detection]
    vehicles: list[Detection]
    detects_vehicles: bool = True  # if False, a plate without a vehicle gets no NO_VEHICLE doubt


class Candidate(NamedTuple):
    text: str
    confidence: float


@dataclass(frozen=True)
class Read:
    text: str  # empty when nothing could be read
    raw_text: str  # the most probable text before reranking by format
    confidence: float
    candidates: list[Candidate]
    is_truncated: bool = False  # the text seems to continue where it cannot be seen
    widened_box: Box | None = None  # set if the text was found to reach outside the box that was given
    features: tuple[float, ...] = field(default=(), compare=False)  # the inputs of `confidence`, for calibration


class Detector(Protocol):
    version: str
    device: str

    def detect_objects(self, picture: Picture, is_thorough: bool = True) -> Detections:
        """Returns the boxes in `picture`. Without `is_thorough`, only one pass covers the whole photo."""


class Reader(Protocol):
    version: str
    device: str

    def read_plate(self, picture: Picture, box: Box, regions: Regions = ANY_REGION) -> Read:
        """Returns the text in `box`. A reader may prefer the formats of `regions` where the image is ambiguous."""


@dataclass(frozen=True)
class Plate:
    box: Box
    read: Read
    vehicle: Detection | None
    doubt: Doubt | None
    score: float = 0  # the detector's, for the box
    format_doubt: Doubt | None = None  # set even when `doubt` holds one of higher priority
    colours: PlateColours = UNKNOWN_COLOURS

    @property
    def is_legible(self) -> bool:
        """Whether the image leaves no doubt about the text. Its format may still be unexpected."""
        return self.doubt is None or self.doubt in FORMAT_DOUBTS

    def dismiss_doubt(self, doubt: Doubt) -> "Plate":
        """Returns this plate without `doubt`. Its format doubt, if any, then applies."""
        return replace(self, doubt=self.format_doubt) if self.doubt == doubt else self


@dataclass(frozen=True)
class EngineResult:
    plates: list[Plate]  # best first
    vehicles: list[Detection]
    detects_vehicles: bool = True
    rotation: int = 0  # clockwise degrees that make the plates upright; the boxes are in the unrotated photo
    # The key is the vehicle's box, or the plate's box for a plate with no vehicle box.
    attributes: Mapping[Box, VehicleAttributes] = field(default_factory=dict)

    def get_attributes(self, subject: Plate | Detection) -> VehicleAttributes:
        """Returns the attributes of the vehicle `subject`, or of the vehicle that has the plate `subject`."""
        vehicle = subject.vehicle if isinstance(subject, Plate) else None
        return self.attributes.get((vehicle or subject).box, UNKNOWN_ATTRIBUTES)

    @property
    def plateless_vehicles(self) -> list[Detection]:
        return [vehicle for vehicle in self.vehicles if all(plate.vehicle != vehicle for plate in self.plates)]

    def as_json(self) -> dict[str, Any]:
        readable = [plate.vehicle for plate in self.plates if plate.read.text]
        return {
            "plates": [
                serialise_plate(
                    plate.read.text,
                    plate.read.confidence,
                    plate.doubt or "",
                    plate.box,
                    plate.vehicle.box if plate.vehicle else None,
                    plate.colours,
                    self.get_attributes(plate),
                )
                for plate in self.plates
            ],
            "vehicles": [
                serialise_vehicle(vehicle, self.get_attributes(vehicle), needs_review=vehicle not in readable)
                for vehicle in self.vehicles
            ],
        }


def serialise_plate(
    text: str,
    confidence: float,
    doubt: str,
    box: Box,
    vehicle_box: Box | None,
    colours: PlateColours,
    attributes: VehicleAttributes,
) -> dict[str, Any]:
    """Returns a plate in the JSON format of `anpr read --json` and the API."""
    description = describe_plate(text)
    return {
        "text": text,
        "display": description.display,
        "confidence": round(confidence, 4),
        "needs_review": bool(doubt),
        "doubt": doubt or None,
        "box": box.round_edges(),
        "vehicle_box": vehicle_box.round_edges() if vehicle_box else None,
        "country": description.country or None,
        "region": description.region or None,
        "ownership": description.ownership or None,
        "background_colour": colours.background,
        "text_colour": colours.text,
        "vehicle_type": attributes.type,
        "vehicle_colour": attributes.colour,
    }


def serialise_vehicle(vehicle: Detection, attributes: VehicleAttributes, needs_review: bool) -> dict[str, Any]:
    return {
        "box": vehicle.box.round_edges(),
        "confidence": round(vehicle.confidence, 4),
        "needs_review": needs_review,
        "type": attributes.type,
        "colour": attributes.colour,
    }
