"""Generic line and dot plots. Each takes a table and the keys of the columns to plot."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from risksets.reporting.columns import get_label, label_cells
from risksets.reporting.style import GREY, assign_colours, create_panels, draw_legend_above

MARKERS = "osD^vP*X"
#: The value and the legend label of a reference line. A Series gives one value for each class.
type Reference = tuple[float | pd.Series, str]


def format_percent_tick(proportion: float, _position: float) -> str:
    return f"{100 * proportion:z.3g}%"


def format_points_tick(difference: float, _position: float) -> str:
    """A difference of two proportions, in percentage points."""
    return f"{100 * difference:z.3g}"


def draw_reference_line(axes: Axes, value: float, label: str, *, vertical: bool = False) -> None:
    draw_line = axes.axvline if vertical else axes.axhline
    draw_line(value, color=GREY, linestyle="--", linewidth=1.1, label=label, zorder=1.5)


def plot_lines(
    table: pd.DataFrame,
    x: str,
    y: str,
    *,
    hue: str = "",
    panel: str = "",
    reference: Reference | None = None,
    log_x: bool = False,
    xlabel: str = "",
) -> Figure:
    """The proportion `y` against the number `x`: a line for each `hue`, in a panel for each `panel`."""
    figure, facets = _create_facets(table, panel, sharey=True)
    for index, (axes, rows) in enumerate(facets):
        for (name, line), style in zip(_split_series(rows, hue), _choose_styles(table, hue), strict=True):
            axes.plot(line[x], line[y], markersize=4, label=name, **style)
        if reference:
            _draw_reference(axes, reference, rows)
        if log_x:
            axes.set_xscale("log")
            ticks = rows[x].unique()
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks], fontsize=9)
            axes.minorticks_off()
        axes.yaxis.set_major_formatter(format_percent_tick)
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.set(xlabel=xlabel or get_label(x), ylabel="" if index % 3 else get_label(y))
    if table[y].min() < table[y].max() / 2:
        figure.axes[0].set_ylim(bottom=-0.02 * table[y].max())
    if hue or reference:
        draw_legend_above(figure)
    return figure


def plot_dots(
    table: pd.DataFrame,
    x: str,
    y: str,
    *,
    hue: str = "",
    panel: str = "",
    intervals: bool = False,
    reference: Reference | None = None,
    xlabel: str = "",
    as_percent: bool = True,
) -> Figure:
    """The estimate `x` in a row for each `y`: a dot for each `hue`, in a panel for each `panel`."""
    height = 1.3 + table[y].nunique() * (0.2 + 0.13 * len(_split_series(table, hue)))
    figure, facets = _create_facets(table, panel, height=height, sharex=True, sharey=True)
    for index, (axes, rows) in enumerate(facets):
        draw_dots(axes, rows, x, y, hue=hue, intervals=intervals, names=list(table[y].unique()))
        if reference:
            _draw_reference(axes, reference, rows, vertical=True)
        if as_percent:
            axes.xaxis.set_major_formatter(format_percent_tick)
        axes.xaxis.set_major_locator(MaxNLocator(4 if panel else 8, steps=[1, 2, 5, 10]))
        axes.set(xlabel=xlabel or get_label(x), ylabel="" if index % 3 else get_label(y))
    if hue or reference:
        draw_legend_above(figure)
    return figure


def draw_dots(
    axes: Axes, rows: pd.DataFrame, x: str, y: str, *, hue: str, intervals: bool, names: list[str] | None = None
) -> None:
    """One panel of `plot_dots`. `names` are the values of `y`, from the top."""
    names = names or list(rows[y].unique())
    styles = _choose_styles(rows, hue)
    offsets = (np.arange(len(styles)) - (len(styles) - 1) / 2) * 0.6 / len(styles)
    for (name, series), style, offset in zip(_split_series(rows, hue), styles, offsets, strict=True):
        heights = pd.Index(names).get_indexer(series[y]) + offset
        axes.plot(series[x], heights, linestyle="", label=name, **style)
        if intervals:
            axes.hlines(heights, series["lower"], series["upper"], color=style["color"])
    axes.set_yticks(range(len(names)), [fill(str(name), 26) for name in names])
    axes.set(ylim=(len(names) - 0.5, -0.5))
    axes.grid(axis="y", visible=False)


def _draw_reference(axes: Axes, reference: Reference, rows: pd.DataFrame, *, vertical: bool = False) -> None:
    values, label = reference
    for value in values[rows["class"]].unique() if isinstance(values, pd.Series) else [values]:
        draw_reference_line(axes, value, label, vertical=vertical)


def _create_facets(table: pd.DataFrame, panel: str, **layout: Any) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    parts = _split_series(table, panel)
    figure, all_axes = create_panels(len(parts), **layout)
    for axes, (name, _) in zip(all_axes, parts, strict=True):
        axes.set_title(name and fill(f"Class: {name}" if panel == "class" else name, 90 // min(len(parts), 3)))
    return figure, [(axes, rows) for axes, (_, rows) in zip(all_axes, parts, strict=True)]


def _split_series(table: pd.DataFrame, key: str) -> list[tuple[str, pd.DataFrame]]:
    return list(table.groupby(label_cells(table[key]).to_numpy(), sort=False)) if key else [("", table)]


def _choose_styles(table: pd.DataFrame, hue: str) -> list[dict[str, Any]]:
    """Classes and groups have fixed colours. Any other `hue` takes the style's colour cycle, which avoids them."""
    names = [name for name, _ in _split_series(table, hue)]
    colours = assign_colours(names) if hue in ("class", "group") else {}
    return [
        {"color": colours.get(name, f"C{index}"), "marker": MARKERS[index % len(MARKERS)]}
        for index, name in enumerate(names)
    ]
