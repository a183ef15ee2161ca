"""Operations on segmented characters that both readers use: shear correction, splitting and decoding."""

from collections.abc import Iterable
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from recognition.engine.alphabet import ALPHABET
from recognition.engine.confidence import calibrate_probability, rank_texts
from recognition.engine.geometry import Box, Floats, Pixels
from recognition.engine.reader import MAX_CANDIDATES, MAX_CHARACTERS
from recognition.engine.regions import describe_plate
from recognition.engine.results import Candidate, Read
from recognition.methods import deskewing

SHEAR_CANDIDATES = np.arange(-6, 7) / 12  # horizontal pixels per vertical pixel
MIN_SHEAR_GAIN = 1.03  # 7, 4 and A are slanted even when upright
JOINED_WIDTH_RATIO, HYPHENATED_WIDTH_RATIO = 1.7, 1.35  # multiples of the median character width
MIN_SEGMENT_COUNT = 3
BEAM_WIDTH, MIN_PROBABILITY = 20, 0.002
# A character that segmentation missed lowers no probability, so only a known format confirms a text's length.
UNKNOWN_FORMAT_FACTOR = 0.8
MIN_STRICT_FORMAT_WEIGHT = 10  # formats with a lower weight also match partial plates
EMPTY_READ = Read("", "", 0.0, [])


class Character(NamedTuple):
    box: Box  # on the plate
    mask: Pixels  # white on black


def crop_pixels(pixels: Pixels, box: Box) -> Pixels:
    x0, y0, x1, y1 = box.round_edges()
    return pixels[max(0, y0) : max(1, y1), max(0, x0) : max(1, x1)]


