"""Which cases a model may score. The same rules apply to a holdout, to later cases and to `forecast`."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.disclosure import find_disclosable_values
from risksets.data.messages import format_quoted
from risksets.estimators.encoding import infer_levels

#: A missing value is scored only if this proportion of past cases had one. A rarer one is probably an entry error.
MIN_MISSING_RATE = 0.01


class Fault(StrEnum):
    """Why a value cannot be scored, as the status column of a forecast names it."""

    MISSING_VALUE = "missing value"
    UNSEEN_CATEGORY = "unseen category"
    NOT_A_NUMBER = "not a number"
    IMPOSSIBLE_NUMBER = "impossible number"


@dataclass(frozen=True)
class Domain:
    """The values of one predictor that a model may score."""

    is_nullable: bool
    #: None for a numeric predictor.
    levels: Collection | None = None
    lowest: float = -np.inf
    highest: float = np.inf
    is_integer: bool = False

    def find_faults(self, values: pd.Series, is_missing: pd.Series) -> dict[Fault, pd.Series]:
        """A row mask for each fault. A value that is NaN but not `is_missing` could not be parsed."""
        faults = {Fault.MISSING_VALUE: is_missing & (not self.is_nullable)}
        if self.levels is not None:
            return faults | {Fault.UNSEEN_CATEGORY: ~is_missing & ~values.isin(self.levels)}
        is_fractional = self.is_integer and np.floor(values) < values
        return faults | {
            Fault.NOT_A_NUMBER: ~is_missing & values.isna(),
            Fault.IMPOSSIBLE_NUMBER: (values < self.lowest) | (values > self.highest) | is_fractional,
        }


def find_nullable_predictors(past: pd.DataFrame, training: pd.DataFrame) -> list[str]:
    """The predictors in which a new case may have a missing value."""
    return list(past.columns[(past.isna().mean() >= MIN_MISSING_RATE) & training.isna().any()])


def find_unscored_reasons(
    cases: pd.DataFrame, training: pd.DataFrame, nullable_predictors: list[str], subject_ids: NDArray | None = None
) -> pd.Series:
    """For each of `cases`, the first reason why a model fitted to `training` would not score it, or else "".

    A number's limits come from the whole file, so no case of that file exceeds them. For confidential data give
    `subject_ids`, which the index of `cases` indexes; a rare category is then not quoted.
    """
    reasons = pd.Series("", cases.index)
    for name, levels in infer_levels(training).items():
        values = cases[name]
        for fault, mask in Domain(name in nullable_predictors, levels).find_faults(values, values.isna()).items():
            rejected = values[mask & (reasons == "")]
            if len(rejected):
                reasons.update(_describe_fault(fault, rejected, subject_ids))
    return reasons


def _describe_fault(fault: Fault, values: pd.Series, subject_ids: NDArray | None) -> pd.Series:
    if fault == Fault.MISSING_VALUE:
        return pd.Series(f"{values.name} is blank, which is too rare to be scored", values.index)
    reasons = pd.Series(f"{values.name} is a rare category, which no training case has", values.index)
    if subject_ids is not None:
        values = values[values.isin(find_disclosable_values(values, subject_ids[values.index]))]
    categories = format_quoted(list(values.value_counts().index), 3)
    reasons[values.index] = f"{values.name} is {categories}, which no training case has"
    return reasons
