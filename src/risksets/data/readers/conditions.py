"""Evaluates the conditions of `derive` and `exclude`: a list of values, or bounds on a number."""

import numpy as np
import pandas as pd

from risksets.data.normalization import normalize_label, strip_leading_zeros
from risksets.data.readers import values
from risksets.data.study import Bounds, Condition


def match_condition(text: pd.Series, numbers: pd.Series | None, condition: Condition) -> pd.Series:
    """Return a mask of the cells that meet `condition`. Bounds apply to `numbers`, the parsed `text`."""
    if not isinstance(condition, Bounds):
        return match_values(text, condition)
    assert numbers is not None
    lowest = -np.inf if condition.min is None else condition.min
    highest = np.inf if condition.max is None else condition.max
    return numbers.between(lowest, highest) | (values.is_missing_token(text) & condition.missing)


def match_values(text: pd.Series, accepted_values: list[str]) -> pd.Series:
    """Return a mask of the cells in `accepted_values`, after normalization: Y matches Yes, and NA matches ""."""
    expected = {normalize_label(value) for value in accepted_values}
    if "" in expected:
        expected |= set(values.MISSING_TOKENS)
    for token in expected & {"yes", "no", "true", "false"}:
        expected |= {
            synonym for synonym, answer in values.BOOLEAN_TOKENS.items() if answer == values.BOOLEAN_TOKENS[token]
        }
    return text.map(normalize_label).map(strip_leading_zeros).isin(set(map(strip_leading_zeros, expected)))


def matches_empty(condition: Condition) -> bool:
    return condition.missing if isinstance(condition, Bounds) else "" in map(normalize_label, condition)
