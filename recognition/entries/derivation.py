"""Derives entries from sightings and observations, for the passages that a change can affect and no others.

The result equals that of folding every sighting from the start. Call it in a transaction that holds the entries lock.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Q

from recognition.entries import entry_updates, linking
from recognition.entries.entry_updates import Cause
from recognition.entries.passages import RECENT_SIGHTING_COUNT, Passage, fold_sightings
from recognition.models import Entry, Observation, Sighting
from recognition.models.sighting import Position
from recognition.webhooks import events


@dataclass
class _Scope:
    """The sightings from `start` on that are connected to a change, and the entries that they belong or link to."""

    start: Position
    is_append: bool  # whether the change only added its camera's latest sightings
    pending: dict[int, Sighting] = field(default_factory=dict)
    earlier: dict[int, Sighting] = field(default_factory=dict)
    entries: dict[int, Entry] = field(default_factory=dict)
    observations: dict[int, Observation] = field(default_factory=dict)

    def load_observations(self, sightings: Iterable[Sighting]) -> list[Observation]:
        if not (ids := [sighting.pk for sighting in sightings if sighting.has_observations]):
            return []
        observations = Observation.objects.filter(Q(sighting__in=ids) | Q(other__in=ids), undone_at=None).in_bulk()
        self.observations |= observations
        return list(observations.values())

    def _find_follower_ids(self) -> set[int]:
        """Returns the ids of later sightings that link into the scope, which a passage may have rejected."""
        follower_ids = set()
        for camera_id in {sighting.camera_id for sighting in self.pending.values()}:
            at_camera, columns = Sighting.objects.filter(camera=camera_id, is_fixed=False), ("pk", "entry", "links")
            end: datetime = max(sighting.at for sighting in self.pending.values())
            rows = [*at_camera.filter_from(self.start).filter(at__lte=end).values_list(*columns)]
            rows += at_camera.filter(at__gt=end).order_by("at", "id").values_list(*columns)[: linking.WINDOW_SIZE]
            if outside_rows := [row for row in rows if row[0] not in self.pending and row[2]]:
                rows += at_camera.filter_before(self.start).values_list(*columns)[: linking.WINDOW_SIZE]
                scope_ids = {pk for pk, entry_id, _links in rows if entry_id in self.entries} | self.pending.keys()
                follower_ids |= {pk for pk, _entry_id, links in outside_rows if not scope_ids.isdisjoint(links)}
        return follower_ids

    def add_connected_sightings(self, frontier: list[Sighting]) -> None:
        while frontier:
            self.pending |= {sighting.pk: sighting for sighting in frontier}
            ids = {pk for sighting in frontier for pk in sighting.links}
            for merge in self.load_observations(frontier):
                ids |= {merge.sighting_id, merge.other_id} if merge.other_id else set()
            targets = [*Sighting.objects.in_bulk(ids - self.pending.keys() - self.earlier.keys()).values()]
            self.earlier |= {target.pk: target for target in targets if target.position < self.start}
            entry_ids = {item.entry_id for item in frontier + targets if item.entry_id} - self.entries.keys()
            entries = Entry.objects.in_bulk(entry_ids)
            self.entries |= entries
            later_entry_ids = [pk for pk, entry in entries.items() if entry.last_seen_at >= self.start[0]]
            if later_entry_ids:
                targets += Sighting.objects.filter(entry__in=later_entry_ids).filter_from(self.start)
                self.is_append = False
            frontier = [item for item in targets if item.position >= self.start and item.pk not in self.pending]
            if not frontier and not self.is_append:
                frontier = [*Sighting.objects.in_bulk(self._find_follower_ids()).values()]

    def resume_passage(self, entry: Entry) -> Passage | Position | None:
        """Returns the passage of `entry` as it was before `start`, or None if it begins later.

        If later sightings contributed to its anchors, returns its first position, from which it must be folded again.
        """
        anchor_ids = dict(entry.anchors or {})
        if anchor_ids.get("first") in self.pending:
            return None
        members, observed_ids = Sighting.objects.filter(entry=entry), anchor_ids.pop("observed", [])
        recent = list(members.filter_before(self.start)[:RECENT_SIGHTING_COUNT])[::-1]
        if not recent:
            return None
        required_ids, known = {*anchor_ids.values(), *observed_ids}, {sighting.pk: sighting for sighting in recent}
        known |= members.in_bulk(required_ids - known.keys())
        if not required_ids or any(pk not in known or pk in self.pending for pk in required_ids):
            return members.earliest("at", "id").position
        observed = [known[pk] for pk in observed_ids]
        observations = [item for item in self.load_observations(observed) if item.sighting_id in observed_ids]
        anchors = {role: known[pk] for role, pk in anchor_ids.items()}
        return Passage(anchors, recent, observed, observations, resumed_entry_ids=[entry.pk])


def _load_scope(seeds: list[Sighting], is_append: bool) -> tuple[_Scope, dict[int, Passage]]:
    """Returns the scope of a change to the sightings `seeds`, and its resumed passages by entry id."""
    start = min(seed.position for seed in seeds)
    while True:
        scope = _Scope(start, is_append)
        scope.add_connected_sightings(seeds)
        states = {pk: scope.resume_passage(entry) for pk, entry in scope.entries.items()}
        if not (earlier_starts := [state for state in states.values() if isinstance(state, tuple)]):
            return scope, {pk: state for pk, state in states.items() if isinstance(state, Passage)}
        start, is_append = min(earlier_starts), False


@events.collect_events()
def derive_entries(
    changed: list[Sighting], cause: Cause, relinked_ids: Collection[int] = (), *, is_append: bool = False
) -> dict[int, Entry]:
    """Updates entries, visits, matches and decisions after a change to `changed` or to their observations.

    `relinked_ids` is the result of `linking.update_links`, or of `linking.append_sightings` if `is_append`. Returns the
    entry of each of `changed` that has one, by id.
    """
    changed_ids = {sighting.pk for sighting in changed}
    if not changed_ids:
        return {}
    is_append = is_append and not relinked_ids
    seeds = changed if is_append else list(Sighting.objects.filter(pk__in={*changed_ids, *relinked_ids}))
    scope, resumed = _load_scope(seeds, is_append)
    observations: dict[int, list[Observation]] = {}
    for _pk, observation in sorted(scope.observations.items()):
        observations.setdefault(observation.sighting_id, []).append(observation)
    passages = fold_sightings(scope.pending.values(), scope.earlier, resumed, observations)
    entries = entry_updates.store_passages(passages, scope.entries, scope.pending.values(), changed_ids, cause)
    return {pk: entries[entry_id] for pk in changed_ids if (entry_id := scope.pending[pk].entry_id)}
