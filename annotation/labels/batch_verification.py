"""Verifies the suggestions of many photos at once, and reverts that."""

from collections.abc import Mapping
from dataclasses import replace

from annotation.formats.records import PLATE, parse_plate_text
from annotation.labels import label_storage, operations, suggestions
from annotation.labels.label_storage import AnnotationContent
from annotation.labels.operations import Operation
from annotation.models import Origin, State
from recognition.accounts.models import User
from recognition.models import Photo


def verify_photo(photo: Photo, seen: AnnotationContent, texts: Mapping[str, str], user: User) -> int | None:
    """Verifies `seen` with the plate texts in `texts`, by box id. Raises DatasetError or OperationConflictError.

    Returns the new revision, or None if the photo was verified already.
    """
    box_labels = [
        box_label._replace(text=parse_plate_text(texts[key])) if box_label.kind == PLATE and key in texts else box_label
        for key, box_label in seen.boxes_by_id.items()
    ]
    operation = Operation("", seen, replace(seen, box_labels=box_labels, state=State.VERIFIED))
    with label_storage.lock_annotation(photo) as annotation:
        suggested = suggestions.get_suggestions(photo)
        current = suggestions.build_initial_content(annotation, suggested) if annotation else seen
        if (merged := operations.merge_operation(current, operation)) == current:
            return None
        revision = label_storage.store_annotation(photo, annotation, merged, Origin.PERSON, user, suggested)
        return None if current.state == State.VERIFIED else revision


def revert_verification(photo: Photo, revision: int, user: User) -> bool:
    """Makes the photo a draft again, with its corrected texts. Returns False if it has changed since `revision`."""
    with label_storage.lock_annotation(photo) as annotation:
        if not annotation or annotation.revision != revision:
            return False
        draft = replace(AnnotationContent.from_annotation(annotation), state=State.DRAFT)
        label_storage.store_annotation(photo, annotation, draft, Origin.PERSON, user)
        return True