def find_components(binary: Pixels) -> tuple[Pixels, dict[int, Box]]:
    """Returns each pixel's connected-component label, and each label's box."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(binary, connectivity=8, ltype=cv2.CV_16U)
    return labels, {label: Box(x, y, x + w, y + h) for label, (x, y, w, h, _) in enumerate(stats.tolist()) if label}


def extract_component_mask(labels: Pixels, label: int, box: Box) -> Pixels:
    return (crop_pixels(labels, box) == label) * np.uint8(255)


def trim_mask(mask: Pixels) -> Pixels:
    x, y, width, height = cv2.boundingRect((mask > 127).view(np.uint8))
    return mask[y : y + height, x : x + width] if width else mask


def correct_shear(characters: list[Character]) -> list[Character]:
    """Corrects the shear of an oblique view, by the slope that maximises the column projection's energy."""
    if not characters:
        return []
    points = [np.nonzero(mask[::3] > 127) for _, mask in characters]
    pitch = max(sum(mask.shape) for _, mask in characters) * 2
    x = np.concatenate([columns + pitch * index for index, (_, columns) in enumerate(points)]) + pitch
    y = np.concatenate([rows * 3 for rows, _ in points])
    projection_energy = np.array(
        [(np.bincount(x - np.rint(slope * y).astype(int)) ** 2).sum() for slope in SHEAR_CANDIDATES]
    )
    if projection_energy.max() <= MIN_SHEAR_GAIN * projection_energy[len(SHEAR_CANDIDATES) // 2]:
        return characters
    slope = SHEAR_CANDIDATES[projection_energy.argmax()]

    def shear_mask(mask: Pixels) -> Pixels:
        extra_width = abs(slope) * len(mask)
        shear = np.array([(1, -slope, extra_width if slope > 0 else 0), (0, 1, 0)])
        return trim_mask(cv2.warpAffine(mask, shear, (mask.shape[1] + int(extra_width) + 1, len(mask))))

    return [Character(box, shear_mask(mask)) for box, mask in characters]


def _find_spans_between_hyphens(mask: Pixels) -> list[tuple[int, int]]:
    """Returns the (start, end) column spans that remain after removing thin strokes at half height."""
    height, solid = len(mask), mask > 127
    is_thin = ~solid[: round(0.33 * height)].any(0) & ~solid[round(0.8 * height) :].any(0) & (solid.mean(0) < 0.3)
    hyphens = deskewing.extract_horizontal_runs(is_thin.view(np.uint8)[None], max(2, 0.12 * height))[0]
    edges = np.flatnonzero(np.diff(hyphens, prepend=1, append=1)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def split_joined_characters(characters: list[Character], joined_ratio: float = JOINED_WIDTH_RATIO) -> list[Character]:
    """Splits masks that contain a hyphen or several characters, at the columns with the least foreground."""
    aspect_ratios = sorted(mask.shape[1] / len(mask) for _, mask in characters if mask.shape[1] > 0.3 * len(mask))
    typical_aspect = (
        aspect_ratios[len(aspect_ratios) * 2 // 5] if len(aspect_ratios) > 3 else min([0.7, *aspect_ratios])
    )
    segments = []
    for box, mask in characters:
        height, width = mask.shape
        if width < max(HYPHENATED_WIDTH_RATIO * typical_aspect * height, 8):
            segments.append(Character(box, mask))
            continue
        thickness = mask.sum(0)
        spans: list[tuple[int, int]] = []
        for start, end in _find_spans_between_hyphens(mask):
            widths = (end - start) / (typical_aspect * height)
            count = max(2, round(widths / 1.05)) if widths >= joined_ratio and end - start >= 8 else 1
            search_radius = max(1, (end - start) // count // 3)
            search_starts = (start + (end - start) * index // count - search_radius for index in range(1, count))
            spans += pairwise(
                [start, *(x + int(thickness[x : x + 2 * search_radius].argmin()) for x in search_starts), end]
            )
        for left, right in spans:
            segment_box = box._replace(x0=box.x0 + box.width * left / width, x1=box.x0 + box.width * right / width)
            if right > left and len(segment := trim_mask(mask[:, left:right])) > 0.55 * height:
                segments.append(Character(segment_box, segment))
    return segments


def is_plausible_length(count: int) -> bool:
    return MIN_SEGMENT_COUNT <= count <= MAX_CHARACTERS


def get_top_candidates(probabilities: Floats, max_count: int = MAX_CANDIDATES) -> list[Candidate]:
    """Returns at most `max_count` candidates from one character's `probabilities` over ALPHABET, best first."""
    best = np.argsort(-probabilities)[:max_count].tolist()
    return [
        Candidate(ALPHABET[index], float(probabilities[index]))
        for index in best
        if probabilities[index] >= MIN_PROBABILITY
    ]


def decode_characters(characters: Iterable[list[Candidate]]) -> Read:
    """Runs a beam search over each character's candidates, and reranks the texts by format."""
    texts = [(1.0, "")]
    for options in characters:
        texts = nlargest(
            BEAM_WIDTH,
            [
                (prefix_probability * probability, text + symbol)
                for prefix_probability, text in texts
                for symbol, probability in options
            ],
        )
        texts = [(probability, text) for probability, text in texts if probability >= MIN_PROBABILITY * texts[0][0]]
    if not texts or not 0 < len(texts[0][1]) <= MAX_CHARACTERS:
        return EMPTY_READ
    candidates = [
        Candidate(text, probability * (1 if describe_plate(text).weight > 1 else UNKNOWN_FORMAT_FACTOR))
        for text, probability in rank_texts({text: probability for probability, text in texts})[:MAX_CANDIDATES]
    ]
    candidates.sort(key=lambda candidate: -candidate.confidence)
    return Read(candidates[0].text, texts[0][1], candidates[0].confidence, candidates)


def calibrate_read(read: Read, slope: float, offset: float) -> Read:
    """Returns `read` with Platt scaling applied to its confidences."""
    if not read.text:
        return EMPTY_READ
    candidates = [Candidate(text, calibrate_probability(raw, slope, offset)) for text, raw in read.candidates]
    return Read(read.text, read.raw_text, candidates[0].confidence, candidates)
