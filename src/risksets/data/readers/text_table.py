"""Reads any supported data file as a table of text, which `values` and `dates` then parse."""

import csv
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risksets.data.messages import format_quoted
from risksets.data.normalization import normalize_column_name, normalize_label, normalize_whitespace
from risksets.data.readers.blocks import Block, Sheet, check_row_count
from risksets.data.readers.cell_text import DECLARED_MISSING, format_array, format_cell
from risksets.data.readers.delimited import read_delimited
from risksets.data.readers.parquet import PARQUET_SUFFIXES, read_parquet
from risksets.data.readers.statistical import STATISTICAL_READERS, read_statistical
from risksets.data.readers.workbooks import WORKBOOK_SUFFIXES, read_workbook
from risksets.errors import InputError

_TEXT_TYPES = (pa.string(), pa.large_string())
_REPLACEMENT_CHARACTER = "\ufffd"
#: The number of trailing rows that are searched for a totals row or a footnote.
_FOOTER_ROWS = 10
_TOTAL_LABEL_PATTERN = r"((grand )?totals?|sum)( cases| rows| records| people)?:?( ?\(.*\))?"


@dataclass(frozen=True)
class TextTable:
    #: Each column's chunks. They stay encoded until accessed, since text uses far more memory than parsed values.
    columns: dict[str, list[pa.Array]]
    #: Each row's number, as a spreadsheet displays it.
    rows: pd.Index
    #: None unless the file is delimited text.
    separator: str | None
    #: By column, the codes that are read as missing.
    missing: Mapping[str, list[str]] = field(default_factory=dict)
    #: By column, the label that is displayed instead of each code.
    value_labels: Mapping[str, dict[str, str]] = field(default_factory=dict)
    #: By derived column, the quoted inputs of the rows that match no label.
    unmatched_inputs: Mapping[str, pd.Series] = field(default_factory=dict)
    #: By reason, the numbers of the rows that `drop_rows` removed.
    dropped_rows: Mapping[str, pd.Index] = field(default_factory=dict)

    def __getitem__(self, name: str) -> pd.Series:
        """Return a column's displayed text, stripped, with "" for an empty cell or a `missing` code."""
        text = self.get_codes(name)
        if (is_declared := self._match_missing(text)).any():
            text = text.mask(is_declared, "")
        if labels := self.value_labels.get(name):
            return text.map({code: labels.get(code, code) if code else "" for code in text.unique()}).astype("str")
        return text

    def find_declared_missing(self, name: str) -> pd.Series:
        """Return a mask of the cells that the study or the file declares missing, as opposed to empty cells."""
        return self._match_missing(self.get_codes(name))

    def _match_missing(self, codes: pd.Series) -> pd.Series:
        is_declared = codes == DECLARED_MISSING
        return is_declared | match_codes(codes, self.missing[codes.name]) if codes.name in self.missing else is_declared

    def add_columns(self, columns: Mapping[str, pa.Array]) -> Self:
        """Return a copy with `columns` added. A replaced column loses its `missing` codes and value labels."""
        return replace(
            self,
            columns=self.columns | {name: [cells] for name, cells in columns.items()},
            missing={name: codes for name, codes in self.missing.items() if name not in columns},
            value_labels={name: labels for name, labels in self.value_labels.items() if name not in columns},
        )

    def drop_rows(self, mask: pd.Series, reason: str) -> Self:
        if not mask.any():
            return self
        is_kept = ~mask.to_numpy(bool)
        columns = {}
        for name, chunks in self.columns.items():
            masks = np.split(is_kept, np.cumsum([len(chunk) for chunk in chunks])[:-1])
            columns[name] = [format_array(chunk).filter(kept) for chunk, kept in zip(chunks, masks, strict=True)]
        dropped_rows = {**self.dropped_rows, reason: self.rows[~is_kept]}
        return replace(self, columns=columns, rows=self.rows[is_kept], dropped_rows=dropped_rows)

    def get_codes(self, name: str) -> pd.Series:
        """Return a column's text before `missing` and `value_labels` are applied."""
        try:
            text = pd.Series(pa.chunked_array(map(format_array, self.columns[name])), self.rows, "str", name)
        except pa.ArrowException:
            raise InputError(
                f"Column {name!r} holds neither numbers, dates nor text that is valid in the file's encoding."
            ) from None
        if self.separator and text.str.contains(_REPLACEMENT_CHARACTER, regex=False).any():
            raise InputError(f'Column {name!r} is not UTF-8 text. Save the file as "CSV UTF-8".')
        return text


