"""Computes the columns of a study's `compute` table. No message quotes a date, since it may be a birth date."""

import pandas as pd
import pyarrow as pa

from risksets.data.readers import dates, values
from risksets.data.readers.cell_text import format_array
from risksets.data.readers.text_table import TextTable
from risksets.data.study import DateOrder, Interval
from risksets.errors import InputError

#: Sentinels for a row whose dates give no valid interval. They are not numeric, so they fail a study's validation
#: and leave a new case unscored.
INVALID_DATE = "an unreadable date"
NEGATIVE_YEARS = "a start date after the end date"


def compute_interval(table: TextTable, interval: Interval, date_order: DateOrder | None) -> pa.Array:
    """Return each row's completed years, or days, as text. The text is empty if either date is missing."""
    is_invalid = pd.Series(False, table.rows)
    endpoints = []
    for text in (table[name] for name in interval.date_columns):
        is_unparsed = dates.parse_best_format(text, date_order).isna() & ~values.is_missing_token(text)
        endpoints.append(dates.read_dates(text.mask(is_unparsed, ""), date_order, quote_values=False))
        is_invalid |= is_unparsed
    start, end = endpoints
    if interval.days_between:
        durations = (end - start).dt.days
    else:
        is_before_anniversary = 100 * end.dt.month + end.dt.day < 100 * start.dt.month + start.dt.day
        durations = end.dt.year - start.dt.year - is_before_anniversary
    text = pd.Series(format_array(pa.array(durations.to_numpy(float))), table.rows, "str")
    if interval.years_between:
        text = text.mask(durations < 0, NEGATIVE_YEARS)
    return pa.array(pd.Categorical(text.mask(is_invalid, INVALID_DATE)))


def check_interval(text: pd.Series) -> None:
    """Raise if a computed column has a row whose dates give no interval."""
    hint_by_sentinel = {
        INVALID_DATE: "Write all dates in one way, such as 2024-01-31, or list the value under missing.",
        NEGATIVE_YEARS: "Correct it, or write years with four digits: 65 is read as 2065.",
    }
    for sentinel, hint in hint_by_sentinel.items():
        if (is_invalid := text == sentinel).any():
            raise InputError(f"Computed column {text.name!r} has {sentinel} in row {is_invalid.idxmax()}. {hint}")
