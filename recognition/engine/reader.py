"""The neural reader: returns the text in a plate's box, with a calibrated confidence."""

from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from recognition.engine.confidence import Texts, average_texts, compute_confidence, extract_features, rank_texts
from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.engine.numbering_prior import NumberingPrior
from recognition.engine.reader_pass import read_in_parts, run_passes, widen_box
from recognition.engine.regions import ANY_REGION, Regions, is_expected
from recognition.engine.results import Candidate, Read
from recognition.engine.runtime import SHIPPED_MODELS_DIRECTORY, Model, Network

SHIPPED_READER_DIRECTORY = SHIPPED_MODELS_DIRECTORY / "reader"
LEGACY_READER_ARCHITECTURE, READER_ARCHITECTURE = "straighten-ctc-1", "straighten-ctc-2"
# On held-out plates, further passes change the result only between these confidences.
MIN_RETRY_CONFIDENCE = 0.15
EARLY_EXIT_CONFIDENCE = 0.95
EXTRA_MARGINS = (0.2, 0.35), (0.07, 0.12), (0.16, 0.18)  # for further passes over a doubtful plate
MAX_TRUNCATION = 0.15  # a larger probability marks the text as truncated; under 1% of complete held-out plates have one
MAX_CANDIDATES, MIN_CANDIDATE_PROBABILITY = 5, 0.002
MAX_CHARACTERS = 16
SITE_READER_VOTES = 3  # the weight of a site's reader; the shipped reader's is 1


class VoteSummary(NamedTuple):
    texts: Texts  # the mean of all votes
    passes: list[Texts]  # the result of each pass over the whole plate
    box: Box
    truncation: float | None  # None from a network that does not estimate it


class NeuralReader:
    """`general_reader` also runs where a site's `model` has a low confidence or reads a pattern unknown to the site."""

    def __init__(self, model: Network, general_reader: "NeuralReader | None" = None) -> None:
        self.model = model
        self.general_reader = general_reader
        self.device = model.device
        self.version: str = f"{model.version}+{general_reader.version}" if general_reader else model.version
        counts = model.manifest.get("habits")
        self.numbering_prior = NumberingPrior.from_counts(counts) if counts else None

    @classmethod
    def from_directory(cls, directory: Path, threads: int | None = None, device: str | None = None) -> "NeuralReader":
        """Loads a reader with the shipped reader as its general reader, if it needs one."""
        model = Model(directory, threads, device)
        # Adaptation reduces accuracy on other plates, and the legacy architecture has no truncation output.
        needs_general = model.manifest.get("adapted") or model.manifest["architecture"] == LEGACY_READER_ARCHITECTURE
        return cls(model, cls.from_directory(SHIPPED_READER_DIRECTORY, threads, device) if needs_general else None)

    def _is_foreign(self, text: str) -> bool:
        return self.numbering_prior is not None and not self.numbering_prior.get_pattern_ratio(text)

    def read_plate(self, picture: Picture, box: Box, regions: Regions = ANY_REGION) -> Read:
        site_summary = self._collect_votes(picture, box, regions)
        if not self.general_reader:
            return self._build_read(site_summary, box, regions)
        best = rank_texts(site_summary.texts)[0]
        is_confident = best.confidence >= EARLY_EXIT_CONFIDENCE
        if is_confident and not self._is_foreign(best.text) and site_summary.truncation is not None:
            return self._build_read(site_summary, box, regions)
        general_summary = self.general_reader._collect_votes(picture, box, regions)
        if site_summary.truncation is None:
            if general_summary.box != box:
                site_summary = self._collect_votes(picture, general_summary.box, regions)
            site_summary = site_summary._replace(truncation=general_summary.truncation)
        if not is_confident:
            votes = [site_summary.texts] * SITE_READER_VOTES + [general_summary.texts]
            site_summary = site_summary._replace(texts=average_texts(votes))
        site_read = self._build_read(site_summary, box, regions)
        general_read = self.general_reader._build_read(general_summary, box, regions)
        # A lower confidence of the general reader means that the image is outside its training distribution.
        if self._is_foreign(site_read.text) and general_read.confidence >= min(0.5, site_read.confidence):
            return general_read
        return site_read

    def _collect_votes(self, picture: Picture, box: Box, regions: Regions) -> VoteSummary:
        first = widen_box(self.model, picture, *run_passes(self.model, picture, box))
        passes, (text, confidence) = [first], rank_texts(first.texts)[0]
        is_doubtful = confidence < EARLY_EXIT_CONFIDENCE
        if first.suspect_sides or (is_doubtful and confidence > MIN_RETRY_CONFIDENCE):
            passes += run_passes(self.model, picture, first.box, EXTRA_MARGINS)
        votes = [reader_pass.texts for reader_pass in passes]
        if is_doubtful and not is_expected(text, regions):
            votes = [reader_pass.search_formats(regions) | reader_pass.texts for reader_pass in passes]
        # The parts have half of the full passes' weight.
        parts = read_in_parts(self.model, first) * max(1, len(votes) // 2) if is_doubtful else []
        truncations = [
            float(reader_pass.truncation.max()) for reader_pass in passes if reader_pass.truncation is not None
        ]
        return VoteSummary(average_texts(votes + parts), votes, first.box, fmean(truncations) if truncations else None)

    def _build_read(self, summary: VoteSummary, given_box: Box, regions: Regions) -> Read:
        general, ranked = rank_texts(summary.texts), rank_texts(summary.texts, regions)
        if self.numbering_prior and general[0].confidence < EARLY_EXIT_CONFIDENCE:
            general, ranked = map(self.numbering_prior.rerank_candidates, (general, ranked))
        best, *others = ranked[:MAX_CANDIDATES]
        ranked = [best, *(other for other in others if other.confidence > MIN_CANDIDATE_PROBABILITY)]
        features = extract_features(ranked, general, summary.passes, truncation := summary.truncation or 0)
        # A candidate is never more confident than one that ranks above it.
        confidences = accumulate((compute_confidence(row, self.model.manifest["calibration"]) for row in features), min)
        candidates = [
            Candidate(text, confidence)
            for (text, _), confidence in zip(ranked, confidences, strict=True)
            if 0 < len(text) <= MAX_CHARACTERS
        ]
        is_truncated = truncation > MAX_TRUNCATION
        widened_box = None if summary.box == given_box else Box(*summary.box.round_edges())
        if not candidates or candidates[0].text != best.text:
            return Read("", "", 0.0, candidates, is_truncated, widened_box)
        raw_text = max(summary.texts, key=summary.texts.__getitem__)[:MAX_CHARACTERS]
        return Read(best.text, raw_text, candidates[0].confidence, candidates, is_truncated, widened_box, features[0])
