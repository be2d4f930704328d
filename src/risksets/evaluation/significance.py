"""The side of zero on which an interval lies, decided at full precision."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import pandas as pd


class Sign(StrEnum):
    ABOVE = "above"
    BELOW = "below"
    #: Both bounds are exactly zero.
    ZERO = "zero"
    #: The interval includes zero, or is undefined.
    UNCLEAR = "unclear"


def get_sign(row: Mapping[str, Any]) -> Sign:
    """The row's stored "sign", or else that of its bounds. A bound that was saved as 0.000 has lost its sign."""
    if "sign" in row:
        return Sign(row["sign"])
    if row["lower"] > 0:
        return Sign.ABOVE
    if row["upper"] < 0:
        return Sign.BELOW
    return Sign.ZERO if row["lower"] == row["upper"] == 0 else Sign.UNCLEAR


def add_signs(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with a "sign" column. Apply it before saving a table whose readers compare an interval with zero."""
    return table.assign(sign=[get_sign(row).value for row in table.to_dict("records")])


def excludes_zero(table: pd.DataFrame) -> pd.Series:
    return table["sign"].isin([Sign.ABOVE, Sign.BELOW])
