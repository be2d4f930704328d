"""Decides whether a labelled code of a Stata, SPSS or SAS file represents a number."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from risksets.data.messages import format_setting
from risksets.data.readers import values
from risksets.data.readers.text_table import TextTable
from risksets.errors import InputError

_NONRESPONSE_PATTERN = (
    r"(?i)unknown|refus|declin|missing|n['’o]?t know|\bdk\b|unsure|invalid|skip|withheld|unavailable|inapplicable"
    r"|\bno (?:answer|data|response|information)|\bnot (?:appl|avail|record|report|stat|ask|answer|assess|collect)"
)
_ZERO_LABEL_PATTERN = r"(?i)(none|no|never|nil|nothing|zero)\b"


def is_partly_labelled_number(table: TextTable, name: str) -> bool:
    """Return whether at most half of the column's values have labels, or only its minimum and maximum do."""
    labels = pd.Series(table.value_labels.get(name, {}), dtype="str")
    codes = pd.Series(table.get_codes(name)[table[name] != ""].unique())
    codes = codes[~codes.isin(labels.index[labels.str.contains(_NONRESPONSE_PATTERN)])]
    numbers = pd.to_numeric(codes, errors="coerce")
    has_label = codes.isin(labels.index)
    has_only_endpoint_labels = set(numbers[has_label]) == {numbers.min(), numbers.max()}
    return not has_label.all() and (2 * has_label.sum() <= len(codes) or has_only_endpoint_labels)


def remove_numeric_value_labels(table: TextTable, name: str, value_range: Collection[float] = ()) -> TextTable:
    """Return a copy of `table` without the labels of column `name` that describe numbers, so that codes are read.

    Non-response labels, such as "Refused", are retained. So are labels whose code is outside `value_range`, if given.
    """
    labels = pd.Series(table.value_labels[name], dtype="str")
    is_retained = values.is_missing_token(labels) | values.is_number(labels) | labels.str.contains(_NONRESPONSE_PATTERN)
    if value_range:
        codes = pd.to_numeric(labels.index.to_series(), errors="coerce")
        is_retained |= ~codes.between(min(value_range), max(value_range))
    return replace(table, value_labels={**table.value_labels, name: labels[is_retained].to_dict()})


def check_labelled_codes(numbers: pd.Series, labels: pd.Series, has_label: pd.Series) -> None:
    """Raise for a labelled value more than 1 outside the unlabelled range, which suggests a missing-value code."""
    unlabelled = numbers[~has_label]
    is_out_of_range = (numbers > unlabelled.max() + 1) | (numbers < unlabelled.min() - 1)
    is_suspect = has_label & is_out_of_range & ~((numbers == 0) & labels.str.match(_ZERO_LABEL_PATTERN))
    if codes := [f"{code:g}" for code in numbers[is_suspect].unique()]:
        raise InputError(
            f"{values.describe_first_cell(labels, is_suspect)}, whose code is outside the range of the column's "
            f"unlabelled numbers. If it means no value, add {format_setting('missing', {labels.name: codes})}. If it "
            "is a real value, give the column's possible values under ranges."
        )
