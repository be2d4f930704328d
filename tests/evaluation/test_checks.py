"""Each check's reason code, on inputs whose result is known."""

from dataclasses import replace

import numpy as np
import pytest

from risksets.evaluation import checks
from risksets.evaluation.assessment import Assessment
from risksets.evaluation.calibrated_rule import CalibratedRule
from risksets.evaluation.checks import FailureReason, UnknownReason
from risksets.evaluation.status import Status
from risksets.reporting.next_steps import format_next_step


@pytest.fixture
def make_assessment(make_scored_samples, make_cohort):
    """A factory of assessments in which every score is uniform on 0 to 1, so coverage is 1 - threshold."""

    def build_assessment(thresholds, class_count=400, **settings):
        labels = np.repeat([0, 1, 2], class_count)
        scores = np.tile((np.arange(class_count) + 0.5) / class_count, (3, 3)).T
        cohort = make_cohort(np.array(list("abc"))[labels], settings=settings)
        rule = CalibratedRule("most-serious", np.array(thresholds), None)
        return Assessment(cohort, make_scored_samples(scores, labels), rule, np.full(3, class_count), 0.25)

    return build_assessment


@pytest.mark.parametrize(
    ("unscored_count", "warnings", "reason", "status"),
    [
        (5, [], None, Status.PASSED),
        (5, ["That is over 5%."], UnknownReason.POSSIBLE_LEAKAGE, Status.UNKNOWN),
        (6, ["leak"], FailureReason.TOO_MANY_UNSCORED, Status.FAILED),
    ],
)
def test_data_check_fails_above_five_percent_unscored(unscored_count, warnings, reason, status):
    check = checks.check_data(95, unscored_count, warnings)
    assert (check.reason, check.status) == (reason, status)


@pytest.mark.parametrize(
    ("thresholds", "class_count", "reason", "classes"),
    [
        ([0.25, 0.25, 0.25], 400, None, []),
        ([0.25, 0.4, -np.inf], 400, FailureReason.UNDERCOVERAGE, ["b"]),
        ([0.25, 0.25, -np.inf], 400, UnknownReason.NO_THRESHOLD, ["c"]),
        ([0.25, 0.25, 0.25], 12, UnknownReason.TOO_FEW_CASES, ["a", "b", "c"]),
    ],
)
def test_coverage_check_names_its_reason_and_classes(make_assessment, thresholds, class_count, reason, classes):
    check = checks.check_coverage(make_assessment(thresholds, class_count))
    assert (check.reason, check.classes) == (reason, classes)


@pytest.mark.parametrize(
    ("settings", "rule_error", "reason"),
    [
        ({}, "", UnknownReason.NO_CAPACITY),
        ({"capacity": 0.8}, "", None),
        ({"capacity": 0.7}, "", FailureReason.OVER_CAPACITY),
        ({"capacity": 0.8}, "It assigns one class.", FailureReason.UNUSABLE_RULE),
    ],
)
def test_caseload_check_compares_three_quarters_with_the_capacity(make_assessment, settings, rule_error, reason):
    assert checks.check_caseload(make_assessment([0.25, 0, 0], **settings), rule_error).reason == reason


def test_discrimination_check_separates_informative_from_random_scores(draw_scored_samples):
    informative = draw_scored_samples(3000)
    reversed_scores = replace(informative, scores=-informative.scores)
    assert checks.check_discrimination(informative).reason is None
    assert checks.check_discrimination(reversed_scores).reason == FailureReason.LOW_AUC
    assert checks.check_discrimination(informative[informative.labels > 0]).reason == UnknownReason.ABSENT_CLASS


@pytest.fixture
def check_groups(make_assessment, make_cohort):
    def run_check(threshold, groups=None, **settings):
        assessment = make_assessment([threshold] * 3)
        columns = {} if groups is None else {"group": groups}
        cohort = make_cohort(np.repeat(list("abc"), 400), settings=settings, **columns)
        return checks.check_groups(replace(assessment, cohort=cohort), assessment.test, assessment.rule.thresholds)

    return run_check


def test_group_check_reports_the_gap_with_the_worse_group_first(check_groups):
    assert check_groups(0.25).reason == UnknownReason.NO_AUDIT_COLUMN
    groups = np.resize(["p", "q"], 1200)
    assert check_groups(0.25, groups).reason is None

    groups[800:] = ["q"] * 200 + ["p"] * 200
    (gap,) = check_groups(0.25, groups).gaps
    assert (gap.grouping, gap.label, list(gap.coverage.items())) == ("group", "c", [("q", 0.5), ("p", 1)])


@pytest.mark.parametrize(("threshold", "reason"), [(0.16, None), (0.25, FailureReason.GROUP_GAP)])
def test_covered_group_fails_only_if_it_is_undercovered(check_groups, threshold, reason):
    """A coverage of 68% in 200 cases is within the acceptance interval of 400 calibration cases; 50% is not."""
    groups = np.array(["p", "q"] * 400 + ["q"] * 200 + ["p"] * 200)
    assert check_groups(threshold, groups).reason == FailureReason.GROUP_GAP
    assert check_groups(threshold, groups, cover=["group"]).reason == reason


def test_needed_cases_settle_the_coverage_check_unless_calibration_is_too_small(make_assessment):
    def check_counts(test_count, calibration_count):
        assessment = make_assessment([0.25] * 3, test_count)
        return checks.check_coverage(replace(assessment, calibration_counts=np.full(3, calibration_count)))

    check = check_counts(12, 400)
    assert check.reason == UnknownReason.TOO_FEW_CASES
    assert check_counts(int(np.ceil(12 * check.sample_factor)), 400).reason is None
    assert check_counts(12, 12).sample_factor == np.inf


@pytest.mark.parametrize("reason", [*FailureReason, *UnknownReason])
def test_every_reason_has_a_next_step(make_assessment, reason):
    assessment = make_assessment([0.25] * 3)
    results = {
        FailureReason.GROUP_GAP: checks.GroupCheck(reason, [checks.Gap("group", "a", None)]),
        FailureReason.OVER_CAPACITY: checks.CaseloadCheck(reason, assessment, ""),
    }
    step = format_next_step(results.get(reason, checks.Check(reason, sample_factor=2)), assessment.cohort)
    assert step.endswith(".")
    assert ("About 1,200 more cases" in step) == (reason == UnknownReason.TOO_FEW_CASES)
