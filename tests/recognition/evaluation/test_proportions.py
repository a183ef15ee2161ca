import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from recognition.evaluation.proportions import Accuracy


@pytest.mark.parametrize(
    ("correct_count", "total_count", "expected"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718)), (20, 20, (0.8389, 1))],
)
def test_confidence_interval_is_wilson_score_interval(correct_count, total_count, expected):
    assert Accuracy(correct_count, total_count).confidence_interval == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 5000), st.integers(1, 5000))
def test_confidence_interval_matches_scipy(first_count, second_count):
    counts = sorted([first_count, second_count])
    expected = binomtest(*counts).proportion_ci(0.95, method="wilson")
    assert Accuracy(*counts).confidence_interval == pytest.approx(tuple(expected), abs=1e-9)
