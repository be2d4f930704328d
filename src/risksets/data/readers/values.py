"""Parses text as numbers and categories. Each unique string is parsed once."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from risksets.data.messages import format_quoted
from risksets.data.normalization import normalize_label, normalize_whitespace, strip_leading_zeros
from risksets.data.readers.cell_text import ERROR_PATTERN, round_significant
from risksets.data.readers.notation import strip_units
from risksets.data.readers.text_table import TextTable
from risksets.data.study import DecimalMark
from risksets.errors import InputError

#: Common missing-value tokens, in lower case. "None" is excluded: it can mean zero, or no re-arrest.
MISSING_TOKENS = ["", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null", ".", "-", "?"]
YES_NO = ["No", "Yes"]
BOOLEAN_TOKENS = dict.fromkeys(["no", "n", "false", "f", "0"], 0) | dict.fromkeys(["yes", "y", "true", "t", "1"], 1)

_PLAIN_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_GROUPED_NUMBER = r"[+-]?[1-9]\d{0,2}([, '’]\d{3})+(\.\d*)?"
_NUMBER_PATTERN = r"^[-+−($€£¥ ]*[.,]?\d[\d.,'’ \x{a0}\x{202f}]*([eE][+-]?\d+)?[ %)€]*$"
_AMBIGUOUS_NUMBER = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"


def factorize_text(text: pd.Series) -> tuple[NDArray[np.intp], pd.Series]:
    """Return each cell's index into the unique strings of `text`, and those strings."""
    codes, unique_strings = pd.factorize(text)
    return codes, pd.Series(unique_strings)


def is_missing_token(text: pd.Series) -> pd.Series:
    return text.str.lower().isin(MISSING_TOKENS)


def find_errors(text: pd.Series) -> pd.Series:
    """Return a mask of the spreadsheet error values, such as #REF!."""
    return text.str.fullmatch(ERROR_PATTERN)


def describe_first_cell(text: pd.Series, invalid_mask: pd.Series | NDArray) -> str:
    """Return a message prefix with the column, value and row of the first cell in `invalid_mask`."""
    cells = text[invalid_mask]
    count_suffix = f" (one of {len(cells):,} such cells)" if len(cells) > 1 else ""
    return f"Column {text.name!r} has {format_quoted([cells.iloc[0]])} in row {cells.index[0]}{count_suffix}"


def drop_missing(text: pd.Series) -> pa.Array:
    """Return the non-missing cells as Arrow, since pandas' overhead accumulates over thousands of columns."""
    cells = pa.array(text)
    return cells.filter(pc.invert(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_TOKENS, cells.type))))


def is_numeric_text(text: pd.Series) -> bool:
    """Return whether most cells, or most unique strings, are numbers. The rest are then errors, not categories."""
    unique_strings, counts = pc.value_counts(drop_missing(text)).flatten()
    counts = counts.to_numpy()
    is_numeric = pc.match_substring_regex(unique_strings, _NUMBER_PATTERN).to_numpy(False)
    return 2 * is_numeric.sum() > len(counts) or 2 * counts[is_numeric].sum() > counts.sum()


def is_boolean_text(text: pd.Series) -> bool:
    unique_strings = drop_missing(text).unique()
    if len(unique_strings) > 100 or not all(
        normalize_label(token) in BOOLEAN_TOKENS for token in unique_strings.to_pylist()
    ):
        return False
    keys = set(map(normalize_label, unique_strings.to_pylist()))
    return {BOOLEAN_TOKENS[token] for token in keys} == {0, 1} and keys != {"0", "1"}


def parse_booleans(text: pd.Series) -> pd.Series:
    """Parse yes as 1 and no as 0, by `BOOLEAN_TOKENS`. Any other text becomes NaN."""
    codes, unique_strings = factorize_text(text)
    return pd.Series(
        np.array([BOOLEAN_TOKENS.get(normalize_label(token), np.nan) for token in unique_strings])[codes], text.index
    )


def infer_categories(text: pd.Series) -> list[str]:
    """Return the column's categories, each in its most frequent spelling."""
    category_by_key: dict[str, str] = {}
    for category in text.value_counts().sort_index().sort_values(ascending=False, kind="stable").index:
        category_by_key.setdefault(normalize_label(category), normalize_whitespace(category))
    return [category for category in category_by_key.values() if category]


