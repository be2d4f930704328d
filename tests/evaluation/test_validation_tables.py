"""The validation tables and the baseline comparison, against scikit-learn, fairlearn and brute force."""

from dataclasses import replace
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from risksets.evaluation import baseline, checks, validation_tables
from risksets.evaluation.assessment import OVERALL, Assessment
from risksets.evaluation.calibrated_rule import CalibratedRule
from risksets.evaluation.checks import FailureReason, UnknownReason
from risksets.evaluation.coverage import tabulate_group_coverage
from risksets.evaluation.plausibility import find_implausibility
from risksets.evaluation.ranking import estimate_auc, estimate_auc_difference
from risksets.reporting.checks import format_checks

SAMPLE_COUNT = 3000
GROUPS = np.resize(["p", "q", "q"], SAMPLE_COUNT)


@pytest.fixture
def cases(draw_scored_samples):
    return draw_scored_samples(SAMPLE_COUNT)


@pytest.fixture
def make_assessment(cases, make_cohort):
    def build_assessment(groups=GROUPS, tool=None):
        columns = {} if tool is None else {"tool": tool, "settings": {"baseline": "tool"}}
        cohort = make_cohort(np.array(list("abc"))[cases.labels], group=groups, **columns)
        cohort = replace(cohort, is_confidential=True)
        rule = CalibratedRule("most-serious", np.array([0.25, 0.3, 0.3]), 0.4)
        return Assessment(cohort, cases, rule, np.full(3, 500), 0.25)

    return build_assessment


def test_auc_by_class_and_group_equals_scikit_learn(cases, make_assessment):
    table = validation_tables.tabulate_auc(cases, make_assessment().cohort).set_index(["group", "class"])["auc"]
    assert len(table) == 9
    for (group, label), auc in table.items():
        mask, index = (group == GROUPS) | (group == OVERALL), "abc".index(label)
        assert auc == pytest.approx(roc_auc_score(cases.labels[mask] == index, cases.scores[mask, index]))


def test_errors_by_group_equal_fairlearn(cases, make_assessment):
    metrics = {"precision": precision_score, "recall": recall_score, "false_positive_rate": false_positive_rate}
    expected = MetricFrame(
        metrics=metrics, y_true=cases.labels == 0, y_pred=cases.scores[:, 0] >= 0.25, sensitive_features=GROUPS
    )
    table = (
        validation_tables.tabulate_errors(make_assessment()).set_index(["group", "measure"])["estimate"].sort_index()
    )
    assert table[OVERALL].to_dict() == pytest.approx(expected.overall.to_dict())
    assert table.drop(OVERALL).to_dict() == pytest.approx(expected.by_group.stack().to_dict())


def test_outcome_rates_by_score_band_equal_a_direct_count(cases, make_assessment):
    table = validation_tables.tabulate_outcome_rates(make_assessment(), cases)
    row = table.query("group == 'p' and level == 'Highest fifth' and `class` == 'a'").squeeze()
    highest = np.argsort(-cases.scores[:, 0])[: SAMPLE_COUNT // 5]
    labels = cases.labels[highest[GROUPS[highest] == "p"]]
    assert (row["sample_count"], row["rate"]) == (len(labels), pytest.approx((labels == 0).mean()))


def test_small_cell_hides_its_complement_too(cases, make_assessment):
    groups = GROUPS.copy()
    groups[np.flatnonzero((cases.scores[:, 0] >= 0.25) & (groups == "p"))[10:]] = "q"
    errors = validation_tables.tabulate_errors(make_assessment(groups)).set_index("group")["estimate"]
    assert errors[["p", "q"]].isna().all()
    assert errors[OVERALL].notna().all()


def test_caseload_is_given_under_all_three_rules(cases, make_assessment):
    caseloads = validation_tables.tabulate_caseloads(make_assessment())["caseload"]
    in_set = cases.scores >= [0.25, 0.3, 0.3]
    expected = {
        "most-serious": (in_set[:, 0] | ~in_set.any(axis=1)).mean(),
        "least-serious": (~in_set[:, 1:].any(axis=1)).mean(),
        "capacity": (cases.scores[:, 0] > 0.4).mean(),
    }
    assert caseloads.to_dict() == pytest.approx(expected)


def test_delong_intervals_cover_the_binormal_auc():
    """A shift of 1 gives an AUC of Phi(1 / sqrt(2)). The two scores are exchangeable, so their difference is 0."""
    rng, is_positive = np.random.default_rng(0), np.arange(400) < 80
    auc_hits, difference_hits = [], []
    for _ in range(600):
        first, second = is_positive + (rng.normal(size=400) + rng.normal(size=(2, 400))) / np.sqrt(2)
        auc, difference = estimate_auc(first, is_positive), estimate_auc_difference(first, second, is_positive)
        auc_hits.append(auc["lower"] < 0.76025 < auc["upper"])
        difference_hits.append(difference["lower"] < 0 < difference["upper"])
    assert [np.mean(auc_hits), np.mean(difference_hits)] == pytest.approx([0.95, 0.95], abs=0.025)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=5), st.integers(0, 5))
