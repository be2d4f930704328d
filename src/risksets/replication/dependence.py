"""The paper's Figures 1 to 3: permutation importance and partial dependence."""

from collections.abc import Sequence
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from risksets.data.cohort import Cohort
from risksets.data.published import PAPER
from risksets.estimators.forest.dependence import MAX_GRID_POINTS, partial_dependence
from risksets.estimators.forest.estimator import StratifiedForest
from risksets.evaluation.analysis import Analysis
from risksets.evaluation.run_cache import load_or_compute
from risksets.reporting.columns import quote_heading
from risksets.reporting.plots import draw_reference_line
from risksets.reporting.report import Report
from risksets.reporting.style import GREY, INK, VERMILION, assign_colours, create_panels, draw_legend_above

#: The column of a figure's table that holds the 95% margin for the most serious class, where one is estimated.
MARGIN = "margin_of:most serious class"


def plot_importance(table: pd.DataFrame, cohort: Cohort) -> Figure:
    """Figure 1: the importances for the most serious class, from the top in the order given."""
    figure, (axes,) = create_panels(height=1.3 + 0.27 * len(table))
    label = cohort.classes[0]
    draw_importance(axes, table[quote_heading(label)].rename(cohort.get_title), table.get(MARGIN))
    axes.set(xlabel=f"Drop in accuracy for {label} when shuffled (percentage points)", ylabel="Predictor")
    if MARGIN in table:
        draw_legend_above(figure)
    return figure


def draw_importance(axes: Axes, importances: pd.Series, margins: pd.Series | None) -> None:
    """Bars in points. With `margins`, also their intervals and the paper's reference lines."""
    errors = None if margins is None else 100 * margins
    names = list(importances.index)
    axes.barh(range(len(names)), 100 * importances, 0.6, xerr=errors, ecolor=INK, color=VERMILION, tick_label=names)
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    if margins is not None:
        published = PAPER["figures"]
        style: dict = {"color": GREY, "linewidth": 1.1}
        axes.axvline(100 * published["top_five_importance_over"], ls=":", label="The paper's top five exceed", **style)
        axes.axvline(100 * published["age_importance_over"], ls="--", label="The paper's age exceeds", **style)


def draw_published_range(axes: Axes, predictor: str, *, vertical: bool = False) -> None:
    """Lines at the scores between which the paper's curve for `predictor`, "age" or "recency", falls."""
    for end in ("from", "to"):
        value = PAPER["figures"][f"{predictor}_curve"][end]
        draw_reference_line(axes, value, "The paper's start and end", vertical=vertical)


def select_curve_predictors(cohort: Cohort, most_important: Sequence[str]) -> list[str]:
    """The predictors to plot, in order: age and recency as in the paper, then priors, then `most_important`."""
    preferred = [
        name
        for expected in ("age", "recency", "priors")
        for name in cohort.study.predictors
        if name.lower() == expected
    ]
    return [name for name in dict.fromkeys([*preferred, *most_important]) if len(cohort.find_disclosable_values(name))]


def load_curve(analysis: Analysis, predictor: str) -> pd.DataFrame:
    """`compute_curve` for the analysis, shared by the notebooks of a run."""
    return load_or_compute(
        "curve",
        analysis.cache_parameters | {"predictor": predictor},
        lambda: compute_curve(analysis.forest, analysis.cohort, predictor),
    )


def compute_curve(forest: StratifiedForest, cohort: Cohort, predictor: str) -> pd.DataFrame:
    """The mean training score of each class at each of a predictor's values. A class's column is a quoted heading."""
    training = cohort.X("training")
    grid = cohort.find_disclosable_values(predictor)
    is_numeric = pd.api.types.is_numeric_dtype(training[predictor])
    if is_numeric and len(grid) > 100:
        grid = np.linspace(grid.min(), grid.max(), MAX_GRID_POINTS)
    curve = partial_dependence(forest, training, predictor, grid=grid)[cohort.classes].rename(columns=quote_heading)
    if is_numeric:
        curve["cumulative_proportion"] = [(training[predictor].dropna() <= value).mean() for value in curve.index]
    return curve


