"""The logistic regression from a read's features to its confidence."""

import numpy as np
import pytest

from recognition.engine.confidence import calibrate_probability, compute_confidence, compute_logit
from recognition.evaluation.calibration import fit_calibration


def fit_platt_scaling(outcomes, prior=None):
    return fit_calibration([((compute_logit(confidence), 1), is_correct) for confidence, is_correct in outcomes], prior)


def test_calibration_corrects_overconfidence():
    weights = fit_platt_scaling([(0.99, index % 4 > 0) for index in range(400)])
    assert calibrate_probability(0.99, *weights) == pytest.approx(0.75, abs=0.01)


def test_calibration_prior_is_robust_to_one_incorrect_label():
    outcomes = [(0.9999, True)] * 45 + [(0.9, True)] * 8 + [(0.3, True), (0.3, False)] * 4 + [(0.9999, False)]
    assert fit_platt_scaling(outcomes)[0] < 0.7
    assert fit_platt_scaling(outcomes, [1.1, 1.0])[0] > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_calibration_recovers_weights_of_all_features(seed):
    rng = np.random.default_rng(seed)
    weights, features = rng.uniform(-1, 1, 4), rng.normal(0, 1.5, (3000, 4))
    features[:, 1] = 1
    outcomes = [(row, rng.random() < compute_confidence(row, weights)) for row in features]
    assert fit_calibration(outcomes) == pytest.approx(weights, abs=0.15)


def test_calibration_without_outcomes_keeps_prior():
    assert fit_calibration([], [0.9, 0.2, 0.5]) == [0.9, 0.2, 0.5]
