"""One example of a site's training data."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.utils.crypto import salted_hmac

from annotation.formats.records import BoxLabel
from recognition.datasets.labelled_photos import get_plate_key
from recognition.engine.image import Picture
from recognition.models import Photo


@dataclass(frozen=True)
class TrainingExample:
    photo: Photo
    box_labels: list[BoxLabel]
    boxed: frozenset[str]
    split: str
    labelled_at: datetime | None
    rotation: int = 0  # clockwise degrees that make the plates upright in the photo as it is shown

    def load_upright_picture(self) -> tuple[Picture, list[BoxLabel]]:
        """Returns the picture with its plates upright, and the labels in that picture's coordinates."""
        picture = self.photo.open_picture()
        return picture.rotate_clockwise(self.rotation), [
            box_label.rotate(self.rotation, picture.frame) for box_label in self.box_labels
        ]

    @cached_property
    def fingerprints(self) -> set[str]:
        """Hashes of the photo and plates. Plates use an HMAC, so that an exported model does not disclose them."""
        plates = (
            salted_hmac("plate", get_plate_key(box_label.text)).hexdigest()
            for box_label in self.box_labels
            if box_label.text
        )
        return {digest[:16] for digest in (self.photo.sha256, *plates)}
