"""Parsing, normalisation and comparison of plate text."""

import re
import unicodedata
from itertools import chain

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from rapidfuzz.distance import Levenshtein

from recognition.engine.alphabet import merge_o_and_zero as compute_plate_key
from recognition.engine.regions import describe_plate

__all__ = [
    "MAX_MISSING_CHARACTERS",
    "compute_plate_key",
    "fold_confusable_characters",
    "is_partial_read",
    "is_within_one_edit",
    "normalise_plate_text",
    "parse_plate_cell",
    "parse_plate_text",
]

MAX_PLATE_LENGTH = 13  # an Indian temporary plate, such as T1223KL0123AB
MAX_MISSING_CHARACTERS = 2  # in a partial read; with more, it matches too many plates
MAX_LETTER_GROUP_LENGTH = 3  # between spaces; a longer group is a word
_MIXED_PLATE_PATTERN = re.compile(r"(?=.*\d)(?=.*[A-Z]).{4,}")
_CONFUSABLE_CHARACTERS = str.maketrans("ODQILBSZG", "000118526")
_SEPARATOR_PATTERN = re.compile(r"[\s./_\u00b7\u200b\ufeff\u2010-\u2015\u2212-]")


def normalise_plate_text(raw_text: str) -> str:
    """Returns `raw_text` in upper case, without separators, and with all Unicode digits as ASCII."""
    text = _SEPARATOR_PATTERN.sub("", unicodedata.normalize("NFKC", raw_text)).upper()
    return "".join(str(unicodedata.decimal(character, character)) for character in text)


def parse_plate_text(raw_text: str) -> str:
    """Returns the normalised text. Raises ValidationError unless it has 1 to MAX_PLATE_LENGTH alphanumerics."""
    text = normalise_plate_text(raw_text)
    if not re.fullmatch(f"[0-9A-Z]{{1,{MAX_PLATE_LENGTH}}}", text):
        raise ValidationError(
            _("“%(text)s” is not a plate: use up to %(max_length)s letters and digits."),
            params={"text": raw_text[:40], "max_length": MAX_PLATE_LENGTH},
        )
    return text


def fold_confusable_characters(text: str) -> str:
    """Maps visually similar characters to one digit, such as B to 8."""
    return text.translate(_CONFUSABLE_CHARACTERS)


def is_within_one_edit(key: str, other: str) -> bool:
    """Whether both keys are non-empty and their Levenshtein distance is at most 1."""
    return bool(key and other) and Levenshtein.distance(key, other, score_cutoff=1) <= 1


def is_partial_read(key: str, whole_key: str) -> bool:
    """Whether `key` is `whole_key` with 1 to MAX_MISSING_CHARACTERS characters missing from one end."""
    is_shorter = 0 < len(whole_key) - len(key) <= MAX_MISSING_CHARACTERS
    return bool(key) and is_shorter and (whole_key.startswith(key) or whole_key.endswith(key))


def _is_known_format(raw_text: str) -> bool:
    description = describe_plate(normalise_plate_text(raw_text))
    return bool(description.country) and not description.has_short_serial


def _has_extra_words(words: list[str]) -> bool:
    """Whether `words`, which together are in no known format, are more than one plate."""
    halves = [("".join(words[:index]), "".join(words[index:])) for index in range(1, len(words))]
    return (
        any(word.isalpha() and len(word) > MAX_LETTER_GROUP_LENGTH for word in words)
        or any(map(_is_known_format, chain.from_iterable(halves)))
        or any(all(_MIXED_PLATE_PATTERN.fullmatch(normalise_plate_text(half)) for half in pair) for pair in halves)
    )


def parse_plate_cell(cell: str) -> str:
    """Like `parse_plate_text`, but also rejects headings, totals, names, remarks and cells with two plates."""
    text = parse_plate_text(re.sub(r"^(\d+)\.00?$", r"\1", cell.strip()))  # a spreadsheet's number format
    if not re.search(r"\d", text) or re.match(r"(SUB|GRAND)?TOTAL|PAGE\d", text):
        raise ValidationError(_("“%s” does not look like one plate.") % cell[:40])
    words = cell.split()
    has_remark = re.search(r"[A-Z].*\s[a-z]{3,}$", cell.strip())
    is_ambiguous = len(words) > 1 or "/" in cell
    if has_remark or (is_ambiguous and not describe_plate(text).country and ("/" in cell or _has_extra_words(words))):
        raise ValidationError(_("“%s” does not look like one plate. If it is, write it without spaces.") % cell[:40])
    return text
