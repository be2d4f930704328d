"""Known values are written into a copy of the committed tables. The summaries and findings must follow them."""

import shutil

import pandas as pd
import pytest

from risksets.claims import across_cohorts, carry_over
from risksets.claims.findings import Findings
from risksets.claims.results import Results
from risksets.claims.summary import decide_claim
from risksets.evaluation.significance import Sign, add_signs, get_sign
from risksets.paths import CHECKOUT
from risksets.reporting.columns import get_label
from risksets.reporting.formatting import UNBROKEN_TO

COHORTS = ["broward", "broward_history", "iowa", "georgia"]
INTERVAL = ["Estimate", "95% low", "95% high"]


@pytest.fixture
def results(tmp_path):
    return Results(shutil.copytree(CHECKOUT / "tables", tmp_path / "tables"))


def set_estimate(results, table_name, query, estimate, half_width=0.01):
    path = results.directory / f"{table_name}.csv"
    table = pd.read_csv(path)
    selected = table.query(query).index
    assert len(selected)
    table.loc[selected, INTERVAL] = [estimate, estimate - half_width, estimate + half_width]
    if "Against zero" in table:
        table.loc[selected, "Against zero"] = get_sign({"lower": estimate - half_width, "upper": estimate + half_width})
    table.to_csv(path, index=False)


def set_cohort_estimates(results, query, estimates):
    for cohort, estimate in zip(COHORTS, estimates, strict=True):
        set_estimate(results, f"{cohort}/many_splits", query, estimate)


@pytest.mark.parametrize(
    ("coverages", "answer", "expected_range"),
    [
        ([0.76, 0.77, 0.78, 0.80], "Yes.", "76% to 80%"),
        ([0.60] * 4, "No.", "60%"),
        ([0.76, 0.76, 0.60, 0.76], "In part.", "60% to 76%"),
    ],
)
def test_guarantee_finding_follows_coverage(results, coverages, answer, expected_range):
    for cohort, coverage in zip(COHORTS, coverages, strict=True):
        path = results.directory / cohort / "coverage_over_splits.csv"
        columns = {"Mean coverage": coverage, "Falls short": "yes" if coverage < 0.75 else "no"}
        pd.read_csv(path).assign(**columns).to_csv(path, index=False)
    finding = Findings(results).format_guarantee()
    assert finding.startswith(answer)
    assert f"covered {expected_range} of the time" in finding


def test_gain_finding_gives_the_relative_gain_precision_and_recall(results):
    set_cohort_estimates(results, "Measure == 'Relative gain over the top class'", [0.1, 0.2, 0.3, 0.4])
    set_cohort_estimates(results, "Measure == 'Accuracy of the class alone'", [0.15, 0.2, 0.2, 0.5])
    set_cohort_estimates(results, "Measure == 'Found by the class alone'", [0.07] * 4)
    finding = Findings(results).format_gain()
    assert "10% to 40% more often (the paper found 22%)" in finding
    assert "right 15% to 50% of the time, and finds 7% of High cases" in finding


@pytest.mark.parametrize(
    ("proportions", "verdict", "answer", "expected_range"),
    [([0.6, 0.7, 0.8, 0.1], "holds", "Yes", "60% to 80%"), ([0.2, 0.3, 0.4, 0.9], "mixed", "In part", "20% to 40%")],
)
def test_decisiveness_finding_has_the_verdict_of_its_claim(results, proportions, verdict, answer, expected_range):
    set_cohort_estimates(results, "Measure == 'Sets of one class'", proportions)
    assert decide_claim("B50", results) == verdict
    expected = f"{answer}. In the paper 78% do. With three classes we find {expected_range},"
    assert Findings(results).format_decisiveness().startswith(expected)


@pytest.mark.parametrize(("significant_count", "answer"), [(0, "We cannot tell,"), (2, "No,")])
def test_racial_gap_finding_follows_the_fairness_notebook_test(results, significant_count, answer):
    for index, (cohort, gap) in enumerate(zip(COHORTS, [-0.2, -0.1, -0.05, -0.05], strict=True)):
        query = f"Group == '{'Nonwhite' if cohort == 'georgia' else 'Black'}' and Class in ['Low', 'Not arrested']"
        set_estimate(results, f"{cohort}/gaps_against_top_class", f"{query} and Rule == 'Sets'", gap)
        set_estimate(results, f"{cohort}/gaps_against_top_class", f"{query} and Rule == 'Top class'", -0.3)
        path = results.directory / cohort / "coverage_gaps.csv"
        flag = "yes" if index < significant_count else "no"
        pd.read_csv(path).assign(**{"Beyond chance": flag}).to_csv(path, index=False)
    finding = Findings(results).format_racial_gap()
    assert finding.startswith(answer)
    assert "5 to 20 points less often than White people. The top class already has a gap of 30." in finding


@pytest.mark.parametrize(
    ("losses", "answer"),
    [([0.02] * 4, "Yes."), ([0.02, 0.2] * 2, "In part."), ([0.2] * 4, "No."), ([0.1] * 4, "We cannot tell.")],
)
def test_stability_finding_compares_singletons_with_top_classes(results, losses, answer):
    set_cohort_estimates(results, "Measure == 'Top class changes'", [0.1] * 4)
    set_cohort_estimates(results, "Measure == 'Singletons whose class leaves the set'", losses)
    assert Findings(results).format_stability().startswith(answer)


