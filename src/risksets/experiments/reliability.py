"""Compares the precision of singleton sets with that of the top class, and of abstaining on low margins."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from risksets.evaluation.intervals import compute_proportion, divide_or_nan, estimate_proportion
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import SetCounts, measure_sets
from risksets.reporting import plots

#: The lower edge of each bin of margins.
MARGIN_BINS = {"under 0.05": 0, "0.05 to 0.1": 0.05, "0.1 to 0.2": 0.1, "0.2 to 0.4": 0.2, "0.4 and over": 0.4}
#: 50 votes in 500.
LOW_MARGIN_THRESHOLD = 0.1
ABSTAINING = "Top class, widest leads first"
SINGLETONS = "Singletons"


def tabulate_accuracy_by_margin(test: ScoredSamples, sets: NDArray[np.bool_]) -> pd.DataFrame:
    """In each bin of margins: the accuracy of the top class, and the proportion of sets with several classes."""
    bins = np.digitize(test.margins, list(MARGIN_BINS.values())) - 1
    by_bin = SetCounts.from_sets(sets, test.labels, pd.Categorical.from_codes(bins, list(MARGIN_BINS))).by_group
    sample_counts = by_bin.sample_count
    correct_counts = np.bincount(bins, test.top_class == test.labels, len(MARGIN_BINS))
    return pd.DataFrame(
        {"margin": list(MARGIN_BINS), "sample_count": sample_counts}
        | estimate_proportion(correct_counts, sample_counts, "accuracy")
        | {"multiclass_proportion": by_bin.multiclass_proportion}
    )


def measure_low_margins(test: ScoredSamples, sets: NDArray[np.bool_]) -> dict[str, float]:
    """The proportion of low margins, their loss of accuracy, and their excess of sets with several classes.

    Accuracy is balanced over the true classes, so that it does not depend on which classes have the low margins.
    """
    is_low = test.margins < LOW_MARGIN_THRESHOLD
    low, high = (measure_sets(sets[mask], test.labels[mask]) for mask in (is_low, ~is_low))

    def compute_accuracy(mask: NDArray) -> float:
        return float(measure_sets(test.top_class_sets[mask], test.labels[mask]).class_coverage.mean())

    return {
        "low_margin_proportion": compute_proportion(is_low),
        "low_margin_cost": compute_accuracy(~is_low) - compute_accuracy(is_low),
        "low_margin_widening": float(low.multiclass_proportion - high.multiclass_proportion),
    }


def sort_class_mask_by_margin(test: ScoredSamples, class_index: int) -> NDArray[np.bool_]:
    """The class's mask, in descending order of its score minus the best other score.

    Ties are broken at random, since a file may be sorted by outcome.
    """
    scores = test.break_ties(0).scores
    margins = scores[:, class_index] - np.delete(scores, class_index, axis=1).max(axis=1)
    return test.labels[np.argsort(-margins)] == class_index


def compute_precision_at_count(class_mask: NDArray[np.bool_], true_positive_count: int) -> float:
    """Precision of the prefix with `true_positive_count` positives that ends halfway to the next positive."""
    if not true_positive_count:
        return np.nan
    indices = np.append(np.flatnonzero(class_mask), len(class_mask))
    return true_positive_count / ((indices[true_positive_count - 1] + 1 + indices[true_positive_count]) / 2)


def tabulate_precision_by_class(test: ScoredSamples, sets: NDArray[np.bool_]) -> pd.DataFrame:
    """A row for each class: the precision and recall of its singleton set and of the top class.

    The abstaining rule keeps the class's largest margins, up to the recall of its singletons.
    """
    metrics = measure_sets(sets, test.labels)
    top_class = measure_sets(test.top_class_sets, test.labels)
    codes = metrics.singleton_codes
    singleton_precision = divide_or_nan(metrics.correct_counts[codes], metrics.issued_counts[codes])
    top_class_precision = divide_or_nan(top_class.correct_counts[codes], top_class.issued_counts[codes])
    abstaining_precision = [
        compute_precision_at_count(sort_class_mask_by_margin(test, index), true_positive_count)
        for index, true_positive_count in enumerate(metrics.correct_counts[codes])
    ]
    columns = {
        "base_rate": metrics.class_counts / len(test),
        "singleton_precision": singleton_precision,
        "top_class_precision": top_class_precision,
        "gain_over_top_class": singleton_precision - top_class_precision,
        "relative_gain": divide_or_nan(singleton_precision, top_class_precision) - 1,
        "gain_over_abstaining": singleton_precision - abstaining_precision,
        "singleton_recall": divide_or_nan(metrics.correct_counts[codes], metrics.class_counts),
        "top_class_recall": top_class.class_coverage,
    }
    return pd.DataFrame(columns, dtype=float)


def compute_abstention_curves(test: ScoredSamples, sets: NDArray[np.bool_], classes: list[str]) -> pd.DataFrame:
    """For each class, the precision-recall curve of abstaining, and the point that its singletons reach."""
    rows = []
    for index, singletons in tabulate_precision_by_class(test, sets).iterrows():
        class_mask = sort_class_mask_by_margin(test, index)
        class_count = class_mask.sum()
        for count in np.unique(np.ceil(np.linspace(0.05, 1, 20) * class_count).astype(int)):
            precision = compute_precision_at_count(class_mask, count)
            rows.append((classes[index], ABSTAINING, divide_or_nan(count, class_count), precision))
        rows.append((classes[index], SINGLETONS, singletons["singleton_recall"], singletons["singleton_precision"]))
    return pd.DataFrame(rows, columns=["class", "rule", "class_recall", "accuracy"])


def plot_abstention_curves(curves: pd.DataFrame, base_rates: pd.Series) -> Figure:
    reference = (base_rates, "A blind guess")
    figure = plots.plot_lines(curves, "class_recall", "accuracy", hue="rule", panel="class", reference=reference)
    for axes in figure.axes:
        axes.set(xlim=(0, 1.03), ylim=(0, 1))
        axes.xaxis.set_major_formatter(plots.format_percent_tick)
        _, singletons, *_ = axes.lines
        singletons.set_markersize(9)
    return figure
