"""Maps third-party class names and attribute values to this project's."""

import re
from collections.abc import Mapping

from annotation.formats.records import CLASSES, PLATE, VEHICLE, BoxLabel, DatasetError
from recognition.engine.attributes import Colour, VehicleType

IGNORE_CLASS = "ignore"
MAPPING_TARGETS = *CLASSES, IGNORE_CLASS
_VEHICLE_TYPE_PATTERNS = {
    VehicleType.CAR: "(car|van|taxi)s?",
    VehicleType.TWO_WHEELER: "(twowheeler|motorcycle|motorbike|scooter)s?",
    VehicleType.THREE_WHEELER: "(threewheeler|autorickshaw)s?",
    VehicleType.BUS: "bus(es)?",
    VehicleType.TRUCK: "(truck|lorry)s?",
}
_CLASS_NAME_PATTERNS = {
    PLATE: re.compile(r"(licen[cs]e|number|registration)?plates?"),
    VEHICLE: re.compile("|".join(["vehicles?", *_VEHICLE_TYPE_PATTERNS.values()])),
}
_COLOURS_BY_NAME = {colour.value: colour for colour in Colour} | {
    "gray": Colour.GREY,
    "silver": Colour.GREY,
    "beige": Colour.BROWN,
}


def _normalise_class_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def validate_mapping(mapping: Mapping[str, str]) -> dict[str, str]:
    """Returns `mapping` with normalised names. Raises DatasetError for a value outside MAPPING_TARGETS."""
    for source_name, target_name in mapping.items():
        if _normalise_class_name(target_name) not in MAPPING_TARGETS:
            raise DatasetError(
                f"{source_name} cannot become {target_name!r}. Choose from {', '.join(MAPPING_TARGETS)}."
            )
    return {
        _normalise_class_name(source_name): _normalise_class_name(target_name)
        for source_name, target_name in mapping.items()
    }


def resolve_class(name: str, mapping: Mapping[str, str]) -> str | None:
    """Returns one of MAPPING_TARGETS, or None for an unknown name. `mapping` comes from `validate_mapping`."""
    name = _normalise_class_name(name)
    return mapping.get(name) or next(
        (kind for kind, pattern in _CLASS_NAME_PATTERNS.items() if pattern.fullmatch(name)), None
    )


def resolve_vehicle_attributes(parsed: BoxLabel) -> dict[str, str]:
    """Returns the type and colour of a parsed vehicle. A value that is not recognised becomes empty.

    The class name supplies a missing type, except for "car", which many datasets use for every vehicle.
    """
    name = _normalise_class_name(parsed.vehicle_type or parsed.kind)
    matches = (kind.value for kind, pattern in _VEHICLE_TYPE_PATTERNS.items() if re.fullmatch(pattern, name))
    is_generic = not parsed.vehicle_type and name in {"car", "cars"}
    return {
        "vehicle_type": "" if is_generic else next(matches, ""),
        "vehicle_colour": str(_COLOURS_BY_NAME.get(_normalise_class_name(parsed.vehicle_colour), "")),
    }
