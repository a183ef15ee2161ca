"""Edits as operations on boxes with stable ids, merged into the stored labels.

static/annotation/operations.js applies the same rules in the browser.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from annotation.formats.records import MAX_BOXES_PER_PHOTO, BoxLabel
from annotation.labels import label_storage, suggestions
from annotation.labels.label_storage import AnnotationContent
from annotation.models import AppliedOperation, Origin, State
from recognition.accounts.models import User
from recognition.models import Photo

Value = TypeVar("Value")


class Operation(NamedTuple):
    """One edit: the labels as the user saw them, and as the user left them. Only the difference is applied."""

    id: str
    before: AnnotationContent
    after: AnnotationContent
    supersedes: Collection[str] = ()  # the ids of the conflicting operations that this one resolves


class OperationConflictError(Exception):
    """The operation would overwrite, verify or unverify a change that its author has not seen."""


def _merge_value(current: Value, before: Value, after: Value) -> Value:
    if after in (before, current):
        return current
    if current != before:
        raise OperationConflictError
    return after


def _merge_box(current: BoxLabel | None, before: BoxLabel | None, after: BoxLabel | None) -> BoxLabel | None:
    if current and before and after and current.kind == before.kind == after.kind:
        fields: list[Any] = [_merge_value(*values) for values in zip(current, before, after, strict=True)]
        return BoxLabel(*fields)
    return _merge_value(current, before, after)


def _is_same_content(first: AnnotationContent, second: AnnotationContent) -> bool:
    return (first.boxes_by_id, first.boxed, first.state) == (second.boxes_by_id, second.boxed, second.state)


def merge_operation(current: AnnotationContent, operation: Operation) -> AnnotationContent:
    """Returns `current` with `operation` applied. Raises OperationConflictError."""
    before, after = operation.before, operation.after
    if _is_same_content(after, before) or _is_same_content(after, current):
        return current
    if current.state != State.DRAFT and not _is_same_content(current, before):
        raise OperationConflictError
    versions = current.boxes_by_id, before.boxes_by_id, after.boxes_by_id
    candidates = {key: _merge_box(*(version.get(key) for version in versions)) for key in versions[0] | versions[2]}
    boxes = {key: box_label for key, box_label in candidates.items() if box_label}
    boxed = _merge_value(current.boxed, before.boxed, after.boxed)
    merged = AnnotationContent([*boxes.values()], boxed, after.state, [*boxes])
    if len(boxes) > MAX_BOXES_PER_PHOTO or (after.state != State.DRAFT and not _is_same_content(merged, after)):
        raise OperationConflictError
    return merged


def apply_operations(photo: Photo, operations: Sequence[Operation], user: User) -> list[str]:
    """Stores `operations` in order, up to the first conflict, and returns the ids of those that are now stored.

    An operation that an earlier call stored or superseded is not applied again.
    """
    with label_storage.lock_annotation(photo) as annotation:
        suggested, known_rows = suggestions.get_suggestions(photo), AppliedOperation.objects.filter(photo=photo)
        known_ids = set(known_rows.filter(key__in=[item.id for item in operations]).values_list("key", flat=True))
        # Without a stored annotation, the suggestions may have been recomputed since the editor loaded them.
        initial = suggestions.build_initial_content(annotation, suggested) if annotation else operations[0].before
        content, applied_ids, new_ids = initial, [], []
        for operation in operations:
            if operation.id not in known_ids:
                try:
                    content = merge_operation(content, operation)
                except OperationConflictError:
                    break
                new_ids += [operation.id, *operation.supersedes]
                known_ids.update([operation.id, *operation.supersedes])
            applied_ids.append(operation.id)
        if not _is_same_content(content, initial):
            label_storage.store_annotation(photo, annotation, content, Origin.PERSON, user, suggested)
        AppliedOperation.objects.bulk_create(
            (AppliedOperation(photo=photo, key=key) for key in new_ids), ignore_conflicts=True
        )
    return applied_ids
