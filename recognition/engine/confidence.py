"""Ranks a plate's possible texts, and estimates the probability that each is correct by logistic regression."""

from collections import Counter
from collections.abc import Sequence
from math import exp, log
from typing import NamedTuple

from recognition.engine.alphabet import merge_o_and_zero
from recognition.engine.regions import ANY_REGION, Regions, compute_prior_odds, describe_plate
from recognition.engine.results import Candidate

Texts = dict[str, float]  # with their probabilities

MIN_PROBABILITY = 1e-4  # of a logit's argument, and of its complement


class ConfidenceFeatures(NamedTuple):
    """The evidence for one text. A manifest's `calibration` has a weight for each, or for the first two only."""

    logit: float  # of the mean of all passes, weighted by every known format
    constant: float
    regional_gain: float  # what the preference for the expected regions adds to `logit`
    disagreement: float  # `logit` minus the unweighted logit of the pass that supports the text least
    has_format: float  # 1 for a complete plate in a known format
    truncation: float  # the probability that the text continues unseen


def compute_logit(probability: float) -> float:
    probability = min(max(probability, MIN_PROBABILITY), 1 - MIN_PROBABILITY)
    return log(probability / (1 - probability))


def compute_confidence(features: Sequence[float], weights: Sequence[float]) -> float:
    return 1 / (1 + exp(-sum(feature * weight for feature, weight in zip(features, weights, strict=False))))


def calibrate_probability(probability: float, slope: float, offset: float) -> float:
    """Applies Platt scaling to `probability`."""
    return compute_confidence((compute_logit(probability), 1), (slope, offset))


def average_texts(votes: list[Texts]) -> Texts:
    totals: Counter[str] = Counter()
    for texts in votes:
        totals.update(texts)
    return {text: total / len(votes) for text, total in totals.items()}


def rank_texts(texts: Texts, regions: Regions = ANY_REGION) -> list[Candidate]:
    """Sorts `texts` by probability times prior odds. Texts that differ only in O and 0 are merged."""
    weighted = {text: probability * compute_prior_odds(text, regions) for text, probability in texts.items()}
    total = sum(weighted.values()) + max(0, 1 - sum(texts.values()))
    spellings: dict[str, list[str]] = {}
    for text in sorted(weighted, key=lambda text: -weighted[text]):
        spellings.setdefault(merge_o_and_zero(text), []).append(text)
    merged = (
        Candidate(equivalents[0], sum(weighted[text] for text in equivalents) / total)
        for equivalents in spellings.values()
    )
    return sorted(merged, key=lambda candidate: -candidate.confidence)


def _sum_spellings(texts: Texts) -> Counter[str]:
    totals: Counter[str] = Counter()
    for text, probability in texts.items():
        totals.update({merge_o_and_zero(text): probability})
    return totals


def extract_features(
    ranked: list[Candidate], general: list[Candidate], passes: list[Texts], truncation: float
) -> list[ConfidenceFeatures]:
    """Returns the features of each of `ranked`. `general` ranks the same texts without expected regions."""
    general_totals, *pass_totals = map(_sum_spellings, [dict(general), *passes])
    features = []
    for text, probability in ranked:
        key, description = merge_o_and_zero(text), describe_plate(text)
        logit = compute_logit(general_totals[key])
        features.append(
            ConfidenceFeatures(
                logit,
                1,
                compute_logit(probability) - logit,
                logit - compute_logit(min(totals[key] for totals in pass_totals)),
                bool(description.country) and not description.has_short_serial,
                truncation,
            )
        )
    return features
