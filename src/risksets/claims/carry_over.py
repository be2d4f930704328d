"""The paper's central results on each real cohort, in one table that the findings quote."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from risksets.claims.results import COHORT_TITLES, Results
from risksets.data.catalogue import REAL_COHORTS
from risksets.data.published import PAPER
from risksets.evaluation.gap_tests import ANY_CLASS
from risksets.evaluation.trials import SEED, TRAINING_SAMPLE
from risksets.experiments import coverage_price, fairness
from risksets.experiments.headline_metrics import MANY_SPLITS, Estimates
from risksets.replication import published
from risksets.reporting import plots
from risksets.reporting.columns import quote_heading
from risksets.reporting.formatting import UNBROKEN_TO, format_estimate
from risksets.reporting.style import create_panels

COVERAGE = "Coverage (%)"
GAIN = "High alone (%)"
DECISIVENESS = "Decisiveness (%)"
RACIAL_GAP = "Coverage, less White people's (points)"
INSTABILITY = "Forecasts changed (%)"
CASELOAD = "Caseload in High (%)"
CASELOAD_RATIO = "Caseload over the share that is High"
INTERVAL = ["estimate", "lower", "upper"]


class Row(NamedTuple):
    measure: str
    interval: pd.Series
    paper_value: float = np.nan


class Panel(NamedTuple):
    xlabel: str
    #: The legend's label for each measure that is drawn.
    series: dict[str, str]
    reference: tuple[float, str] = (0, "")


_PANELS = {
    COVERAGE: Panel(
        "Coverage in single splits (%)", {label: label for label in published.CLASSES}, (1 - published.ALPHA, "Target")
    ),
    GAIN: Panel(
        "Gain of High alone (points)",
        {"Gain over the top class": "Over the top class", "Gain over abstaining": "Over abstaining"},
    ),
    DECISIVENESS: Panel(
        "Sets of one class (%)",
        {"Sets of one class": "Forest", "With random scores": "Random scores"},
        (published.RESULTS.singleton_proportion, "The paper"),
    ),
    RACIAL_GAP: Panel(
        "Black less White, for Low (points)", {"Black, Low": "Sets", "Black, Low, top class": "Top class"}
    ),
    INSTABILITY: Panel(
        "Overturned by another sample (%)",
        {"New sample: singletons": "Sets of one class", "New sample: top classes": "Top class"},
    ),
    CASELOAD: Panel(
        "Caseload in High (%)", {"Most serious": "Sets", "Top class": "Top class"}, (published.CAPACITY, "Capacity")
    ),
}


def load_estimates(results: Results) -> dict[str, Estimates]:
    """The estimates of each real cohort, by its title."""
    return {
        COHORT_TITLES[name]: Estimates(results.select_cohort(name).read_table(MANY_SPLITS)) for name in REAL_COHORTS
    }


def _make_interval(estimate: float, lower: float = np.nan, upper: float = np.nan) -> pd.Series:
    return pd.Series([estimate, lower, upper], INTERVAL)


def _iter_coverage(results: Results, _: Estimates) -> Iterator[Row]:
    table = results.read_table("coverage_over_splits")
    for label, row in zip(published.get_matching_classes(len(table)), table.itertuples(), strict=True):
        yield Row(label, _make_interval(row.mean_coverage, row.split_lower, row.split_upper))
    yield Row("With random scores", _make_interval(table["noise_coverage"].mean()))


def _iter_gains(_: Results, estimates: Estimates) -> Iterator[Row]:
    paper, high = published.RESULTS, estimates.classes[0]
    precision, top_class_precision = paper.accuracy.loc["High", "All"], paper.top_class_precision["High"]
    yield Row("Accuracy", estimates.get_row("singleton_precision", high), precision)
    yield Row("Accuracy of the top class", estimates.get_row("top_class_precision", high), top_class_precision)
    yield Row("Gain over the top class", estimates.get_row("gain_over_top_class", high), paper.high_gain)
    yield Row("Relative gain", estimates.get_row("relative_gain", high), paper.high_gain / top_class_precision)
    yield Row("Gain over abstaining", estimates.get_row("gain_over_abstaining", high))
    yield Row("High cases found", estimates.get_row("singleton_recall", high), paper.singleton_recall)
    yield Row("Found by the top class", estimates.get_row("top_class_recall", high), paper.top_class_recall)


def _iter_decisiveness(results: Results, estimates: Estimates) -> Iterator[Row]:
    price = results.read_table("coverage_price", "score_source", "target", "measure")
    errors = results.read_table("table1_margins", "margin").loc["class_error", "replicated"]
    yield Row("Sets of one class", estimates.get_row("singleton_proportion"), published.RESULTS.singleton_proportion)
    yield Row("With random scores", price.loc[coverage_price.NOISE, 1 - published.ALPHA, "singleton_proportion"])
    yield Row("Mean class error", _make_interval(errors.mean()), np.mean(PAPER["table1"]["class_error"]))


def _iter_racial_gaps(results: Results, estimates: Estimates) -> Iterator[Row]:
    # In Georgia, everyone who is not White is recorded as Black.
    gaps = results.read_table("gaps_against_top_class").replace({"group": {"Nonwhite": "Black"}})
    gaps = gaps.set_index(["group", "class", "rule"])
    for name, label in {"Low": estimates.classes[-1], "High": estimates.classes[0]}.items():
        for group in gaps.index.unique("group").intersection(["Black", "Hispanic"]):
            yield Row(f"{group}, {name}", gaps.loc[group, label, fairness.SETS])
            yield Row(f"{group}, {name}, top class", gaps.loc[group, label, fairness.TOP_CLASS])
        yield Row(f"Nonwhite, {name}", estimates.get_row("coverage_gap", label, "race"))
        yield Row(f"Nonwhite, {name}, top class", estimates.get_row("top_class_gap", label, "race"))
    overall = published.RESULTS.overall_coverage
    paper_gap = overall["Nonwhite"] - overall["White"]
    yield Row("Nonwhite, all classes", estimates.get_row("coverage_gap", ANY_CLASS, "race"), paper_gap)


def _iter_instability(_: Results, estimates: Estimates) -> Iterator[Row]:
    names = {
        "singleton_losses": "singletons",
        "clear_vote_changes": "widest leads",
        "top_class_changes": "top classes",
        "assigned_changes": "assigned classes",
        "set_changes": "sets",
    }
    for prefix, source in {"New seed": SEED, "New sample": TRAINING_SAMPLE}.items():
        for measure, name in names.items():
            yield Row(f"{prefix}: {name}", estimates.get_row(measure, group=source))


def _iter_caseloads(_: Results, estimates: Estimates) -> Iterator[Row]:
    paper = published.RESULTS
    yield Row("Truly High", estimates.get_row("base_rate", estimates.classes[0]), published.CLASS_PROPORTIONS["High"])
    yield Row("Most serious", estimates.get_row("most_serious_caseload"), paper.high_caseload)
    yield Row("Least serious", estimates.get_row("least_serious_caseload"), paper.proportions.loc["High", "All"])
    yield Row("Top class", estimates.get_row("top_class_caseload"), paper.top_class_proportions["High"])


def _iter_caseload_ratios(_: Results, estimates: Estimates) -> Iterator[Row]:
    paper, prevalence = published.RESULTS, published.CLASS_PROPORTIONS["High"]
    yield Row("Most serious", estimates.get_row("caseload_ratio"), paper.high_caseload / prevalence)
    top_class_ratio = paper.top_class_proportions["High"] / prevalence
    yield Row("Top class", estimates.get_row("top_class_caseload_ratio"), top_class_ratio)


_TOPICS = {
    COVERAGE: _iter_coverage,
    GAIN: _iter_gains,
    DECISIVENESS: _iter_decisiveness,
    RACIAL_GAP: _iter_racial_gaps,
    INSTABILITY: _iter_instability,
    CASELOAD: _iter_caseloads,
    CASELOAD_RATIO: _iter_caseload_ratios,
}


def tabulate_carry_over(results: Results) -> pd.DataFrame:
    """A row for each measure on each real cohort, with the paper's value. Georgia's classes stand as High and Low."""
    estimates = load_estimates(results)
    rows = [
        (topic, row.measure, COHORT_TITLES[name], *row.interval[INTERVAL], row.paper_value)
        for topic, iter_rows in _TOPICS.items()
        for name in REAL_COHORTS
        for row in iter_rows(results.select_cohort(name), estimates[COHORT_TITLES[name]])
    ]
    return pd.DataFrame(rows, columns=["topic", "measure", "cohort", *INTERVAL, "paper_value"])


def pivot_estimates(rows: pd.DataFrame) -> pd.DataFrame:
    """Estimates with their intervals as text, with a column for each value of the last index level."""
    cells = rows.apply(format_estimate, axis=1, spec="z.1f", brief=True)
    return cells.str.replace(" to ", UNBROKEN_TO).unstack(sort=False).rename(columns=quote_heading)


def pivot_by_cohort(table: pd.DataFrame, topic: str) -> pd.DataFrame:
    """One topic of `tabulate_carry_over` with a column for each cohort, in the topic's unit."""
    rows = table[table["topic"] == topic].set_index(["measure", "cohort"]).drop(columns="topic")
    scaled = rows if topic == CASELOAD_RATIO else rows * 100
    spec = "{:.1f}" if topic == CASELOAD_RATIO else "{:.0f}"
    paper_values = scaled["paper_value"].groupby("measure", sort=False).first().map(spec.format, na_action="ignore")
    return paper_values.to_frame().dropna(axis=1, how="all").join(pivot_estimates(scaled))


