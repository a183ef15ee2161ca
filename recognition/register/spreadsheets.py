"""Reads the register's tables from a CSV or Excel file."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from io import StringIO
from itertools import chain, islice
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from recognition.register.bounded_xml import MAX_RECORD_BYTES
from recognition.register.row_kinds import RowKind, classify_row
from recognition.register.sheet_rows import MAX_COLUMNS, SheetRow, build_row_width_error, format_cell

MAX_FILE_BYTES = 20 * 1024 * 1024
MAX_SHEET_ROWS, MAX_WORKBOOK_ROWS = 200_000, 500_000  # in one sheet, and in a workbook
MAX_ROW_CELLS = 16_384  # Excel's column limit; it pads some CSV files to this width
MAX_TITLE_ROWS = 30

_NUMBER_SUFFIX_PATTERN = "(no|nos|num|number)"
_HEADER_PATTERNS = {
    "text": f"(number|licen[cs]e|vehicle)?plate{_NUMBER_SUFFIX_PATTERN}?"
    f"|(vehicle)?(registration|regn?|regd){_NUMBER_SUFFIX_PATTERN}?|(vehicle|veh|car){_NUMBER_SUFFIX_PATTERN}",
    "owner": "(vehicle|registered)?owners?(name)?|(full)?name|nameof(the)?owner",
    "category": "(vehicle)?(category|type|class)|typeofvehicle",
    "group": "group|department|dept",
    "valid_from": "(pass|permit)?(valid|validity)?(from|start)(date)?|issued?(date|on)?|dateofissue",
    "valid_until": "(pass|permit)?(valid|validity)?(until|till|to|upto|end)(date)?"
    "|(pass|permit)?(expiry|expires|expiration)(date|on)?|dateofexpiry",
}
# Headings of the owner in a table that has no column from _HEADER_PATTERNS["owner"].
_PERSON_PATTERN = "(nameof(the)?)?(employee|emp|staff|driver|resident|officer|(pass|permit)?holder)s?(name)?"


class TableRow(NamedTuple):
    number: int  # 1-based
    kind: RowKind
    cells: dict[str, str]  # by Registration field
    first_cell: str  # the first that is not empty, in any column
    extra_cell_count: int  # beyond the header; negative if a CSV row ends before a column in use


@dataclass(frozen=True)
class Table:
    name: str  # the sheet's; empty for CSV
    header: list[str]
    columns: dict[str, int]  # column index by Registration field
    rows: list[TableRow]


def _match_header_fields(cells: list[str]) -> list[str | None]:
    """Returns the Registration field that each of `cells` names, or None."""
    names = [re.sub(r"\(.*?\)|[^a-z]", "", cell[:100].lower()) for cell in cells[:MAX_COLUMNS]]
    fields = [
        next((field for field, pattern in _HEADER_PATTERNS.items() if re.fullmatch(pattern, name)), None)
        for name in names
    ]
    person_indices = [
        index for index, name in enumerate(names) if "name" in name and re.fullmatch(_PERSON_PATTERN, name)
    ]
    if person_indices and "owner" not in fields:
        fields[person_indices[0]] = "owner"
    return fields


def _find_header(rows: list[SheetRow]) -> tuple[int, int]:
    """Returns (recognised column count, row index) of the best header row. A title row may also mention a plate."""
    candidates = [
        (len(set(fields) - {None}), -index)
        for index, fields in enumerate(_match_header_fields(row.cells) for row in rows)
        if "text" in fields
    ]
    count, index = max(candidates, default=(0, 0))
    return count, -index


def _select_cells(row: SheetRow, kind: RowKind, table: Table) -> TableRow:
    cells = {name: row.cells[index] if index < len(row.cells) else "" for name, index in table.columns.items()}
    extra_cell_count = 0
    if not table.name:  # only CSV cells have no address, so that a missing one shifts the rest
        missing_count = max(0, max(table.columns.values()) + 1 - len(row.cells))
        extra_cell_count = sum(map(bool, row.cells[len(table.header) :])) - missing_count
    return TableRow(row.number, kind, cells, next(filter(None, row.cells)), extra_cell_count)


def _parse_table(name: str, rows: Iterator[SheetRow]) -> Table | None:
    leading_rows = list(islice(rows, MAX_TITLE_ROWS))
    count, start = _find_header(leading_rows)
    if not count:
        return None
    header, columns = leading_rows[start].cells, dict[str, int]()
    for index, field in enumerate(_match_header_fields(header)):
        if field and columns.setdefault(field, index) != index:
            message = _("The columns “%(a)s” and “%(b)s” mean the same. Rename or remove one.")
            raise ValidationError(message % {"a": header[columns[field]], "b": header[index]})
    table, max_number = Table(name, header, columns, []), leading_rows[start].number + MAX_SHEET_ROWS
    for row_count, row in enumerate(chain(leading_rows[start + 1 :], rows), 1):
        if row.number > max_number or row_count > MAX_SHEET_ROWS:
            raise ValidationError(_("The file has more than %s rows. Split it.") % f"{MAX_SHEET_ROWS:,}")
        if row.cells != header and (kind := classify_row(row, columns)) != RowKind.EMPTY:
            table.rows.append(_select_cells(row, kind, table))
    return table


def _read_excel_tables(content: bytes) -> dict[str, Table | None]:
    from recognition.register import workbooks  # deferred: openpyxl would delay the start of the server

    tables_by_sheet: dict[str, Table | None] = {}
    with workbooks.open_workbook(content) as sheets:
        for name, rows in sheets.items():
            tables_by_sheet[name] = _parse_table(name, rows)
            if sum(len(table.rows) for table in tables_by_sheet.values() if table) > MAX_WORKBOOK_ROWS:
                raise ValidationError(_("The workbook has over %s rows. Split it.") % f"{MAX_WORKBOOK_ROWS:,}")
    return tables_by_sheet


def _read_csv_table(content: bytes) -> Table | None:
    from bs4 import UnicodeDammit  # deferred, like openpyxl

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup  # a BOM takes precedence
    if not text or "\0" in text:
        raise ValidationError(_("The file is empty, or is neither CSV nor .xlsx. Save it as one of those."))

    def iter_lines() -> Iterator[str]:
        for line in StringIO(text, newline=None):
            if len(line) > MAX_RECORD_BYTES:
                raise build_row_width_error()
            yield line

    def iter_rows(separator: str, strict: bool = False) -> Iterator[SheetRow]:
        reader = csv.reader(iter_lines(), delimiter=separator, skipinitialspace=True, strict=strict)
        for number, cells in enumerate(reader, 1):
            if len(cells) > MAX_ROW_CELLS:
                raise build_row_width_error()
            yield SheetRow(number, [*map(format_cell, cells)])

    try:
        separator = max(
            ",;\t|", key=lambda separator: _find_header(list(islice(iter_rows(separator), MAX_TITLE_ROWS)))[0]
        )
        return _parse_table("", iter_rows(separator, strict=True))  # strict: an unclosed quote would consume later rows
    except csv.Error as error:
        raise ValidationError(
            _("The file is not valid CSV (%s). Look for a quote that is not closed.") % error
        ) from error


def read_tables(content: bytes) -> tuple[list[Table], list[str]]:
    """Returns the tables, and the names of the visible sheets without a plate column.

    Raises ValidationError if `content` is invalid, exceeds a limit or has no plate column.
    """
    tables_by_sheet = _read_excel_tables(content) if content.startswith(b"PK\3\4") else {"": _read_csv_table(content)}
    if not any(tables_by_sheet.values()):
        raise ValidationError(_("No column of plates was found. Give it the heading “Plate” or “Registration No”."))
    return list(filter(None, tables_by_sheet.values())), [name for name, table in tables_by_sheet.items() if not table]
