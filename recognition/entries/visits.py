"""Visits: an inbound entry pairs with the same plate's next entry, if that one is outbound."""

from datetime import datetime

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from recognition.models import Camera, Entry
from recognition.models.entry import EntryQuerySet
from recognition.plate_text import fold_confusable_characters
from recognition.webhooks import events

IN, OUT = Camera.Direction.IN, Camera.Direction.OUT
MAX_SIMILAR_DISTANCE, MAX_SIMILAR_VISITS, MAX_COMPARED_VISITS = 2, 3, 10_000
_NEIGHBOUR_COUNT = 2  # per side: a change affects its neighbours' pairs, which depend on their neighbours


def is_countable(entry: Entry) -> bool:
    """Whether `entry` can begin or end a visit."""
    is_vehicle = bool(entry.key) and entry.state != Entry.State.DISMISSED
    return is_vehicle and entry.is_foreground and entry.direction in {IN, OUT}


def _load_neighbourhood(key: str, at: datetime) -> list[Entry | None]:
    """Returns the plate's passages around `at`, in order. None marks an end of its history."""
    passages = Entry.objects.filter_passages().filter(key=key, direction__in=[IN, OUT]).order_newest_first()
    latest = list(passages[: _NEIGHBOUR_COUNT + 1])[::-1]
    if len(latest) <= _NEIGHBOUR_COUNT:
        return [None, *latest, None]
    if latest[1].at < at:
        return [*latest, None]
    before = list(passages.filter(at__lt=at)[:_NEIGHBOUR_COUNT])[::-1]
    after = list(passages.filter(at__gt=at).reverse()[:_NEIGHBOUR_COUNT])
    middle = [*before, *passages.filter(at=at).reverse(), *after]
    return [*[None][: len(before) < _NEIGHBOUR_COUNT], *middle, *[None][: len(after) < _NEIGHBOUR_COUNT]]


def update_visit_pairs(key: str, at: datetime) -> list[Entry]:
    """Recomputes `paired_at` and `inside` near `at`, after an entry with `key` was added, moved or deleted there.

    Returns the entries that changed.
    """
    sequence = _load_neighbourhood(key, at) if key else []  # its outermost items are not updated
    changed = []
    for previous, entry, following in zip(sequence, sequence[1:], sequence[2:], strict=False):
        if entry is None:
            continue
        partner = following if entry.direction == IN else previous
        paired_at = partner.at if partner and partner.direction != entry.direction else None
        inside = entry.direction == IN and not following and not entry.closed_at
        if (entry.paired_at, entry.inside) != (paired_at, inside):
            entry.paired_at, entry.inside = paired_at, inside
            entry.save(update_fields=["paired_at", "inside"])
            events.record_entry_update(entry)
            changed.append(entry)
    return changed


def get_open_visits() -> EntryQuerySet:
    return Entry.objects.filter(inside=True)


def find_similar_open_visits(entry: Entry) -> list[Entry]:
    """For an exit that pairs with no arrival, returns the vehicles inside whose plates are most similar."""
    if entry.direction != OUT or entry.paired_at or not is_countable(entry):
        return []
    earlier_visits = get_open_visits().filter(at__lt=entry.at).order_by("-at").values_list("pk", "key")
    matches = process.extract(
        entry.key,
        dict(earlier_visits[:MAX_COMPARED_VISITS]),
        scorer=Levenshtein.distance,
        processor=fold_confusable_characters,
        score_cutoff=MAX_SIMILAR_DISTANCE,
        limit=MAX_SIMILAR_VISITS,
    )
    rows = Entry.objects.prefetch_row_data().in_bulk([pk for _key, _distance, pk in matches])
    return [rows[pk] for _key, _distance, pk in matches if pk in rows]
