"""Formats a frame as CSV or HTML, with the labels and units of the column registry."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from risksets.reporting.columns import Unit, get_column, get_label, get_measure_unit, label_cells
from risksets.reporting.escaping import escape_formula
from risksets.reporting.formatting import UNBROKEN_TO, format_table_cell

#: The upper bound of each interval, by its lower bound. Both follow their estimate.
_INTERVALS = {"lower": "upper", "ratio_lower": "ratio_upper"}


def format_csv(frame: pd.DataFrame, digits: int) -> str:
    """A named index becomes the first columns; an unnamed one is dropped."""
    cells = _flatten_frame(frame).astype(object).map(format_table_cell, digits=digits).map(escape_formula)
    return cells.rename(columns=get_label).rename(columns=escape_formula).to_csv(index=False, lineterminator="\n")


def format_html(
    frame: pd.DataFrame, digits: int, titles: Mapping[str, str], units: Mapping[str, Unit] = frozendict()
) -> str:
    """An estimate shares a cell with its interval. `titles` renames a study's columns; `units` overrides units.

    A number that follows a "measure" column has the unit of its row's measure.
    """
    columns: list[pd.Series] = []
    table = _flatten_frame(frame).replace({"grouping": titles, "predictor": titles})
    row_units = number_units = pd.Series("number", table.index)
    for key, values in table.items():
        if key == "measure":
            number_units = frame.reset_index()[key].map(get_measure_unit)
        if (unit := units.get(key, get_column(key).unit)) != "inherited":
            row_units = number_units if unit == "number" else pd.Series(unit, table.index)
        cells = _format_cells(values, digits, row_units).rename(get_label(key))
        if key in _INTERVALS:
            upper = _format_cells(table[_INTERVALS[key]], digits, row_units)
            columns[-1] += (" (" + cells + UNBROKEN_TO + upper + ")").where(cells != "", "")
        elif key == "acceptance_upper":
            columns[-1] += (UNBROKEN_TO + cells).where(cells != "", "")
            columns[-1].name = "What chance allows"
        elif key not in _INTERVALS.values():
            columns.append(cells)
    markup = pd.concat(columns, axis=1).to_html(index=False, border=0, justify="left").replace("$", "&#36;")
    label_count = next((index for index, key in enumerate(table) if get_column(key).unit not in ("text", "key")), 1)
    return f'<div class="scroll" tabindex="0" data-label-count="{label_count}">{markup}</div>'


def _flatten_frame(frame: pd.DataFrame) -> pd.DataFrame:
    table = frame.reset_index(drop=not any(frame.index.names))
    return pd.DataFrame({key: label_cells(values) for key, values in table.items()})


def _format_cells(values: pd.Series, digits: int, units: pd.Series) -> pd.Series:
    cells = [_format_value(value, digits, unit) for value, unit in zip(values.astype(object), units, strict=True)]
    return pd.Series(cells, values.index, object)


def _format_value(value: Any, digits: int, unit: Unit) -> str:
    is_percent = unit in ("proportion", "proportion_difference")
    if pd.isna(value):
        return ""
    if unit == "p_value" and value < 10**-digits:
        return f"<\N{NO-BREAK SPACE}{10**-digits:.{digits}f}"
    if is_percent and isinstance(value, float):
        return f"{value:z.{max(digits - 2, 0)}%}"
    if is_percent and re.fullmatch(r"0\.\d+", str(value)):  # A published value keeps its own precision.
        return f"{100 * float(str(value)):.4g}%"
    is_count = pd.api.types.is_integer(value) and unit != "text"
    return f"{value:,}" if is_count else format_table_cell(value, digits)
