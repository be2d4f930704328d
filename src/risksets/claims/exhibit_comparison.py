"""The paper's seven tables beside ours, cell by cell, and the values that the ledger cites for the paper itself."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from risksets.claims.results import COHORT_TITLES, Results
from risksets.claims.verdicts import decide_verdict, format_answer
from risksets.data.catalogue import COHORTS
from risksets.data.messages import format_list
from risksets.estimators.conformal.sets import EMPTY, map_set_names
from risksets.evaluation.intervals import estimate_proportion
from risksets.experiments import validity
from risksets.replication import published
from risksets.replication.published import CLASSES, RESULTS, TABLE_GROUPS
from risksets.reporting.columns import get_label, quote_heading
from risksets.reporting.formatting import UNBROKEN_TO, format_estimate

STEM = "exhibit_comparison"
SIMULATED = COHORT_TITLES["simulated"]
FULL_SET, OVERALL = "All classes", "Overall"
INTERVAL = ["estimate", "lower", "upper"]
COLUMNS = ["exhibit", "quantity", "cohort", *INTERVAL, "paper_value", "agrees"]
_SET_TABLES = {
    2: "table2_sets_all",
    3: "table3_sets_white",
    4: "table4_sets_nonwhite",
    5: "table5_accuracy_all",
    6: "table6_accuracy_white",
    7: "table7_accuracy_nonwhite",
}
#: A quantity, our estimate and its bounds, and the paper's value and sample count.
type Cell = tuple[str, float, float, float, float, float]


def is_within_chance(estimate: float, lower: float, upper: float, paper_value: float, paper_count: float) -> bool:
    """Whether Newcombe's 95% interval for the difference of two proportions includes 0, allowing for rounding."""
    _, paper_lower, paper_upper = estimate_proportion(paper_value * paper_count, paper_count).values()
    sides = (estimate - lower, paper_upper - paper_value)
    if estimate < paper_value:
        sides = (upper - estimate, paper_value - paper_lower)
    return bool(abs(estimate - paper_value) <= np.hypot(*sides) + published.get_rounding_tolerance(paper_value))


def _iter_table1_cells(results: Results) -> Iterator[Cell]:
    counts = RESULTS.counts
    denominators = {"class_error": counts.sum(axis=1), "prediction_error": counts.sum()}
    for margin, rows in results.read_table("table1_margins").groupby("margin", sort=False):
        for label, row in zip(published.get_matching_classes(len(rows)), rows.itertuples(), strict=True):
            paper_count = denominators[margin][label] if margin in denominators else counts.sum(axis=None)
            paper_value = RESULTS.table1[margin][CLASSES.index(label)]
            yield f"{get_label(margin)}, {label}", row.replicated, row.lower, row.upper, paper_value, paper_count


def _iter_set_cells(results: Results, number: int) -> Iterator[Cell]:
    group, is_accuracy = TABLE_GROUPS[number], number > 4
    table = results.read_table(_SET_TABLES[number])
    table = table[table.pop("group") == group] if "group" in table else table
    table = table.drop(columns="data_kind", errors="ignore").set_index("row")
    values = table.loc[["accuracy" if is_accuracy else "proportion", "lower", "upper"]].astype(float)
    classes = published.get_matching_classes(int(np.log2(values.shape[1] - 1)))
    names = [FULL_SET if name == "|".join(classes) else name for name in map_set_names(classes).values()]
    sample_count = RESULTS.sample_counts[group]
    if is_accuracy:
        paper = pd.DataFrame({"value": RESULTS.accuracy[group], "count": RESULTS.proportions[group] * sample_count})
        paper = paper.drop(EMPTY)
        paper.loc[OVERALL] = RESULTS.overall_coverage[group], sample_count
    else:
        paper = pd.DataFrame({"value": RESULTS.proportions[group], "count": sample_count})
        paper.loc[FULL_SET] = 0, sample_count  # The paper's text says that nobody got it.
    for name, (_, interval) in zip([*names, OVERALL], values.items(), strict=True):
        if name in paper.index and interval.notna().all():
            estimate, lower, upper = interval
            yield name.replace("|", " or "), estimate, lower, upper, paper["value"][name], paper["count"][name]


