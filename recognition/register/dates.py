"""Parses the date formats found in spreadsheets."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from enum import StrEnum

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

_TIME_SUFFIX_PATTERN = re.compile(r"[T,\s]+\d{1,2}:\d\d.*$")
_NUMERIC_DATE_PATTERN = re.compile(r"(\d{1,2}) (\d{1,2}) (\d\d|\d{4})")
_UNAMBIGUOUS_FORMATS = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d %B %y", "%Y %b %d"]
_EXCEL_EPOCH = date(1899, 12, 30)
_FORMATTED_DATE_PATTERN = re.compile(r"\d{1,4}[-/. ]+(\d{1,2}|[A-Za-z]{3,9})[-/., ]+\d{1,4}([T ]\d\d?:.*)?")
PLAUSIBLE_YEAR_OFFSETS = range(-10, 21)  # of a pass's dates, from the current year


class DateOrder(StrEnum):
    DAY_FIRST = "%d %m %y"
    MONTH_FIRST = "%m %d %y"
    YEAR_FIRST = "%y %m %d"


class AmbiguousDateError(ValidationError):
    def __init__(self, cell: str, orders: set[DateOrder]) -> None:
        super().__init__(_("“%s” can be read as more than one date. Choose the order of its parts.") % cell[:40])
        self.orders = orders


def _normalise_date_text(cell: str) -> str:
    text = re.sub(
        r"(?<=\d)(st|nd|rd|th)\b|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", _TIME_SUFFIX_PATTERN.sub("", cell).lower()
    )
    return " ".join(re.findall(r"\d+|[^\W\d]+", text)).replace("sept ", "sep ")


def _try_parse(text: str, date_format: str) -> date | None:
    try:
        return datetime.strptime(text, date_format).date()
    except ValueError:
        return None


def _is_plausible(day: date | None) -> bool:
    return day is not None and day.year - date.today().year in PLAUSIBLE_YEAR_OFFSETS


def _find_candidates(cell: str, order: DateOrder | None = None) -> dict[DateOrder, date] | None:
    """Returns the dates that `cell` may mean, by order, or None unless it is three numbers without a leading year."""
    if not (numbers := _NUMERIC_DATE_PATTERN.fullmatch(text := _normalise_date_text(cell))):
        return None
    orders = [order] if order else list(DateOrder)
    year_directive = "%y" if len(numbers[3]) == 2 else "%Y"
    if order == DateOrder.YEAR_FIRST and year_directive == "%Y":
        orders = list(DateOrder)
    days = {choice: day for choice in orders if (day := _try_parse(text, choice.replace("%y", year_directive)))}
    if not order and (year_first_day := days.pop(DateOrder.YEAR_FIRST, None)):
        # With slashes or dots, a short year comes last by convention, unless that gives an implausible date.
        is_conventional = "-" not in cell and any(map(_is_plausible, days.values()))
        if _is_plausible(year_first_day) and not is_conventional:
            days[DateOrder.YEAR_FIRST] = year_first_day
    return days


def infer_date_order(cells: Iterable[str]) -> DateOrder | None:
    """Returns the only order in which all numeric dates among `cells` are valid, or None."""
    orders = set(DateOrder).intersection(*filter(None, map(_find_candidates, set(cells))))
    return orders.pop() if len(orders) == 1 else None


def _find_other_year(cell: str, day: date) -> int | None:
    """Returns the later year that `cell` may mean, if its two-digit year makes `day` implausibly old."""
    if day.year < 2000:
        return day.year + 100
    year_first_day = (_find_candidates(cell) or {}).get(DateOrder.YEAR_FIRST)
    if year_first_day and "-" in cell and day < year_first_day and not _is_plausible(day):
        return year_first_day.year
    return None


def is_formatted_date(cell: str) -> bool:
    """Whether `cell` is a date with separators, in any order. A plain number does not count."""
    if not _FORMATTED_DATE_PATTERN.fullmatch(cell):
        return False
    text = _normalise_date_text(cell)
    return bool(_find_candidates(cell)) or any(_try_parse(text, date_format) for date_format in _UNAMBIGUOUS_FORMATS)


def parse_date(cell: str, order: DateOrder | None) -> date | None:
    """Returns the date in `cell`, or None for an empty or "n/a" cell.

    Raises AmbiguousDateError if the date depends on `order` and that is None, and ValidationError if it is invalid.
    """
    if cell.lower().strip("-\u2013\u2014") in {"", "na", "n/a", "n.a.", "nil", "none", "null"}:
        return None
    if serial := re.fullmatch(r"([2-7]\d{4})([.,]\d+)?", cell):  # an Excel serial date
        return _EXCEL_EPOCH + timedelta(days=int(serial[1]))
    text = _normalise_date_text(cell)
    if (candidates := _find_candidates(cell, order)) is None:
        formats = ["%Y%m%d"] if re.fullmatch(r"\d{8}", text) else _UNAMBIGUOUS_FORMATS
        day = next(filter(None, (_try_parse(text, date_format) for date_format in formats)), None)
    elif len(set(candidates.values())) > 1:
        raise AmbiguousDateError(cell, set(candidates))
    else:
        day = next(iter(candidates.values()), None)
    if not day or day.year < 1900:
        raise ValidationError(_("“%s” is not a date. Write it like 2027-01-31.") % cell[:40])
    if str(day.year) not in text and (other_year := _find_other_year(cell, day)):
        message = _("“%(cell)s” could be in %(earlier)s or %(later)s. Write the year in full.")
        raise ValidationError(message % {"cell": cell[:40], "earlier": day.year, "later": other_year})
    return day
