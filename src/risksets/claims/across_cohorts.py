"""Summaries of the extension notebooks, with the real cohorts side by side."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from risksets.claims.carry_over import INTERVAL, load_estimates
from risksets.claims.results import COHORT_TITLES, Results
from risksets.data.builtin.cohorts import RACE_TITLES
from risksets.data.catalogue import COHORTS, REAL_COHORTS
from risksets.data.messages import format_list
from risksets.data.published import PAPER
from risksets.evaluation.significance import Sign
from risksets.experiments import decision_rules, mitigations, specifications
from risksets.experiments.fairness import BY_CLASS
from risksets.experiments.headline_metrics import Estimates
from risksets.replication import published

DATED_COHORTS = THREE_CLASS_COHORTS = ["broward", "broward_history", "iowa"]
FOREST_PART = "Goes with the forest"


def stack_tables(results: Results, stem: str, cohorts: Iterable[str] = REAL_COHORTS) -> pd.DataFrame:
    """The cohorts' tables of this `stem`, after a first column with the cohort's title."""
    tables = {COHORT_TITLES[name]: results.select_cohort(name).read_table(stem) for name in cohorts}
    return pd.concat(tables, names=["cohort"]).reset_index("cohort").reset_index(drop=True)


def _get_grouping_title(grouping: str) -> str:
    return RACE_TITLES.get(grouping, grouping.capitalize())


def tabulate_gap_parts(results: Results) -> pd.DataFrame:
    """The parts of the racial gap in coverage of Low, and how much of it an additive model would remove."""
    comparisons = stack_tables(results, "additive_against_forest")
    rows = comparisons[comparisons["measure"].str.startswith("least_serious_gap")].set_index("cohort")
    opposite = {Sign.ABOVE: Sign.BELOW, Sign.BELOW: Sign.ABOVE}
    forest_part = pd.DataFrame(
        {"part": FOREST_PART, "estimate": -rows["additive_less_forest"], "lower": -rows["upper"]}
        | {"upper": -rows["lower"], "sign": rows["sign"].replace(opposite)}
    )
    parts = stack_tables(results, "gap_parts").drop(columns="split_count")
    table = pd.concat([parts, forest_part.reset_index()]).set_index("cohort")
    return table.loc[rows.index].reset_index()


def tabulate_later_cases(results: Results) -> pd.DataFrame:
    """The test in time of each cohort that has dates."""
    columns = ["cohort", "class", "coverage", "acceptance_lower", "acceptance_upper", "acceptance_result"]
    return stack_tables(results, "out_of_time", DATED_COHORTS)[[*columns, "shift_p_value", "respects_outcome_delay"]]


def tabulate_filled_sets(results: Results) -> pd.DataFrame:
    table = stack_tables(results, "filled_sets", THREE_CLASS_COHORTS)
    return table.set_index(["cohort", "set_method", "measure"])["estimate"].unstack(sort=False)


def tabulate_certified(results: Results) -> pd.DataFrame:
    """The proportion of people whom the additive model can give each extreme class at the target accuracy."""
    table = stack_tables(results, "certified")
    rows = table[(table["model"] == mitigations.ADDITIVE) & (table["measure"] == "assigned_proportion")]
    return rows.groupby("cohort", sort=False)["estimate"].agg(**{"assigned:High": "first", "assigned:Low": "last"})


def tabulate_group_gaps(results: Results) -> pd.DataFrame:
    """By race, sex and age: coverage of the least serious class, and the proportion assigned the most serious."""
    return pd.DataFrame(
        {"grouping": _get_grouping_title(grouping), "cohort": title} | _summarize_gap(estimates, grouping)
        for title, estimates in load_estimates(results).items()
        for grouping in estimates.groupings
    )


def _summarize_gap(estimates: Estimates, grouping: str) -> dict[str, object]:
    first, second = estimates.get_contrast(grouping)
    low = estimates.classes[-1]
    return {
        "first_group": first,
        "second_group": second,
        "first_coverage": estimates.get_value("coverage", low, grouping, first),
        "second_coverage": estimates.get_value("coverage", low, grouping, second),
        **estimates.get_row("coverage_gap", low, grouping)[INTERVAL],
        "first_assigned": estimates.get_value("assigned_most_serious", "", grouping, first),
        "second_assigned": estimates.get_value("assigned_most_serious", "", grouping, second),
    }


def load_specifications(results: Results) -> pd.DataFrame:
    table = stack_tables(results, "specifications")
    return table.assign(grouping=table["grouping"].fillna("").map(_get_grouping_title))


def select_curve(table: pd.DataFrame, measure: str, grouping: str = "") -> pd.DataFrame:
    """The rows of one specification curve."""
    rows = table[(table["measure"] == measure) & (table["grouping"] == grouping)]
    return rows[["cohort", *specifications.SPECIFICATION_COLUMNS, *INTERVAL, "sign"]]


def format_curve(subject: str, rows: pd.DataFrame, sign: Sign) -> str:
    """How many of a curve's estimates have this `sign`, how many of its intervals do, and how many have the other."""
    opposite = Sign.BELOW if sign == Sign.ABOVE else Sign.ABOVE
    has_sign = rows["estimate"] > 0 if sign == Sign.ABOVE else rows["estimate"] < 0
    return (
        f"{subject} is {sign} zero in {has_sign.sum()} of {rows['estimate'].count()} specifications, clearly so in "
        f"{(rows['sign'] == sign).sum()}, and clearly {opposite} in {(rows['sign'] == opposite).sum()}."
    )


