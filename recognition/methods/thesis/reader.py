"""The thesis reader: segments a plate, and classifies each character's shape features with boosted trees."""

from collections import Counter
from pathlib import Path

import numpy as np

from recognition.engine.explanation import Explanation, ProcessingStep, draw_boxes
from recognition.engine.geometry import Box, Pixels
from recognition.engine.image import Picture
from recognition.engine.model_directory import get_model_version, read_manifest
from recognition.engine.regions import ANY_REGION, Regions, describe_plate
from recognition.engine.results import Candidate, Read
from recognition.methods import model_files
from recognition.methods.characters import (
    MIN_STRICT_FORMAT_WEIGHT,
    calibrate_read,
    decode_characters,
    get_top_candidates,
    is_plausible_length,
)
from recognition.methods.thesis.features import compute_features
from recognition.methods.thesis.forest import Forest
from recognition.methods.thesis.segmentation import Segmentation, extract_grey_plate, generate_segmentations

EARLY_EXIT_CONFIDENCE = 0.8  # with a strict format, no further segmentation is tried
CHARACTER_BONUS_FACTOR = 1.6  # offsets the higher probability of segmentations that miss characters
EMPTY_END_CANDIDATE = Candidate("", 0.02)  # the first or last segment may be the rim

CharacterCandidates = list[list[Candidate]]


class ThesisReader:
    device = "cpu"

    def __init__(self, directory: Path = model_files.THESIS_MODEL_DIRECTORY) -> None:
        self.manifest = read_manifest(directory)
        self.version = get_model_version(self.manifest)
        self._trees = Forest.from_path(directory / model_files.ARRAYS_FILE)

    def _classify_characters(self, segmentation: Segmentation) -> CharacterCandidates:
        if not is_plausible_length(len(segmentation.characters)):
            return []
        table = np.stack([compute_features(mask) for _, mask in segmentation.characters])
        return [get_top_candidates(probabilities) for probabilities in self._trees.predict_probabilities(table)]

    def select_segmentation(self, grey: Pixels) -> tuple[Read, Segmentation, CharacterCandidates]:
        """Returns the best uncalibrated read of `grey`, its segmentation, and each character's candidates."""
        attempts = []
        support: Counter[str] = Counter()
        for segmentation in generate_segmentations(grey):
            options = self._classify_characters(segmentation)
            ends = 0, len(options) - 1
            read = decode_characters(
                [*candidates, EMPTY_END_CANDIDATE] if index in ends else candidates
                for index, candidates in enumerate(options)
            )
            weight = describe_plate(read.text).weight
            if read.confidence >= EARLY_EXIT_CONFIDENCE and weight >= MIN_STRICT_FORMAT_WEIGHT:
                return read, segmentation, options
            attempts.append((read, segmentation, options))
            support.update({read.text: read.confidence * weight * CHARACTER_BONUS_FACTOR ** len(read.text)})
        return max(attempts, key=lambda attempt: (support[attempt[0].text], attempt[0].confidence))

    def read_plate(self, picture: Picture, box: Box, regions: Regions = ANY_REGION) -> Read:
        return calibrate_read(
            self.select_segmentation(extract_grey_plate(picture, box))[0], *self.manifest["calibration"]
        )

    def explain_read(self, picture: Picture, box: Box) -> Explanation:
        grey = extract_grey_plate(picture, box)
        read, segmentation, options = self.select_segmentation(grey)
        stages = {
            ProcessingStep.GREY: grey,
            **({} if segmentation.deskewed is grey else {ProcessingStep.LEVELLED: segmentation.deskewed}),
            ProcessingStep.TOP_CROPPED: segmentation.cropped,
            ProcessingStep.SMOOTHED: segmentation.smoothed,
            ProcessingStep.EQUALISED: segmentation.equalised,
            ProcessingStep.OTSU: segmentation.otsu,
            ProcessingStep.WHITE_ON_BLACK: segmentation.white_on_black,
            ProcessingStep.COMPONENTS: draw_boxes(
                segmentation.white_on_black, [box for box, _ in segmentation.characters], segmentation.dropped
            ),
        }
        characters = [
            (mask, candidates) for (_, mask), candidates in zip(segmentation.characters, options, strict=False)
        ]
        return Explanation(calibrate_read(read, *self.manifest["calibration"]), stages, characters)
