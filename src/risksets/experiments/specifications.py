"""Repeats the gain of the most serious class, and the gaps in coverage, under other defensible choices."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from risksets.data.builtin import cohorts
from risksets.data.cohort import Cohort
from risksets.evaluation.analysis import Analysis
from risksets.evaluation.models import ModelFactory
from risksets.evaluation.run_cache import load_or_compute
from risksets.evaluation.significance import Sign, add_signs, excludes_zero
from risksets.evaluation.trials import Trial, fit_trials, summarize_trials
from risksets.experiments.classifiers import BOOSTING, FOREST, LOGISTIC, build_classifier
from risksets.experiments.headline_metrics import KEY_COLUMNS, compute_trial_metrics
from risksets.reporting import plots
from risksets.reporting.columns import label_cells
from risksets.reporting.style import GREY, INK, VERMILION, create_panels, draw_legend_above

ALPHAS = [0.1, 0.25, 0.4]
AS_BUILT = "As built"
SPECIFICATION_COLUMNS = ["choices", "classifier", "alpha"]
MAX_SPLITS = 8


def build_variants(analysis: Analysis) -> dict[str, Cohort]:
    """The cohort as built and, for Broward, with every combination of its other choices."""
    if analysis.cohort.name != "broward" or analysis.cohort.study.data:
        return {AS_BUILT: analysis.cohort}
    choices = cohorts.BROWARD_CHOICES
    subsets = [subset for size in range(len(choices) + 1) for subset in combinations(choices, size)]
    return {" + ".join(subset) or AS_BUILT: cohorts.build_broward(analysis.seed, subset) for subset in subsets}


def rebalance_scores(trial: Trial, cohort: Cohort) -> Trial:
    """The scores under a uniform class prior, which the forest's stratified bootstrap approximates."""
    base_rates = cohort.cases[cohort.study.outcome].value_counts(normalize=True)[cohort.classes].to_numpy()
    weighted = trial.holdout.scores / base_rates
    return replace(trial, holdout=replace(trial.holdout, scores=weighted / weighted.sum(axis=1, keepdims=True)))


def iter_classifier_trials(
    analysis: Analysis, cohort: Cohort, choices: str, split_count: int
) -> Iterator[tuple[str, list[Trial]]]:
    trial_count = min(split_count, MAX_SPLITS)

    def load_trials(name: str, make_model: ModelFactory) -> list[Trial]:
        return load_or_compute(
            "specification-trials",
            analysis.cache_parameters | {"choices": choices, "classifier": name, "trial_count": trial_count},
            lambda: fit_trials(cohort, make_model, analysis.seed, trial_count, 0),
        )

    if choices == AS_BUILT:
        yield FOREST, [replace(trial, reruns={}) for trial in analysis.load_trials("forest", split_count)[:trial_count]]
    else:
        yield FOREST, load_trials(FOREST, analysis.make_model_factory("forest"))
    for name in (LOGISTIC, BOOSTING):
        yield name, [rebalance_scores(trial, cohort) for trial in load_trials(name, partial(build_classifier, name))]


def run_specifications(analysis: Analysis, split_count: int) -> pd.DataFrame:
    """For each specification: the most serious class's gains, and each gap in coverage of the least serious class."""
    tables = {
        (choices, name, alpha): summarize_trials(compute_trial_metrics(trials, cohort, alpha), KEY_COLUMNS)
        for choices, cohort in build_variants(analysis).items()
        for name, trials in iter_classifier_trials(analysis, cohort, choices, split_count)
        for alpha in ALPHAS
    }
    table = pd.concat(tables, names=SPECIFICATION_COLUMNS).reset_index()
    most_serious, *_, least_serious = analysis.classes
    is_gain = table["measure"].isin(["gain_over_top_class", "gain_over_abstaining"]) & (table["class"] == most_serious)
    is_gap = (table["measure"] == "coverage_gap") & (table["class"] == least_serious)
    return add_signs(table[is_gain | is_gap])


def select_default_specification(table: pd.DataFrame, alpha: float) -> pd.DataFrame:
    return table[(table["choices"] == AS_BUILT) & (table["alpha"] == alpha)]


def summarize_specifications(table: pd.DataFrame) -> pd.DataFrame:
    """For each measure and cohort: the range of the estimates, and how many intervals lie on each side of zero."""
    flagged = table.assign(is_above=table["sign"] == Sign.ABOVE, is_below=table["sign"] == Sign.BELOW)
    return flagged.groupby([label_cells(table["measure"]), "grouping", "cohort"]).agg(
        specification_count=("estimate", "count"),
        lowest=("estimate", "min"),
        median=("estimate", "median"),
        highest=("estimate", "max"),
        above_zero_count=("is_above", "sum"),
        below_zero_count=("is_below", "sum"),
    )


def plot_specification_curve(rows: pd.DataFrame, ylabel: str) -> Figure:
    """Simonsohn, Simmons and Nelson's specification curve: the sorted estimates, above the choices behind each."""
    rows = rows.dropna(subset="estimate").sort_values("estimate", kind="stable").reset_index(drop=True)
    masks = {str(value): rows[key] == value for key in ("cohort", "classifier") for value in sorted(set(rows[key]))}
    masks |= {f"Alpha {alpha}": rows["alpha"] == alpha for alpha in ALPHAS}
    masks |= {choice: rows["choices"].str.contains(choice) for choice in cohorts.BROWARD_CHOICES}
    is_significant = excludes_zero(rows)

    figure, (curve, grid) = create_panels(2, columns=1, height=3, sharex=True)
    series = [("Interval excludes zero", VERMILION, rows[is_significant]), ("It does not", GREY, rows[~is_significant])]
    for label, colour, points in series:
        curve.vlines(points.index, points["lower"], points["upper"], color=colour, alpha=0.45, linewidth=1.5)
        curve.plot(points.index, points["estimate"], "o", color=colour, markersize=3, label=label)
    curve.axhline(0, color=INK, linewidth=1)
    curve.yaxis.set_major_formatter(plots.format_points_tick)
    curve.set(ylabel=ylabel)
    for height, mask in enumerate(masks.values()):
        grid.plot(rows.index[mask], np.full(mask.sum(), height), "|", color=INK, markersize=8)
    grid.set_yticks(range(len(masks)), list(masks), fontsize=8.5)
    grid.set(xlabel="Specifications, from the lowest estimate to the highest", xticks=[], ylim=(len(masks) - 0.5, -0.5))
    draw_legend_above(figure)
    return figure