@pytest.mark.parametrize(
    ("realistic", "exact", "answer"), [(-0.05, -0.2, "Yes."), (0, -0.2, "In part."), (0, 0, "We cannot tell.")]
)
def test_repeat_subject_finding_needs_a_clear_loss_under_the_realistic_model(results, realistic, exact, answer):
    query = "Split == 'Difference' and Measure == 'Coverage of new people' and `Second case` "
    for cohort in COHORTS[:2]:
        set_estimate(results, f"{cohort}/repeat_subjects", query + "!= 'Exact copy'", realistic)
        set_estimate(results, f"{cohort}/repeat_subjects", query + "== 'Exact copy'", exact)
    assert Findings(results).format_repeat_subjects().startswith(answer)


def test_forest_part_is_the_forest_gap_minus_the_additive_gap(results):
    path = results.directory / "iowa/additive_against_forest.csv"
    row = pd.read_csv(path, index_col="Measure").filter(like="Gap in coverage", axis=0).squeeze()
    parts = across_cohorts.tabulate_gap_parts(results).set_index(["cohort", "part"]).loc["Iowa", "estimate"]
    assert parts[across_cohorts.FOREST_PART] == pytest.approx(row["Forest"] - row["Additive"], abs=2e-4)
    assert parts["Raw gap"] == pytest.approx(row["Forest"], abs=6e-4)


def test_caseload_finding_reports_the_load_and_its_ratio_to_prevalence(results):
    set_cohort_estimates(results, "Measure == 'Load, most serious rule'", [0.4, 0.5, 0.6, 0.7])
    set_cohort_estimates(results, "Measure == 'Load over prevalence'", [2, 3, 4, 9])
    assert (
        "19% in High there, 2 times the true share. We find 40% to 70%, or 2 to 9 times"
        in Findings(results).format_caseload()
    )


def test_certified_finding_reads_the_additive_model_at_both_extreme_classes(results):
    query = "Model == 'Additive' and Measure == 'Share given the class' and Class in "
    for cohort, proportion in zip(COHORTS, [0.1, 0.2, 0.3, 0.4], strict=True):
        set_estimate(results, f"{cohort}/certified", query + "['High', 'Arrested']", proportion / 10)
        set_estimate(results, f"{cohort}/certified", query + "['Low', 'Not arrested']", proportion)
    assert (
        Findings(results)
        .format_certified()
        .endswith("10% to 40% of people, depending on the cohort, and High to 1% to 4%.")
    )


def test_mitigation_summary_takes_differences_from_calibration_by_class(results):
    set_estimate(results, "iowa/cover", "Calibration == 'By class' and Measure == 'Mean set size'", 1.5)
    set_estimate(results, "iowa/cover", "Calibration == 'Cover' and Measure == 'Mean set size'", 1.75)
    set_estimate(results, "iowa/cover", "Calibration == 'Cover' and Group == 'White' and Class == 'Low'", 0.6)
    set_estimate(
        results, "iowa/at_capacity", "Scores == 'Additive' and Group == 'Everyone' and Measure == 'Share found'", 0.9
    )
    row = across_cohorts.tabulate_mitigations(results).loc["Iowa"]
    assert row[["cover_size_cost", "min_cover_coverage", "additive_capacity_recall"]].tolist() == [0.25, 0.6, 0.9]


@pytest.mark.parametrize(
    ("residual", "verdict", "expected"),
    [
        (0.5, "holds", "Yes. They account for 75% of a gap of 2.00 points."),
        (1.0, "inconclusive", "We cannot tell. They account for 50% of a gap of 2.00 points."),
        (1.5, "does not hold", "No. They account for 25% of a gap of 2.00 points."),
    ],
)
def test_score_gap_finding_has_the_verdict_of_its_claim(results, residual, verdict, expected):
    set_estimate(results, "compas/gap_decomposition", "Part == 'Raw gap'", 2.0)
    set_estimate(results, "compas/gap_decomposition", "Part == 'Not accounted for by age and priors'", residual)
    assert decide_claim("P28", results) == verdict
    assert Findings(results).format_score_gap().startswith(expected)


def test_summaries_select_the_least_serious_class_and_the_named_group(results):
    by_race = "Measure == 'Coverage' and Grouping == 'race'"
    set_cohort_estimates(results, by_race, [0.0] * 4)
    set_estimate(results, "broward/many_splits", f"{by_race} and Class == 'Low' and Group == 'Nonwhite'", 0.61)
    set_estimate(results, "broward/many_splits", f"{by_race} and Class == 'Low' and Group == 'White'", 0.83)

    gaps = across_cohorts.tabulate_group_gaps(results).set_index(["grouping", "cohort"])
    assert gaps.loc[("Race", "Broward County"), :"second_coverage"].tolist() == ["Nonwhite", "White", 0.61, 0.83]


def test_carry_over_is_pivoted_in_points_with_the_published_value(results):
    set_cohort_estimates(results, "Measure == 'Sets of one class'", [0.1, 0.2, 0.3, 0.4])
    table = carry_over.pivot_by_cohort(carry_over.tabulate_carry_over(results), carry_over.DECISIVENESS)
    row = table.rename(columns=get_label).loc["Sets of one class"]
    assert row[["The paper", "Iowa", "Georgia"]].tolist() == [
        "78",
        f"30.0 (29.0{UNBROKEN_TO}31.0)",
        f"40.0 (39.0{UNBROKEN_TO}41.0)",
    ]


def test_curve_summary_counts_signs_and_ignores_missing_estimates():
    rows = pd.DataFrame(
        [(-3, -4, -2), (-1, -2, 1), (1, -1, 2), (3, 2, 4), (5, 4, 6), (None,) * 3], columns=carry_over.INTERVAL
    )
    assert across_cohorts.format_curve("The gap", add_signs(rows), Sign.BELOW) == (
        "The gap is below zero in 2 of 5 specifications, clearly so in 1, and clearly above in 2."
    )
