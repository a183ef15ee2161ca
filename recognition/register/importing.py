"""Imports the register atomically, after validating every row."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from recognition.models import Registration
from recognition.register import dates, row_parsing, spreadsheets
from recognition.register.import_plan import DETAIL_FIELDS, ImportPlan, RegisterComparison, VehicleChange
from recognition.register.row_kinds import RowKind
from recognition.register.row_parsing import DATE_FIELDS
from recognition.register.spreadsheets import Table, TableRow

BATCH_SIZE = 1000


def _infer_date_order(*tables: Table) -> dates.DateOrder | None:
    rows = (row for table in tables for row in table.rows if row.kind == RowKind.VEHICLE)
    return dates.infer_date_order(row.cells.get(name, "") for row in rows for name in DATE_FIELDS)


def _describe_omitted_row(row: TableRow) -> str | None:
    """Returns why `row` is left out, or None if it is a vehicle."""
    if row.kind in {RowKind.VEHICLE, RowKind.POSSIBLE_TOTAL}:
        return None
    if row.kind == RowKind.HIDDEN:
        message = _("“%s” is in a hidden row, and is left out. If it is in the register, it stays there.")
    elif row.kind == RowKind.STRUCK:
        message = _("“%s” is in a struck-through row, and is left out. If it is in the register, it stays there.")
    else:
        message = _("“%s” is taken as a heading or a footer, and is left out.")
    return message % (row.cells["text"] or row.first_cell)


def _parse_table(plan: ImportPlan, table: Table, order: dates.DateOrder | None) -> Iterator[VehicleChange]:
    """Yields the valid rows, and adds the messages about all rows to `plan`."""
    parse_date = cache(partial(dates.parse_date, order=order))
    last_row = next((row for row in reversed(table.rows) if not _describe_omitted_row(row)), None)
    for row in table.rows:
        location = f"{table.name}, {row.number}" if table.name else str(row.number)
        if row is last_row and row.kind == RowKind.POSSIBLE_TOTAL:
            row = row._replace(kind=RowKind.HEADING)
        if reason := _describe_omitted_row(row):
            plan.warnings.append((location, reason))
            continue
        try:
            vehicle = row_parsing.parse_registration(row, parse_date)
        except ValidationError as error:
            plan.errors.append((location, " ".join(error.messages)))
            if isinstance(error, dates.AmbiguousDateError):
                plan.date_order_choices |= error.orders
            continue
        plan.warnings += [(location, warning) for warning in row_parsing.iter_row_warnings(row, vehicle)]
        if warning := row_parsing.describe_unknown_format(row, vehicle):
            plan.unknown_formats.append((location, warning))
        yield VehicleChange(location, vehicle)


def build_import_plan(
    content: bytes, order: dates.DateOrder | None = None, decide: Callable[[str], str | None] = lambda _: None
) -> ImportPlan:
    """Computes the changes and row errors without saving. Raises ValidationError if `content` has no register.

    `decide` returns the CategoryDecision value for a conflict's identifier, or None if there is no decision yet.
    """
    tables, ignored_sheets = spreadsheets.read_tables(content)
    plan, file_rows = ImportPlan(ignored_sheets=ignored_sheets), []
    order = order or _infer_date_order(*tables)
    for table in tables:
        used_indices = table.columns.values()
        plan.ignored_columns += [name for index, name in enumerate(table.header) if name and index not in used_indices]
        # Sheets that disagree about the order may each be consistent.
        file_rows += [(table, row) for row in _parse_table(plan, table, order or _infer_date_order(table))]
        table.rows.clear()  # frees their memory
    if not file_rows and not plan.errors and not plan.warnings:
        raise ValidationError(_("The file has a header but no vehicles."))
    comparison = RegisterComparison(plan, file_rows, decide)
    for table, row in file_rows:
        try:
            comparison.add_row(table, row)
        except ValidationError as error:
            plan.errors.append((row.location, " ".join(error.messages)))
    return plan


@transaction.atomic
def apply_import_plan(plan: ImportPlan) -> None:
    """Saves the plan's changes. Raises ValidationError if it has errors or undecided conflicts."""
    if not plan.is_applicable:
        raise ValidationError(_("Nothing was imported, because some rows have errors."))
    for _location, vehicle, previous in plan.updates:
        if previous.category_key != vehicle.category_key:
            Registration.objects.filter(pk=previous.pk).update(
                category=vehicle.category, category_key=vehicle.category_key
            )
    Registration.objects.bulk_create(
        [change.vehicle for change in chain(plan.updates, plan.additions)],
        batch_size=BATCH_SIZE,
        update_conflicts=True,
        unique_fields=["key", "category_key"],
        update_fields=[*DETAIL_FIELDS, "group_key"],
    )
