"""Scores how much a model would learn from each unlabelled photo, and finds near-duplicates. No database access."""

import string
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from annotation.labels import appearance
from annotation.models import Reason
from recognition.engine.geometry import Pixels
from recognition.engine.results import Doubt

DISAGREEMENT_PRIORITY = 0.9  # one of the two reads is almost certainly wrong
MIN_UNSURE_PRIORITY, NO_PLATE_PRIORITY, OTHER_DOUBT_PRIORITY = 0.6, 0.5, 0.35
NEW_PATTERN_PRIORITY, MAX_NEW_SCENE_PRIORITY = 0.3, 0.25
MIN_REASON_PRIORITY = 0.1  # below this, the photo is listed with its confidence only
NEIGHBOUR_COUNT = 5  # on each side, in one camera's order of capture
MAX_DISAGREEMENT_DISTANCE = 2  # characters; neighbouring photos of different vehicles rarely come this close
# The largest ratio of changed cells between near-duplicates. Equal texts are evidence that an empty read lacks.
MAX_SAME_TEXT_CHANGED_RATIO, MAX_NO_TEXT_CHANGED_RATIO = 0.15, 0.01
MAX_ORIGINALS_PER_TEXT, MAX_REFERENCE_PHOTOS = 50, 2000  # bound the comparisons; the newest are used
NOVELTY_BATCH_SIZE = 1000
_PATTERN_TABLE = str.maketrans(string.ascii_uppercase + string.digits, "A" * 26 + "9" * 10)


class PlateRead(NamedTuple):
    text: str  # normalised; empty if no plate was found or read
    confidence: float
    doubt: str


@dataclass
class QueueItem:
    """A processed training photo. Items are ordered by camera, then by capture time."""

    pk: int
    camera_id: int
    signature: bytes
    has_annotation: bool
    is_verified: bool
    reads: list[PlateRead] = field(default_factory=list)  # of the main vehicles
    label_texts: list[str] = field(default_factory=list)

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(sorted(filter(None, self.label_texts if self.is_verified else (read.text for read in self.reads))))


class Score(NamedTuple):
    priority: float
    reason: str
    confidence: float
    is_duplicate: bool


def _list_read_priorities(item: QueueItem, known_patterns: set[str]) -> Iterator[tuple[float, str]]:
    if not any(read.text for read in item.reads):
        yield NO_PLATE_PRIORITY, Reason.NO_PLATE
    for text, confidence, doubt in item.reads:
        if not text:
            yield OTHER_DOUBT_PRIORITY, Reason.NO_PLATE
            continue
        floor = MIN_UNSURE_PRIORITY if doubt == Doubt.UNSURE else OTHER_DOUBT_PRIORITY if doubt else 0
        yield floor + (DISAGREEMENT_PRIORITY - floor) * (1 - confidence), Reason.UNCERTAIN
        if known_patterns and text.translate(_PATTERN_TABLE) not in known_patterns:
            yield NEW_PATTERN_PRIORITY, Reason.NEW_PATTERN


def _has_disagreement(texts: tuple[str, ...], neighbour_texts: set[str]) -> bool:
    return any(
        Levenshtein.distance(text, other, score_cutoff=MAX_DISAGREEMENT_DISTANCE) <= MAX_DISAGREEMENT_DISTANCE
        for text in texts
        for other in neighbour_texts.difference(texts)
    )


def _compute_novelty(items: list[QueueItem], signatures: Pixels) -> Pixels:
    """Returns 1 minus each signature's highest cosine similarity to a verified photo's, or zeros if there is none."""
    verified_indexes = [index for index, item in enumerate(items) if item.is_verified]
    if not verified_indexes:
        return np.zeros(len(items))
    vectors = signatures.astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1
    references = vectors[sorted(verified_indexes, key=lambda index: items[index].pk)[-MAX_REFERENCE_PHOTOS:]].T
    batches = np.split(vectors, range(NOVELTY_BATCH_SIZE, len(items), NOVELTY_BATCH_SIZE))
    return 1 - np.concatenate([(batch @ references).max(axis=1) for batch in batches]).clip(0, 1)


def _find_duplicates(items: list[QueueItem], signatures: Pixels) -> set[int]:
    """Returns the indexes of unannotated items with the texts and appearance of an annotated or earlier one."""
    originals: dict[tuple[str, ...], deque[int]] = defaultdict(lambda: deque(maxlen=MAX_ORIGINALS_PER_TEXT))
    duplicate_indexes = set()
    for index, item in sorted(enumerate(items), key=lambda pair: not pair[1].has_annotation):
        if not item.signature:
            continue
        candidates, max_ratio = (
            originals[item.texts],
            MAX_SAME_TEXT_CHANGED_RATIO if item.texts else MAX_NO_TEXT_CHANGED_RATIO,
        )
        is_comparable = candidates and not item.has_annotation
        if (
            is_comparable
            and appearance.compute_changed_ratios(signatures[index], signatures[[*candidates]]).min() <= max_ratio
        ):
            duplicate_indexes.add(index)
        else:
            candidates.append(index)
    return duplicate_indexes


def score_items(items: list[QueueItem]) -> list[Score]:
    signatures = appearance.stack_signatures([item.signature or appearance.BLANK_SIGNATURE for item in items])
    novelty, duplicate_indexes = _compute_novelty(items, signatures), _find_duplicates(items, signatures)
    texts = [item.texts for item in items]
    known_patterns = {text.translate(_PATTERN_TABLE) for item in items if item.is_verified for text in item.texts}
    scores = []
    for index, item in enumerate(items):
        neighbours = range(max(0, index - NEIGHBOUR_COUNT), min(len(items), index + NEIGHBOUR_COUNT + 1))
        neighbour_texts = {
            text for other in neighbours if items[other].camera_id == item.camera_id for text in texts[other]
        }
        priority, reason = max(
            *_list_read_priorities(item, known_patterns),
            (MAX_NEW_SCENE_PRIORITY * float(novelty[index]), Reason.NEW_SCENE),
            (DISAGREEMENT_PRIORITY * _has_disagreement(texts[index], neighbour_texts), Reason.DISAGREEMENT),
        )
        confidence = min((read.confidence for read in item.reads if read.text), default=0)
        reason = reason if priority >= MIN_REASON_PRIORITY else ""
        scores.append(Score(round(priority, 4), reason, confidence, index in duplicate_indexes))
    return scores
