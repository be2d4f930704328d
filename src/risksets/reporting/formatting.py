"""Formats numbers for tables and sentences."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from risksets.data.messages import format_list

#: Joins the ends of an interval in a table, so that a cell wraps only before its bracket.
UNBROKEN_TO = "\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}"


def format_table_cell(value: Any, digits: int) -> str:
    """Integers in full, floats to `digits` decimals, booleans as yes or no, and a missing value as ""."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return f"{value:z.{digits}f}"
    return str(value)


def format_as_published(value: float) -> str:
    """To two decimals, or three where the source prints three."""
    return f"{value:.3f}".removesuffix("0")


def format_percent(proportion: float, digits: int = 0) -> str:
    return "an undefined share" if pd.isna(proportion) else f"{proportion:.{digits}%}"


def format_by_class(proportions: pd.Series, digits: int = 0, word: str = "for") -> str:
    """As in "55% for High and 54% for Low"."""
    return format_list(f"{format_percent(value, digits)} {word} {label}" for label, value in proportions.items())


def format_targets(targets: pd.Series) -> str:
    """As in "75%", or "90% for High and 75% for Low" where the classes' targets differ."""
    percentages = targets.map(lambda target: f"{100 * target:.6g}%")
    if percentages.nunique() == 1:
        return percentages.iloc[0]
    return format_list(f"{percentage} for {label}" for label, percentage in percentages.items())


def format_estimate(
    row: Mapping[str, Any], key: str = "estimate", spec: str = "z.2f", *, unit: str = "", brief: bool = False
) -> str:
    """As in "0.61 points (95% interval 0.52 to 0.70)", or when `brief`, "0.61 (0.52 to 0.70)"."""
    if pd.isna(row[key]):
        return "an undefined amount"
    if pd.isna(row["lower"]):
        return f"{row[key]:{spec}}{unit}"
    label = "" if brief else "95% interval "
    return f"{row[key]:{spec}}{unit} ({label}{row['lower']:{spec}} to {row['upper']:{spec}})"


def format_points(row: Mapping[str, Any], key: str = "estimate", *, brief: bool = False) -> str:
    """A difference of two proportions, with its interval, in percentage points."""
    in_points = {name: 100 * row[name] for name in (key, "lower", "upper")}
    return format_estimate(in_points, key, "+z.1f", unit=" points", brief=brief)


def format_proportion(row: Mapping[str, Any], key: str = "estimate", digits: int = 0) -> str:
    """A proportion with its interval, as in "17% (12% to 22%)"."""
    return format_estimate(row, key, f"z.{digits}%", brief=True)
