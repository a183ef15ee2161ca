"""The exact one-sided sign test of whether a candidate model is right more often than a baseline."""

from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import count
from math import ceil, comb
from typing import NamedTuple

SIGNIFICANCE_LEVEL = 0.05  # the smallest significant result is five gains and no loss
MAX_ESTIMATED_CHANGES = 2000  # bounds the search in `estimate_missing_count`


def compute_p_value(gain_count: int, loss_count: int) -> float:
    """Returns the probability of at least `gain_count` gains if each change were a fair coin toss."""
    total = gain_count + loss_count
    return sum(comb(total, losses) for losses in range(loss_count + 1)) / 2**total


class PairedResult(NamedTuple):
    """Counts of subjects, such as distinct plates. Several photos of one subject are not independent, so count once."""

    subject_count: int
    gain_count: int
    loss_count: int
    baseline_error_count: int

    @classmethod
    def from_outcomes(cls, outcomes: Iterable[tuple[Hashable, bool, bool]]) -> "PairedResult":
        """Each outcome is (subject, whether the baseline is right, whether the candidate is right)."""
        differences, failed_subjects = Counter[Hashable](), set()
        for subject, was_correct, is_correct in outcomes:
            differences[subject] += is_correct - was_correct
            if not was_correct:
                failed_subjects.add(subject)
        values = differences.values()
        return cls(
            len(values), sum(value > 0 for value in values), sum(value < 0 for value in values), len(failed_subjects)
        )

    @property
    def is_significant(self) -> bool:
        return compute_p_value(self.gain_count, self.loss_count) <= SIGNIFICANCE_LEVEL

    def estimate_missing_count(self) -> int:
        """Returns about how many more subjects would make a gain significant, or 0 if it is already.

        An observed net gain is assumed to continue. Without one, the result is a lower bound, which assumes that the
        candidate fixes every further error of the baseline.
        """
        gains, losses = self.gain_count, self.loss_count
        if self.is_significant:
            return 0
        if gains <= losses:
            extra_gains = next(
                extra for extra in count(1) if compute_p_value(gains + extra, losses) <= SIGNIFICANCE_LEVEL
            )
            return ceil(extra_gains * (self.subject_count + 2) / (self.baseline_error_count + 1))
        scale = 1.0
        while scale * (gains + losses) < MAX_ESTIMATED_CHANGES:
            scale *= 1.05
            if compute_p_value(int(scale * gains), round(scale * losses)) <= SIGNIFICANCE_LEVEL:
                break
        return ceil((scale - 1) * self.subject_count)