def publish_curve(report: Report, number: int, curve: pd.DataFrame, cohort: Cohort, paper_predictor: str) -> None:
    """Figure 2 or 3, and a sentence that compares it with the paper's figure for `paper_predictor`."""
    predictor, label = curve.index.name, cohort.classes[0]
    title = cohort.get_title(predictor)
    scores = curve[quote_heading(label)]
    extent = f"from {scores.min():.2f} to {scores.max():.2f}"
    stem = f"figure{number}_{predictor if predictor.isidentifier() else 'dependence'}"
    index_key = "value" if predictor in cohort.classes else quote_heading(predictor)  # Each class has a column.
    report.save_table(stem, curve.rename(_get_value_names(predictor, cohort)).rename_axis(index_key))
    figure = plot_curves([curve], cohort)
    interval_note = ", with 95% intervals" if MARGIN in curve else ""
    if MARGIN in curve and predictor == paper_predictor:
        draw_published_range(figure.axes[0], predictor, vertical=not _is_line(curve))
        draw_legend_above(figure)
    report.publish_figure(
        stem,
        figure,
        f"Figure {number}. Partial dependence of the {label} score on {title}{interval_note}.",
        alt=f"The mean {label} score against {title}. It ranges {extent}.",
    )
    published = PAPER["figures"][f"{paper_predictor}_curve"]
    sentences = [
        f"Our score ranges {extent}.",
        f"The paper's curve for {paper_predictor} falls from about {published['from']:.2f} to {published['to']:.2f}.",
    ]
    if predictor.lower() != paper_predictor:
        sentences.append(f"This cohort has no predictor named {paper_predictor}, so the figure shows {title} instead.")
    report.show_text(" ".join(sentences))
    if MARGIN in curve and predictor != paper_predictor:
        link = f"../tables/broward_history/figure{number}_{paper_predictor}.csv#figure{number}_{paper_predictor}"
        report.show_text(f"Broward with histories has {paper_predictor}.", see=link)


def tabulate_curves(curves: Sequence[pd.DataFrame], cohort: Cohort) -> pd.DataFrame:
    """Several curves in one table, with their values as text."""
    by_predictor = {
        curve.index.name: curve.rename(_get_value_names(curve.index.name, cohort)).rename(_format_value)
        for curve in curves
    }
    return pd.concat(by_predictor, names=["predictor", "value"])


def _get_value_names(predictor: str, cohort: Cohort) -> dict:
    """The label of a top-coded value, such as "10 or more"."""
    notation = cohort.notations.get(predictor)
    if notation and notation.top is not None:
        return {notation.top: notation.top_as_typed}
    return {}


def plot_curves(curves: Sequence[pd.DataFrame], cohort: Cohort) -> Figure:
    """A panel for each curve, showing the most serious class on one scale. Levels and flags are drawn as bars."""
    label = cohort.classes[0]
    colour = assign_colours(cohort.classes)[label]
    score_label = f"Mean share of votes for {label}"
    highest = max((curve[quote_heading(label)] + curve.get(MARGIN, 0)).max() for curve in curves)
    limits = (0, 1.1 * max(highest, PAPER["figures"]["age_curve"]["from"] if MARGIN in curves[0] else 0))
    heights = [2.8 if _is_line(curve) else 0.9 + 0.2 * len(curve) for curve in curves]
    figure, all_axes = create_panels(len(curves), columns=1, height=float(np.mean(heights)), height_ratios=heights)
    for axes, curve in zip(all_axes, curves, strict=True):
        scores = curve[quote_heading(label)]
        title = cohort.get_title(curve.index.name)
        if _is_line(curve):
            _draw_line(axes, scores, colour, cohort)
            if MARGIN in curve:
                axes.fill_between(scores.index, scores - curve[MARGIN], scores + curve[MARGIN], fc=colour, alpha=0.2)
            axes.set(xlabel=title, ylabel=fill(score_label, 24), ylim=limits)
            continue
        if "cumulative_proportion" not in curve and curve.index.name not in cohort.study.order:
            scores = scores.sort_values(ascending=False, kind="stable")
        tick_labels = [_format_value(value) for value in scores.index]
        errors = curve.loc[scores.index, MARGIN] if MARGIN in curve else None
        axes.barh(range(len(scores)), scores, 0.6, xerr=errors, ecolor=INK, color=colour, tick_label=tick_labels)
        axes.set(xlabel=score_label, title=title, xlim=limits, ylim=(len(scores) - 0.5, -0.5))
        axes.grid(axis="y", visible=False)
    return figure


def _is_line(curve: pd.DataFrame) -> bool:
    return "cumulative_proportion" in curve and len(curve) > 2


def _format_value(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _draw_line(axes: Axes, scores: pd.Series, colour: str, cohort: Cohort) -> None:
    """Draw the curve, with a rug at the deciles of the training data."""
    name = scores.index.name
    axes.plot(scores.index, scores, marker="o" if len(scores) <= 11 else "", color=colour, linewidth=2)
    axes.margins(x=0.03)
    deciles = cohort.X("training")[name].quantile(np.arange(1, 10) / 10, interpolation="lower")
    axes.vlines(deciles, 0, 0.05, color=INK, linewidth=1, transform=axes.get_xaxis_transform())
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if names := _get_value_names(name, cohort):
        axes.xaxis.set_major_formatter(lambda value, _: names.get(value, f"{value:g}"))
