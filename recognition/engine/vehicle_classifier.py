"""Classifies the type and colour of vehicles."""

from collections.abc import Sequence

import cv2
import numpy as np

from recognition.engine.attributes import UNKNOWN_ATTRIBUTES, Colour, VehicleAttributes, VehicleType
from recognition.engine.geometry import Box, Floats, Pixels
from recognition.engine.image import INITIAL_DECODE_SIDE, Picture
from recognition.engine.runtime import SHIPPED_MODELS_DIRECTORY, Network

CLASSIFIER_ARCHITECTURE = "mobilenetv4-attributes-1"
SHIPPED_CLASSIFIER_DIRECTORY = SHIPPED_MODELS_DIRECTORY / "classifier"
CLASSIFIER_SIDE = 128
VEHICLE_TYPES, COLOURS = [item.value for item in VehicleType], [item.value for item in Colour]  # in output order
MIN_VEHICLE_SIDE = 32  # decoded pixels, on both axes
# The extent of a vehicle's front or rear beyond its plate, in units of the square root of the plate's area.
CONTEXT_LEFT_RIGHT, CONTEXT_TOP, CONTEXT_BOTTOM = 2.5, 3.5, 1.5
MIN_CONTEXT_AREA_RATIO = 5  # of the plate's area; a smaller region shows too little of the vehicle


def estimate_vehicle_box(plate: Box, frame: Box) -> Box | None:
    """Returns the region around a `plate` that has no vehicle box, or None if `frame` is little more than the plate."""
    unit = plate.area**0.5
    box = Box(
        plate.x0 - CONTEXT_LEFT_RIGHT * unit,
        plate.y0 - CONTEXT_TOP * unit,
        plate.x1 + CONTEXT_LEFT_RIGHT * unit,
        plate.y1 + CONTEXT_BOTTOM * unit,
    ).intersect_box(frame)
    return box if box.area >= MIN_CONTEXT_AREA_RATIO * plate.area else None


def extract_vehicle_crop(picture: Picture, box: Box) -> Pixels | None:
    """Returns the network's RGBX input, or None if `box` is too small. It never causes a finer JPEG decoding."""
    decoded_scale = min(1, INITIAL_DECODE_SIDE / max(picture.frame.width, picture.frame.height))
    width, height = (min(CLASSIFIER_SIDE, round(side * decoded_scale)) for side in (box.width, box.height))
    if min(width, height) < MIN_VEHICLE_SIDE:
        return None
    return cv2.resize(picture.extract_pixels(box, (width, height), "RGBX"), (CLASSIFIER_SIDE, CLASSIFIER_SIDE))


def _select_class(probabilities: Floats, names: list[str], min_probability: float) -> tuple[str | None, float]:
    index = int(probabilities.argmax())
    return (names[index], float(probabilities[index])) if probabilities[index] >= min_probability else (None, 0)


class VehicleClassifier:
    def __init__(self, model: Network) -> None:
        self.model, self.version, self.device = model, model.version, model.device

    def classify_crops(self, crops: Sequence[Pixels]) -> list[VehicleAttributes]:
        """Runs one batch. A value whose probability is below the manifest's threshold is None."""
        if not crops:
            return []
        thresholds, attributes = self.model.manifest["min_probabilities"], []
        for types, colours in zip(*self.model.run_batch(np.stack(crops)), strict=True):
            vehicle_type, type_confidence = _select_class(types, VEHICLE_TYPES, thresholds["type"])
            colour, colour_confidence = _select_class(colours, COLOURS, thresholds["colour"])
            attributes.append(VehicleAttributes(vehicle_type, colour, type_confidence, colour_confidence))
        return attributes

    def classify_vehicles(self, picture: Picture, boxes: Sequence[Box]) -> list[VehicleAttributes]:
        """Returns the attributes of each of `boxes`, in an upright `picture`."""
        crops = [extract_vehicle_crop(picture, box) for box in boxes]
        attributes = iter(self.classify_crops([crop for crop in crops if crop is not None]))
        return [UNKNOWN_ATTRIBUTES if crop is None else next(attributes) for crop in crops]
