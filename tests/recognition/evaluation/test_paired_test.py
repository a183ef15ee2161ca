import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import bdtr

from recognition.evaluation.paired_test import PairedResult, compute_p_value
from recognition.training.comparison import Comparison


@given(st.integers(1, 300), st.integers(0, 300))
def test_p_value_is_the_binomial_tail(gain_count, loss_count):
    assert compute_p_value(gain_count, loss_count) == pytest.approx(bdtr(loss_count, gain_count + loss_count, 0.5))


def test_photos_of_one_plate_count_once():
    outcomes = [("A", False, True)] * 5 + [
        ("B", True, False),
        ("B", False, True),
        ("C", True, False),
        ("D", True, True),
    ]
    assert PairedResult.from_outcomes(outcomes) == (4, 1, 1, 2)


@pytest.mark.parametrize(
    ("counts", "has_indirect_gain", "wrong_counts", "expected_finding", "expected_missing_count"),
    [
        ((26, 1, 0, 4), True, (0, 0), "unproven", 105),  # 23 against 22 of 26
        ((26, 4, 0, 4), True, (1, 0), "unproven", 8),
        ((26, 5, 0, 5), False, (1, 1), "better", 0),
        ((26, 5, 0, 5), True, (0, 1), "accepts_more_wrong", 0),
        ((200, 12, 4, 20), False, (0, 0), "better", 0),
        ((26, 0, 0, 1), True, (0, 0), "unproven", 70),
        ((26, 0, 0, 1), False, (0, 0), "not_better", 70),
        ((26, 0, 1, 1), True, (0, 1), "not_better", 98),
    ],
)
def test_activation_rule(counts, has_indirect_gain, wrong_counts, expected_finding, expected_missing_count):
    comparison, paired = Comparison(), PairedResult(*counts)
    comparison.require_proven_gain(paired, has_indirect_gain)
    comparison.check_wrongly_accepted(*wrong_counts)
    assert (comparison.finding, paired.estimate_missing_count()) == (expected_finding, expected_missing_count)
