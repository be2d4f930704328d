"""The paper's Table 1: the out-of-bag confusion table of the forest's top class."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.data.published import PAPER
from risksets.estimators.forest.estimator import StratifiedForest
from risksets.evaluation.intervals import divide_or_nan, estimate_proportion
from risksets.evaluation.models import score_out_of_bag
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.reporting.formatting import format_as_published

BALANCED = "Balanced"
TUNED = "Tuned"


def count_confusions(cases: ScoredSamples) -> NDArray[np.intp]:
    """A row for each true class and a column for each top class."""
    class_count = cases.scores.shape[1]
    return np.bincount(cases.labels * class_count + cases.top_class, minlength=class_count**2).reshape(class_count, -1)


def summarize_sample_sizes(sample_sizes: dict[str, int], cases: ScoredSamples) -> pd.DataFrame:
    """For each class: its bootstrap sample size, and its error, mean score and base rate among `cases`."""
    columns = {
        "sample_size": list(sample_sizes.values()),
        "class_error": 1 - divide_or_nan(np.diag(count_confusions(cases)), cases.class_counts),
        "mean_score": cases.scores.mean(axis=0),
        "base_rate": cases.class_counts / len(cases),
    }
    return pd.DataFrame(columns, pd.Index(list(sample_sizes), name="class"))


def summarize_sampling(forest: StratifiedForest, cohort: Cohort, name: str) -> pd.DataFrame:
    """The forest's sample sizes and out-of-bag results, under `name`: BALANCED or TUNED."""
    summary = summarize_sample_sizes(forest.sample_sizes_, score_out_of_bag(forest, cohort))
    return pd.concat({name: summary}, names=["sampling"])


def compute_error_range(table: pd.DataFrame) -> pd.Series:
    """For each forest in stacked `summarize_sampling` tables, the largest class error minus the smallest."""
    errors = table.groupby("sampling")["class_error"]
    return errors.max() - errors.min()


def tabulate_confusions(counts: NDArray, classes: list[str]) -> pd.DataFrame:
    """Table 1: true classes by predicted classes, with its three margins and N."""
    correct_counts, predicted_counts = np.diag(counts), counts.sum(axis=0)
    errors = 1 - divide_or_nan(correct_counts, counts.sum(axis=1))
    rows = [
        [f"actual:{label}", *row, error] for label, row, error in zip(classes, counts.tolist(), errors, strict=True)
    ]
    rows.append(["prediction_error", *(1 - divide_or_nan(correct_counts, predicted_counts)), None])
    rows.append(["supervision_share", *(predicted_counts / counts.sum()), f"N = {counts.sum()}"])
    columns = ["row", *(f"predicted:{label}" for label in classes), "class_error"]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def tabulate_published_confusions() -> pd.DataFrame:
    return tabulate_confusions(np.array(PAPER["table1"]["counts"]), PAPER["classes"])


def tabulate_margins(counts: NDArray, cohort: Cohort) -> pd.DataFrame:
    """Table 1's margins with intervals, and the published ones if the classes are the paper's."""
    correct_counts, actual_counts, predicted_counts = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
    fractions = {
        "class_error": (actual_counts - correct_counts, actual_counts),
        "prediction_error": (predicted_counts - correct_counts, predicted_counts),
        "supervision_share": (predicted_counts, np.full_like(predicted_counts, counts.sum())),
    }
    margins = {}
    for key, (numerators, denominators) in fractions.items():
        columns = estimate_proportion(numerators, denominators, "replicated", cohort.design_effect)
        margins[key] = pd.DataFrame({"sample_count": denominators} | columns, cohort.classes)
        if cohort.classes == PAPER["classes"]:
            margins[key]["published"] = [format_as_published(value) for value in PAPER["table1"][key]]
    return pd.concat(margins, names=["margin", "class"])
