"""The first stage of derivation: links each sighting to the earlier ones whose passage it may continue.

A sighting's links depend only on the WINDOW_SIZE sightings before it at its camera, and on sightings of the same plate
in between at other cameras. So a change affects a bounded number of links.
"""

from collections.abc import Iterable
from datetime import timedelta
from typing import NamedTuple

from recognition.entries.passage_matching import (
    MAX_BACKGROUND_PARKED_GAP,
    MAX_PARKED_GAP,
    OPPOSITE_DIRECTIONS,
    are_keys_similar,
    have_similar_appearance,
    may_follow,
    may_have_link,
)
from recognition.models import Sighting
from recognition.models.sighting import Position, SightingQuerySet
from recognition.video.foreground import is_occluded

WINDOW_SIZE = 32
# No vehicle leaves and returns within this time, but a gate's two cameras may both see it.
MIN_RETURN_GAP = timedelta(seconds=5)


class _Window(NamedTuple):
    camera_id: int
    start: Position
    size: int


def _get_linkable_sightings() -> SightingQuerySet:
    return Sighting.objects.filter(is_fixed=False)


def _has_taken_gate(other: Sighting, earlier: Sighting, later: Sighting) -> bool:
    """Whether `other` is another vehicle at the gate, in a photo that would show that of `earlier` if it were there."""
    if not (other.is_active and other.is_foreground and other.text and earlier.at < other.at < later.at):
        return False
    if any(other.read_key == end.read_key or are_keys_similar(other.key, end.key) for end in (earlier, later)):
        return False
    if earlier.vehicle and other.vehicle and is_occluded(earlier.vehicle, other.vehicle):
        return False
    return other.is_legible or not have_similar_appearance(other, earlier)


def _has_left_between(earlier: Sighting, later: Sighting, between: list[Sighting]) -> bool:
    """Whether another vehicle took the gate between the two, or the plate passed in the opposite direction."""
    is_typed = earlier.typed_by_id or later.typed_by_id
    if not later.is_foreground or (later.at - earlier.at <= MIN_RETURN_GAP and not is_typed):
        return False
    if earlier.is_foreground and not is_typed and any(_has_taken_gate(other, earlier, later) for other in between):
        return True
    opposite = OPPOSITE_DIRECTIONS.get(later.direction) or OPPOSITE_DIRECTIONS.get(earlier.direction)
    if not opposite:
        return False
    same_plate = _get_linkable_sightings().filter(key__in={earlier.key, later.key} - {""})
    same_plate = same_plate.filter_from(earlier.position).filter_before(later.position)  # typed times may be equal
    return same_plate.filter(direction=opposite, is_active=True, is_foreground=True).exclude(text="").exists()


def _find_links(sighting: Sighting, window: list[Sighting]) -> list[int]:
    """Returns the nearest match in `window` for each text, an equal text first. `window` is oldest first."""
    if not sighting.is_active or sighting.is_split:
        return []
    matches: dict[tuple[str, str], Sighting | None] = {}
    for index, earlier in reversed(list(enumerate(window))):
        texts = earlier.key, earlier.read_key
        if texts in matches or not earlier.is_active or not may_follow(earlier, sighting):
            continue
        matches[texts] = None if _has_left_between(earlier, sighting, window[index + 1 :]) else earlier
        if earlier.is_split:
            break
    ranked = sorted(filter(None, matches.values()), key=lambda match: (match.key != sighting.key, not match.key))
    return [match.pk for match in ranked]


def _relink_window(camera_id: int, start: Position, count: int) -> list[Sighting]:
    """Recomputes the links of `count` sightings from `start`. Returns those whose links changed, unsaved."""
    at_camera = _get_linkable_sightings().filter(camera=camera_id)
    following = list(at_camera.filter_from(start)[:count])
    if not following:
        return []
    preceding = at_camera.filter_before(start).filter(at__gte=start[0] - MAX_BACKGROUND_PARKED_GAP)[:WINDOW_SIZE]
    sequence, changed = list(preceding)[::-1], []
    for sighting in following:
        if (links := _find_links(sighting, sequence[-WINDOW_SIZE:])) != sighting.links:
            sighting.links = links
            changed.append(sighting)
        sequence.append(sighting)
    return changed


def _find_evidence_windows(sightings: list[Sighting], previous_keys: Iterable[str] = ()) -> list[_Window]:
    """Returns the windows at other cameras for which the `sightings` of one photo may show that a vehicle left."""
    first, keys = sightings[0], {*(sighting.key for sighting in sightings), *previous_keys} - {""}
    if first.direction not in OPPOSITE_DIRECTIONS or not keys:
        return []
    span = first.at - MAX_PARKED_GAP, first.at + MAX_PARKED_GAP
    nearby = Sighting.objects.filter(key__in=keys, at__range=span).exclude(camera=first.camera_id)
    return [_Window(pk, first.position, WINDOW_SIZE) for pk in nearby.values_list("camera", flat=True).distinct()]


def _save_window_links(windows: list[_Window]) -> set[int]:
    relinked = {sighting.pk: sighting for window in windows for sighting in _relink_window(*window)}
    for pk, sighting in relinked.items():
        Sighting.objects.filter(pk=pk).update(links=sighting.links)
    return set(relinked)


def append_sightings(new: list[Sighting]) -> set[int] | None:
    """Links and saves the `new` sightings of one photo, loading only the earlier ones that they may be linked to.

    Returns the ids of other sightings with new links. Returns None, and saves nothing, if their camera has a later one.
    """
    at, at_camera = new[0].at, _get_linkable_sightings().filter(camera=new[0].camera_id).order_by("-at", "-id")
    rows = list(at_camera.values_list("at", "key", "read_key")[:WINDOW_SIZE])
    if rows and rows[0][0] > at:
        return None
    depths = (
        depth
        for depth, (earlier_at, key, read_key) in enumerate(rows, 1)
        if any(may_have_link(key, read_key, at - earlier_at, sighting) for sighting in new)
    )
    sequence = list(at_camera[: max(depths, default=0)])[::-1]
    for sighting in new:
        sighting.links = _find_links(sighting, sequence[-WINDOW_SIZE:])
        sighting.save()
        sequence.append(sighting)
    return _save_window_links(_find_evidence_windows(new))


def update_links(changed: list[Sighting], previous_keys: Iterable[str] = ()) -> set[int]:
    """Updates the links that depend on the saved sightings `changed`. Returns the ids of those with new links."""
    groups: dict[tuple[int, object], list[Sighting]] = {}  # the sightings of one photo share a window
    for sighting in sorted(changed, key=lambda sighting: sighting.position):
        if not sighting.is_fixed:
            groups.setdefault((sighting.camera_id, sighting.source_photo_id or -sighting.pk), []).append(sighting)
    windows = []
    for group in groups.values():
        id_span = group[-1].pk - group[0].pk  # bounds the number of sightings among them
        windows.append(_Window(group[0].camera_id, group[0].position, 1 + id_span + WINDOW_SIZE))
        windows += _find_evidence_windows(group, previous_keys)
    return _save_window_links(windows)
