"""Fits the logistic regression that turns a read's features into its confidence."""

from collections.abc import Sequence

import numpy as np

OFFSET_INDEX = 1  # of the constant feature
# The precision of a prior fit: the offset adapts after dozens of plates, and the other weights after hundreds.
OFFSET_PRIOR_PRECISION, WEIGHT_PRIOR_PRECISION = 3, 100
ITERATION_COUNT = 3000


def fit_calibration(outcomes: list[tuple[Sequence[float], bool]], prior: Sequence[float] | None = None) -> list[float]:
    """Returns a weight for each feature of `outcomes`, which are (features, is correct) pairs.

    The first two features are a logit and 1. `prior` is the fit of a similar reader on many plates; without it, one
    incorrect label in 60 can halve the slope.
    """
    if not outcomes:
        return list(prior or (1.0, 0.0))
    features = np.array([row for row, _ in outcomes], float)
    correct = np.array([is_correct for _, is_correct in outcomes], float)
    expected, precisions = np.eye(features.shape[1])[0], np.ones(features.shape[1])
    if prior:
        expected[: len(prior)], precisions[:] = prior, WEIGHT_PRIOR_PRECISION
        precisions[OFFSET_INDEX] = OFFSET_PRIOR_PRECISION
    fitted = expected.copy()
    # The inverse of an upper bound of the Hessian, so that no step overshoots.
    step_matrix = np.linalg.inv(features.T @ features / 4 + np.diag(precisions))
    for _ in range(ITERATION_COUNT):
        predicted = 1 / (1 + np.exp(-features @ fitted))
        fitted -= step_matrix @ (features.T @ (predicted - correct) + precisions * (fitted - expected))
    return [round(float(value), 4) for value in fitted]
