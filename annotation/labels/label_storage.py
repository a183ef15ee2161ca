"""The only write path for labels, with authorship, version history and row locking."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from annotation.formats.records import CLASSES, PLATE, TEST, TRAIN, BoxLabel
from annotation.models import Annotation, Label, Origin, State, Version
from recognition.accounts.models import User
from recognition.datasets.labelled_photos import get_plate_key
from recognition.datasets.splits import is_next_example_held_out
from recognition.models import Photo

VERSION_MERGE_WINDOW = timedelta(minutes=10)  # one user's autosaves within this interval form one version
MIN_MATCH_IOU = 0.5  # above this, two boxes belong to one object


@dataclass(frozen=True)
class AnnotationContent:
    box_labels: list[BoxLabel]
    boxed: frozenset[str]
    state: str = State.DRAFT
    box_ids: list[str] | None = field(default=None, compare=False)  # one per box; assigned on storage if None

    @classmethod
    def from_annotation(cls, annotation: Annotation) -> "AnnotationContent":
        box_ids = [label.key for label in annotation.labels.all()]
        return cls(annotation.box_labels, frozenset(annotation.boxed), annotation.state, box_ids)

    @property
    def boxes_by_id(self) -> dict[str, BoxLabel]:
        return dict(zip(self.box_ids or assign_box_ids(self.box_labels, None), self.box_labels, strict=True))


def is_same_object(first: BoxLabel, second: BoxLabel) -> bool:
    return first.kind == second.kind and first.box.compute_iou(second.box) > MIN_MATCH_IOU


def assign_box_ids(box_labels: list[BoxLabel], stored: Annotation | None) -> list[str]:
    """Returns a unique id for each box: that of the same object in `stored`, or else one derived from the box.

    The result is deterministic, so that all editors give an unstored suggestion the same id.
    """
    unmatched = {label.key: label.box_label for label in stored.labels.all()} if stored else {}
    used_ids, box_ids = set(unmatched), []
    for box_label in box_labels:
        matches = [key for key, other in unmatched.items() if is_same_object(box_label, other)]
        if matches:
            key = max(matches, key=lambda key: unmatched[key].box.compute_iou(box_label.box))
            del unmatched[key]
        else:
            prefix = "-".join(map(str, [box_label.kind, *box_label.box.round_edges()]))
            key = next(f"{prefix}-{index}" for index in count() if f"{prefix}-{index}" not in used_ids)
            used_ids.add(key)
        box_ids.append(key)
    return box_ids


@contextmanager
def lock_annotation(photo: Photo) -> Iterator[Annotation | None]:
    """Locks the photo's row in a transaction, and yields its annotation or None."""
    with transaction.atomic():
        Photo.objects.select_for_update().values("pk").get(pk=photo.pk)
        yield Annotation.objects.prefetch_related("labels").filter(photo=photo).first()


def _assign_split(photo: Photo, box_labels: list[BoxLabel]) -> str:
    """Returns the split that has the same image or plate, or else the one that keeps the test ratio."""
    assigned = Annotation.objects.exclude(side="").values_list("side", flat=True)
    plates = [
        get_plate_key(box_label.text)
        for box_label in sorted(box_labels, key=lambda box_label: -box_label.box.area)
        if box_label.text
    ]
    for related in (Q(photo__sha256=photo.sha256), *(Q(labels__plate=plate) for plate in plates)):
        if split := assigned.filter(related).first():
            return split
    return TEST if is_next_example_held_out(assigned.filter(side=TEST).count(), assigned.count()) else TRAIN


def _save_version(annotation: Annotation, content: AnnotationContent, user: User | None) -> None:
    marks = [box_label[:3] if box_label.kind == PLATE else box_label for box_label in content.box_labels]
    version = Version(annotation=annotation, marks=marks, state=content.state, origin=annotation.origin)
    version.author, last = user, annotation.versions.first()
    is_own_draft = last and (last.origin, last.author, last.state) == (Origin.PERSON, user, State.DRAFT)
    if (
        last
        and is_own_draft
        and version.origin == Origin.PERSON
        and version.saved_at - last.saved_at < VERSION_MERGE_WINDOW
    ):
        last.delete()
    version.save()


def store_annotation(
    photo: Photo,
    current: Annotation | None,
    content: AnnotationContent,
    origin: str,
    user: User | None,
    suggested: Collection[BoxLabel] = (),
) -> int:
    """Replaces the labels, saves a version and returns the new revision. `current` comes from `lock_annotation`.

    Unchanged boxes keep their authors, and boxes in `suggested` are attributed to the model.
    """
    authors: dict[BoxLabel, tuple[str, int | None]] = dict.fromkeys(suggested, (Origin.MODEL, None))
    box_ids = content.box_ids or assign_box_ids(content.box_labels, current)
    if current:
        authors |= {label.box_label: (label.origin, label.author_id) for label in current.labels.all()}
        Label.objects.filter(annotation=current).delete()
    annotation, verified = current or Annotation(photo=photo), content.state == State.VERIFIED
    annotation.state, annotation.origin = content.state, origin
    annotation.boxed = [kind for kind in CLASSES if kind in content.boxed]
    annotation.revision += 1
    annotation.verified_by, annotation.verified_at = (user, timezone.now()) if verified else (None, None)
    if verified and not annotation.side:
        annotation.side = _assign_split(photo, content.box_labels)
    annotation.save(force_insert=not current)
    labels = []
    for key, box_label in zip(box_ids, content.box_labels, strict=True):
        label = Label(annotation=annotation, key=key, plate=get_plate_key(box_label.text), **box_label._asdict())
        label.origin, label.author_id = authors.get(box_label, (origin, user.pk if user else None))
        labels.append(label)
    Label.objects.bulk_create(labels)
    _save_version(annotation, content, user)
    return annotation.revision
