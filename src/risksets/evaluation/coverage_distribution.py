"""The distribution of observed coverage when the guarantee holds, and the test for undercoverage."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
lazy from scipy import stats

from risksets.estimators.conformal.calibration import Alpha, compute_rank

#: The probability of declaring some class undercovered when the guarantee holds.
FAMILYWISE_ERROR_RATE = 0.025


def compute_expected_coverage(calibration_count: int, alpha: float) -> float:
    """1 - k / (n + 1): exact for scores without ties, and a lower bound with them."""
    return 1 - compute_rank(calibration_count, alpha) / (calibration_count + 1)


def compute_coverage_pmf(calibration_count: int, test_count: int, alpha: float) -> NDArray[np.float64]:
    """The probability that 0, 1, ... of a class's test cases are covered: beta-binomial, for scores without ties."""
    rank = compute_rank(calibration_count, alpha)
    covered_counts = np.arange(test_count + 1)
    if rank == 0:
        return (covered_counts == test_count).astype(float)
    return stats.betabinom.pmf(covered_counts, test_count, calibration_count + 1 - rank, rank)


def is_undercovered(p_values: ArrayLike, comparison_count: int) -> NDArray[np.bool_]:
    """The one rule for undercoverage: a one-sided test, Bonferroni-adjusted for `comparison_count` comparisons."""
    return np.less(p_values, FAMILYWISE_ERROR_RATE / comparison_count)


def compute_undercoverage_p_value(
    calibration_count: int, test_count: int, observed_coverage: float, alpha: float, design_effect: float = 1
) -> float:
    """The probability of at most `observed_coverage` in one split if the guarantee holds; 1 with no test cases."""
    if not test_count:
        return 1.0
    cdf = _compute_effective_cdf(calibration_count, test_count, alpha, design_effect)
    return min(1.0, cdf[math.floor(observed_coverage * (len(cdf) - 1) + 1e-9)])


def compute_mean_undercoverage_p_values(coverage_by_split: pd.DataFrame, alpha: Alpha) -> pd.Series:
    """For each class, which is a column, a one-sided t test of its mean coverage over re-splits against its target."""
    statistics = (coverage_by_split.mean() - (1 - np.asarray(alpha))) / coverage_by_split.sem()
    return pd.Series(stats.t.cdf(statistics, coverage_by_split.count() - 1), coverage_by_split.columns)


def compute_acceptance_interval(
    calibration_count: int, test_count: int, alpha: float, design_effect: float = 1, comparison_count: int = 1
) -> tuple[float, float]:
    """The lowest coverage in one split that `is_undercovered` accepts, and its upper counterpart; NaN with no cases."""
    if not test_count:
        return np.nan, np.nan
    tail = FAMILYWISE_ERROR_RATE / comparison_count
    cdf = _compute_effective_cdf(calibration_count, test_count, alpha, design_effect)
    lower, upper = cdf.searchsorted([tail, 1 - tail]) / (len(cdf) - 1)
    return lower, upper


def _compute_effective_cdf(calibration_count: int, test_count: int, alpha: float, design_effect: float) -> NDArray:
    """The CDF of the covered count, with both sample sizes divided by `design_effect`."""
    calibration_size, test_size = (int(np.ceil(count / design_effect)) for count in (calibration_count, test_count))
    return compute_coverage_pmf(calibration_size, test_size, alpha).cumsum()