def match_codes(text: pd.Series, codes: list[str]) -> pd.Series:
    """Return a mask of the cells that equal one of `codes`, as normalized text or as a number."""
    unique_strings = text.drop_duplicates()
    numeric_codes = pd.to_numeric(pd.Series(codes), errors="coerce").dropna()
    is_numeric_match = pd.to_numeric(unique_strings, errors="coerce").isin(numeric_codes)
    return text.isin(
        unique_strings[
            is_numeric_match | unique_strings.map(normalize_label).isin([normalize_label(code) for code in codes])
        ]
    )


def read_table(path: Path, names: Sequence[str] = (), missing: Mapping[str, list[str]] | None = None) -> TextTable:
    """Read the columns `names`, or all, skipping titles and empty rows. Names match by `normalize_column_name`."""
    if not path.is_file() and not path.is_dir():
        raise InputError(f"There is no file {path}.")
    try:
        sheet = _open_sheet(path, names)
        column_indices = _locate_columns(sheet.header, names, path)
        blocks = sheet.read_blocks(sorted({index for indices in column_indices.values() for index in indices}))
        columns, row_numbers = _collect_columns(blocks, column_indices, path)
    except (pa.ArrowException, csv.Error, OSError, OverflowError) as error:
        raise InputError(f"Cannot read {path.name}: {error}") from None
    labels = {
        name: sheet.value_labels[first_index]
        for name, (first_index, *_) in column_indices.items()
        if first_index in sheet.value_labels
    }
    missing = dict(missing or {})
    for name in labels.keys() & missing.keys():  # `missing` may list a code or its label.
        label_by_code = pd.Series(labels[name], dtype="str")
        missing[name] = [*missing[name], *label_by_code.index[match_codes(label_by_code, missing[name])]]
    return TextTable(columns, row_numbers, sheet.separator, missing, labels)


