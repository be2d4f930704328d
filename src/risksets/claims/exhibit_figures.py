"""The paper's three figures on every cohort, with the values that its text gives for them."""

from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from risksets.claims.exhibit_comparison import COLUMNS, INTERVAL, SIMULATED
from risksets.claims.results import COHORT_TITLES, Results
from risksets.data.catalogue import COHORTS
from risksets.data.messages import format_list
from risksets.data.published import PAPER
from risksets.replication.dependence import MARGIN, draw_importance, draw_published_range
from risksets.reporting.style import VERMILION, create_panels, draw_legend_above

FIGURES = PAPER["figures"]
TOP_COUNT = 5
#: For each curve: its exhibit, the cohorts that have its predictor, and the years at which it is compared.
CURVES = {"age": (2, COHORTS, (18, 50)), "recency": (3, ["broward_history", "simulated"], (0, 10))}


def _read_figure_table(results: Results, cohort: str, stem: str) -> pd.DataFrame:
    """The most serious class's values, with their intervals, after the table's first column as "value"."""
    table = results.select_cohort(cohort).read_table(stem)
    values, estimates = (table[key] for key in table.columns[:2])
    bounds = {"lower": estimates - table[MARGIN], "upper": estimates + table[MARGIN]}
    return pd.DataFrame({"cohort": COHORT_TITLES[cohort], "value": values, "estimate": estimates} | bounds)


def load_importances(results: Results) -> pd.DataFrame:
    """Each cohort's leading predictors and age, in descending order."""
    table = pd.concat(_read_figure_table(results, name, "figure1_importance") for name in COHORTS)
    return table[(table.index < TOP_COUNT) | (table["value"] == "age")].rename(columns={"value": "predictor"})


def load_curves(results: Results, predictor: str) -> pd.DataFrame:
    number, cohorts, _ = CURVES[predictor]
    return pd.concat(_read_figure_table(results, name, f"figure{number}_{predictor}") for name in cohorts)


def plot_importances(table: pd.DataFrame) -> Figure:
    figure, all_axes = create_panels(table["cohort"].nunique(), columns=2, height=2, sharex=True)
    for axes, (title, rows) in zip(all_axes, table.groupby("cohort", sort=False), strict=True):
        names = [fill(name.replace("_Episodes", "").replace("_", " ").lower(), 24) for name in rows["predictor"]]
        draw_importance(axes, rows["estimate"].set_axis(names), rows["upper"] - rows["estimate"])
        axes.set(title=title)
    figure.supxlabel("Drop in accuracy for High when shuffled (percentage points)", fontsize=10)
    draw_legend_above(figure)
    return figure


def plot_curves(table: pd.DataFrame, predictor: str) -> Figure:
    figure, all_axes = create_panels(table["cohort"].nunique(), height=2.8, sharey=True)
    for axes, (title, rows) in zip(all_axes, table.groupby("cohort", sort=False), strict=True):
        if (years := pd.to_numeric(rows["value"], errors="coerce")).notna().all():
            axes.plot(years, rows["estimate"], color=VERMILION)
            axes.fill_between(years, rows["lower"], rows["upper"], fc=VERMILION, alpha=0.2)
        else:
            bands = [band.replace(" (with smaller groups)", "").replace(" or older", "+") for band in rows["value"]]
            axes.errorbar(bands, rows["estimate"], rows["upper"] - rows["estimate"], fmt="o", color=VERMILION)
            axes.tick_params(axis="x", labelrotation=45, labelsize=8.5)
        draw_published_range(axes, predictor)
        axes.set(title=title, xlabel=f"{predictor.capitalize()} (years)")
    all_axes[0].set_ylim(bottom=0)
    figure.supylabel("Mean share of votes for High", fontsize=10)
    draw_legend_above(figure)
    return figure


def _select_endpoints(rows: pd.DataFrame, years: tuple[int, int]) -> pd.DataFrame:
    """A curve's rows at the two `years`, or its first and last bands."""
    values = pd.to_numeric(rows["value"], errors="coerce")
    if values.isna().any():
        return rows[INTERVAL].take([0, -1])
    return pd.DataFrame({key: np.interp(years, values, rows[key]) for key in INTERVAL})


def compare_figures(results: Results) -> pd.DataFrame:
    """Rows like those of `compare_tables`. A published value agrees if our interval is consistent with it."""
    rows: list[tuple] = []
    threshold = FIGURES["age_importance_over"]
    for row in load_importances(results).query("predictor == 'age'").itertuples():
        interval = row.estimate, row.lower, row.upper
        rows.append(("Figure 1", "Importance of age", row.cohort, *interval, threshold, row.upper >= threshold))
    for predictor, (number, _, years) in CURVES.items():
        for title, curve in load_curves(results, predictor).groupby("cohort", sort=False):
            endpoints = _select_endpoints(curve, years).itertuples(index=False)
            for (end, name), interval in zip({"from": "Start", "to": "End"}.items(), endpoints, strict=True):
                value = FIGURES[f"{predictor}_curve"][end]
                rows.append(
                    (f"Figure {number}", name, title, *interval, value, interval.lower <= value <= interval.upper)
                )
    return pd.DataFrame(rows, columns=COLUMNS)


def format_importance_agreement(importances: pd.DataFrame) -> str:
    age = importances[(importances["predictor"] == "age") & (importances["cohort"] != SIMULATED)]
    return (
        f"Age ranks first, as in the paper, in {format_list(age.loc[age.index == 0, 'cohort']) or 'no real cohort'}. "
        f"It is worth {100 * age['estimate'].min():.0f} to {100 * age['estimate'].max():.0f} points in the real "
        f"cohorts, against the paper's over {100 * FIGURES['age_importance_over']:.0f}."
    )


def format_curve_agreement(table: pd.DataFrame, exhibit: str) -> str:
    rows = table[(table["exhibit"] == exhibit) & (table["cohort"] != SIMULATED)].set_index(["quantity", "cohort"])
    falls = 100 * (rows.loc["Start", ["estimate", "paper_value"]] - rows.loc["End", ["estimate", "paper_value"]])
    ours = format_list(f"{fall:z.0f} in {cohort}" for cohort, fall in falls["estimate"].items())
    return f"The paper's score falls by about {falls['paper_value'].max():.0f} points. Ours falls by {ours}."
