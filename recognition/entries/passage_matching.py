"""Pairwise rules for whether two sightings at one camera may show one passage. None of them queries the database.

A false merge loses a vehicle and a false split only duplicates it, so ambiguous cases are not merged.
"""

from datetime import timedelta

import numpy as np

from recognition.models import Camera, Sighting
from recognition.plate_text import is_partial_read, is_within_one_edit

MAX_PASSAGE_GAP = timedelta(seconds=90)  # between photos of a vehicle that waits at a barrier
MAX_BURST_GAP = timedelta(seconds=10)  # between a photo with no text and one with
MAX_PARKED_GAP = timedelta(minutes=30)  # between photos of a vehicle that has not moved
MAX_BACKGROUND_PARKED_GAP = timedelta(hours=24)  # the same, for a vehicle in the background
MIN_STATIONARY_IOU, MIN_MOVING_IOU = 0.8, 0.5
MAX_SIGNATURE_DIFFERENCE = 14  # mean absolute difference, on a scale of 0 to 255
OPPOSITE_DIRECTIONS: dict[str, str] = {
    Camera.Direction.IN: Camera.Direction.OUT,
    Camera.Direction.OUT: Camera.Direction.IN,
}


def have_similar_appearance(a: Sighting, b: Sighting) -> bool:
    first, second = (np.frombuffer(sighting.look, np.uint8).astype(int) for sighting in (a, b))
    return bool(first.size and first.size == second.size and np.abs(first - second).mean() < MAX_SIGNATURE_DIFFERENCE)


def is_stationary(a: Sighting, b: Sighting) -> bool:
    return bool(a.subject and b.subject and a.subject.compute_iou(b.subject) >= MIN_STATIONARY_IOU)


def are_keys_similar(key: str, other: str) -> bool:
    return is_within_one_edit(key, other) or is_partial_read(key, other) or is_partial_read(other, key)


def _have_same_text(a: Sighting, b: Sighting) -> bool:
    """Whether the keys are equal, or were before a correction, which applies to identical misreads too."""
    if a.key and a.key == b.key:
        return True
    return bool(a.read_key) and a.read_key == b.read_key and min(a.rank, b.rank) < Sighting.Rank.CONFIRMED


def are_compatible(a: Sighting, b: Sighting) -> bool:
    """Whether both could be reads of one plate. A sighting without text is compatible with any other."""
    lower, higher = sorted((a, b), key=lambda sighting: sighting.rank)
    if Sighting.Rank.DISMISSED in {a.rank, b.rank}:
        if higher.rank == Sighting.Rank.CONFIRMED or bool(a.key) != bool(b.key):
            return False
        if lower.is_legible:
            return a.key == b.key
    if not a.key or not b.key or _have_same_text(a, b):
        return True
    shorter, longer = sorted((a, b), key=lambda sighting: len(sighting.key))
    is_partial = is_partial_read(shorter.key, longer.key)
    if (a.is_confident and b.is_confident) or (a.is_legible and b.is_legible and not is_partial):
        return False
    if not ((is_partial and not shorter.is_confident) or is_within_one_edit(a.key, b.key)):
        return False
    return {*a.watched_keys} <= {b.key} and {*b.watched_keys} <= {a.key}  # a possible watched plate needs review


def may_have_link(key: str, read_key: str, gap: timedelta, later: Sighting) -> bool:
    """A quick necessary condition of `may_follow`, given the earlier sighting's keys and the time between the two."""
    if bool(key) != bool(later.key):
        return gap <= MAX_BURST_GAP
    is_similar = not key or read_key == later.read_key or are_keys_similar(key, later.key)
    return is_similar and gap <= (MAX_PARKED_GAP if later.is_foreground else MAX_BACKGROUND_PARKED_GAP)


def may_follow(earlier: Sighting, later: Sighting) -> bool:
    """Whether `later` may continue the passage of `earlier`, ignoring what happened between them."""
    gap = later.at - earlier.at
    if not may_have_link(earlier.key, earlier.read_key, gap, later):
        return False
    if OPPOSITE_DIRECTIONS.get(earlier.direction) == later.direction or not are_compatible(earlier, later):
        return False
    if gap > MAX_PASSAGE_GAP and not is_stationary(earlier, later):
        return False
    is_dismissed = Sighting.Rank.DISMISSED in {earlier.rank, later.rank}
    if _have_same_text(earlier, later) and not is_dismissed:
        return True
    if earlier.typed_by_id or later.typed_by_id or earlier.source_photo_id == later.source_photo_id:
        return False  # only a person can equate a typed plate with another text; a photo shows a vehicle once
    if earlier.key and later.key:  # plates are sequential, so another vehicle's may differ by one character
        return gap <= MAX_BURST_GAP or have_similar_appearance(earlier, later)
    if gap <= MAX_BURST_GAP:
        is_near = bool(
            earlier.vehicle and later.vehicle and earlier.vehicle.compute_iou(later.vehicle) >= MIN_MOVING_IOU
        )
    else:
        is_near = not earlier.key and not later.key and is_stationary(earlier, later)
    return is_near and have_similar_appearance(earlier, later)
