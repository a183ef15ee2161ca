"""CTC decoding, and reranking by format."""

from collections import Counter
from itertools import groupby, product
from random import Random

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from recognition.engine.alphabet import ALPHABET
from recognition.engine.confidence import compute_confidence, extract_features, rank_texts
from recognition.engine.ctc import decode_ctc
from recognition.engine.regions import ANY_REGION, DEFAULT_REGIONS, build_prefix_test, describe_plate, is_expected
from recognition.synthesis import plate_numbers


@given(st.integers(0, 2**32))
def test_beam_search_matches_exhaustive_search(seed):
    rows = np.random.default_rng(seed).dirichlet([1, 1], (2, 4)).astype(np.float32).clip(0.002)
    expected = Counter()
    for top, bottom in product(product(range(2), repeat=4), repeat=2):
        text = "".join(
            ALPHABET[class_index - 1] for row in (top, bottom) for class_index, _ in groupby(row) if class_index
        )
        expected[text] += rows[0, range(4), top].prod() * rows[1, range(4), bottom].prod()
    actual = decode_ctc(rows)
    assert {text: actual.get(text, 0) for text in expected} == pytest.approx(expected, abs=0.005)  # the pruning error


def test_format_weight_reranks_ambiguous_texts():
    assert rank_texts({"BPIA1234": 0.6, "BP1A1234": 0.4})[0].text == "BP1A1234"


def test_format_weight_does_not_override_confident_text():
    assert rank_texts({"8P1A1234": 0.99, "BP1A1234": 0.01})[0].text == "8P1A1234"


@pytest.mark.parametrize(
    ("regions", "expected"), [(("vn",), "51B12345"), (DEFAULT_REGIONS, "51812345"), (ANY_REGION, "51812345")]
)
def test_expected_region_is_preferred(regions, expected):
    assert rank_texts({"51812345": 0.7, "51B12345": 0.3}, regions)[0].text == expected


def test_short_serial_is_not_preferred_over_complete_text():
    assert rank_texts({"51B1234I": 0.6, "51B1234": 0.4}, ("vn",))[0].text == "51B1234I"


def test_regional_preference_does_not_raise_confidence_of_platt_calibration():
    texts = {"51812345": 0.3, "51B12345": 0.7}
    [features, _] = extract_features(rank_texts(texts, ("vn",)), rank_texts(texts), [texts], 0)
    assert features.regional_gain > 2
    assert compute_confidence(features, [1, 0]) == pytest.approx(0.7)


def test_disagreement_comes_from_least_supporting_pass():
    mean = {"AO123": 0.4, "A0123": 0.4, "AD123": 0.2}
    passes = [{"AO123": 0.5, "A0123": 0.5}, {"AO123": 0.3, "A0123": 0.3, "AD123": 0.4}]
    [features, _] = extract_features(rank_texts(mean), rank_texts(mean), passes, 0)
    assert features.disagreement == pytest.approx(np.log(0.8 / 0.2) - np.log(0.6 / 0.4))


@given(st.integers(0, 2**32))
def test_every_prefix_of_expected_plate_is_valid(seed):
    rng = Random(seed)
    printed = rng.choice(
        [plate_numbers.generate_bhutanese_number(rng), plate_numbers.generate_indian_number(rng, False)]
    )
    text, is_valid_prefix = plate_numbers.remove_separators(printed), build_prefix_test(DEFAULT_REGIONS)
    assume(is_expected(text, DEFAULT_REGIONS))
    assert all(is_valid_prefix(text[:length]) for length in range(len(text) + 1))
    assert not is_valid_prefix("X" + text)


def test_constrained_search_finds_text_that_free_search_prunes():
    rows = np.zeros((1, 16, len(ALPHABET) + 1), np.float32)
    rows[0, 1::2, 0] = 1
    for step, (likely, correct) in enumerate(zip("8RI4I2B4", "BP1A1234", strict=True)):
        rows[0, 2 * step, ALPHABET.index(likely) + 1] += 0.9
        rows[0, 2 * step, ALPHABET.index(correct) + 1] += 0.1
    assert "BP1A1234" not in decode_ctc(rows)
    assert decode_ctc(rows, build_prefix_test(("bt",)))["BP1A1234"] == pytest.approx(0.1**6)
    assert decode_ctc(rows, lambda text: not text) == {}


def test_o_and_zero_probabilities_are_merged():
    assert rank_texts({"AO123": 0.3, "A0123": 0.35, "AD123": 0.35})[0] == ("A0123", pytest.approx(0.65))


@pytest.mark.parametrize(
    ("text", "display", "ownership", "region"),
    [
        ("BP1A1234", "BP-1-A1234", "Private", "Thimphu"),
        ("BG21234", "BG-2-1234", "Government", "Phuentsholing"),
        ("BT5B0001", "BT-5-B0001", "Taxi", "Monggar"),
        ("BP7A1234", "BP-7-A1234", "Private", ""),
        ("RBP1234", "RBP-1234", "Police", ""),
        ("RBG123", "RBG-123", "Royal Body Guard", ""),
        ("RBA11234", "RBA-11234", "Army", ""),
        ("12CD34", "12-CD-34", "Diplomatic", ""),
        ("199CC0123", "199 CC 0123", "Consular", ""),
        ("23UN7", "23 UN 7", "Diplomatic", ""),
        ("24B123456Z", "24B 123456Z", "Army", ""),
        ("T1223KL0123AB", "T1223 KL 0123 AB", "Temporary", "Kerala"),
        ("GJ1AB1234", "GJ 1 AB 1234", "", "Gujarat"),
        ("KA01EK171", "KA 01 EK 171", "", "Karnataka"),
        ("51K12345", "51K-123.45", "", "Ho Chi Minh City"),
        ("29B112345", "29-B1 123.45", "", "Hanoi"),
        ("43AB12345", "43-AB 123.45", "", "Da Nang"),
        ("WB74AB1234", "WB 74 AB 1234", "", "West Bengal"),
        ("DL8CAF5030", "DL 8 CAF 5030", "", "Delhi"),
        ("22BH1234AA", "22 BH 1234 AA", "", ""),
        ("6ABC123", "6ABC123", "", ""),
    ],
)
def test_describe_plate_returns_display_ownership_and_region(text, display, ownership, region):
    description = describe_plate(text)
    assert (description.display, description.ownership, description.region) == (display, ownership, region)
