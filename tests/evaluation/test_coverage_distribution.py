import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from risksets.evaluation.coverage import find_undercovered_classes, tabulate_class_coverage
from risksets.evaluation.coverage_distribution import (
    compute_acceptance_interval,
    compute_mean_undercoverage_p_values,
    compute_undercoverage_p_value,
    is_undercovered,
)


@given(st.integers(3, 300), st.integers(1, 60), st.sampled_from([1, 1.7, 4]), st.integers(1, 12))
def test_coverage_is_rejected_exactly_below_its_acceptance_interval(
    calibration_count, test_count, design_effect, comparison_count
):
    lower, _ = compute_acceptance_interval(calibration_count, test_count, 0.25, design_effect, comparison_count)
    coverages = np.arange(test_count + 1) / test_count
    p_values = [
        compute_undercoverage_p_value(calibration_count, test_count, coverage, 0.25, design_effect)
        for coverage in coverages
    ]
    np.testing.assert_array_equal(is_undercovered(p_values, comparison_count), coverages < lower)


def test_valid_sets_are_rejected_in_at_most_one_split_in_forty(draw_scored_samples, make_cohort):
    cohort = make_cohort("abc")
    rejection_count = 0
    for seed in range(0, 2000, 2):
        table = tabulate_class_coverage(
            draw_scored_samples(400, seed), draw_scored_samples(400, seed + 1), 0.25, cohort
        )
        rejection_count += bool(find_undercovered_classes(table))
    assert 0 < rejection_count <= stats.binom.ppf(0.99, 1000, 0.025)


def test_p_value_of_mean_coverage_equals_scipy_t_test():
    coverage = pd.DataFrame(np.random.default_rng(0).normal([0.89, 0.75], 0.02, (30, 2)))
    expected = stats.ttest_1samp(coverage - [0.9, 0.75], 0, alternative="less").pvalue
    assert compute_mean_undercoverage_p_values(coverage, [0.1, 0.25]).tolist() == pytest.approx(expected)
