"""Estimates from a column of independent observations, as table rows with 95% intervals."""

from collections.abc import Callable

import pandas as pd
from scipy import stats

from risksets.evaluation.intervals import estimate_proportion


def estimate_mean(values: pd.Series, key: str = "estimate") -> dict[str, float]:
    """A mean and its t interval."""
    mean = values.mean()
    margin = stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return {"subject_count": len(values), key: mean, "lower": mean - margin, "upper": mean + margin}


def estimate_true_proportion(flags: pd.Series, key: str = "estimate") -> dict:
    """The proportion of true values, and its Wilson interval."""
    return {"subject_count": len(flags), **estimate_proportion(flags.sum(), len(flags), key)}


def estimate_median(values: pd.Series, key: str = "estimate") -> dict[str, float]:
    """A median and its interval from order statistics, which is valid with infinite values."""
    lower, upper = stats.quantile_test(values.to_numpy(float)).confidence_interval()
    return {"subject_count": len(values), key: values.median(), "lower": lower, "upper": upper}


def estimate_difference(first: pd.Series, second: pd.Series, key: str = "estimate") -> dict[str, float]:
    """The mean of `first` minus that of `second`, and Welch's interval."""
    lower, upper = stats.ttest_ind(first.astype(float), second.astype(float), equal_var=False).confidence_interval()
    difference = first.mean() - second.mean()
    return {"subject_count": len(first) + len(second), key: difference, "lower": lower, "upper": upper}


def as_table(rows: dict, *index: str) -> pd.DataFrame:
    """A row for each entry of `rows`, whose keys become the index levels named `index`."""
    return pd.DataFrame(list(rows.values()), index=pd.Index(list(rows))).rename_axis(list(index))


def estimate_by_group(
    estimate: Callable[[pd.Series, str], dict], rows: pd.DataFrame, column: str, *by: str
) -> pd.DataFrame:
    """`estimate` of `column` within each group of the columns `by`."""
    groups = rows.groupby(list(by) if len(by) > 1 else by[0], observed=True)[column]
    return as_table({group: estimate(values, column) for group, values in groups}, *by)