def convert_frame(frame: pd.DataFrame, names: Sequence[str], missing: Mapping[str, list[str]]) -> TextTable:
    """Convert the columns or index levels `names` of `frame` to a table, keeping every row."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = {}
    for name, (first_index, *duplicate_indices) in _locate_columns(
        list(map(str, frame.columns)), names, Path("The frame")
    ).items():
        if duplicate_indices:
            raise InputError(f"The frame has several columns named {name!r}. Rename or remove all but one.")
        cells = frame.iloc[:, first_index]
        if isinstance(cells.dtype, pd.CategoricalDtype):  # A cast to object would add digits to a float32.
            cells = pd.Series(cells.cat.categories.array.take(cells.cat.codes.to_numpy(), allow_fill=True))
        is_typed = pd.api.types.is_numeric_dtype(cells) or pd.api.types.is_string_dtype(cells)
        cells = cells if is_typed else cells.astype(object).map(format_cell, na_action="ignore").astype("str")
        columns[name] = pa.Table.from_pandas(cells.to_frame(name), preserve_index=False)[name].chunks
    return TextTable(columns, pd.RangeIndex(1, len(frame) + 1), None, missing)


def _open_sheet(path: Path, names: Sequence[str]) -> Sheet:
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES or path.is_dir():
        return read_parquet(path)
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(path, names)
    return read_statistical(path) if suffix in STATISTICAL_READERS else read_delimited(path, names)


def _locate_columns(header: list[str], names: Sequence[str], path: Path) -> dict[str, list[int]]:
    """Map each name to its indices in `header`, where it may occur more than once."""
    header_names = [normalize_whitespace(name) for name in header if normalize_whitespace(name)]
    if not header_names:
        raise InputError(f"{path.name} is empty.")
    indices_by_name = defaultdict(list)
    for index, name in enumerate(header):
        indices_by_name[normalize_column_name(name)].append(index)
    if not names:
        return {
            normalize_whitespace(header[first_index]): [first_index]
            for name, (first_index, *_) in indices_by_name.items()
            if name
        }
    if absent_names := [name for name in names if normalize_column_name(name) not in indices_by_name]:
        close_matches = get_close_matches(
            absent_names[0], [name for name in header_names if name not in names], n=1, cutoff=0.8
        )
        hint = (
            f"Is it {close_matches[0]!r}?"
            if close_matches
            else f"Its columns seem to be {format_quoted(header_names, 30)}."
        )
        if _REPLACEMENT_CHARACTER in "".join(header_names):
            hint = 'Its header is not UTF-8 text. Save the file as "CSV UTF-8".'
        raise InputError(f"{path.name} has no column {format_quoted(absent_names)}. {hint}")
    return {name: indices_by_name[normalize_column_name(name)] for name in names}


def _collect_columns(
    blocks: Iterable[Block], column_indices: dict[str, list[int]], path: Path
) -> tuple[dict[str, list], pd.Index]:
    chunks: dict[str, list[pa.Array]] = {name: [] for name in column_indices}
    row_number_chunks = []
    row_count = 0
    last_rows: deque[tuple[int, list[str]]] = deque(maxlen=_FOOTER_ROWS)
    for row_numbers, columns, load_omitted in blocks:
        is_nonempty = _find_nonempty_rows(columns.values(), np.zeros(len(row_numbers), bool))
        nonempty_indices = np.flatnonzero(
            is_nonempty if is_nonempty.all() else _find_nonempty_rows(load_omitted(), is_nonempty)
        )
        if not len(nonempty_indices):
            continue
        row_count += len(nonempty_indices)
        check_row_count(row_count, path.name)
        row_number_chunks.append(row_numbers[nonempty_indices])
        _check_subtotals(columns[min(columns)], row_numbers, path)
        for name, (first_index, *duplicate_indices) in column_indices.items():
            if not all(columns[first_index].equals(columns[index]) for index in duplicate_indices):
                raise InputError(f"{path.name} has differing columns named {name!r}. Rename or remove one.")
            cells = columns[first_index].take(nonempty_indices)
            encoded = cells.dictionary_encode() if cells.type in _TEXT_TYPES else cells
            chunks[name].append(min(cells, encoded, key=lambda chunk: chunk.nbytes))
        tail_indices = nonempty_indices[-_FOOTER_ROWS:]
        tail_columns = [_preview_cells(column.take(tail_indices)) for column in columns.values()]
        last_rows.extend(zip(row_numbers[tail_indices], map(list, zip(*tail_columns, strict=True)), strict=True))
    if not row_number_chunks:
        raise InputError(f"{path.name} has a header but no rows.")
    _check_footer(last_rows, path)
    return chunks, pd.Index(np.concatenate(row_number_chunks))


def _find_nonempty_rows(columns: Iterable[pa.Array], is_nonempty: np.ndarray) -> np.ndarray:
    """Return `is_nonempty` updated with the rows that have content in any of `columns`. Each such row is a case."""
    for column in columns:
        if is_nonempty.all():
            break
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_string_view(column.type):
            column = column.cast(pa.large_string())
        is_text = column.type in _TEXT_TYPES
        has_content = pc.match_substring_regex(column, r"\S").fill_null(False) if is_text else column.is_valid()
        is_nonempty = is_nonempty | has_content.to_numpy(zero_copy_only=False)
    return is_nonempty


def _preview_cells(cells: pa.Array) -> list[str]:
    """Return text cells stripped, and "0" for any other value, which is not decoded since its column may be unused."""
    if cells.type not in _TEXT_TYPES:
        return ["0" if is_valid else "" for is_valid in cells.is_valid().to_pylist()]
    return [(cell or b"").decode(errors="replace").strip() for cell in cells.cast(pa.large_binary()).to_pylist()]


def _check_footer(last_rows: Sequence[tuple[int, list[str]]], path: Path) -> None:
    """Raise for a totals row or a footnote, either of which would be counted as a case."""
    for row_number, cells in last_rows:
        label = next(filter(None, cells), "")
        is_total = re.fullmatch(_TOTAL_LABEL_PATTERN, normalize_label(label))
        if is_total and (row_number == last_rows[-1][0] or "" in cells):
            raise InputError(f"Row {row_number} of {path.name} is a totals row ({label!r}), not a case. Delete it.")
    row_number, cells = last_rows[-1]
    (text, *other_texts) = set(filter(None, cells)) or {""}
    if len(cells) > 2 and not other_texts and re.search(r"[^\W\d]{4}.* | .*[^\W\d]{4}", text):
        raise InputError(f"Row {row_number} of {path.name} is a footnote, not a case. Delete it.")


def _check_subtotals(first_column: pa.Array, row_numbers: np.ndarray, path: Path) -> None:
    if first_column.type in _TEXT_TYPES:
        is_subtotal = pc.match_substring_regex(first_column, r"^\s*sub-?totals?\b", ignore_case=True)
        if (index := pc.index(is_subtotal, True).as_py()) >= 0:
            raise InputError(f"Row {row_numbers[index]} of {path.name} is a subtotal, not a case. Delete such rows.")
