"""Training examples from verified boxes and reviewed readings. Unconfirmed plate reads are never used."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from heapq import merge
from itertools import islice
from pathlib import Path

from django.db.models import F, QuerySet

from annotation.formats.records import PLATE, TEST, TRAIN, BoxLabel
from annotation.models import Annotation, Label, State
from annotation.retraining import vehicle_examples
from annotation.retraining.training_example import TrainingExample
from recognition.catalog.methods import CLASSIFIER_ROLE, READER_ROLE
from recognition.datasets.labelled_photos import get_plate_key
from recognition.datasets.splits import TEST_INTERVAL, find_leaked_keys, is_key_held_out
from recognition.engine.geometry import Box
from recognition.models import Verdict

# In a model's directory; covers its own and its ancestors' training data.
FINGERPRINTS_FILE = "trained-on.json"
MAX_PLATES, MAX_PHOTOS = 10_000, 5_000  # the newest are used; bounds a run's memory and disk use
MAX_EXAMPLES_PER_PLATE = {TRAIN: 20, TEST: 3}  # so that frequent vehicles do not dominate a split
MAX_HELD_OUT_COUNT = 1000


def _get_verified_labels() -> QuerySet[Label]:
    return Label.objects.filter(annotation__state=State.VERIFIED).exclude(text="")


def get_plate_verdicts() -> QuerySet[Verdict]:
    return Verdict.objects.filter(is_current=True, is_plate_box=True, outcome=Verdict.Outcome.PLATE)


def _get_unannotated_verdicts() -> QuerySet[Verdict]:
    """Excludes the verdicts on photos that also have verified labels, so that no photo is counted twice."""
    return get_plate_verdicts().exclude(photo__sha256__in=_get_verified_labels().values("annotation__photo__sha256"))


def _get_verified_annotations() -> QuerySet[Annotation]:
    return Annotation.objects.filter_verified().exclude(boxed=[])


def iter_reviewed_examples(verdicts: QuerySet[Verdict]) -> Iterator[TrainingExample]:
    """Yields examples, newest first. A plate with verified labels uses the split of those labels."""
    splits_by_plate = dict(_get_verified_labels().values_list("plate", "annotation__side"))
    for verdict in (
        verdicts.select_related("photo").annotate(rotation=F("reading__rotation")).order_by("-at").iterator()
    ):
        key, box_label = get_plate_key(verdict.text), BoxLabel(PLATE, Box(*verdict.box), verdict.text)
        split = splits_by_plate.get(key) or (TEST if is_key_held_out(key, TEST_INTERVAL) else TRAIN)
        yield TrainingExample(verdict.photo, [box_label], frozenset([PLATE]), split, verdict.at, verdict.rotation or 0)


def get_newest_examples(role: str) -> Iterable[TrainingExample]:
    if role == CLASSIFIER_ROLE:
        return vehicle_examples.get_vehicle_examples()
    if role == READER_ROLE:
        labels = _get_verified_labels().select_related("annotation__photo").order_by("-annotation__verified_at", "pk")
        annotated = (
            TrainingExample(item.photo, [label.box_label], frozenset([PLATE]), item.side, item.verified_at)
            for label in labels[:MAX_PLATES]
            for item in [label.annotation]
        )
        merged = merge(
            annotated,
            iter_reviewed_examples(_get_unannotated_verdicts()),
            key=lambda item: item.labelled_at or 0,
            reverse=True,
        )
        return islice(merged, MAX_PLATES)
    latest = _get_verified_annotations().select_related("photo").prefetch_related("labels").order_by("-verified_at")
    return (
        TrainingExample(item.photo, item.box_labels, frozenset(item.boxed), item.side, item.verified_at)
        for item in latest[:MAX_PHOTOS]
    )


def count_examples(role: str, since: datetime | None = None) -> int:
    """Returns the number of photos for a detector, of distinct plates for a reader, or of vehicles for a classifier."""
    if role == CLASSIFIER_ROLE:
        return vehicle_examples.count_vehicle_examples(since)
    annotations, labels, reviews = _get_verified_annotations(), _get_verified_labels(), _get_unannotated_verdicts()
    if since:
        annotations, reviews = annotations.filter(verified_at__gt=since), reviews.filter(at__gt=since)
        labels = labels.filter(annotation__verified_at__gt=since)
    if role == READER_ROLE:
        return labels.order_by().values_list("plate").union(reviews.values_list("text")).count()
    return annotations.count()


def read_fingerprints(model_directory: Path | None) -> set[str]:
    """Returns the fingerprints of a model's training data, or an empty set if it has none."""
    return (
        set(json.loads(path.read_bytes()))
        if model_directory and (path := model_directory / FINGERPRINTS_FILE).exists()
        else set()
    )


def assign_splits(examples: Iterable[TrainingExample], known_fingerprints: set[str]) -> list[TrainingExample]:
    """Selects examples so that no test example shares a photo or plate with training data or `known_fingerprints`."""
    assigned = [
        replace(example, split=TRAIN) if example.fingerprints & known_fingerprints else example for example in examples
    ]
    leaked_keys = find_leaked_keys((key, example.split) for example in assigned for key in example.fingerprints)
    selected, repeat_counts, held_out_count = [], Counter[str](), 0
    for example in assigned:
        texts = "+".join(sorted(get_plate_key(box_label.text) for box_label in example.box_labels if box_label.text))
        repeat_counts[texts] += bool(texts)
        if example.split == TEST and (example.fingerprints & leaked_keys or held_out_count >= MAX_HELD_OUT_COUNT):
            continue
        if repeat_counts[texts] <= MAX_EXAMPLES_PER_PLATE[example.split]:
            selected.append(example)
            held_out_count += example.split == TEST
    return selected


def collect_examples(role: str, known_fingerprints: set[str]) -> list[TrainingExample]:
    return assign_splits(get_newest_examples(role), known_fingerprints)
