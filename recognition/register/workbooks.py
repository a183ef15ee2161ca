"""Reads the rows of an Excel workbook. openpyxl has no size limits, so it is given only bounded parts to parse."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import Element

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import column_index_from_string
from openpyxl.worksheet._reader import DATA_TAG, FORMULA_TAG, ROW_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from recognition.files import zip_archives
from recognition.register.bounded_xml import XmlLimitError, iter_records
from recognition.register.sheet_rows import (
    MAX_COLUMNS,
    UNCALCULATED_FORMULA,
    SheetRow,
    build_row_width_error,
    format_cell,
)

MAX_UNPACKED_BYTES = 200 * 2**20
MAX_PARTS = 10_000
MAX_ROW_TAGS = 2 * 2**20  # as many rows as Excel itself allows a sheet, opened and closed
MAX_MERGES = 400_000
# The shared strings are all kept in memory, at two elements each.
MAX_TEXT_BYTES, MAX_TEXT_NODES = 100 * 2**20, 3_000_000
# So are the other parts, such as the styles, at several times the memory per element.
MAX_OTHER_BYTES, MAX_OTHER_NODES = 20 * 2**20, 1_000_000

MergedRanges = dict[tuple[int, int], int]  # the last row of each range, by its first (row, column)


def _count_xml_nodes(xml: bytes) -> int:
    """Returns an upper bound of the number of elements and attributes, without parsing `xml`."""
    return xml.count(b"<") - xml.count(b"</") + xml.count(b"=")


class _BoundedPackage(zip_archives.BoundedZipFile):
    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        """openpyxl calls this for the parts that it parses whole."""
        if (
            self.getinfo(name).file_size > MAX_OTHER_BYTES
            or _count_xml_nodes(xml := self.read_member(name)) > MAX_OTHER_NODES
        ):
            raise ValidationError(_("The workbook has far too many styles or names. Save the register as CSV."))
        return xml


class _CellParser(WorkSheetParser):
    def parse_cell(self, element: Any) -> Any:
        """Distinguishes a formula without a cached value from an empty cell. An empty string has the type "str"."""
        cell = super().parse_cell(element)
        if cell["value"] is None and element.get("t") != "str" and element.find(FORMULA_TAG) is not None:
            cell["value"] = UNCALCULATED_FORMULA
        return cell


class _Workbook:
    def __init__(self, content: bytes) -> None:
        self._package = _BoundedPackage(BytesIO(content), MAX_PARTS)
        if self._package.uncompressed_size > MAX_UNPACKED_BYTES:
            limit = MAX_UNPACKED_BYTES // 2**20
            raise ValidationError(_("The workbook unpacks to more than %s MB. Split it.") % limit)
        reader: Any = ExcelReader(BytesIO(content), read_only=True, data_only=True, keep_links=False)
        reader.archive = self._package
        reader.read_manifest()
        strings_part = reader.package.find(SHARED_STRINGS)
        self._strings = self._read_strings(strings_part.PartName[1:]) if strings_part else []
        reader.read_workbook()
        self._book, self._merge_count = reader.wb, 0
        apply_stylesheet(self._package, self._book)
        fonts = self._book._fonts
        struck_font_ids = {index for index, font in enumerate(fonts) if font.strike}
        self._struck_style_ids = {
            index for index, style in enumerate(self._book._cell_styles) if style.fontId in struck_font_ids
        }
        self.sheet_names_by_part: dict[str, str] = {
            relation.target: sheet.name
            for sheet, relation in reader.parser.find_sheets()
            if sheet.state == "visible" and "chartsheet" not in relation.Type
        }

    def _read_strings(self, part: str) -> list[str]:
        error = ValidationError(_("The workbook holds far too much text. Copy the register's columns to a new file."))
        if (
            self._package.getinfo(part).file_size > MAX_TEXT_BYTES
            or _count_xml_nodes(self._package.read_member(part)) > MAX_TEXT_NODES
        ):
            raise error
        try:
            with self._package.open(part) as file:
                items: Iterator[Any] = iter_records(file, f"{{{SHEET_MAIN_NS}}}sst")
                texts: Iterator[Any] = map(Text.from_tree, items)
                return [format_cell(text.content.replace("x005F_", "")) for text in texts]
        except XmlLimitError:
            raise error from None

    def _find_merged_ranges(self, part: str) -> MergedRanges:
        """They follow the rows in the sheet's XML, so they need a pass of their own."""
        xml = self._package.read_member(part)
        self._merge_count += xml.count(b"mergeCell ")
        if sum(map(xml.count, (b"row ", b"row>", b"row/"))) > MAX_ROW_TAGS or self._merge_count > MAX_MERGES:
            raise ValidationError(_("The workbook has far too many rows or merged cells. Save the register as CSV."))
        ranges = re.finditer(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]+(\d{1,7})"', xml)
        return {(int(match[2]), column_index_from_string(match[1].decode())): int(match[3]) for match in ranges}

    def _iter_row_elements(self, part: str) -> Iterator[Element]:
        with self._package.open(part) as file:
            yield from (element for element in iter_records(file, DATA_TAG) if element.tag == ROW_TAG)

    def iter_rows(self, part: str) -> Iterator[SheetRow]:
        """Yields the sheet's rows without trailing empty cells. A vertically merged cell repeats in each row."""
        book, merge_ends = self._book, self._find_merged_ranges(part)
        parser: Any = _CellParser(part, self._strings, True, book.epoch, book._date_formats, book._timedelta_formats)
        merged_cells: dict[int, tuple[Any, int]] = {}  # (cell, last row) by column
        for element in self._iter_row_elements(part):
            number, parsed_cells = parser.parse_row(element)
            parser.row_dimensions.clear()
            cells = {cell["column"]: cell for cell in parsed_cells if cell["column"] <= MAX_COLUMNS}
            if merge_ends:
                merged_cells = {column: merged for column, merged in merged_cells.items() if merged[1] >= number}
                merged_cells |= {
                    column: (cell, merge_ends[number, column])
                    for column, cell in cells.items()
                    if (number, column) in merge_ends
                }
                cells |= {column: cell for column, (cell, _last_row) in merged_cells.items()}
            texts = {column - 1: text for column, cell in cells.items() if (text := format_cell(cell["value"]))}
            yield SheetRow(
                number,
                [texts.get(index, "") for index in range(max(texts, default=-1) + 1)],
                element.get("hidden") in {"1", "true"},
                [index for index in texts if cells[index + 1]["style_id"] in self._struck_style_ids],
            )


@contextmanager
def open_workbook(content: bytes) -> Iterator[dict[str, Iterator[SheetRow]]]:
    """Yields a lazy row iterator for each visible sheet, by name. Consume the iterators inside the block."""
    try:
        with warnings.catch_warnings(action="ignore"):
            workbook = _Workbook(content)
            yield {name: workbook.iter_rows(part) for part, name in workbook.sheet_names_by_part.items()}
    except ValidationError:
        raise
    except XmlLimitError:
        raise build_row_width_error() from None
    except zip_archives.TooManyFilesError:
        raise ValidationError(_("The workbook has over %s parts. Save it as CSV.") % f"{MAX_PARTS:,}") from None
    except Exception as error:  # openpyxl propagates any error of its zip and XML readers
        raise ValidationError(
            _("The file is damaged, or is not an Excel workbook. Save it as .xlsx or CSV.")
        ) from error
