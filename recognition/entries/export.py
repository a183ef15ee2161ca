"""Exports entries as CSV and Excel files. Text is never interpreted as a formula or a number."""

import csv
import tempfile
from collections.abc import Iterator
from io import StringIO
from itertools import islice
from typing import IO, Any

from django.utils import timezone
from xlsxwriter import Workbook

from recognition.engine.regions import describe_plate
from recognition.entries.search import iter_entry_values
from recognition.models import Camera
from recognition.models.entry import EntryQuerySet, compute_stay_duration

COLUMN_HEADERS = [
    "Time",
    "Plate",
    "Gate",
    "Direction",
    "State",
    "Ownership",
    "Region",
    "Stay in minutes",
    "Note",
    "Entry",
    "Position",
    "Decision",
    "Vehicle type",
    "Colour",
]
MAX_EXCEL_ROWS = 200_000  # a workbook cannot be streamed; CSV has no limit


def _iter_rows(entries: EntryQuerySet) -> Iterator[list[Any]]:
    cameras, zone = dict(Camera.objects.values_list("pk", "name")), timezone.get_current_timezone()
    fields = "at", "paired_at", "text", "camera", "note", "pk", "direction", "state", "ownership", "region"
    vehicle_fields = "is_foreground", "decision", "vehicle_type", "vehicle_colour"
    for at, paired_at, text, camera, note, pk, *values in iter_entry_values(entries, *fields, *vehicle_fields):
        *labels, is_foreground, decision, vehicle_type, colour = values
        vehicle = "foreground" if is_foreground else "background", decision, vehicle_type, colour
        stay = compute_stay_duration(at, paired_at)
        minutes = None if stay is None else round(stay.total_seconds() / 60)
        local_time = at.astimezone(zone).replace(tzinfo=None, microsecond=0)
        yield [local_time, describe_plate(text).display, cameras.get(camera, ""), *labels, minutes, note, pk, *vehicle]


def _escape_cell(cell: Any) -> Any:
    """Prefixes an apostrophe to text that a spreadsheet would parse as a formula or a number (0123, 12E3)."""
    if not isinstance(cell, str) or not cell:
        return cell
    is_number = cell[0].isdigit() and cell.replace("E", "", 1).isdigit()
    return f"'{cell}" if is_number or cell.lstrip()[:1] in "=+-@" else cell


def iter_csv_chunks(entries: EntryQuerySet) -> Iterator[str]:
    yield "\ufeff" + ",".join(COLUMN_HEADERS) + "\r\n"  # the BOM makes Excel decode it as UTF-8
    rows = _iter_rows(entries)
    while batch := list(islice(rows, 1000)):
        chunk = StringIO()
        csv.writer(chunk).writerows(map(_escape_cell, row) for row in batch)
        yield chunk.getvalue()


def is_within_excel_limit(entries: EntryQuerySet) -> bool:
    return entries.order_by()[: MAX_EXCEL_ROWS + 1].count() <= MAX_EXCEL_ROWS


def write_excel_file(entries: EntryQuerySet) -> IO[bytes]:
    """Returns a temporary file at offset 0. The caller must close it."""
    file = tempfile.TemporaryFile()  # noqa: SIM115  # the response closes it
    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with Workbook(file, options) as workbook:
        sheet = workbook.add_worksheet("Entries")
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell) if cell[2] else 0)
        sheet.set_column(0, len(COLUMN_HEADERS) - 1, 19)
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, COLUMN_HEADERS, workbook.add_format({"bold": True}))
        for row_index, row in enumerate(_iter_rows(entries), 1):
            sheet.write_row(row_index, 0, row)
    file.seek(0)
    return file
