"""Plots a temporal validation by year."""

from itertools import product
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from risksets.evaluation.temporal_validation import AT_CALIBRATION, CALIBRATED_ONCE, CALIBRATED_YEARLY
from risksets.reporting import plots
from risksets.reporting.columns import get_label
from risksets.reporting.style import GREY, INK, assign_colours, create_panels, draw_legend_above


def plot_by_year(by_year: pd.DataFrame, targets: pd.Series) -> Figure:
    """A column for each class: its base rate, its coverage, and the precision of its singleton set."""
    classes = list(targets.index)
    periods = list(by_year["period"].unique())
    measures = ["base_rate", "coverage", "singleton_precision"]
    figure, all_axes = create_panels(len(measures) * len(classes), columns=len(classes), height=2.2, sharex=True)
    for axes, (measure, label) in zip(all_axes, product(measures, classes), strict=True):
        rows = by_year[by_year["class"] == label].assign(x=lambda rows: pd.Index(periods).get_indexer(rows["period"]))
        once, yearly = rows[rows["calibration"] == CALIBRATED_ONCE], rows[rows["calibration"] == CALIBRATED_YEARLY]
        colour = assign_colours(classes)[label]
        if measure == "coverage":
            once = once[once["period"] != AT_CALIBRATION]  # The calibration cases are covered by construction.
            interval = once["acceptance_lower"], once["acceptance_upper"]
            axes.vlines(once["x"], *interval, color="#dddddd", linewidth=9, zorder=1, label="What chance allows")
            plots.draw_reference_line(axes, targets[label], "Target")
        elif measure == "singleton_precision":
            axes.vlines(once["x"], once["lower"], once["upper"], color=colour, linewidth=1)
        faces = np.where(once["respects_outcome_delay"], colour, "white")
        axes.scatter(once["x"], once[measure], facecolors=faces, edgecolors=colour, zorder=3)
        if measure != "base_rate" and len(yearly):
            axes.plot(yearly["x"] + 0.25, yearly[measure], "x", color=INK, markersize=5, label=CALIBRATED_YEARLY)
        axes.set_xticks(range(len(periods)), periods, rotation=90)
        axes.yaxis.set_major_formatter(plots.format_percent_tick)
        axes.set(
            title=label if measure == "base_rate" else "",
            ylabel=fill(get_label(measure), 18) if label == classes[0] else "",
        )
    all_axes[0].scatter([], [], facecolors="white", edgecolors=GREY, label="With hindsight only")
    draw_legend_above(figure)
    return figure