def plot_carry_over(table: pd.DataFrame) -> Figure:
    figure, all_axes = create_panels(len(_PANELS), columns=2, height=2.35, sharey=True)
    legend_style: dict = {"fontsize": 8, "handletextpad": 0.2, "columnspacing": 0.7, "handlelength": 1.4}
    for axes, (topic, panel) in zip(all_axes, _PANELS.items(), strict=True):
        rows = table[(table["topic"] == topic) & table["measure"].isin(panel.series)]
        hue = "class" if topic == COVERAGE else "rule"
        rows = rows.assign(**{hue: rows["measure"].map(panel.series)})
        plots.draw_dots(axes, rows, "estimate", "cohort", hue=hue, intervals=True)
        plots.draw_reference_line(axes, *panel.reference, vertical=True)
        axes.xaxis.set_major_formatter(plots.format_points_tick)
        axes.set(xlabel=panel.xlabel)
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.97), ncols=4, **legend_style)
    return figure


def select_black_white_gaps(table: pd.DataFrame) -> pd.DataFrame:
    """From `tabulate_carry_over`, the gaps in coverage of Low and of High, for the sets and for the top class."""
    rows = table[table["topic"] == RACIAL_GAP].set_index("measure")
    tables = {
        (label, rule): rows.loc[f"Black, {label}{suffix}"].set_index("cohort")[INTERVAL]
        for label in ("Low", "High")
        for rule, suffix in {fairness.SETS: "", fairness.TOP_CLASS: ", top class"}.items()
    }
    return pd.concat(tables, names=["class", "rule"]).reset_index()


def plot_black_white_gaps(gaps: pd.DataFrame) -> Figure:
    """Sized for a phone's screen."""
    figure = plots.plot_dots(gaps, "estimate", "cohort", hue="rule", panel="class", intervals=True, reference=(0, ""))
    figure.set_size_inches(5.2, 2.6)
    for axes, title in zip(figure.axes, ("Proved Low", "Proved High"), strict=True):
        axes.xaxis.set_major_formatter(plots.format_points_tick)
        axes.set(xlabel="", ylabel="", title=title)
    figure.supxlabel("Forecast includes the true class: Black less White (points)", fontsize=10)
    return figure
