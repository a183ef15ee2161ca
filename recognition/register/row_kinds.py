"""Distinguishes the vehicles of a register's table from its headings, totals and signature lines."""

import re
from enum import StrEnum

from recognition.engine.regions import describe_plate
from recognition.plate_text import normalise_plate_text
from recognition.register.sheet_rows import UNCALCULATED_FORMULA, SheetRow

_TOTAL_PATTERN = re.compile(r"(grand )?total\b", re.IGNORECASE)
_SIGNATURE_PATTERN = re.compile(
    r"(prepared|compiled|checked|verified|approved|submitted|issued|signed|authori[sz]ed) by\b|signature\b",
    re.IGNORECASE,
)
_SERIAL_NUMBER_PATTERN = re.compile(rf"\d{{1,5}}(\.0*)?|{UNCALCULATED_FORMULA}")
# A word that no plate starts with: four letters or more, or three in title case. It may be numbered or bracketed.
_HEADING_PATTERN = re.compile(r"(\w{1,2}[.)] ?|\W*)([^\W\d]{4,}|[A-Z][a-z]{2})([\s:.,)]|$)")


class RowKind(StrEnum):
    VEHICLE = "vehicle"
    EMPTY = "empty"
    HIDDEN = "hidden"
    STRUCK = "struck"
    HEADING = "heading"
    SIGNATURE = "signature"
    POSSIBLE_TOTAL = "possible_total"  # a total if it is the last row; an owner's name may also start with "Total"


def _has_known_plate(cell: str) -> bool:
    """Whether `cell` ends with a plate in a known format, as "Truck BP-1-A1234" does."""
    words = cell.split()
    return any(describe_plate(normalise_plate_text("".join(words[-count:]))).country for count in range(1, 6))


def classify_row(row: SheetRow, columns: dict[str, int]) -> RowKind:
    """`columns` holds the cell index of each Registration field."""
    filled_cells = {index: cell for index, cell in enumerate(row.cells) if cell}
    if not filled_cells:
        return RowKind.EMPTY
    first_index, first_cell = next(iter(filled_cells.items()))
    plate, is_mapped = filled_cells.get(columns["text"], ""), first_index in columns.values()
    if len(filled_cells) == 1 and not is_mapped and _SERIAL_NUMBER_PATTERN.fullmatch(first_cell):
        return RowKind.EMPTY
    if row.is_hidden:
        return RowKind.HIDDEN
    if any(index in columns.values() for index in row.struck_indices):
        return RowKind.STRUCK
    if _SIGNATURE_PATTERN.match(first_cell) and not _has_known_plate(plate):
        return RowKind.SIGNATURE
    if _TOTAL_PATTERN.match(plate) or (
        not re.search("[A-Za-z]", plate) and any(map(_TOTAL_PATTERN.match, filled_cells.values()))
    ):
        return RowKind.POSSIBLE_TOTAL
    if len(filled_cells) == 1 and (plate or not first_index or not is_mapped):
        is_heading = _HEADING_PATTERN.match(first_cell) and not _has_known_plate(first_cell)
        return RowKind.HEADING if is_heading else RowKind.VEHICLE
    return RowKind.VEHICLE
