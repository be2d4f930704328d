"""Reads Excel and OpenDocument workbooks as the text that each cell displays."""

import io
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa
lazy from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from risksets.data.messages import format_quoted
from risksets.data.readers.blocks import HEADER_SEARCH_ROWS, Block, Sheet, score_header_row
from risksets.data.readers.cell_text import format_cell
from risksets.data.readers.ods import CellRange, read_ods_details
from risksets.data.readers.xlsx import iter_displayed_cells, repair_xlsx
from risksets.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_BLOCK_ROWS = 20_000


def read_workbook(path: Path, names: Sequence[str]) -> Sheet:
    """Return the sheet whose header best matches `names`."""
    content = path.read_bytes()
    if not content.startswith((b"PK", b"\xd0\xcf")):
        raise InputError(f"{path.name} is not a workbook, despite its name. If it is text, rename it to end in .csv.")
    try:
        sheets = _load_sheets(content)
    except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise InputError(f"Cannot read {path.name} as a workbook: {error}. Is it damaged or locked?") from None
    candidates = [
        (score_header_row(row, names), sheet, row_index, row)
        for sheet in sheets
        for row_index, row in enumerate(islice(sheet.iter_rows(fill_across=False), HEADER_SEARCH_ROWS))
    ]
    if not candidates:
        raise InputError(f"{path.name} is empty.")
    _, sheet, header_index, header = max(candidates, key=lambda candidate: candidate[0])
    matching_sheets = {
        candidate_sheet.name
        for (match_count, _), candidate_sheet, *_ in candidates
        if names and match_count == len(names)
    }
    if len(matching_sheets) > 1:
        raise InputError(
            f"Sheets {format_quoted(sorted(matching_sheets))} of {path.name} all hold cases. Keep them on one sheet."
        )
    # A header cell may be merged over several rows.
    header_ends = [bottom for (top, _), (bottom, _) in sheet.merged_ranges if top <= header_index <= bottom]
    first_data_index = max(header_ends, default=header_index) + 1

    def read_blocks(_indices: list[int]) -> Iterator[Block]:
        row_number = first_data_index + 1
        for rows in batched(islice(sheet.iter_rows(), first_data_index, None), _BLOCK_ROWS, strict=False):
            columns = [pa.array(map(_format_value, column), pa.string()) for column in zip(*rows, strict=True)]
            yield Block(np.arange(row_number, row_number + len(rows)), dict(enumerate(columns)))
            row_number += len(rows)

    return Sheet(list(map(_format_value, header)), read_blocks)


class _DisplayedSheet:
    """A calamine sheet, with its merged ranges filled and the text of `displayed_cells` instead of their values."""

    def __init__(
        self, sheet: CalamineSheet, displayed_cells: Iterable[tuple[int, int, str]], merged_ranges: list[CellRange]
    ) -> None:
        self.name = sheet.name
        self.merged_ranges = merged_ranges
        self._sheet = sheet
        self._displayed_text: dict[int, dict[int, str]] = defaultdict(dict)
        for row_index, column_index, text in displayed_cells:
            self._displayed_text[row_index][column_index] = text

    def iter_rows(self, *, fill_across: bool = True) -> Iterator[list[Any]]:
        """Yield every row of the sheet. Without `fill_across`, a merged range fills only its first column."""
        _, first_column = self._sheet.start or (0, 0)  # Calamine drops the empty columns on the left.
        ranges_by_top = defaultdict(list)
        for (top, left), (bottom, right) in self.merged_ranges:
            if first_column <= left < first_column + self._sheet.width:
                stop = min((right if fill_across else left) - first_column + 1, self._sheet.width)
                ranges_by_top[top].append((bottom, left - first_column, stop))
        active_ranges: list[tuple[int, int, int, Any]] = []
        rows: Iterator[list[Any]] = self._sheet.iter_rows(preserve_errors=True)
        for row_index, row in enumerate(rows):
            for column_index, text in self._displayed_text.get(row_index, {}).items():
                if 0 <= column_index - first_column < len(row):
                    row[column_index - first_column] = text
            if ranges_by_top:
                active_ranges = [entry for entry in active_ranges if entry[0] >= row_index]
                active_ranges += [
                    (bottom, start, stop, row[start]) for bottom, start, stop in ranges_by_top.get(row_index, [])
                ]
                for _, start, stop, value in active_ranges:
                    row[start:stop] = [value] * (stop - start)
            yield row


def _load_sheets(content: bytes) -> list[_DisplayedSheet]:
    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    parts = archive.namelist() if archive else []
    is_ods = "content.xml" in parts
    is_xlsx = "xl/workbook.xml" in parts
    if archive and (repaired := repair_xlsx(archive)):
        content = repaired
        archive = zipfile.ZipFile(io.BytesIO(repaired))
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = []
    for name in workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
        if not sheet.height:
            continue
        if archive and is_ods:
            sheets.append(_DisplayedSheet(sheet, *read_ods_details(archive, name)))
        else:
            displayed_cells = iter_displayed_cells(archive, name) if archive and is_xlsx else []
            sheets.append(_DisplayedSheet(sheet, displayed_cells, sheet.merged_cell_ranges))
    return sheets


def _format_value(cell: Any) -> str:
    return cell.value if isinstance(cell, CellError) else format_cell(cell)
