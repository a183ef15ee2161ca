"""What an import would change, and its comparison of a file's rows with the register."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from recognition.models import Registration
from recognition.register import dates, row_parsing
from recognition.register.row_parsing import DATE_FIELDS
from recognition.register.spreadsheets import Table

DETAIL_FIELDS = ("owner", "group", *DATE_FIELDS)

RowMessage = tuple[str, str]  # (location, message)


class CategoryDecision(StrEnum):
    """The meaning of a row whose plate is registered only in categories that the file does not list."""

    REPLACE = "replace"  # the same vehicle, whose category changed
    ADD = "add"  # another vehicle with the same number


class VehicleChange(NamedTuple):
    location: str
    vehicle: Registration
    previous: Any = None  # the stored row's values, or None for a new vehicle

    def iter_changed_fields(self) -> Iterator[tuple[str, Any, Any]]:
        """Yields (label, old value, new value). `previous` must not be None."""
        is_recategorised = self.previous.category_key != self.vehicle.category_key
        for name in ("category", *DETAIL_FIELDS) if is_recategorised else DETAIL_FIELDS:
            if (old_value := getattr(self.previous, name)) != (new_value := getattr(self.vehicle, name)):
                yield row_parsing.get_field_label(name), old_value, new_value


class CategoryConflict(NamedTuple):
    location: str
    vehicle: Registration
    registered_rows: list[Any]
    decision: CategoryDecision | None

    @property
    def identifier(self) -> str:
        return get_conflict_identifier(self.vehicle)


def get_conflict_identifier(vehicle: Registration) -> str:
    return f"{vehicle.key}-{vehicle.category_key}"


@dataclass
class ImportPlan:
    errors: list[RowMessage] = field(default_factory=list)
    warnings: list[RowMessage] = field(default_factory=list)
    unknown_formats: list[RowMessage] = field(default_factory=list)
    category_conflicts: list[CategoryConflict] = field(default_factory=list)
    ignored_columns: list[str] = field(default_factory=list)
    ignored_sheets: list[str] = field(default_factory=list)
    date_order_choices: set[dates.DateOrder] = field(default_factory=set)  # empty unless a date is ambiguous
    additions: list[VehicleChange] = field(default_factory=list)
    updates: list[VehicleChange] = field(default_factory=list)
    unchanged_count: int = 0

    @property
    def new_count(self) -> int:
        return len(self.additions)

    @property
    def updated_count(self) -> int:
        return len(self.updates)

    @property
    def undecided_conflicts(self) -> list[CategoryConflict]:
        return [conflict for conflict in self.category_conflicts if not conflict.decision]

    @property
    def is_applicable(self) -> bool:
        return not self.errors and not self.undecided_conflicts


class RegisterComparison:
    """Matches a file's rows with the stored ones, and adds the differences to `plan`."""

    def __init__(
        self, plan: ImportPlan, file_rows: list[tuple[Table, VehicleChange]], decide: Callable[[str], str | None]
    ) -> None:
        self._plan, self._decide = plan, decide
        self._stored_rows: dict[str, list[Any]] = defaultdict(list)
        fields = "pk", "key", "category", "category_key", *DETAIL_FIELDS
        for stored in Registration.objects.order_by().values_list(*fields, named=True):
            self._stored_rows[stored.key].append(stored)
        self._listed_identities = {(row.vehicle.key, row.vehicle.category_key) for _table, row in file_rows}
        self._accepted_rows: dict[tuple[str, str], VehicleChange] = {}
        self._matched_ids: set[int] = set()

    def _resolve_conflict(self, row: VehicleChange, unlisted_rows: list[Any]) -> Any:
        choice = self._decide(get_conflict_identifier(row.vehicle))
        decision = CategoryDecision(choice) if choice in set(CategoryDecision) else None
        self._plan.category_conflicts.append(CategoryConflict(row.location, row.vehicle, unlisted_rows, decision))
        if decision != CategoryDecision.REPLACE:
            return None
        if len(unlisted_rows) > 1 or unlisted_rows[0].pk in self._matched_ids:
            raise ValidationError(_("Several vehicles have this plate. Change the category by hand in the register."))
        return unlisted_rows[0]

    def _find_stored_row(self, table: Table, row: VehicleChange) -> Any:
        """Returns the stored values of the vehicle that `row` describes, or None if it is new."""
        vehicle, stored_rows = row.vehicle, self._stored_rows.get(row.vehicle.key, [])
        if "category" not in table.columns and stored_rows:
            if len(stored_rows) > 1:
                raise ValidationError(_("The register has this plate in several categories. Add a Category column."))
            vehicle.category, vehicle.category_key = stored_rows[0].category, stored_rows[0].category_key
        if duplicate := self._accepted_rows.get((vehicle.key, vehicle.category_key)):
            return duplicate.previous
        if stored := next((stored for stored in stored_rows if stored.category_key == vehicle.category_key), None):
            return stored
        unlisted_rows = [
            stored for stored in stored_rows if (stored.key, stored.category_key) not in self._listed_identities
        ]
        return self._resolve_conflict(row, unlisted_rows) if unlisted_rows else None

    def add_row(self, table: Table, row: VehicleChange) -> None:
        """Raises ValidationError if the row contradicts another, or matches several stored vehicles."""
        row = row._replace(previous=self._find_stored_row(table, row))
        vehicle = row.vehicle
        if row.previous:
            self._matched_ids.add(row.previous.pk)
            for name in set(DETAIL_FIELDS).difference(table.columns):  # a missing column keeps the stored value
                setattr(vehicle, name, getattr(row.previous, name))
        vehicle.group_key = vehicle.group.casefold()
        first_row = self._accepted_rows.setdefault((vehicle.key, vehicle.category_key), row)
        if first_row is not row:
            if any(getattr(first_row.vehicle, name) != getattr(vehicle, name) for name in DETAIL_FIELDS):
                raise ValidationError(
                    _("Row %s has the same plate and category, with other details.") % first_row.location
                )
        elif not row.previous:
            self._plan.additions.append(row)
        elif any(row.iter_changed_fields()):
            self._plan.updates.append(row)
        else:
            self._plan.unchanged_count += 1
