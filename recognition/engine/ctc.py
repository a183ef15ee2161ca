"""CTC decoding: converts the reader's per-step probabilities to the most probable texts."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from recognition.engine.alphabet import ALPHABET, BLANK_CLASS
from recognition.engine.geometry import Floats

BEAM_WIDTH = 10
PRUNING_THRESHOLD = 1e-3  # applies to a class's probability, and to a prefix's ratio to the best prefix

Beam = dict[str, list[float]]  # by prefix: its probability with a blank last step, and with a non-blank one
PrefixTest = Callable[[str], bool]


def _list_step_options(row: Floats) -> list[dict[int, float]]:
    """Returns each step's class probabilities above PRUNING_THRESHOLD. Consecutive blank-only steps are merged."""
    options: list[dict[int, float]] = [{} for _ in row]
    steps, classes = np.nonzero(row > PRUNING_THRESHOLD)
    for step, class_index, probability in zip(
        steps.tolist(), classes.tolist(), row[steps, classes].tolist(), strict=True
    ):
        options[step][class_index] = probability
    merged: list[dict[int, float]] = []
    # The final blank prevents a row's last character from merging with an equal first character of the next row.
    for option in [*options, {BLANK_CLASS: 1.0}]:
        if merged and option.keys() == merged[-1].keys() == {BLANK_CLASS}:
            merged[-1][BLANK_CLASS] *= option[BLANK_CLASS]
        else:
            merged.append(option)
    return merged


def _advance_beam(beam: Beam, options: dict[int, float], is_valid_prefix: PrefixTest | None) -> Beam:
    next_beam: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    best_probability = 0 if is_valid_prefix else max(map(sum, beam.values()))  # the best prefix may have no valid end
    min_probability = best_probability * max(options.values()) * PRUNING_THRESHOLD
    for text, (blank_probability, non_blank_probability) in beam.items():
        for class_index, probability in options.items():
            if (joint_probability := (blank_probability + non_blank_probability) * probability) < min_probability:
                continue
            if class_index == BLANK_CLASS:
                next_beam[text][0] += joint_probability
            elif text.endswith(character := ALPHABET[class_index - 1]):
                next_beam[text][1] += non_blank_probability * probability
                next_beam[text + character][1] += blank_probability * probability
            else:
                next_beam[text + character][1] += joint_probability
    texts = [*filter(is_valid_prefix, next_beam)] if is_valid_prefix else [*next_beam]
    if len(texts) > BEAM_WIDTH:
        texts.sort(key=lambda text: -sum(next_beam[text]))
    return {text: next_beam[text] for text in texts[:BEAM_WIDTH]}


def decode_ctc(rows: Floats, is_valid_prefix: PrefixTest | None = None) -> dict[str, float]:
    """Runs a prefix beam search over `rows` (rows, steps, classes). A text's probability sums its alignments.

    With `is_valid_prefix`, only the prefixes that it accepts are extended, and the result may be empty.
    """
    beam = {"": [1.0, 0.0]}
    for row in rows:
        for options in _list_step_options(row):
            beam = _advance_beam(beam, options, is_valid_prefix)
    return {text: blank_probability for text, (blank_probability, _) in beam.items() if blank_probability}
