"""The rows that the CSV and Excel readers produce."""

from collections.abc import Collection
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

MAX_COLUMNS = 60
MAX_CELL_LENGTH = 200
UNCALCULATED_FORMULA = "#UNCALCULATED!"  # the text of a formula cell that has no cached value


class SheetRow(NamedTuple):
    number: int  # 1-based
    cells: list[str]
    is_hidden: bool = False
    struck_indices: Collection[int] = ()  # of non-empty cells whose font has a strikethrough


def build_row_width_error() -> ValidationError:
    return ValidationError(_("A row has far too many cells. Copy the register's columns to a new file."))


def format_cell(value: object) -> str:
    """Returns `value` as text with single spaces, truncated to one character more than MAX_CELL_LENGTH."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    text = "" if value is None else " ".join(str(value).split(maxsplit=MAX_CELL_LENGTH))[: MAX_CELL_LENGTH + 1]
    return value if isinstance(value, str) and value == text else text  # a shared string stays one object
