"""Reads delimited text, such as CSV."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from risksets.data.messages import format_quoted
from risksets.data.normalization import normalize_column_name
from risksets.data.readers.blocks import HEADER_SEARCH_ROWS, Block, Sheet, score_header_row
from risksets.errors import InputError

#: The size of a read block, which is also the maximum length of a row.
BLOCK_BYTES = 2**22
#: The number of leading characters that are searched for the header: the csv module's field size limit.
_HEADER_SEARCH_CHARACTERS = 2**17


def read_delimited(path: Path, names: Sequence[str]) -> Sheet:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = "".join(islice(io.StringIO(file.read(_HEADER_SEARCH_CHARACTERS)), HEADER_SEARCH_ROWS))
    if "\0" in head[:8] or head.startswith(("PK\3\4", "PAR1")):
        raise InputError(f'{path.name} is not UTF-8 text. Save it as "CSV UTF-8", or as .xlsx or .parquet.')
    candidates = []
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(head), delimiter=separator)
        line_index = 0
        for row in reader:
            candidates.append((row, separator, line_index))
            line_index = reader.line_num
    header, separator, header_offset = max(
        candidates, key=lambda candidate: score_header_row(candidate[0], names), default=([], ",", 0)
    )
    if _is_space_aligned(header) and not set(map(normalize_column_name, header)) & set(
        map(normalize_column_name, names)
    ):
        raise InputError(
            f"The columns of {path.name} are not separated by commas, semicolons, tabs or |. It seems to be "
            "fixed-width or space-separated text. Export it as CSV."
        )
    return Sheet(header, lambda _indices: _iter_blocks(path, separator, header_offset, len(header)), separator)


def _is_space_aligned(header: list[str]) -> bool:
    """Return whether `header` is one field of several words, or has several runs of padding inside its fields."""
    is_one_field = len(header) == 1 and len(header[0].split()) > 1
    return is_one_field or sum(len(re.findall(r"\S {2,}(?=\S)", field)) for field in header) > 1


def _iter_blocks(path: Path, separator: str, header_offset: int, column_count: int) -> Iterator[Block]:
    ragged_rows: list[Any] = []
    empty_row_numbers: list[int] = []

    def skip_empty_row(row: Any) -> str:
        if row.text.strip(separator + " \t\xa0\x1a"):
            ragged_rows.append(row)
            return "error"
        empty_row_numbers.append(row.number)
        return "skip"

    # A byte that is not UTF-8 becomes U+FFFD, which matters only in a column that is used.
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    stream = pa.TransformInputStream(pa.OSFile(str(path)), lambda chunk: decoder.decode(chunk, not len(chunk)).encode())
    column_names = [str(index) for index in range(column_count)]
    read_options = pyarrow.csv.ReadOptions(
        use_threads=False, block_size=BLOCK_BYTES, skip_rows=header_offset, column_names=column_names
    )
    parse_options = pyarrow.csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=skip_empty_row
    )
    convert_options = pyarrow.csv.ConvertOptions(
        check_utf8=False, column_types=dict.fromkeys(column_names, pa.string())
    )
    next_row_number = header_offset + 1
    try:
        for batch in pyarrow.csv.open_csv(stream, read_options, parse_options, convert_options):
            row_numbers = np.arange(next_row_number, next_row_number + len(batch) + len(empty_row_numbers))
            row_numbers = row_numbers[~np.isin(row_numbers, empty_row_numbers)][: len(batch)]
            _check_quotes(batch.columns, row_numbers, separator, path)
            header_row_count = 1 if next_row_number == header_offset + 1 else 0
            next_row_number = int(row_numbers.max(initial=next_row_number - 1)) + 1
            yield Block(row_numbers[header_row_count:], dict(enumerate(batch[header_row_count:].columns)))
    except pa.ArrowInvalid as error:
        if not ragged_rows:
            raise InputError(f"Cannot read {path.name}. Is a quotation mark left open? ({error})") from None
        row = ragged_rows[0]
        raise InputError(
            f"Row {row.number} of {path.name} has {row.actual_columns} fields, but the header has {column_count}: "
            f"{format_quoted([row.text])}. Correct or delete that row. A value that contains {separator!r} needs "
            "quotes."
        ) from None


def _check_quotes(columns: list[pa.Array], row_numbers: np.ndarray, separator: str, path: Path) -> None:
    """Raise for an unclosed quotation mark, which merges the next rows into one cell and so drops their cases.

    Such a cell contains the rest of its row and the next row up to the same column. In a valid multi-line cell, the
    separators are fewer, or are followed by a space.
    """
    for column_index, column in enumerate(columns):
        content = column.buffers()[2].to_pybytes()
        if b"\n" not in content and b"\r" not in content:
            continue
        multiline_indices = np.flatnonzero(pc.match_substring_regex(column, r"[\r\n][^\r\n]"))
        for row_number, cell in zip(
            row_numbers[multiline_indices], column.take(multiline_indices).to_pylist(), strict=True
        ):
            first_line_separators, *later_line_separators = (
                line.count(separator) - line.count(separator + " ") for line in cell.splitlines()
            )
            if first_line_separators >= len(columns) - 1 - column_index and max(later_line_separators) >= column_index:
                raise InputError(
                    f"Row {row_number} of {path.name} leaves a quotation mark open, so the next rows are read as part "
                    "of it. Close or remove the mark."
                )
