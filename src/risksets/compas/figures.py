"""The figures of the COMPAS notebooks. Most take the same table that the notebook saves."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from risksets.compas.rows import COMPARED, DEGREE, RACES
from risksets.compas.summaries import QUANTILES
from risksets.reporting import plots
from risksets.reporting.columns import get_label
from risksets.reporting.style import INK, assign_colours, create_panels, draw_legend_above

BOX_PLOT_CAPTION = "Boxes span the quartiles, dots are medians, whiskers run from 5% to 95%, and counts are on top."


def draw_boxes(axes: Axes, table: pd.DataFrame, ylabel: str) -> None:
    """Box plots of a result of `tabulate_quantiles`, annotated with counts. A second index level sets the colour."""
    categories = table.index.get_level_values(0).astype(str)
    groups = table.index.get_level_values(-1).astype(str)
    ticks = categories.unique()
    colours = assign_colours(table.index.unique(-1).sort_values())
    is_nested = table.index.nlevels > 1
    width = 0.84 / len(colours) if is_nested else 0.6
    count_style: dict = {
        "transform": axes.get_xaxis_transform(),
        "ha": "center",
        "va": "bottom",
        "size": 7,
        "rotation": 90 * is_nested,
    }
    for category, group, (_, row) in zip(categories, groups, table.iterrows(), strict=True):
        x = ticks.get_loc(category) + is_nested * width * (list(colours).index(group) - (len(colours) - 1) / 2)
        lower_whisker, lower_quartile, median, upper_quartile, upper_whisker = row[list(QUANTILES)]
        box_height = upper_quartile - lower_quartile
        axes.vlines(x, lower_whisker, upper_whisker, color=colours[group], linewidth=1.2)
        axes.bar(x, box_height, 0.85 * width, lower_quartile, color=colours[group], label=group if is_nested else None)
        axes.plot(x, median, "o", markersize=4.5, markerfacecolor="white", markeredgecolor=INK)
        axes.text(x, 1.01, f"{row['subject_count']:,.0f}", **count_style)
    axes.use_sticky_edges = False
    axes.set_xticks(range(len(ticks)), [tick.replace("-A", "-\nA").replace(" ", "\n") for tick in ticks], fontsize=8.5)
    axes.set(xlabel=get_label(table.index.names[0]), ylabel=ylabel, xlim=(-0.55, len(ticks) - 0.45))
    axes.grid(axis="x", visible=False)


def plot_predictions_by_group(by_race: pd.DataFrame, by_sex: pd.DataFrame) -> Figure:
    figure, (race_axes, sex_axes) = create_panels(2, width_ratios=[3, 1], sharey=True)
    draw_boxes(race_axes, by_race, "Predicted score (points)")
    draw_boxes(sex_axes, by_sex, "")
    return figure


def plot_boxes_by_age_and_race(table: pd.DataFrame, ylabel: str) -> Figure:
    figure, (axes,) = create_panels(height=3.9)
    draw_boxes(axes, table, ylabel)
    draw_legend_above(figure, columns=3)
    return figure


def plot_felony_boxes(table: pd.DataFrame) -> Figure:
    """A panel for each priors count, with the two largest groups."""
    compared_rows = table[table.index.isin(COMPARED, level="race")]
    priors_counts = table.index.unique("priors_count")
    figure, all_axes = create_panels(len(priors_counts), height=2.6, sharey=True)
    for axes, priors_count in zip(all_axes, priors_counts, strict=True):
        draw_boxes(axes, compared_rows.loc[priors_count], "COMPAS score (points)")
        axes.set_title(f"Priors: {priors_count.lower()}", pad=26)
        axes.label_outer()
    draw_legend_above(figure)
    return figure


def plot_twin_bars(changes: pd.DataFrame) -> Figure:
    is_degree = changes.index.str.startswith(DEGREE)
    mask_by_unit = {"standard deviations": ~is_degree, "0-or-1 units": is_degree}
    figure, all_axes = create_panels(2, height=3)
    for axes, (unit, row_mask) in zip(all_axes, mask_by_unit.items(), strict=True):
        changes[row_mask].plot.bar(ax=axes, color=assign_colours(COMPARED), rot=0)
        axes.set(xlabel="Encoded column", ylabel=f"Change ({unit})")
    draw_legend_above(figure)
    return figure


def plot_age_histograms(subjects: pd.DataFrame) -> Figure:
    colours = assign_colours(RACES)
    figure, all_axes = create_panels(len(RACES), height=2.3, sharex=True, sharey=True)
    for axes, (race, group_rows) in zip(all_axes, subjects.groupby("race"), strict=True):
        sns.histplot(group_rows, x="age", bins=np.arange(17.5, 100, 4), kde=True, color=colours[race], ax=axes)
        axes.set(title=f"{race} ({len(group_rows):,})", xlabel="Age in 2016 (years)", ylabel=get_label("subject_count"))
    return figure


def plot_mean_priors(priors: pd.DataFrame) -> Figure:
    # seaborn labels the axes with the index names.
    table = priors.rename_axis(index=get_label).unstack(get_label("age_group"))
    annotations = table["mean"].map("{:.2f}".format) + table["subject_count"].map(" ({:,.0f})".format)
    figure, (axes,) = create_panels(height=3)
    colour_bar = {"label": "Mean priors (count)"}
    sns.heatmap(table["mean"], annot=annotations, fmt="", cmap="Blues", vmin=0, cbar_kws=colour_bar, ax=axes)
    axes.grid(visible=False)
    return figure


def plot_ageing_curves(goal_proportions: pd.DataFrame) -> Figure:
    """A panel for each goal in a result of `recourse.tabulate_goals_met_by_ageing`."""
    goals = goal_proportions.index.unique("goal")
    figure, all_axes = create_panels(len(goals), sharey=True)
    for axes, goal in zip(all_axes, goals, strict=True):
        draw_curves(axes, goal_proportions.loc[goal], "proportion", "Share who have met the goal")
        axes.set(title=goal, ylim=(0, 1.02))
        axes.label_outer()
    draw_legend_above(figure)
    return figure


def plot_rate_curves(rates: pd.DataFrame, ylabel: str, **axis_settings: object) -> Figure:
    figure, (axes,) = create_panels()
    draw_curves(axes, rates, "rate", ylabel)
    axes.set(**axis_settings)
    draw_legend_above(figure)
    return figure


def plot_intervals(table: pd.DataFrame, xlabel: str) -> Figure:
    """A row for each estimate, with its interval."""
    settings: dict = {"intervals": True, "reference": (0, "Zero"), "xlabel": xlabel, "as_percent": False}
    return plots.plot_dots(table.reset_index(), "estimate", table.index.name, **settings)


def draw_curves(axes: Axes, table: pd.DataFrame, key: str, ylabel: str) -> None:
    """A line of the column `key`, with its interval, for each group. The index levels are the group and the x value."""
    for group, colour in assign_colours(table.index.unique(0)).items():
        curve = table.loc[group]
        axes.fill_between(curve.index, curve["lower"], curve["upper"], color=colour, alpha=0.18, linewidth=0)
        axes.plot(curve.index, curve[key], "o-", markersize=3, color=colour, label=group)
    axes.set(xlabel=get_label(table.index.names[1]), ylabel=ylabel)


def plot_beeswarm(shap_values: pd.DataFrame, encoded: pd.DataFrame, seed: int) -> Figure:
    """A row of points for each column of `shap_values`, coloured by `encoded`. Jitter increases with density."""
    rng = np.random.default_rng(seed)
    figure, [axes] = create_panels(height=5)
    for row_index, (name, values) in enumerate(shap_values.items()):
        bins = (values // 0.05).astype(int)
        bin_counts = bins.map(bins.value_counts())
        heights = row_index + 0.42 * np.sqrt(bin_counts / bin_counts.max()) * rng.uniform(-1, 1, len(values))
        # Colour by dense rank, so that one outlier cannot compress the colour scale.
        ranks = encoded[name].rank(method="dense") - 1
        points = axes.scatter(values, heights, 5, ranks / max(ranks.max(), 1), vmin=0, vmax=1, linewidths=0)
        points.set_rasterized(True)  # Otherwise the SVG file would have an element for each subject.
    axes.set_yticks(range(shap_values.shape[1]), shap_values.columns)
    axes.set(xlabel="SHAP value (score points)", ylabel="Encoded column", ylim=(shap_values.shape[1] - 0.4, -0.6))
    figure.colorbar(points, label="Value of the column", aspect=40).set_ticks([0, 1], labels=["lowest", "highest"])
    return figure
