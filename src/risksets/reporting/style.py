"""One look for every figure."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's palette, with Tol's indigo and wine: all distinct under the common kinds of colour blindness.
VERMILION, ORANGE, BLUE, SKY, GREEN, PINK = "#D55E00", "#E69F00", "#0072B2", "#56B4E9", "#009E73", "#CC79A7"
INDIGO, WINE, INK, GREY = "#332288", "#882255", "#222222", "#888888"

_FIXED = {
    "High": VERMILION, "Moderate": ORANGE, "Low": BLUE, "All": INK,
    "White": GREEN, "Nonwhite": INDIGO, "Female": PINK, "Male": SKY,
    "Caucasian": GREEN, "African-American": INDIGO, "Black": INDIGO, "Hispanic": WINE, "Asian": "#999933",
    "Native American": "#88CCEE", "Other": GREY,
}  # fmt: skip


def assign_colours(labels: Iterable[str]) -> dict[str, str]:
    """A colour for each class or group. The built-in ones have the same colour in every figure."""
    labels = list(labels)
    taken = {_FIXED.get(label) for label in labels}
    palette = [VERMILION, BLUE, ORANGE, GREEN, PINK, SKY, INDIGO, WINE, GREY, "#44AA99"]
    spare = cycle([colour for colour in palette if colour not in taken])
    return {label: _FIXED.get(label) or next(spare) for label in labels}


def apply_style() -> None:
    """Start from matplotlib's defaults, so that a user's own settings cannot change a committed figure."""
    mpl.rcdefaults()
    mpl.rcParams.update(
        {
            "figure.constrained_layout.use": True,
            "savefig.dpi": 200,
            "svg.hashsalt": "risksets",  # Otherwise the ids in an SVG file are random.
            "font.size": 10,
            "axes.titlesize": 10.5,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.grid": True,
            "axes.axisbelow": True,
            "axes.prop_cycle": cycler(color=[INK, "#CC6677", "#44AA99", "#AA4499", "#999933", GREY]),
            "grid.color": "#e8e8e8",
            "legend.frameon": False,
            "text.parse_math": False,  # A dollar sign in an analyst's label is only a dollar sign.
        }
    )


def create_panels(
    count: int = 1, *, columns: int = 3, height: float = 3.4, **shared: Any
) -> tuple[Figure, list[plt.Axes]]:
    """A page-wide figure with `count` axes in rows of `columns`, each row `height` inches high."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure, grid = plt.subplots(rows, columns, figsize=(7.6, height * rows), squeeze=False, **shared)
    axes = list(grid.flat)
    for position in range(count, len(axes)):
        axes[position].remove()
        axes[position - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def draw_legend_above(figure: Figure, columns: int = 4) -> None:
    """One legend for all panels, outside them so that it can never cover data."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
        if axes_legend := axes.get_legend():
            axes_legend.remove()
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=columns)
