"""Matches entries against lists. A match never determines whether an entry is recorded."""

from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from recognition.accounts.models import User
from recognition.models import Entry, ListedPlate, Match, PlateList, Registration, SiteSettings
from recognition.models.partial_keys import build_partial_filter
from recognition.plate_text import compute_plate_key, fold_confusable_characters, is_partial_read, is_within_one_edit
from recognition.webhooks import events


def build_list_keys_query(plate_list: PlateList) -> Any:
    """Returns a query for the keys on `plate_list`, including its register group's valid vehicles."""
    keys = plate_list.plates.values_list("key", flat=True)
    if not plate_list.group:
        return keys
    group = Registration.objects.filter(group_key=plate_list.group.casefold()).filter_valid_on(timezone.localdate())
    return keys.union(group.order_by().values_list("key", flat=True))


def get_active_listings(key: str) -> QuerySet[ListedPlate]:
    return ListedPlate.objects.filter(key=key, plate_list__is_active=True).select_related("plate_list")


def acknowledge_matches(matches: QuerySet[Match], user: User) -> None:
    with transaction.atomic(), events.collect_events():
        SiteSettings.lock_entries()
        for match in matches.filter(acknowledged_at=None).select_related("entry"):
            match.acknowledged_at, match.acknowledged_by = timezone.now(), user
            match.save(update_fields=["acknowledged_at", "acknowledged_by"])
            events.record_entry_update(match.entry)


def _find_watched_keys(key_filter: Q) -> set[str]:
    """The keys that match `key_filter` on active watch lists, including their register groups."""
    list_groups = dict(PlateList.objects.filter(is_active=True, kind=PlateList.Kind.WATCH).values_list("pk", "group"))
    if not list_groups:
        return set()
    # Lists and groups are compared here: in SQL, SQLite would prefer their indexes and scan a whole list.
    listed = ListedPlate.objects.filter(key_filter).values_list("key", "plate_list")
    keys = {key for key, list_id in listed if list_id in list_groups}
    if group_keys := {group.casefold() for group in list_groups.values() if group}:
        registered = Registration.objects.filter(key_filter).filter_valid_on(timezone.localdate()).order_by()
        keys |= {key for key, group_key in registered.values_list("key", "group_key") if group_key in group_keys}
    return keys


def find_possible_watched_keys(key: str) -> set[str]:
    """The watched keys that equal `key`, or of which it may be a partial read."""
    return _find_watched_keys(Q(key=key) | build_partial_filter(key)) if key else set()


def is_listed(key: str) -> bool:
    """Whether `key` is registered or on an active list."""
    return Registration.objects.filter(key=key).exists() or get_active_listings(key).exists()


def find_longer_watched_keys(key: str) -> set[str]:
    """The watched keys of which `key` may be a partial read."""
    return _find_watched_keys(build_partial_filter(key)) if key else set()


def _find_similar_listings(entry: Entry, key: str, lists: dict[int, PlateList]) -> Iterator[tuple[PlateList, str, str]]:
    """Yields (list, text, note) for each listed plate that may match `key`, which was read for `entry`."""
    similarity_filter = Q(shape=fold_confusable_characters(key)) | build_partial_filter(key)
    if not entry.is_confident:  # with one wrong character, one half of the key is intact
        half = len(key) // 2
        similarity_filter |= Q(key__startswith=key[:half]) | Q(key__endswith=key[half:])
    # As in _find_watched_keys, the query contains only `similarity_filter`.
    for list_id, text, note in ListedPlate.objects.filter(similarity_filter).values_list("plate_list", "text", "note"):
        if list_id in lists:
            yield lists[list_id], text, note
    group_lists = [
        plate_list
        for plate_list in lists.values()
        if plate_list.group and (entry.is_confident or plate_list.kind == PlateList.Kind.WATCH)
    ]
    if group_lists:
        registered = (
            Registration.objects.filter(similarity_filter).filter_valid_on(timezone.localdate(entry.at)).order_by()
        )
        for group_key, text, owner in registered.values_list("group_key", "text", "owner"):
            yield from (
                (plate_list, text, owner) for plate_list in group_lists if plate_list.group.casefold() == group_key
            )


def _build_matches(entry: Entry, key: str, lists: dict[int, PlateList]) -> Iterator[Match]:
    for plate_list, text, note in _find_similar_listings(entry, key, lists):
        is_exact, is_watch = (
            entry.is_confident and compute_plate_key(text) == key,
            plate_list.kind == PlateList.Kind.WATCH,
        )
        # Plates are sequential, so a confident read at edit distance 1 is another plate, not a misread.
        is_similar = fold_confusable_characters(text) == fold_confusable_characters(key) or (
            not entry.is_confident and is_within_one_edit(compute_plate_key(text), key)
        )
        is_similar |= is_partial_read(key, compute_plate_key(text))
        if is_exact or (is_similar and is_watch and entry.state != Entry.State.CONFIRMED):
            match = Match(entry=entry, plate_list=plate_list, listed_text=text, note=note, is_near=not is_exact)
            match.acknowledged_at = None if is_watch else timezone.now()
            yield match


def _get_match_identity(match: Match) -> tuple[int, str, bool]:
    return match.plate_list_id, compute_plate_key(match.listed_text), match.is_near


def _find_expected_matches(entry: Entry) -> list[Match]:
    """Until the plate is known, every read of the passage counts: another doubtful read disproves no near match."""
    if entry.state == Entry.State.DISMISSED or not (lists := PlateList.objects.filter(is_active=True).in_bulk()):
        return []
    keys = {entry.key} if entry.is_confident else set(entry.sightings.values_list("key", flat=True).distinct())
    return [match for key in sorted(keys - {""}) for match in _build_matches(entry, key, lists)]


def update_matches(entry: Entry, stored_matches: list[Match]) -> list[Match]:
    """Synchronises `stored_matches` with the lists, records events, and returns the current matches.

    A near match that becomes exact is raised again.
    """
    missing = {_get_match_identity(match): match for match in _find_expected_matches(entry)}
    expected_identities, current, restored, withdrawn = set(missing), [], [], []
    for match in sorted(stored_matches, key=lambda match: not match.acknowledged_at):
        is_withdrawn = not missing.pop(_get_match_identity(match), None)
        if not is_withdrawn:
            current.append(match)
        if is_withdrawn == match.is_withdrawn:
            continue
        events.record_entry_update(entry)
        if not is_withdrawn:
            restored.append(match)
        elif _get_match_identity(match) not in expected_identities:  # a duplicate's removal is no withdrawal
            withdrawn.append(match)
        if is_withdrawn and not match.acknowledged_by_id:
            Match.objects.filter(pk=match.pk).delete()
        else:
            Match.objects.filter(pk=match.pk).update(is_withdrawn=is_withdrawn)
    if created := Match.objects.bulk_create(list(missing.values())):
        events.record_entry_update(entry)
    events.record_match_changes([*created, *restored], withdrawn)
    return current + created
