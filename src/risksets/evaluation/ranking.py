"""The AUC: how well scores rank cases, independently of the thresholds."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from risksets.evaluation.intervals import Z95, divide_or_nan
from risksets.evaluation.scored_samples import ScoredSamples

#: With fewer cases than this in or out of a class, an AUC says nothing.
MIN_CLASS_COUNT = 10


def build_mean_auc(scored: ScoredSamples) -> Callable[[NDArray], float]:
    """A function from case indices to the one-vs-rest AUC, averaged over classes.

    The scores are ranked once, so that each resample costs only a count.
    """
    ranks = [np.unique(column.round(9), return_inverse=True)[1] for column in scored.scores.T]
    cells = [2 * rank + (scored.labels == label) for label, rank in enumerate(ranks)]
    sizes = [2 * rank.max(initial=0) + 2 for rank in ranks]

    def compute_auc(indices: NDArray) -> float:
        areas = []
        for cell, size in zip(cells, sizes, strict=True):
            negatives, positives = np.bincount(cell[indices], minlength=size).reshape(-1, 2).T
            areas.append(
                divide_or_nan(positives @ (negatives.cumsum() - negatives / 2), positives.sum() * negatives.sum())
            )
        return float(np.mean(areas))

    return compute_auc


def compute_placements(scores: NDArray, is_positive: NDArray[np.bool_]) -> tuple[NDArray, NDArray]:
    """The proportion of negatives below each positive, and of positives above each negative. A tie counts half."""
    ranks = np.unique(scores.round(9), return_inverse=True)[1]
    negatives, positives = np.bincount(2 * ranks + is_positive, minlength=2 * ranks.max(initial=0) + 2).reshape(-1, 2).T
    below = divide_or_nan(negatives.cumsum() - negatives / 2, negatives.sum())
    above = 1 - divide_or_nan(positives.cumsum() - positives / 2, positives.sum())
    return below[ranks[is_positive]], above[ranks[~is_positive]]


def _compute_standard_error(placements: Iterable[NDArray], design_effect: float) -> float:
    """DeLong's, for an AUC or for a paired difference of two."""
    return float(np.sqrt(design_effect * sum(values.var(ddof=1) / len(values) for values in placements)))


def estimate_auc(scores: NDArray, is_positive: NDArray[np.bool_], design_effect: float = 1) -> dict[str, float]:
    """The AUC and its 95% interval, on the logit scale. NaN with under MIN_CLASS_COUNT positives or negatives."""
    placements = compute_placements(scores, is_positive)
    if min(map(len, placements)) < MIN_CLASS_COUNT:
        return dict.fromkeys(["auc", "lower", "upper"], np.nan)
    auc = float(placements[0].mean())
    margin = Z95 * _compute_standard_error(placements, design_effect) / max(auc * (1 - auc), 1e-12)
    return {"auc": auc, "lower": expit(logit(auc) - margin), "upper": expit(logit(auc) + margin)}


def estimate_auc_difference(
    first: NDArray, second: NDArray, is_positive: NDArray[np.bool_], design_effect: float = 1
) -> dict[str, float]:
    """The AUCs of two scores of the same cases, and the first minus the second with its 95% interval."""
    pairs = list(zip(compute_placements(first, is_positive), compute_placements(second, is_positive), strict=True))
    if min(is_positive.sum(), (~is_positive).sum()) < MIN_CLASS_COUNT:
        return dict.fromkeys(["model_value", "baseline_value", "difference", "lower", "upper"], np.nan)
    first_auc, second_auc = (float(values.mean()) for values in pairs[0])
    margin = Z95 * _compute_standard_error((ours - theirs for ours, theirs in pairs), design_effect)
    difference = first_auc - second_auc
    interval = {"difference": difference, "lower": difference - margin, "upper": difference + margin}
    return {"model_value": first_auc, "baseline_value": second_auc} | interval
