"""Adds vehicle attributes and plate colours to a result. A video runs this once per passage, not once per frame."""

from dataclasses import replace

from recognition.engine.colours import is_monochrome, measure_plate_colours
from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.engine.results import EngineResult
from recognition.engine.vehicle_classifier import VehicleClassifier, estimate_vehicle_box

MAX_PLATELESS_VEHICLES = 4  # the largest are classified; the others are distant traffic, and would only add latency


def _select_regions(result: EngineResult, upright_frame: Box, frame: Box) -> dict[Box, Box]:
    """Maps each key of `EngineResult.attributes` to the region to classify, in the upright photo."""
    plateless = sorted(result.plateless_vehicles, key=lambda vehicle: -vehicle.box.area)[:MAX_PLATELESS_VEHICLES]
    vehicles = [plate.vehicle for plate in result.plates if plate.vehicle] + plateless
    regions = {vehicle.box: vehicle.box.rotate_in_frame(result.rotation, frame) for vehicle in vehicles}
    for plate in result.plates:
        region = estimate_vehicle_box(plate.box.rotate_in_frame(result.rotation, frame), upright_frame)
        if region and plate.read.text and not plate.vehicle:
            regions[plate.box] = region
    return regions


def add_attributes(result: EngineResult, picture: Picture, classifier: VehicleClassifier | None) -> EngineResult:
    """Returns `result`, which was read from `picture`, with its attributes. A monochrome picture gives no colours."""
    if not result.plates and not result.vehicles:
        return result
    upright, has_colour = picture.rotate_clockwise(result.rotation), not is_monochrome(picture)
    plates = [
        replace(
            plate, colours=measure_plate_colours(upright, plate.box.rotate_in_frame(result.rotation, picture.frame))
        )
        if has_colour and plate.read.text
        else plate
        for plate in result.plates
    ]
    regions = _select_regions(result, upright.frame, picture.frame) if classifier else {}
    attributes = classifier.classify_vehicles(upright, [*regions.values()]) if classifier else []
    if not has_colour:
        attributes = [item._replace(colour=None, colour_confidence=0) for item in attributes]
    return replace(result, plates=plates, attributes=dict(zip(regions, attributes, strict=True)))
