import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from risksets.evaluation import gap_tests
from risksets.experiments import fairness

CLASSES = ["a", "b", "c"]


@pytest.fixture(scope="module")
def injected_gap(make_scored_samples):
    """In class c, the second group's scores are uniform on 0 to 1 and the first's on 0.2 to 1.2.

    The threshold is then 0.35, which covers 85% of the first group and 65% of the second.
    """
    rng = np.random.default_rng(0)
    labels, group, scores = rng.integers(3, size=30_000), rng.integers(2, size=30_000), rng.random((30_000, 3))
    scores[:, 2] += 0.2 * (group == 0)
    return make_scored_samples(scores, labels), pd.Categorical.from_codes(group, ["first", "second"])


def test_injected_gap_is_estimated_detected_formatted_and_removed(injected_gap):
    holdout, groups = injected_gap
    gaps = pd.concat({"g": fairness.estimate_coverage_gaps(holdout, groups, CLASSES, 0.25, 100, 0)}, names=["grouping"])
    assert gaps["difference"].tolist() == pytest.approx([0, 0, -0.2, -0.2 / 3], abs=0.02)
    tested = gap_tests.GapTests(holdout, holdout.compute_thresholds(0.25), {"g": groups}, CLASSES).tabulate_results()
    assert tested["is_significant"].tolist() == [False, False, True, True]
    results = fairness.compare_calibrations(holdout, {"g": groups}, CLASSES, 0.25, 10, 0)
    assert results.coverage["g"].xs("c", level="class").tolist() == pytest.approx([0.85, 0.65, 0.75, 0.75], abs=0.015)
    text = fairness.format_gap(results, gaps.loc["g", "second against first", "c"], groups, "G", "a")
    assert re.search(r"the group “second” is covered less often than “first”, by (19|20|21) points", text)


@pytest.mark.parametrize("counts", [(3, 10, 40, 50), (9, 10, 20, 50), (5, 10, 25, 50), (0, 0, 3, 5), (0, 0, 0, 0)])
def test_p_value_is_twice_the_smaller_one_sided_value_of_scipy(counts):
    table = [[counts[0], counts[1] - counts[0]], [counts[2], counts[3] - counts[2]]]
    tails = [stats.fisher_exact(table, side).pvalue for side in ("less", "greater")]
    assert gap_tests.compute_fisher_p_values(np.array(counts)) == pytest.approx(min(2 * min(tails), 1))


def test_familywise_error_rate_is_at_most_five_percent(draw_scored_samples):
    """Each person has two identical cases, which a test of cases would count twice."""
    rejections = []
    for seed in range(200):
        rng, twice = np.random.default_rng(seed), np.arange(600).repeat(2)
        holdout = draw_scored_samples(600, seed)[twice]
        groupings = {n: pd.Categorical(rng.choice(list("xyz"), 600)) for n in range(20)}
        rejections.append(
            gap_tests.GapTests(holdout, holdout.compute_thresholds(0.25), groupings, CLASSES)
            .tabulate_results()["is_significant"]
            .any()
        )
    assert 0 < np.mean(rejections) <= 0.05


def test_simulated_power_matches_the_normal_approximation(injected_gap):
    holdout, groups = injected_gap
    small = holdout[np.arange(6000)]
    result = gap_tests.GapTests(small, small.compute_thresholds(0.25), {"g": groups}, CLASSES).simulate_power(400, 0)
    error = np.sqrt((0.75 * 0.25 + 0.7 * 0.3) / 1000)
    expected = stats.norm.sf(stats.norm.isf(0.025 / 4) - 0.05 / error)
    assert result.loc[(0.05, "a"), "study_rejection_rate"] == pytest.approx(expected, abs=0.1)
    assert result.loc[(0, "Any class"), "study_rejection_rate"] <= 0.07
