"""The second stage of derivation: folds linked sightings, in time order, into passages. It makes no queries."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from recognition.entries.passage_matching import (
    MAX_BURST_GAP,
    MAX_PASSAGE_GAP,
    OPPOSITE_DIRECTIONS,
    are_compatible,
    is_stationary,
)
from recognition.models import Camera, Observation, Sighting

RECENT_SIGHTING_COUNT = 16
Kind = Observation.Kind


def _get_rank(sighting: Sighting) -> tuple[int, float, int]:
    return sighting.rank, sighting.score, -sighting.pk


def _get_earliness(sighting: Sighting) -> tuple[float, int]:
    return -sighting.at.timestamp(), -sighting.pk


# Each anchor is the sighting that maximises its key. With the recent sightings, the anchors summarise a passage of any
# length, so that a new photo of a parked vehicle costs no more than the first.
ANCHOR_KEYS: dict[str, Callable[[Sighting], Any]] = {
    "first": _get_earliness,
    "arrival": _get_earliness,  # at the gate
    "lead": _get_rank,
    "photo": _get_rank,
    "typed": _get_rank,
    "directed": _get_rank,
    "origin": lambda sighting: -(sighting.created_entry_id or 0),
    "junction": lambda sighting: sighting.position,  # at which two passages were united
}


@dataclass(eq=False)
class Passage:
    anchors: dict[str, Sighting] = field(default_factory=dict)
    recent: list[Sighting] = field(default_factory=list)  # oldest first
    observed: list[Sighting] = field(default_factory=list)  # the sightings that have observations
    observations: list[Observation] = field(default_factory=list)
    folded: list[Sighting] = field(default_factory=list)  # the sightings that this derivation added
    resumed_entry_ids: list[int] = field(default_factory=list)  # the entries whose earlier sightings it continues
    successor: "Passage | None" = None  # the passage that absorbed it

    @property
    def lead(self) -> Sighting:
        return self.anchors["lead"]

    @property
    def direction(self) -> str:
        if move := self.get_latest_observation(Kind.MOVE):
            return move.details["direction"]
        return self.anchors["directed"].direction if "directed" in self.anchors else Camera.Direction.EITHER

    def get_observations(self, kind: str) -> list[Observation]:
        """Returns the observations of `kind`, oldest first."""
        return sorted((item for item in self.observations if item.kind == kind), key=lambda item: item.pk)

    def get_latest_observation(self, kind: str) -> Observation | None:
        return next(reversed(self.get_observations(kind)), None)

    def resolve_successor(self) -> "Passage":
        passage = self
        while passage.successor:
            passage = passage.successor
        return passage

    def offer_anchor(self, role: str, sighting: Sighting) -> None:
        self.anchors[role] = max(self.anchors.get(role, sighting), sighting, key=ANCHOR_KEYS[role])

    def add_sighting(self, sighting: Sighting, observations: list[Observation]) -> None:
        first = self.anchors.get("first", sighting)
        roles = {
            "first": True,
            "lead": True,
            # A parked vehicle does not arrive by becoming the nearest when the lane empties.
            "arrival": sighting.is_foreground and (first.is_foreground or not is_stationary(first, sighting)),
            "photo": sighting.source_photo_id,
            "typed": sighting.typed_by_id,
            "directed": sighting.direction != Camera.Direction.EITHER,
            "origin": sighting.created_entry_id,
        }
        for role in filter(roles.get, roles):
            self.offer_anchor(role, sighting)
        self.recent = [*self.recent, sighting][-RECENT_SIGHTING_COUNT:]
        self.folded.append(sighting)
        if sighting.has_observations:
            self.observed.append(sighting)
            self.observations += observations

    def absorb_passage(self, other: "Passage", junction: Sighting) -> None:
        if other is self:
            return
        for role, sighting in [*other.anchors.items(), ("junction", junction)]:
            self.offer_anchor(role, sighting)
        self.recent = sorted(self.recent + other.recent, key=lambda item: item.position)[-RECENT_SIGHTING_COUNT:]
        self.observed += other.observed
        self.observations += other.observations
        self.folded += other.folded
        self.resumed_entry_ids += other.resumed_entry_ids
        other.successor = self

    def has_other_vehicle(self, sighting: Sighting) -> bool:
        """Whether it has another vehicle of the photo of `sighting`."""
        same_photo = (member for member in self.recent if member.source_photo_id == sighting.source_photo_id)
        return bool(sighting.source_photo_id) and any(not item.key or item.key != sighting.key for item in same_photo)

    def has_ended_before(self, sighting: Sighting) -> bool:
        """Whether a tracker saw the vehicle leave, or it passed the gate, parked in view, and now drives up again."""
        last, departure = self.recent[-1], self.get_latest_observation(Kind.DEPARTURE)
        if departure and last.at <= departure.at < sighting.at - MAX_BURST_GAP:
            return True
        return (
            "arrival" in self.anchors
            and sighting.is_foreground
            and not any(member.is_foreground for member in self.recent if sighting.at - member.at <= MAX_PASSAGE_GAP)
            and not is_stationary(last, sighting)
        )

    def accepts_sighting(self, sighting: Sighting) -> bool:
        """Whether `sighting`, which is linked to one of its members, agrees with the passage as a whole."""
        if sighting.is_fixed:
            return True
        has_recent_text = any(member.key for member in self.recent if sighting.at - member.at <= MAX_PASSAGE_GAP)
        if self.lead.key and not sighting.key and not has_recent_text:
            return False  # a similar vehicle may stop at the same position later
        return (
            are_compatible(self.lead, sighting)
            and OPPOSITE_DIRECTIONS.get(self.direction) != sighting.direction
            and not self.has_other_vehicle(sighting)
            and not self.has_ended_before(sighting)
        )

    def accepts_passage(self, other: "Passage") -> bool:
        return (
            are_compatible(self.lead, other.lead)
            and OPPOSITE_DIRECTIONS.get(self.direction) != other.direction
            and not any(map(self.has_other_vehicle, other.recent))
        )


def _is_merge_valid(merge: Observation, a: Sighting, b: Sighting) -> bool:
    """A tracker's merge yields to a person who confirmed the superseded read as another plate."""
    if not (a.is_active and b.is_active):
        return False
    return bool(merge.by_id) or not (a.is_confident and b.is_confident and a.key != b.key)


