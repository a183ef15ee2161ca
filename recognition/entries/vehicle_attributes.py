"""An entry's vehicle type and colour: from a person, else the register's category, else a vote of its sightings."""

import re
from collections import Counter

from recognition.engine.attributes import VehicleType
from recognition.entries.passages import Passage
from recognition.models import Entry, Observation, Registration

# The first pattern that matches a register's category gives its type. "Medium vehicle" could be several, so has none.
_CATEGORY_PATTERNS = {
    VehicleType.TWO_WHEELER: r"(two|2)[ _-]*wheel|motor[ -]?(cycle|bike)|\bbike|scoot|moped",
    VehicleType.THREE_WHEELER: r"(three|3)[ _-]*wheel|rickshaw",
    VehicleType.BUS: r"\b(mini)?bus(es)?\b|\bcoach",
    VehicleType.TRUCK: r"truck|lorr(y|ies)|tipper|tanker",
    VehicleType.CAR: r"\bcars?\b|\blight\b|\btaxi|\bsuv|\bjeep|\bvans?\b|pick[ -]?up",
}


def parse_category(category: str) -> str | None:
    """Returns the vehicle type that the register's free-text `category` names, or None."""
    return next(
        (kind.value for kind, pattern in _CATEGORY_PATTERNS.items() if re.search(pattern, category, re.I)), None
    )


def _vote_on_attribute(passage: Passage, name: str) -> str | None:
    """The best photo comes first, so that it wins a tie."""
    voters = dict.fromkeys([passage.anchors.get("photo", passage.lead), *passage.recent])
    votes = Counter[str](value for voter in voters if (value := getattr(voter, name)))
    return max(votes, key=votes.__getitem__, default=None)


def set_vehicle_attributes(entry: Entry, passage: Passage, registrations: list[Registration]) -> None:
    corrected = {
        name: value
        for item in passage.get_observations(Observation.Kind.VEHICLE)
        for name, value in item.details.items()
    }
    seen_type = corrected.get("type") or _vote_on_attribute(passage, "vehicle_type")
    # One number may be registered in several categories. One that names no type could be the type that was seen.
    registered_types = {parse_category(vehicle.category) for vehicle in registrations if entry.is_confident}
    is_known = bool(registered_types) and None not in registered_types
    entry.has_type_mismatch = bool(seen_type) and is_known and seen_type not in registered_types
    is_overridden = is_known and len(registered_types) == 1 and "type" not in corrected
    entry.vehicle_type = registered_types.pop() if is_overridden else seen_type
    entry.vehicle_colour = corrected.get("colour") or _vote_on_attribute(passage, "vehicle_colour")
