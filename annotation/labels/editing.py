"""Replacing a photo's labels through the API, and copying a gate photo for annotation."""

import hashlib
from typing import Any

from annotation.formats import orientation
from annotation.labels import label_storage, suggestions
from annotation.labels.label_storage import AnnotationContent
from annotation.models import Dataset, Origin, get_training_photos
from recognition.accounts.models import User
from recognition.engine.geometry import Box
from recognition.models import Photo
from recognition.models.photo import Purpose
from recognition.photos import ingestion


def save_labels(photo: Photo, payload: dict[str, Any], user: User) -> bool:
    """Saves `payload`, validated by LabelsSerializer. Returns False, and saves nothing, if its revision is stale."""
    content = AnnotationContent(payload["boxes"], frozenset(payload["boxed"]), payload["state"])
    with label_storage.lock_annotation(photo) as current:
        if current and AnnotationContent.from_annotation(current) == content:
            return True
        if current and payload["revision"] != current.revision:
            return False
        label_storage.store_annotation(photo, current, content, Origin.PERSON, user, suggestions.get_suggestions(photo))
    return True


def copy_from_gate(source: Photo, user: User) -> Photo:
    """Returns a training copy of a gate photo, with its corrected readings as draft labels and without its camera.

    Training photos are upright, so the copy of a rotated photo is a new JPEG.
    """
    rotation = max(source.readings.values_list("rotation", flat=True), default=0)
    data = (
        orientation.encode_picture(source.open_picture().rotate_clockwise(rotation))
        if rotation or source.rotation
        else source.read_bytes()
    )
    photo = get_training_photos().filter(sha256=hashlib.sha256(data).hexdigest()).first()
    photo = photo or ingestion.ingest_photo(data, source.name, purpose=Purpose.TRAINING)[0]
    Dataset.objects.get_or_create_by_name("From review").photos.add(photo)
    with label_storage.lock_annotation(photo) as current:
        if not current or current.origin == Origin.MODEL:
            frame = Box(0, 0, source.width or 0, source.height or 0)
            box_labels = [box_label.rotate(rotation, frame) for box_label in suggestions.get_suggestions(source)]
            label_storage.store_annotation(
                photo, current, suggestions.build_initial_content(None, box_labels), Origin.MODEL, user, box_labels
            )
    return photo