def test_selection_equals_the_mean_over_all_tie_breaks(scores, count):
    orders = [sorted(order, key=lambda index: -scores[index]) for order in permutations(range(len(scores)))]
    expected = [np.mean([index in order[:count] for order in orders]) for index in range(len(scores))]
    assert baseline.select_highest(np.array(scores), count) == pytest.approx(expected)


def test_baseline_is_compared_at_equal_caseload_on_cases_with_both_scores(cases, make_assessment):
    tool = cases.scores[:, 0] + np.random.default_rng(1).normal(0, 0.2, SAMPLE_COUNT)
    tool[:500] = np.nan
    table = baseline.compare_with_baseline(make_assessment(tool=tool), cases)
    rows = table[table["group"] == OVERALL].set_index("measure")[["model_value", "baseline_value"]]
    is_positive, scores = cases.labels[500:] == 0, (cases.scores[500:, 0], tool[500:])
    by_model = scores[0] >= 0.25
    by_tool = scores[1] >= np.sort(scores[1])[-by_model.sum()]
    assert list(rows.loc["auc_of:a"]) == pytest.approx(list(map(partial(roc_auc_score, is_positive), scores)))
    assert list(rows.loc["recall"]) == pytest.approx([by_model[is_positive].mean(), by_tool[is_positive].mean()])
    assert list(rows.loc["exclusively_assigned"]) == pytest.approx([(by_model & ~by_tool).mean()] * 2)


@pytest.mark.parametrize(
    ("model_weight", "outcome_weight", "reason"),
    [(0, 0, None), (1, 0, UnknownReason.TOO_FEW_CASES), (1, 1, FailureReason.WORSE_THAN_BASELINE)],
)
def test_baseline_check_follows_the_auc_difference(cases, make_assessment, model_weight, outcome_weight, reason):
    tool = model_weight * cases.scores[:, 0] + outcome_weight * (cases.labels == 0)
    assert checks.check_baseline(cases, make_assessment(tool=tool).cohort).reason == reason


def test_only_near_perfect_scores_are_implausible(cases, make_assessment, make_scored_samples):
    cohort = make_assessment().cohort
    leaked = make_scored_samples(cases.scores + np.eye(3)[cases.labels] / 2, cases.labels)
    assert find_implausibility(cases, cohort) is None
    assert find_implausibility(leaked, cohort).auc > 0.9


def test_group_coverage_is_hidden_where_it_is_an_outcome_of_a_few_assigned_subjects(cases, make_assessment):
    assert make_assessment().tabulate_by_group()["covered_count"].notna().all()
    groups = GROUPS.copy()
    groups[np.flatnonzero((cases.scores[:, 0] >= 0.25) & (groups == "p"))[10:]] = "q"
    assessment = make_assessment(groups)
    table = assessment.tabulate_by_group().xs("a", level="class").droplevel("grouping")
    assert table.loc[["p", "q"], ["covered_count", "coverage"]].isna().all(axis=None)
    assert table.loc[OVERALL].notna().all()
    exhibit = tabulate_group_coverage(assessment.sets, cases, pd.Series(0.3, list("abc")), assessment.cohort)
    assert exhibit.query("`class` == 'a'")["coverage"].isna().all()


def test_groups_check_judges_the_errors_of_the_capacity_rule(cases, make_assessment):
    """Every set is full, so coverage is equal, and only the rule can differ between the groups."""
    rule = CalibratedRule("capacity", np.zeros(3), 0.4)
    equal = replace(make_assessment(), rule=rule)
    assert checks.check_groups(equal, cases, rule.thresholds).reason is None

    is_assigned, is_negative = cases.scores[:, 0] > 0.4, cases.labels != 0
    groups = GROUPS.copy()
    groups[np.flatnonzero(is_assigned & is_negative)[::2]] = "p"
    unequal = replace(make_assessment(groups), rule=rule)
    check = checks.check_groups(unequal, cases, rule.thresholds)
    (gap,) = check.rule_gaps
    assert (check.reason, gap.is_recall) == (FailureReason.RULE_GAP, False)
    assert gap.rates.to_dict() == {name: is_assigned[is_negative & (groups == name)].mean() for name in "qp"}
    (formatted,) = format_checks([check], unequal.cohort)
    assert f"{gap.rates['p']:.0%} of “p” against {gap.rates['q']:.0%} of “q”" in formatted.reason
    assert "cover" not in formatted.next_step


def test_reversed_baseline_is_unknown(cases, make_assessment):
    cohort = make_assessment(tool=-cases.scores[:, 0]).cohort
    assert checks.check_baseline(cases, cohort).reason == UnknownReason.REVERSED_BASELINE
