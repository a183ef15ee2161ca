"""Selects the vehicles of a photo or frame that are at the gate."""

from recognition.engine.attributes import VehicleType
from recognition.engine.geometry import Box
from recognition.engine.results import Detection, EngineResult

# Factors on the area of a vehicle without a plate. One that the frame cuts at a side is usually in the next lane, and
# one that covers another vehicle's plate is usually a second box of that vehicle.
PLATELESS_WEIGHT, IMPLAUSIBLE_WEIGHT = 0.8, 0.5
EDGE_MARGIN_RATIO = 0.01  # of the frame's width
MIN_COVERED_PLATE_RATIO = 0.5
MIN_ABREAST_AREA_RATIO = 0.5
MAX_ABREAST_OVERLAP, MAX_ABREAST_OFFSET_RATIO = 0.3, 0.25  # the offset of the bottom edges, in box heights
MIN_OCCLUDING_AREA_RATIO, MIN_OCCLUDED_RATIO = 2, 0.8
MAX_TWO_WHEELER_ASPECT_RATIO = 0.75  # width to height, for a vehicle of unknown type


def _compute_prominence(vehicle: Detection, result: EngineResult, frame: Box) -> float:
    box = vehicle.box
    if any(plate.vehicle == vehicle for plate in result.plates):
        return box.area
    is_cut = min(box.x0 - frame.x0, frame.x1 - box.x1) < EDGE_MARGIN_RATIO * frame.width
    covers_plate = any(plate.box.compute_inside_ratio(box) > MIN_COVERED_PLATE_RATIO for plate in result.plates)
    return box.area * (IMPLAUSIBLE_WEIGHT if is_cut or covers_plate else PLATELESS_WEIGHT)


def _is_two_wheeler(vehicle: Detection, result: EngineResult) -> bool:
    if vehicle_type := result.get_attributes(vehicle).type:
        return vehicle_type == VehicleType.TWO_WHEELER
    return vehicle.box.width < MAX_TWO_WHEELER_ASPECT_RATIO * vehicle.box.height


def is_occluded(box: Box, other: Box) -> bool:
    """Whether a vehicle at `other` would hide one at `box`, instead of having taken its position."""
    return other.area > MIN_OCCLUDING_AREA_RATIO * box.area and box.compute_inside_ratio(other) > MIN_OCCLUDED_RATIO


def are_abreast(box: Box, other: Box) -> bool:
    """Whether two vehicles are side by side, at about one distance from the camera."""
    return (
        min(box.area, other.area) >= MIN_ABREAST_AREA_RATIO * max(box.area, other.area)
        and box.compute_overlap(other) <= MAX_ABREAST_OVERLAP
        and abs(box.y1 - other.y1) <= MAX_ABREAST_OFFSET_RATIO * max(box.height, other.height)
    )


def select_foreground_vehicles(result: EngineResult, frame: Box) -> list[Detection]:
    """Returns the most prominent vehicle and then, if it is a two-wheeler, those with plates that are abreast of it."""
    nearest = max(result.vehicles, key=lambda vehicle: _compute_prominence(vehicle, result, frame), default=None)
    if not nearest or not _is_two_wheeler(nearest, result):
        return [nearest] if nearest else []
    others = [vehicle for vehicle in result.vehicles if vehicle != nearest and vehicle not in result.plateless_vehicles]
    return [
        nearest,
        *(other for other in others if _is_two_wheeler(other, result) and are_abreast(other.box, nearest.box)),
    ]
