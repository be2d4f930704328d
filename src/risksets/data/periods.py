"""Infers the resolution of dates (days, months or years), and formats them at that resolution."""

from typing import Literal

import pandas as pd

#: pandas period aliases.
type Unit = Literal["D", "M", "Y"]
_FORMAT_BY_UNIT = {"D": "{0.day} {0:%B %Y}", "M": "{0:%B %Y}", "Y": "{0:%Y}"}


def infer_unit(dates: pd.Series) -> Unit:
    """Infer the resolution of `dates`, given that a year or a month is stored as its last day."""
    observed = dates.dropna()
    if observed.dt.is_year_end.all():
        return "Y"
    return "M" if observed.dt.is_month_end.all() else "D"


def get_start_dates(dates: pd.Series) -> pd.Series:
    """Return the first day of the period that each date represents."""
    return dates.dt.to_period(infer_unit(dates)).dt.start_time


def format_date(date: pd.Timestamp, unit: Unit) -> str:
    return _FORMAT_BY_UNIT[unit].format(date)


def format_span(dates: pd.Series, unit: Unit) -> str:
    """Format the range of `dates` as "2014 to 2015", or as "2014" if both ends are equal."""
    return " to ".join(dict.fromkeys([format_date(dates.min(), unit), format_date(dates.max(), unit)]))
