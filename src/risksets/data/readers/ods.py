"""Reads what calamine does not report about an OpenDocument spreadsheet."""

import re
import zipfile
from collections.abc import Iterator
from itertools import product
from xml.etree import ElementTree

from risksets.data.readers.cell_text import ERROR_PATTERN, UNCALCULATED, format_cell

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"

#: The (row, column) indices of a range's first and last cells.
type CellRange = tuple[tuple[int, int], tuple[int, int]]


def read_ods_details(archive: zipfile.ZipFile, sheet_name: str) -> tuple[list[tuple[int, int, str]], list[CellRange]]:
    """Return (row index, column index, text) where the display differs from calamine's value, and merged ranges."""
    displayed_cells = []
    merged_ranges = []
    for rows, columns, cell in _iter_cells(archive, sheet_name):
        height, width = (int(cell.get(f"{_TABLE}number-{axis}-spanned", 1)) for axis in ("rows", "columns"))
        if height * width > 1:
            merged_ranges += [
                ((row, column), (row + height - 1, column + width - 1)) for row, column in product(rows, columns)
            ]
        if text := _get_displayed_text(cell):
            displayed_cells += [(row, column, text) for row, column in product(rows, columns)]
    return displayed_cells, merged_ranges


def _iter_cells(archive: zipfile.ZipFile, sheet_name: str) -> Iterator[tuple[range, range, ElementTree.Element]]:
    """Yield each cell element of the sheet, with the row and column indices over which it repeats."""
    current_sheet = None
    rows = range(0)
    with archive.open("content.xml") as content:
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                current_sheet = element.get(f"{_TABLE}name")
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                if current_sheet == sheet_name:
                    rows = _get_next_range(rows, element, "rows")
                    columns = range(0)
                    for cell in element:
                        columns = _get_next_range(columns, cell, "columns")
                        yield rows, columns, cell
                element.clear()


def _get_next_range(previous: range, element: ElementTree.Element, axis: str) -> range:
    return range(previous.stop, previous.stop + int(element.get(f"{_TABLE}number-{axis}-repeated", 1)))


def _get_displayed_text(cell: ElementTree.Element) -> str | None:
    value_type = cell.get(f"{_OFFICE}value-type")
    if value_type == "percentage":
        return f"{format_cell(100 * float(cell.attrib[f'{_OFFICE}value']))}%"
    text = cell.findtext("{*}p")
    if f"{_TABLE}formula" in cell.attrib and value_type is None and text is None:
        return UNCALCULATED
    is_zero_padded = value_type == "float" and re.fullmatch(r"0\d+", text or "")
    return text if is_zero_padded or re.fullmatch(ERROR_PATTERN, text or "") else None
