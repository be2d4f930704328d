"""The price of coverage: set size, singletons and caseload, against scores that carry no information."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from risksets.estimators.conformal.sets import is_in_caseload, resolve_sets
from risksets.evaluation.set_counts import measure_sets
from risksets.evaluation.trials import Trial, run_trials, summarize_trials
from risksets.reporting import plots
from risksets.reporting.columns import get_column, get_label
from risksets.reporting.style import GREY, INK, create_panels, draw_legend_above

ALPHAS = [percent / 100 for percent in range(50, 0, -5)]
FOREST = "The forest"
NOISE = "Random scores"


def tabulate_price(trials: list[Trial]) -> pd.DataFrame:
    """Each measure at each target coverage from 50% to 95%, for the trials' scores and for random ones."""
    noise_trials = [replace(trial, holdout=trial.holdout.randomize_scores(seed)) for seed, trial in enumerate(trials)]

    def measure_trial(trial: Trial) -> dict[tuple[float, str], np.ndarray]:
        values = {}
        for alpha in ALPHAS:
            metrics = measure_sets(trial.predict_holdout_sets(alpha), trial.holdout.labels)
            is_loaded = is_in_caseload(resolve_sets(metrics.membership, "most-serious"))
            values[1 - alpha, "mean_set_size"] = metrics.mean_set_size
            values[1 - alpha, "singleton_proportion"] = metrics.singleton_proportion
            values[1 - alpha, "most_serious_caseload"] = metrics.compute_mean(is_loaded)
        return values

    tables = {
        name: summarize_trials(run_trials(source_trials, measure_trial), ["target", "measure"])
        for name, source_trials in {FOREST: trials, NOISE: noise_trials}.items()
    }
    return pd.concat(tables, names=["score_source"]).drop(columns="split_count")


def pivot_price(table: pd.DataFrame) -> pd.DataFrame:
    """The forest's estimates, with a row for each target and a column for each measure."""
    return table.loc[FOREST, "estimate"].unstack(sort=False)


def plot_price(table: pd.DataFrame) -> Figure:
    figure, all_axes = create_panels(3, height=3)
    for axes, (measure, rows) in zip(all_axes, table.reset_index().groupby("measure", sort=False), strict=True):
        for (name, line), colour in zip(rows.groupby("score_source", sort=False), (INK, GREY), strict=True):
            axes.plot(
                line["target"], line["estimate"], "o-" if name == FOREST else "--", color=colour, ms=3, label=name
            )
            axes.fill_between(line["target"], line["lower"], line["upper"], color=colour, alpha=0.2, linewidth=0)
        axes.xaxis.set_major_formatter(plots.format_percent_tick)
        axes.set(xlabel="Target coverage", ylabel=f"{get_label(measure)} (classes)", xticks=[0.5, 0.65, 0.8, 0.95])
        if get_column(measure).unit == "proportion":
            axes.yaxis.set_major_formatter(plots.format_percent_tick)
            axes.set(ylabel=get_label(measure), ylim=(0, 1))
    draw_legend_above(figure)
    return figure
