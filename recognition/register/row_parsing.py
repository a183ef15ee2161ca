"""Converts a table's row to an unsaved Registration."""

import re
from collections.abc import Callable, Iterator
from datetime import date

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from recognition.engine.regions import describe_plate
from recognition.models import Registration
from recognition.plate_text import parse_plate_cell
from recognition.register import dates
from recognition.register.sheet_rows import MAX_CELL_LENGTH, UNCALCULATED_FORMULA
from recognition.register.spreadsheets import TableRow

DATE_FIELDS = ("valid_from", "valid_until")
MIN_PLAUSIBLE_EXPIRY = date(2000, 1, 1)  # Excel stores a typed 31/12/99 as 1999
_EXCEL_ERROR_PATTERN = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!|#{2,})")


def _check_cell(name: str, cell: str) -> None:
    if len(cell) > MAX_CELL_LENGTH:
        raise ValidationError(_("A cell is longer than %s characters. Is a closing quote missing?") % MAX_CELL_LENGTH)
    if cell == UNCALCULATED_FORMULA:
        message = _("“%s” is a formula with no saved result. Open the file in a spreadsheet and save it again.")
        raise ValidationError(message % get_field_label(name))
    if _EXCEL_ERROR_PATTERN.fullmatch(cell):
        raise ValidationError(_("“%s” is a spreadsheet's error, not a value.") % cell)
    if name not in DATE_FIELDS and dates.is_formatted_date(cell):
        message = _("“%(field)s” holds the date %(cell)s. Is a cell missing from the row?")
        raise ValidationError(message % {"field": get_field_label(name), "cell": cell})


def get_field_label(name: str) -> str:
    return str(getattr(Registration, name).field.verbose_name).capitalize()


def parse_registration(row: TableRow, parse_date: Callable[[str], date | None]) -> Registration:
    """Raises ValidationError if a cell is invalid."""
    if row.extra_cell_count > 0:
        raise ValidationError(_("The row has more cells than the header. Put quotes around text that holds a comma."))
    if not row.cells["text"]:
        raise ValidationError(_("The plate is missing."))
    for name, cell in row.cells.items():
        _check_cell(name, cell)
    parsed_dates = {name: parse_date(row.cells[name]) for name in DATE_FIELDS if name in row.cells}
    vehicle = Registration(**{**row.cells, **parsed_dates, "text": parse_plate_cell(row.cells["text"])})
    vehicle.clean()
    return vehicle


def iter_row_warnings(row: TableRow, vehicle: Registration) -> Iterator[str]:
    """Yields the reasons why a valid row may not mean what `vehicle` holds."""
    if row.extra_cell_count < 0:
        yield _("The row has fewer cells than the header. The last ones are taken as empty.")
    if vehicle.valid_until and vehicle.valid_until < MIN_PLAUSIBLE_EXPIRY:
        yield _("The pass ended in %s. If that is wrong, write the year in full.") % vehicle.valid_until.year


def describe_unknown_format(row: TableRow, vehicle: Registration) -> str | None:
    if describe_plate(vehicle.text).country:
        return None
    message = _("“%(cell)s” is in no known plate format. It is stored as %(text)s.")
    return message % {"cell": row.cells["text"], "text": vehicle.text}
