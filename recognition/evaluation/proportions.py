"""The proportion of correct results in a sample, with its confidence interval."""

from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist

Z_SCORE = NormalDist().inv_cdf(0.975)  # for a two-sided 95% interval


@dataclass(frozen=True)
class Accuracy:
    correct_count: int
    total_count: int

    @property
    def ratio(self) -> float:
        return self.correct_count / self.total_count

    @property
    def confidence_interval(self) -> tuple[float, float]:
        """The 95% Wilson score interval, which is valid for small samples. `total_count` must not be 0."""
        # SciPy has this, but importing scipy.stats would delay the dashboard by more than a second.
        centre = self.correct_count + Z_SCORE**2 / 2
        margin = Z_SCORE * sqrt(self.correct_count * (1 - self.ratio) + Z_SCORE**2 / 4)
        scale = self.total_count + Z_SCORE**2
        return max(0.0, (centre - margin) / scale), min(1.0, (centre + margin) / scale)
