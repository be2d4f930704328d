"""Writes the table of forecasts as CSV, Excel or Parquet, so that no text is interpreted as a formula."""

import re
from collections.abc import Callable
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
lazy import pyarrow.parquet
lazy from openpyxl import Workbook
lazy from openpyxl.cell.cell import WriteOnlyCell

from risksets.agency.new_cases import BLOCK_ROW_COUNT
from risksets.agency.output import write_atomically
from risksets.errors import InputError
from risksets.reporting.escaping import escape_formula

MAX_EXCEL_ROWS = 1_048_575
#: XLSX encodes a character that XML forbids as _x0007_, so the first _ of such literal text is escaped too.
_ESCAPED_IN_XLSX = re.compile(r"[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def check_format(path: Path, row_count: int, option: str = "--out") -> None:
    """Raise InputError unless the extension of `path` is a supported format that can store `row_count` rows."""
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{option} must end in one of {', '.join(WRITERS)}; got {path.name}.")
    if path.suffix.lower() == ".xlsx" and row_count > MAX_EXCEL_ROWS:
        raise InputError(
            f"{option} {path.name} is an Excel file, which holds at most {MAX_EXCEL_ROWS:,} cases; got {row_count:,}. "
            "Use .csv or .parquet."
        )


def is_forecast_file(path: Path) -> bool:
    """Whether the file has exactly the columns that `forecast` writes. Any other column or sheet is a user's data."""
    return _read_trailing_columns(path) in ([], ["rule"], ["rule", "model"])  # Earlier releases wrote fewer.


def is_scores_file(path: Path) -> bool:
    return (_read_trailing_columns(path) or [])[:-1] == ["rule", "model", "split"]


def _read_trailing_columns(path: Path) -> list[str] | None:
    """The columns after `status`, or None if those up to it are not a forecast's."""
    try:
        _id, *columns = _read_header(path)
    except Exception:  # Each library raises different types, and an unreadable file is not a forecast file.
        return None
    score_columns = list(takewhile(lambda name: name.startswith("score_"), columns[2:]))
    expected = ["set", "assigned", *score_columns, "status"]
    return columns[len(expected) :] if score_columns and columns[: len(expected)] == expected else None


def _read_header(path: Path) -> list[str]:
    if path.suffix.lower() == ".parquet":
        return pyarrow.parquet.read_schema(path).names
    if path.suffix.lower() == ".xlsx":
        (only_sheet,) = pd.read_excel(path, sheet_name=None, nrows=1, engine="openpyxl").values()
        return list(only_sheet)
    return list(pd.read_csv(path, nrows=1))


def write_forecasts(table: pd.DataFrame, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        WRITERS[path.suffix.lower()](table, temporary_path)


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    # The id, set and assigned class, and any outcome. A status starts with fixed text, so it needs no escaping.
    text_columns = table.columns[[0, 1, 2, -1]]
    with path.open("wb") as file:
        for start in range(0, len(table), BLOCK_ROW_COUNT):
            block = table.iloc[start : start + BLOCK_ROW_COUNT]
            block[text_columns] = block[text_columns].apply(
                lambda column: column.map(escape_formula, na_action="ignore")
            )
            options = pyarrow.csv.WriteOptions(include_header=start == 0)
            arrow_table = pa.Table.from_pandas(block.rename(columns=escape_formula), preserve_index=False)
            pyarrow.csv.write_csv(arrow_table, file, options)


def _write_excel(table: pd.DataFrame, path: Path) -> None:
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("Forecasts")

    def build_cell(value: Any) -> Any:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        cell = WriteOnlyCell(sheet, _ESCAPED_IN_XLSX.sub(lambda match: f"_x{ord(match[0]):04X}_", value))
        cell.data_type = "s"  # Otherwise openpyxl would store =1+1 as a formula.
        return cell

    sheet.append([build_cell(name) for name in table])
    for row in table.itertuples(index=False):
        sheet.append([build_cell(value) for value in row])
    workbook.save(buffer := BytesIO())  # On a full disk, saving to a file would leave openpyxl's archive open.
    path.write_bytes(buffer.getvalue())


WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": _write_csv,
    ".xlsx": _write_excel,
    ".parquet": lambda table, path: table.to_parquet(path, index=False),
}