def compare_tables(results: Results) -> pd.DataFrame:
    """A row for each cell of Tables 1 to 7 on each cohort. Georgia's classes stand as High and Low."""
    rows = []
    for name in COHORTS:
        cohort_results = results.select_cohort(name)
        cells = {1: _iter_table1_cells(cohort_results)} | {n: _iter_set_cells(cohort_results, n) for n in _SET_TABLES}
        for number, table_cells in cells.items():
            for quantity, *values in table_cells:
                rows.append((f"Table {number}", quantity, COHORT_TITLES[name], *values[:4], is_within_chance(*values)))
    return pd.DataFrame(rows, columns=COLUMNS).sort_values("exhibit", kind="stable")


def pivot_exhibit(table: pd.DataFrame, exhibit: str) -> pd.DataFrame:
    """One exhibit in per cent, with a column for the paper and for each cohort. A cell that agrees is marked."""
    rows = table[table["exhibit"] == exhibit].set_index(["quantity", "cohort"])
    cells = (
        (100 * rows[INTERVAL]).apply(format_estimate, axis=1, spec="z.0f", brief=True).str.replace(" to ", UNBROKEN_TO)
    )
    cells = cells.where(~rows["agrees"], "≈\N{NO-BREAK SPACE}" + cells).unstack(sort=False)
    paper_values = (100 * rows["paper_value"]).groupby("quantity", sort=False).first().map("{:.3g}".format)
    return paper_values.to_frame().join(cells.rename(columns=quote_heading))


def count_agreements(table: pd.DataFrame) -> pd.DataFrame:
    """For each exhibit, on the real cohorts: how many values there are, and how many agree."""
    real = table[table["cohort"] != SIMULATED]
    return real.groupby("exhibit", sort=False)["agrees"].agg(value_count="size", agreement_count="sum")


def format_agreement(table: pd.DataFrame, exhibit: str) -> str:
    """What agrees in one of the tables, and its largest difference."""
    summary = count_agreements(table).loc[exhibit]
    rows = table[(table["exhibit"] == exhibit) & (table["cohort"] != SIMULATED)].reset_index()
    agreement_rates = rows.groupby("quantity", sort=False)["agrees"].mean()
    agreeing = format_list(f"“{name}”" for name in agreement_rates.index[agreement_rates >= 0.5])
    largest = rows.loc[(rows["estimate"] - rows["paper_value"]).abs().idxmax()]
    return (
        f"In the real cohorts, {summary['agreement_count']:.0f} of {summary['value_count']:.0f} values are within "
        f"chance of the paper's. {f'At least half agree for {agreeing}.' if agreeing else 'No row agrees in half.'} "
        f"The largest difference is for “{largest['quantity']}” in "
        f"{largest['cohort']}: {largest['estimate']:.0%} against {largest['paper_value']:.0%}."
    )


def tabulate_appendix_rule() -> pd.DataFrame:
    sizes = sorted([10, 20, 50, 100, 200, *published.CALIBRATION_COUNTS])
    return validity.tabulate_appendix_rule(sizes, published.ALPHA)


def format_overall_agreement(table: pd.DataFrame) -> str:
    """Yes if nine values in ten agree, which is about what chance allows, and no if under half do."""
    summary = count_agreements(table)
    agreement_count, value_count = summary[["agreement_count", "value_count"]].sum()
    proportion = agreement_count / value_count
    return (
        f"{format_answer(decide_verdict(holds=proportion >= 0.9, fails=proportion < 0.5))}. In the real cohorts, "
        f"{agreement_count} of {value_count} values are within chance of the paper's."
    )