def tabulate_mitigations(results: Results) -> pd.DataFrame:
    rows = {COHORT_TITLES[name]: _summarize_mitigations(results.select_cohort(name)) for name in REAL_COHORTS}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("cohort")


def _summarize_mitigations(results: Results) -> dict[str, object]:
    comparison = results.read_table("additive_against_forest", "measure")
    cost = mitigations.summarize_cover_cost(results.read_table("cover"))
    at_capacity = results.read_table("at_capacity", "score_source", "group", "measure")["estimate"]
    return {
        "forest_set_changes": comparison.loc["set_changes_by_data", "forest"],
        "additive_set_changes": comparison.loc["set_changes_by_data", "additive"],
        "set_size_difference": comparison.loc["mean_set_size", "additive_less_forest"],
        "meets_goals": all(mitigations.check_goals(comparison).values()),
        "forest_min_coverage": cost.loc[BY_CLASS, "min_coverage"],
        "min_cover_coverage": cost.loc[mitigations.COVER, "min_coverage"],
        "cover_size_cost": cost.loc[mitigations.COVER, "mean_set_size"] - cost.loc[BY_CLASS, "mean_set_size"],
        "forest_caseload": cost.loc[BY_CLASS, "caseload"],
        "cover_caseload": cost.loc[mitigations.COVER, "caseload"],
        "additive_capacity_recall": at_capacity[mitigations.ADDITIVE, decision_rules.OVERALL, "recall"],
    }


def compare_cohorts_with_paper(results: Results) -> pd.DataFrame:
    paper_error = np.mean(PAPER["table1"]["class_error"])
    rows = {"The paper": _describe_cohort(published.LABELLED_COUNT, published.CLASS_PROPORTIONS, paper_error)}
    for name in COHORTS:
        classes = results.select_cohort(name).read_table("classes")
        errors = results.select_cohort(name).read_table("table1_margins", "margin").loc["class_error", "replicated"]
        rows[COHORT_TITLES[name]] = _describe_cohort(
            classes["sample_count"].sum(), classes["proportion"], errors.mean()
        )
    return pd.DataFrame(rows).T.rename_axis("cohort")


def _describe_cohort(labelled_count: int, proportions: pd.Series, class_error: float) -> dict[str, object]:
    return {
        "labelled_count": labelled_count,
        "class_proportions": format_list(f"{proportion:.0%}" for proportion in proportions),
        "mean_class_error": f"{class_error:.0%}",
    }
