"""The metrics of trials: the headline results, the mitigations and the decision rules."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from risksets.evaluation.analysis import Analysis
from risksets.evaluation.trials import Trial
from risksets.experiments import coverage_price, decision_rules, fairness, mitigations, ordered_sets, specifications
from risksets.experiments.headline_metrics import Estimates, MetricKey, compute_trial_metrics

SAMPLE_COUNT = 20_000


@pytest.fixture(scope="module")
def noise_trials(make_scored_samples, make_cohort):
    """Trials whose scores are uniform noise, but 0.2 higher for class c in group x, and their analysis."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=SAMPLE_COUNT)
    group = rng.choice(["x", "y"], SAMPLE_COUNT, p=[0.5, 0.5])
    shift = np.outer(group == "x", [0, 0, 0.2])
    trials = [
        Trial(make_scored_samples(rng.random((SAMPLE_COUNT, 3)) + shift, labels), rng.random(SAMPLE_COUNT) < 0.5)
        for _ in range(4)
    ]
    return trials, Analysis(make_cohort(np.array(list("abc"))[labels], group=group), np.full(3, 0.25))


def test_independent_scores_give_binomial_proportions(noise_trials):
    trials, analysis = noise_trials
    estimates = Estimates.from_trials(trials, analysis.cohort, 0.25)
    assert estimates.get_value("singleton_proportion") == pytest.approx(3 * 0.75 * 0.25**2, abs=0.01)
    assert estimates.get_value("full_set_proportion") == pytest.approx(0.75**3, abs=0.01)
    assert estimates.get_value("most_serious_caseload") == pytest.approx(0.75 + 0.25**3, abs=0.01)
    assert estimates.get_value("coverage", "c", "group", "x") == pytest.approx(0.85, abs=0.01)
    sign = 1 if estimates.get_contrast("group") == ["x", "y"] else -1
    assert estimates.get_value("coverage_gap", "c", "group") == pytest.approx(sign * 0.2, abs=0.015)
    assert estimates.get_value("caseload_ratio") == pytest.approx(3 * (0.75 + 0.25**3), abs=0.05)
    assert estimates.get_value("relative_gain", "a") == pytest.approx(0, abs=0.1)
    assert estimates.get_value("accuracy_gap", "a or c", "group") == pytest.approx(0, abs=0.03)


def test_top_class_gap_is_that_of_the_largest_of_three_uniform_scores(noise_trials):
    trials, analysis = noise_trials
    # P(U + 0.2 > max(V, W)) = (1 - 0.2**3) / 3 + 0.2, against 1 / 3 without the shift.
    expected = (1 - 0.2**3) / 3 + 0.2 - 1 / 3
    table = fairness.compare_with_top_class(trials, analysis.cohort, "group", 0.25)["estimate"].droplevel("group")
    estimates = Estimates.from_trials(trials, analysis.cohort, 0.25)
    assert abs(table["c", fairness.TOP_CLASS]) == pytest.approx(expected, abs=0.015)
    assert table["c", fairness.TOP_CLASS] == pytest.approx(estimates.get_value("top_class_gap", "c", "group"))
    assert table["c", fairness.SETS] == pytest.approx(estimates.get_value("coverage_gap", "c", "group"))


def test_price_of_independent_scores_is_binomial(noise_trials):
    table = coverage_price.tabulate_price(noise_trials[0])
    price = coverage_price.pivot_price(table)
    targets = price.index.to_numpy()
    assert targets == pytest.approx(np.arange(50, 100, 5) / 100)
    assert price["singleton_proportion"].to_numpy() == pytest.approx(3 * targets * (1 - targets) ** 2, abs=0.01)
    assert price["most_serious_caseload"].to_numpy() == pytest.approx(targets + (1 - targets) ** 3, abs=0.01)
    noise_sizes = table.loc[coverage_price.NOISE, "estimate"].xs("mean_set_size", level="measure")
    assert noise_sizes.to_numpy() == pytest.approx(3 * targets, abs=0.02)


def test_filling_independent_sets_adds_the_middle_class_to_those_that_skip_it(noise_trials):
    table = ordered_sets.compare_filled_sets(noise_trials[0], list("abc"), 0.25)["estimate"].unstack()
    skipping = 0.75**2 * 0.25
    assert table.loc[ordered_sets.ORIGINAL, "skipping_proportion"] == pytest.approx(skipping, abs=0.01)
    assert table.loc[ordered_sets.FILLED, "skipping_proportion"] == 0
    for method in (ordered_sets.FILLED, ordered_sets.BY_SCORE):
        assert table.loc[method, "coverage_of:b"] == pytest.approx(0.75 + skipping, abs=0.01)
        assert table.loc[method, "mean_set_size"] == pytest.approx(2.25 + skipping, abs=0.02)


def test_cover_raises_the_lowest_coverage_to_the_target_and_enlarges_sets(noise_trials):
    cost = mitigations.summarize_cover_cost(mitigations.compare_group_calibrations(*noise_trials))
    assert cost["min_coverage"].tolist() == pytest.approx([0.65, 0.75, 0.75], abs=0.015)
    assert cost["mean_set_size"].tolist() == pytest.approx([2.25, 2.36, 2.25], abs=0.025)


def test_noise_has_recall_equal_to_caseload_and_certifies_no_class(noise_trials):
    trials, analysis = noise_trials
    at_capacity = decision_rules.evaluate_at_capacity({"any": trials}, analysis.cohort, 0.15)
    assert at_capacity["estimate"].tolist() == pytest.approx([0.15] * 6, abs=0.015)
    by_rule = decision_rules.evaluate_at_equal_caseload(trials, analysis)["estimate"].unstack()
    assert by_rule["threshold_recall"].tolist() == pytest.approx(by_rule["caseload"].tolist(), abs=0.015)
    certified = decision_rules.evaluate_certified_decisions({"any": trials}, analysis)["estimate"]
    assert not certified.xs("assigned_proportion", level="measure").any()


def test_extra_prior_lowers_the_class_where_the_score_falls_below_its_threshold(noise_trials):
    (trial, *_), analysis = noise_trials
    lowered = replace(trial.holdout, scores=trial.holdout.scores - [0.1, 0, 0])
    metrics = compute_trial_metrics([replace(trial, extra_prior_holdout=lowered)], analysis.cohort, 0.25)
    assert metrics[MetricKey("lowered_by_prior")] == pytest.approx([0.1 * (1 - 0.25**2)], abs=0.006)


def test_rebalancing_the_base_rates_gives_equal_scores(make_scored_samples, make_cohort):
    trial = Trial(make_scored_samples([[0.1, 0.3, 0.6]], [0]), np.array([True]))
    rebalanced = specifications.rebalance_scores(trial, make_cohort("a" + "bbb" + "c" * 6))
    assert rebalanced.holdout.scores == pytest.approx(np.full((1, 3), 1 / 3))


def test_goals_have_no_tolerance():
    table = pd.DataFrame({"forest": [0.3, 1.8], "additive": [0.151, 1.8]}, ["set_changes_by_data", "mean_set_size"])
    assert list(mitigations.check_goals(table).values()) == [False, True]
