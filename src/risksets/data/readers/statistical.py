"""Reads Stata, SPSS and SAS files, decoding only the requested columns."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyreadstat

from risksets.data.readers.blocks import Block, Sheet, check_row_count
from risksets.data.readers.cell_text import DECLARED_MISSING, format_array
from risksets.data.readers.display_formats import Program, apply_display_format
from risksets.errors import InputError

#: For each suffix, the name of pyreadstat's reader and the program whose display formats the file has.
STATISTICAL_READERS: dict[str, tuple[str, Program]] = {
    ".dta": ("read_dta", "Stata"),
    ".sav": ("read_sav", "SPSS"),
    ".zsav": ("read_sav", "SPSS"),
    ".por": ("read_por", "SPSS"),
    ".sas7bdat": ("read_sas7bdat", "SAS"),
    ".xpt": ("read_xport", "SAS"),
}
TAGGED_MISSING_READERS = ("read_dta", "read_sas7bdat")


def read_statistical(path: Path) -> Sheet:
    file = _StatisticalFile(path)
    names = file.metadata.column_names

    def read_blocks(indices: list[int]) -> Iterator[Block]:
        columns = file.read_columns([names[index] for index in indices])
        omitted_names = [name for index, name in enumerate(names) if index not in indices]
        row_numbers = np.arange(len(columns[0])) + 1
        yield Block(row_numbers, dict(zip(indices, columns, strict=True)), lambda: file.read_columns(omitted_names))

    return Sheet(names, read_blocks, value_labels=file.read_value_labels())


class _StatisticalFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.reader_name, self.program = STATISTICAL_READERS[path.suffix.lower()]
        self.options = {} if self.reader_name in ("read_por", "read_xport") else {"user_missing": True}
        _, self.metadata = _call_reader(self.reader_name, path, metadataonly=True, **self.options)
        check_row_count(self.metadata.number_rows or 0, path.name)

    def read_columns(self, names: list[str]) -> list[pa.Array]:
        """Read the columns `names`. One that is invalid in the file's encoding is bytes, and fails only if used."""
        if not names:
            return []
        try:
            frame = self._read_frame(names)
        except InputError:
            if self.reader_name == "read_por":  # It has no `encoding` option.
                raise
            # Latin-1 maps every byte, so this raises only if the file itself is damaged.
            latin1_frame = self._read_frame(names, encoding="ISO-8859-1")
            return [
                self._convert_column(latin1_frame[name])
                if _is_ascii(latin1_frame[name])
                else self._decode_column(latin1_frame[name])
                for name in names
            ]
        return [self._convert_column(frame[name]) for name in names]

    def read_value_labels(self) -> dict[int, dict[str, str]]:
        """Return the label of each code, by column index. SAS stores labels in a catalogue in the same directory."""
        label_sets = self.metadata.value_labels
        catalogues = [self.path.with_name(f"{stem}.sas7bcat") for stem in (self.path.stem, "formats")]
        if self.reader_name == "read_sas7bdat" and (catalogue := next(filter(Path.is_file, catalogues), None)):
            label_sets = _call_reader("read_sas7bcat", catalogue)[1].value_labels
        value_labels = {}
        for index, name in enumerate(self.metadata.column_names):
            labels = label_sets.get(self.metadata.variable_to_label.get(name), {})
            # A numeric column's text codes are tagged missing values such as .a, which are read as missing.
            labels = {code: label for code, label in labels.items() if isinstance(code, str) == self._is_text(name)}
            if labels:
                codes = format_array(self._convert_values(pd.Series(list(labels), name=name))).to_pylist()
                value_labels[index] = dict(zip(codes, map(str.strip, labels.values()), strict=True))
        return value_labels

    def _read_frame(self, names: list[str], **options: Any) -> pd.DataFrame:
        options |= self.options | {"usecols": names, "disable_datetime_conversion": True}
        if self.reader_name not in TAGGED_MISSING_READERS:
            return _call_reader(self.reader_name, self.path, **options)[0]
        # In an integer column, pyreadstat's pandas output leaves `.` uninitialised if it follows a tag such as `.a`.
        return pd.DataFrame(_call_reader(self.reader_name, self.path, output_format="dict", **options)[0])

    def _decode_column(self, latin1_column: pd.Series) -> pa.Array:
        try:
            return self._convert_column(self._read_frame([latin1_column.name])[latin1_column.name])
        except InputError:
            return pa.array([text.encode("latin-1") or None for text in latin1_column.fillna("")], pa.binary())

    def _is_text(self, name: str) -> bool:
        return self.metadata.readstat_variable_types[name] == "string"

    def _convert_column(self, column: pd.Series) -> pa.Array:
        is_declared = np.zeros(len(column), bool)
        if not self._is_text(column.name) and not pd.api.types.is_numeric_dtype(column):
            is_declared |= [isinstance(value, str) for value in column]  # Stata's and SAS's tagged missing values.
        for bounds in self.metadata.missing_ranges.get(column.name, []):
            is_declared |= column.between(bounds["lo"], bounds["hi"]).to_numpy(bool)
        if not is_declared.any():
            return self._convert_values(column)
        text = format_array(self._convert_values(column.mask(is_declared))).cast(pa.string())
        return pc.if_else(is_declared, DECLARED_MISSING, text)

    def _convert_values(self, column: pd.Series) -> pa.Array:
        if self._is_text(column.name):
            return pa.array(column.to_numpy(object), pa.large_string(), from_pandas=True)
        # pyreadstat widens Stata's default float to a double, which turns 2.3 into 2.299999952316284.
        is_float32 = self.metadata.readstat_variable_types[column.name] == "float"
        numbers = column.to_numpy(np.float32 if is_float32 else np.float64, na_value=np.nan)
        return apply_display_format(numbers, self.metadata.original_variable_types[column.name] or "", self.program)


def _is_ascii(column: pd.Series) -> bool:
    return all(value.isascii() for value in column.unique() if isinstance(value, str))


def _call_reader(reader_name: str, path: Path, **options: Any) -> tuple[pd.DataFrame, Any]:
    try:
        return getattr(pyreadstat, reader_name)(path, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path.name}: {error}. Is it damaged, or another kind of file?") from None
