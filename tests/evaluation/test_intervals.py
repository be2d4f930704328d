import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from risksets.evaluation import estimates
from risksets.evaluation.intervals import (
    adjust_holm,
    bootstrap_statistic,
    estimate_across_splits,
    estimate_proportion,
    index_cases_by_subject,
)


@given(st.integers(1, 500), st.floats(0, 1))
def test_wilson_equals_scipy(total, proportion):
    success_count = round(proportion * total)
    expected = stats.binomtest(success_count, total).proportion_ci(method="wilson")
    interval = estimate_proportion(success_count, total)
    assert (interval["lower"], interval["upper"]) == pytest.approx(tuple(expected), abs=1e-12)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=30), st.data())
def test_sampled_subject_contributes_all_their_cases(subject_ids, data):
    subject_count, get_indices = index_cases_by_subject(np.array(subject_ids))
    selected = data.draw(st.lists(st.integers(0, subject_count - 1), min_size=1))
    expected = [
        row
        for index in selected
        for row, subject in enumerate(subject_ids)
        if subject == sorted(set(subject_ids))[index]
    ]
    assert list(get_indices(np.array(selected))) == expected


def test_duplicated_cases_do_not_narrow_the_bootstrap_interval():
    values = np.random.default_rng(0).normal(size=400)
    copies, subject_ids = np.tile(values, 5), np.tile(np.arange(400), 5)
    row = bootstrap_statistic(lambda cases: pd.Series({"mean": copies[cases].mean()}), subject_ids, 2000, seed=0).loc[
        "mean"
    ]
    assert row["upper"] - row["lower"] == pytest.approx(2 * 1.96 * stats.sem(values), rel=0.08)


def test_mean_interval_equals_scipy():
    values = pd.Series([1.0, 4, 2, 8, 5])
    row = estimates.estimate_mean(values)
    assert (row["lower"], row["upper"]) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_median_includes_infinite_values():
    row = estimates.estimate_median(pd.Series([*range(11), *[np.inf] * 10]))
    assert (row["subject_count"], row["estimate"], row["upper"]) == (21, 10, np.inf)


def test_holm_equals_p_adjust_in_r():
    assert adjust_holm(np.array([0.04, 0.01, 0.03, 0.005, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.6])


def test_interval_across_overlapping_splits_has_nominal_coverage():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(1000, 200))
    means = [rng.permuted(samples, axis=1)[:, :80].mean(axis=1) for _ in range(20)]
    result = estimate_across_splits(pd.DataFrame(means), 0.4)
    assert ((result["lower"] < 0) & (result["upper"] > 0)).mean() == pytest.approx(0.95, abs=0.02)