def read_labels(text: pd.Series, labels: list[str]) -> pd.Series:
    """Map each cell to the entry of `labels` that it matches after normalization, or to NaN."""
    codes, unique_strings = factorize_text(text)
    index_by_token = {normalize_label(label): index for index, label in enumerate(labels)}
    if index_by_token.keys() in ({"no", "yes"}, {"false", "true"}):
        index_by_boolean = {BOOLEAN_TOKENS[token]: index for token, index in index_by_token.items()}
        index_by_token = {token: index_by_boolean[boolean] for token, boolean in BOOLEAN_TOKENS.items()}
    # An exact match takes precedence, so 01 and 1 stay distinct if both are labels.
    index_by_token = {strip_leading_zeros(token): index for token, index in index_by_token.items()} | index_by_token
    tokens = map(normalize_label, unique_strings)
    label_indices = np.array(
        [index_by_token.get(token, index_by_token.get(strip_leading_zeros(token), -1)) for token in tokens], np.intp
    )
    return pd.Series(pd.array(labels, "str").take(label_indices[codes], allow_fill=True), text.index)


def is_number(text: pd.Series) -> NDArray[np.bool_]:
    """Return a mask of the cells that parse as numbers when the decimal mark is a point."""
    return ~np.isnan(_parse_by_decimal_mark(text)["."])


def read_numbers(table: TextTable, name: str, numeric_columns: Iterable[str], decimal: DecimalMark | None) -> pd.Series:
    """Parse column `name` as finite floats, ignoring units and top-coding markers. Any other cell becomes NaN.

    Most numbers are unambiguous. For one such as 1,234 the decimal mark is `decimal`, or else is inferred from the
    column, or else from the file's other `numeric_columns`.
    """
    text = table[name]
    codes, unique_strings = factorize_text(text)
    numbers_by_mark = _parse_by_decimal_mark(unique_strings)
    is_ambiguous = strip_units(unique_strings).str.fullmatch(_AMBIGUOUS_NUMBER).to_numpy()
    mark = decimal if table.separator else None  # Values stored as numbers are always formatted with a point.
    if is_ambiguous.any() and not mark:
        decimal_marks = _infer_decimal_marks(numbers_by_mark) or {
            mark
            for column in numeric_columns
            for mark in _infer_decimal_marks(_parse_by_decimal_mark(factorize_text(table[column])[1]))
        }
        if table.separator in (",", None):
            decimal_marks.add(".")
        if len(decimal_marks) != 1:
            hint = 'Set decimal = "." or "," in the study file, or give --decimal to forecast and explain'
            raise InputError(
                f"{describe_first_cell(text, is_ambiguous[codes])}, whose mark could be a decimal mark or a thousands "
                f"separator. {hint if table.separator else 'Store the numbers of this file as numbers, not as text'}."
            )
        mark = decimal_marks.pop()
    preferred, fallback = (numbers_by_mark[candidate] for candidate in (",." if mark == "," else ".,"))
    return pd.Series(np.where(np.isnan(preferred), fallback, preferred)[codes], text.index)


def _parse_by_decimal_mark(unique_strings: pd.Series) -> dict[str, NDArray]:
    """Return the values of `unique_strings` for each decimal mark: a point and a comma."""
    text = pc.replace_substring(pc.utf8_normalize(pa.array(strip_units(unique_strings)), "NFKC"), "−", "-")
    swapped = text
    for old, new in [(".", "\0"), (",", "."), ("\0", ",")]:
        swapped = pc.replace_substring(swapped, old, new)
    return {".": _parse_decimal_point(text), ",": _parse_decimal_point(swapped)}


def _parse_decimal_point(text: pa.Array) -> NDArray:
    text = pc.if_else(pc.match_substring_regex(text, f"^({_PLAIN_NUMBER}|{_GROUPED_NUMBER})$"), text, None)
    numbers = pc.replace_substring_regex(text, "[, '’]", "").cast(pa.float64()).to_numpy(zero_copy_only=False)
    return round_significant(np.where(np.isfinite(numbers), numbers, np.nan))


def _infer_decimal_marks(numbers_by_mark: dict[str, NDArray]) -> set[DecimalMark]:
    is_valid_with_point, is_valid_with_comma = (~np.isnan(numbers_by_mark[mark]) for mark in ".,")
    exclusive_masks: dict[DecimalMark, NDArray] = {
        ".": is_valid_with_point & ~is_valid_with_comma,
        ",": is_valid_with_comma & ~is_valid_with_point,
    }
    return {mark for mark, mask in exclusive_masks.items() if mask.any()}
