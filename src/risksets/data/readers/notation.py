"""Parses the affixes of a number: a currency or percent sign, or a top-coding marker such as "or more"."""

import pandas as pd
from pydantic import BaseModel, ConfigDict, FiniteFloat

from risksets.data.messages import format_quoted
from risksets.errors import InputError

_UNIT_SYMBOLS = "%$€£¥"
_TOP_CODE_PATTERN = r"(?i)^(>=|≥) ?| ?(\+|(or|and) (more|over|above|older|higher|greater))$"


class NumberFormat(BaseModel):
    """The unit and top-coding of a numeric column."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    #: The currency or percent sign of every number, if any.
    unit: str = ""
    #: The top-coded maximum, if any, and its original text.
    top: FiniteFloat | None = None
    top_as_typed: str = ""

    def format_number(self, value: float) -> str:
        if value == self.top:
            return self.top_as_typed
        return f"{value:z.12g}%" if self.unit == "%" else f"{self.unit}{value:z.12g}"

    def find_compatible(self, text: pd.Series, numbers: pd.Series) -> pd.Series:
        """Return a mask of the cells consistent with this notation. 0.5 conflicts with 50%, and 5+ with an exact 7."""
        unique_strings = text.drop_duplicates()
        units = _extract_units(unique_strings)
        is_unit_compatible = (
            units == "%" if self.unit == "%" else units.isin(["", self.unit]) if self.unit else units != "%"
        )
        is_top_coded = text.isin(unique_strings[unique_strings.str.count(_TOP_CODE_PATTERN) > 0])
        return ~text.isin(unique_strings[~is_unit_compatible]) & (
            ~is_top_coded | (numbers >= (float("inf") if self.top is None else self.top))
        )


def strip_units(unique_strings: pd.Series) -> pd.Series:
    """Remove currency signs, percent signs and top-coding markers."""
    return (
        unique_strings.str.replace(_TOP_CODE_PATTERN, "", regex=True)
        .str.replace(f"\\s*[{_UNIT_SYMBOLS}]\\s*", "", regex=True)
        .str.strip()
    )


def _extract_units(unique_strings: pd.Series) -> pd.Series:
    return unique_strings.str.replace(f"[^{_UNIT_SYMBOLS}]+", "", regex=True)


def infer_notation(text: pd.Series, numbers: pd.Series) -> NumberFormat:
    """Infer a column's notation from `text` and its parsed `numbers`. Raise if the cells are inconsistent."""
    unique_strings = text[numbers.notna()].drop_duplicates()
    units = _extract_units(unique_strings)
    if units.nunique() > 1:
        raise InputError(
            f"Column {text.name!r} writes its numbers in different ways, as in "
            f"{format_quoted(unique_strings[~units.duplicated()].tolist())}. Give them all the same sign, or none."
        )
    unit = next(iter(units), "")
    top_coded = unique_strings[unique_strings.str.count(_TOP_CODE_PATTERN) > 0]
    if top_coded.empty:
        return NumberFormat(unit=unit)
    row_number = numbers[top_coded.index].idxmin()
    if numbers[row_number] < numbers.max():
        raise InputError(
            f"Column {text.name!r} has {format_quoted([text[row_number]])} in row {row_number}, but also larger "
            f"values, up to {numbers.max():g}. Write the larger values in the same way, or give the exact number."
        )
    return NumberFormat(unit=unit, top=numbers.max(), top_as_typed=text[row_number])