def fold_sightings(
    pending: Iterable[Sighting],
    earlier: dict[int, Sighting],
    resumed: dict[int, Passage],
    observations: dict[int, list[Observation]],
) -> list[Passage]:
    """Returns the passages that result from adding `pending` to the `resumed` passages, which are keyed by entry id.

    `earlier` has, by id, each sighting before `pending` that they are linked or merged to. `observations` are keyed by
    the id of their sighting, which for a merge is the later one.
    """
    sightings = dict(earlier)
    owners = {pk: resumed[sighting.entry_id] for pk, sighting in earlier.items() if sighting.entry_id in resumed}
    passages = list(resumed.values())
    for sighting in sorted(pending, key=lambda sighting: sighting.position):
        sightings[sighting.pk] = sighting
        if not sighting.is_active and not (sighting.typed_by_id and sighting.created_entry_id):
            continue  # a withdrawn typed entry remains, as a dismissed one
        links = sighting.links if sighting.is_active and not sighting.is_split else []
        linked = dict.fromkeys(
            owners[pk].resolve_successor() for pk in links if pk in owners and sightings[pk].is_active
        )
        passage, *others = [candidate for candidate in linked if candidate.accepts_sighting(sighting)] or [Passage()]
        if not passage.recent:
            passages.append(passage)
        owners[sighting.pk] = passage
        passage.add_sighting(sighting, observations.get(sighting.pk, []))
        for other in others if sighting.key else []:  # a sighting without text cannot unite two passages
            if passage.accepts_passage(other):
                passage.absorb_passage(other, sighting)
        for merge in observations.get(sighting.pk, []):
            if merge.other_id in owners and _is_merge_valid(merge, sighting, sightings[merge.other_id]):
                passage.absorb_passage(owners[merge.other_id].resolve_successor(), sighting)
    return [passage for passage in passages if not passage.successor]
