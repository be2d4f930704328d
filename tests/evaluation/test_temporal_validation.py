from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from risksets.evaluation.drift import compute_ks_p_value
from risksets.evaluation.status import Status
from risksets.evaluation.temporal_result import (
    Limitation,
    TemporalValidationResult,
    run_temporal_validation,
)
from risksets.reporting.temporal import format_temporal_verdict

YEARS = np.repeat(range(2010, 2016), 3000)


@pytest.fixture
def make_releases(make_cohort):
    """Six years of cases, in which x tells the classes apart and an outcome takes three years to be known."""

    def build_cohort(proportions=(0.2, 0.3, 0.5), shift=0.0, shift_year=2014, **columns):
        rng, changed = np.random.default_rng(0), shift_year <= YEARS
        labels = np.where(
            changed, rng.choice(3, len(YEARS), p=proportions), rng.choice(3, len(YEARS), p=[0.2, 0.3, 0.5])
        )
        x = (labels + rng.normal(size=len(YEARS)) + shift * changed).round()
        day = pd.to_datetime([f"{year}-12-31" for year in range(2010, 2016)]).repeat(3000)
        cohort = make_cohort(
            np.array(list("abc"))[labels], settings={"date": "day"}, day=day, x=x, z=rng.random(len(x)), **columns
        )
        return replace(cohort, delay_days=1095)

    return build_cohort


def run_validation(cohort):
    result = run_temporal_validation(cohort, 0.25, 50, 0)
    by_year = result.by_year.set_index(["class", "calibration", "period"]).sort_index()
    return result.validation, by_year, format_temporal_verdict(result, cohort)


def test_validation_respects_outcome_delay_and_passes_under_label_shift(make_releases):
    test, by_year, verdict = run_validation(make_releases(proportions=(0.5, 0.3, 0.2)))
    assert set(YEARS[test.cohort.select_rows("training", "calibration").index]) == {2010}
    assert set(YEARS[test.test.row_indices]) == {2014, 2015}
    assert verdict.startswith(
        "Yes, over this period. A model built on the cases of 2010 forecasts those of 2014 to 2015."
    )
    once = by_year.loc["a", "Calibrated once"]
    assert once["respects_outcome_delay"].tolist() == [False] * 3 + [True] * 3
    assert once.loc["2015", "coverage"] == pytest.approx(0.75, abs=0.06)
    assert once.loc["2015", "singleton_precision"] > once.loc["At calibration", "singleton_precision"] + 0.15


def test_conditional_shift_fails_until_recalibration_has_its_outcomes(make_releases):
    _, by_year, verdict = run_validation(make_releases(shift=1, shift_year=2011))
    coverage = by_year.loc["a", "coverage"]
    assert verdict.startswith("No.")
    assert coverage["Recalibrated yearly", "2014"] == coverage["Calibrated once", "2014"] < 0.6
    assert coverage["Recalibrated yearly", "2015"] > 0.72 > 0.6 > coverage["Calibrated once", "2015"]


@pytest.mark.parametrize(("delay", "reason"), [(2000, "span too short a time"), (None, "does not say how long")])
def test_temporal_validation_is_inconclusive_without_outcome_delay(make_releases, delay, reason):
    _, by_year, verdict = run_validation(replace(make_releases(), delay_days=delay))
    assert verdict.startswith("We cannot tell.")
    assert reason in verdict
    assert not by_year["respects_outcome_delay"].any()


def test_unseen_category_is_counted_by_reason_and_group(make_releases):
    group = np.resize(["p", "q"], len(YEARS))
    test, _, _ = run_validation(
        make_releases(group=group, code=np.where((YEARS == 2015) & (group == "q"), "new", "old"))
    )
    assert test.count_unscored_by_reason()["sample_count"].to_dict() == {
        "code is 'new', which no training case has": 1500
    }
    assert test.count_unscored_by_group().set_index("group")["excluded_count"][["p", "q"]].tolist() == [0, 1500]


def test_early_subjects_are_excluded_from_the_test(make_releases):
    cohort = make_releases(subject=(np.arange(len(YEARS)) % 16_000).astype(str))
    study = cohort.study.model_copy(update={"person": "subject", "predictors": ["x", "z"]})
    test, _, _ = run_validation(replace(cohort, study=study))
    assert len(test.test) == 4000


def make_result(overall="within", yearly="within", *, max_shortfall=0.05, threshold=0.3, limitation=None):
    overall_table = pd.DataFrame({"threshold": threshold, "acceptance_result": overall}, ["St. a"])
    rows = [
        ("At calibration", "Calibrated once", "St. a", "below"),
        ("2020", "Calibrated once", "St. a", yearly),
        ("2020", "Recalibrated yearly", "St. a", "below"),
    ]
    by_year = pd.DataFrame(rows, columns=["period", "calibration", "class", "acceptance_result"])
    return TemporalValidationResult(limitation, object(), overall_table, by_year, pd.Series({"St. a": max_shortfall}))


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (make_result(), Status.PASSED),
        (make_result("below"), Status.FAILED),
        (make_result(yearly="below"), Status.FAILED),
        (make_result(max_shortfall=0.1), Status.UNKNOWN),
        (make_result(threshold=np.nan), Status.UNKNOWN),
        (make_result(limitation=Limitation.SHORT_PERIOD), Status.UNKNOWN),
        (make_result("below", limitation=Limitation.SHORT_PERIOD), Status.FAILED),
        (TemporalValidationResult(Limitation.NO_DATES), Status.UNKNOWN),
    ],
)
def test_status_follows_the_documented_rule(result, expected):
    assert result.status == result.coverage_status == expected


def test_unscored_cases_fail_the_check_and_leave_coverage_unknown():
    result = replace(make_result(), scored_count=90, unscored_count=10)
    assert (result.status, result.coverage_status) == (Status.FAILED, Status.UNKNOWN)
    assert replace(result, unscored_count=4).status == Status.PASSED


def test_intervals_hold_jointly_for_all_classes_and_periods_but_shortfall_bounds_do_not(make_releases):
    result = run_temporal_validation(make_releases(), 0.25, 50, 0)
    row = result.overall.loc["a"]
    rank = (row["calibration_count"] + 1) // 4
    distribution = stats.betabinom(row["test_count"], row["calibration_count"] + 1 - rank, rank)
    comparison_count = 3 * (1 + 5)  # Three classes, overall and in each of five later years.
    assert row["acceptance_lower"] == distribution.ppf(0.025 / comparison_count) / row["test_count"]
    _, upper = np.array(distribution.interval(0.95)) / row["test_count"]
    assert result.max_shortfalls["a"] == pytest.approx(upper - row["coverage"])


@pytest.mark.parametrize("decimals", [1, 9])
@pytest.mark.parametrize("shift", [0, 0.1, 0.3])
def test_ks_p_value_is_close_to_scipy_with_and_without_ties(decimals, shift):
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=400).round(decimals), rng.normal(shift, size=250).round(decimals)
    expected = stats.ks_2samp(first, second, method="asymp").pvalue
    assert compute_ks_p_value(first, second) == pytest.approx(expected, rel=0.06)
