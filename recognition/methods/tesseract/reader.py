"""The Tesseract reader: composes a plate's characters into several text lines, and votes on their OCR results."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from random import Random

import cv2
import numpy as np
from rapidfuzz.distance import Levenshtein

from recognition.engine.acceptance import MIN_ACCEPTED_CONFIDENCE
from recognition.engine.confidence import compute_logit
from recognition.engine.explanation import KEPT_COLOUR, Explanation, ProcessingStep, draw_boxes
from recognition.engine.geometry import Box, Pixels
from recognition.engine.image import Picture
from recognition.engine.regions import ANY_REGION, Regions, describe_plate, get_countries
from recognition.engine.results import Candidate, Read
from recognition.methods.characters import (
    EMPTY_READ,
    MIN_STRICT_FORMAT_WEIGHT,
    Character,
    calibrate_read,
    decode_characters,
    is_plausible_length,
)
from recognition.methods.tesseract import preprocessing
from recognition.methods.tesseract.process import TesseractProcess

LINE_HEIGHT_PIXELS = 24  # pixels
# For each line: the width factor, the gap in pixels and the permutation's seed. Tesseract's language model reads 7ARE
# as TARE, and permuting the characters removes that bias.
LINE_VARIANTS = [(1.2, 2, 0), (1.05, 3, 0), (1.35, 3, 0), (1.2, 3, 1), (1.1, 2, 2), (1.3, 2, 3), (1.15, 4, 4)]
TYPICAL_ASPECT_RATIO = 0.52  # width over height, of the plates that the widening was chosen on
CONFUSABLE_CHARACTERS = dict(zip("O0I1B8S5Z2G6T7DA", "0O1I8B5S2Z6G7T04", strict=True))
CONFUSABLE_VOTE_RATIO = 0.06  # of a vote, so that format weights can select the alternative
VOTE_SMOOTHING = 0.05  # vote mass reserved for characters that no line returned
ACCEPTED_VOTE_RATIO = 0.9  # not fitted; this vote ratio is calibrated to MIN_ACCEPTED_CONFIDENCE


def _compose_line(masks: list[Pixels], widening: float, gap: int) -> Pixels:
    aspect_ratio = float(np.median([mask.shape[1] / len(mask) for mask in masks]))
    scale = LINE_HEIGHT_PIXELS * widening * np.clip(TYPICAL_ASPECT_RATIO / aspect_ratio, 0.7, 1.4)
    sizes = ((max(1, round(scale * mask.shape[1] / len(mask))), LINE_HEIGHT_PIXELS) for mask in masks)
    scaled = (cv2.resize(mask, size, interpolation=cv2.INTER_AREA) for mask, size in zip(masks, sizes, strict=True))
    return cv2.bitwise_not(np.pad(np.hstack([np.pad(mask, ((0, 0), (0, gap))) for mask in scaled]), 8))


def _generate_permutation(count: int, seed: int) -> list[int]:
    if seed < 2:
        return list(range(count))[:: -1 if seed else 1]
    return Random(seed).sample(range(count), count)


def _is_open_four(mask: Pixels) -> bool:
    """Whether a mask that Tesseract reads as L is an open-top 4, whose horizontal stroke is above the baseline."""
    lower = mask[len(mask) // 2 :].sum(1)
    return bool(len(mask) // 2 + np.flatnonzero(lower >= 0.8 * lower.max()).mean() < 0.86 * len(mask))


def _count_votes(masks: list[Pixels], orders: list[list[int]], texts: list[Candidate]) -> list[Counter[str]]:
    votes: list[Counter[str]] = [Counter() for _ in masks]
    # Lines with one character per mask are counted first. The others are aligned with their consensus.
    for order, (text, confidence) in sorted(
        zip(orders, texts, strict=True), key=lambda line: len(line[1][0]) != len(masks)
    ):
        consensus = "".join(max(votes[index], key=votes[index].__getitem__, default="?") for index in order)
        if len(text) == len(masks):
            pairs, weight = list(zip(order, text, strict=True)), 0.5 + confidence
        else:
            pairs, weight = [], 0.3
            for step in Levenshtein.opcodes(consensus, text):
                pairs += zip(order[step.src_start : step.src_end], text[step.dest_start : step.dest_end], strict=False)
        for index, symbol in pairs:
            votes[index].update({"4" if symbol == "L" and _is_open_four(masks[index]) else symbol: weight})
    return votes


def _rank_votes(votes: Counter[str]) -> list[Candidate]:
    weights = Counter(votes)
    for symbol in votes.keys() & CONFUSABLE_CHARACTERS.keys():
        weights.update({CONFUSABLE_CHARACTERS[symbol]: CONFUSABLE_VOTE_RATIO * votes[symbol]})
    return [Candidate(symbol, weight / (weights.total() + VOTE_SMOOTHING)) for symbol, weight in weights.most_common()]


def _has_script_above(text: str) -> bool:
    """Whether `text` is a complete registration of a country whose plates have a header line."""
    description = describe_plate(text)
    return description.weight >= MIN_STRICT_FORMAT_WEIGHT and any(
        country.top_crop for country in get_countries().values() if country.name == description.country
    )


class TesseractReader:
    device = "cpu"

    def __init__(self) -> None:
        self.program = TesseractProcess()
        self.version = f"tesseract-{self.program.version}"

    def _vote_on_characters(self, masks: list[Pixels]) -> Explanation:
        if not is_plausible_length(len(masks)):
            return Explanation(EMPTY_READ, {})
        orders = [_generate_permutation(len(masks), seed) for _, _, seed in LINE_VARIANTS]
        lines = [
            _compose_line([masks[index] for index in order], *line[:2])
            for order, line in zip(orders, LINE_VARIANTS, strict=True)
        ]
        options = [_rank_votes(votes) for votes in _count_votes(masks, orders, self.program.read_lines(lines))]
        characters = list(zip(masks, options, strict=True))
        read = calibrate_read(
            decode_characters(filter(None, options)),
            1,
            compute_logit(MIN_ACCEPTED_CONFIDENCE) - compute_logit(ACCEPTED_VOTE_RATIO),
        )
        return Explanation(read, {ProcessingStep.CHARACTER_REGION: lines[0]}, characters)

    def _read_registration(self, characters: list[Character]) -> Explanation:
        """Reads only the lower of two rows if it is a complete registration, and otherwise all `characters`."""
        boxes, masks = [box for box, _ in characters], [mask for _, mask in characters]
        lower = next(
            (index for index, (previous, current) in enumerate(pairwise(boxes), 1) if current.x0 < previous.x0), 0
        )
        explanation = self._vote_on_characters(masks[lower:])
        return (
            self._vote_on_characters(masks) if lower and not _has_script_above(explanation.read.text) else explanation
        )

    def read_plate(self, picture: Picture, box: Box, regions: Regions = ANY_REGION) -> Read:
        return self._read_registration(preprocessing.preprocess_plate(picture, box).characters).read

    def explain_read(self, picture: Picture, box: Box) -> Explanation:
        plate = preprocessing.preprocess_plate(picture, box)
        hough, binary = cv2.cvtColor(plate.smoothed, cv2.COLOR_GRAY2RGB), preprocessing.apply_threshold(plate.deskewed)
        cv2.polylines(hough, list(plate.lines.reshape(-1, 2, 2)), False, KEPT_COLOUR)
        stages = {
            ProcessingStep.GREY: plate.grey,
            ProcessingStep.SMOOTHED: plate.smoothed,
            ProcessingStep.ADAPTIVE_THRESHOLD: preprocessing.apply_threshold(plate.smoothed),
            ProcessingStep.HOUGH_LINES: hough,
            ProcessingStep.LEVELLED: binary,
            ProcessingStep.CONTOURS: draw_boxes(binary, [box for box, _ in plate.characters], []),
        }
        explanation = self._read_registration(plate.characters)
        return replace(explanation, stages=stages | explanation.stages)
