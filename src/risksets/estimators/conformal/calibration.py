"""Conformal calibration on arrays. Classes are column indices, and a higher score means higher conformity.

All prediction sets in the package are computed here: the estimator's, the notebooks' and a saved model's.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import bdtrc

#: A miscoverage rate: one for all classes, or one per class.
type Alpha = float | list[float] | NDArray[np.float64]


class Confidence(NamedTuple):
    """The probability with which one calibration must reach its target."""

    level: float
    #: The number of cases per independent observation; see `compute_design_effect`.
    design_effect: float = 1


def compute_design_effect(subject_ids: NDArray) -> float:
    """Return the number of cases per independent observation, if each subject's cases are perfectly correlated."""
    case_counts = np.unique(subject_ids, return_counts=True)[1]
    return float((case_counts**2).sum() / case_counts.sum())


@lru_cache
def to_fraction(alpha: float) -> Fraction:
    """Convert `alpha` to a fraction. In floating point 1 - 0.9 is less than 0.1, which would change the rank."""
    return Fraction(float(alpha)).limit_denominator(10**12)


def compute_rank(n: int, alpha: float, confidence: Confidence | None = None) -> int:
    """Return the threshold's rank among `n` sorted calibration scores, ⌊α(n + 1)⌋. Rank 0 means no threshold.

    With `confidence`, it is the largest rank k up to that one whose coverage, which is Beta(n + 1 − k, k), reaches
    1 − α with that probability. This is the probability that Binomial(n, α) is at least k. With a design
    effect, that rank is found for the effective count and scaled back.
    """
    fraction = to_fraction(alpha)
    rank = fraction.numerator * (int(n) + 1) // fraction.denominator
    if confidence is None:
        return rank
    effective_count = int(n / confidence.design_effect)
    effective_rank = bisect_left(
        range(effective_count), True, key=lambda lower: bdtrc(lower, effective_count, alpha) < confidence.level
    )
    return min(rank, int(effective_rank * confidence.design_effect))


def get_min_calibration_size(alpha: float, confidence: Confidence | None = None) -> int:
    """Return the smallest calibration count at which a class can be excluded from a set."""
    minimum = math.ceil(1 / to_fraction(alpha)) - 1
    if confidence is None:
        return minimum
    return bisect_left(range(2**31 - 1), True, minimum, key=lambda n: compute_rank(n, alpha, confidence) > 0)


def compute_threshold(scores: NDArray, alpha: float, confidence: Confidence | None = None) -> float:
    """Return the minimum score at which a class is in a set, or -∞ (always in) if `scores` has too few values."""
    rank = compute_rank(len(scores), alpha, confidence)
    return float(np.partition(scores, rank - 1)[rank - 1]) if rank else -math.inf


def extract_conformity_scores(scores: NDArray, labels: NDArray) -> list[NDArray]:
    """Return the conformity scores: for each class, its column of `scores` at the rows with that label."""
    return [scores[:, label].take(np.flatnonzero(labels == label)) for label in range(scores.shape[1])]


def apply_thresholds(scores: NDArray, thresholds: NDArray) -> NDArray[np.bool_]:
    """Return `scores >= thresholds`, of shape (cases, classes). Including ties preserves the coverage guarantee."""
    return scores >= thresholds


class Calibration:
    """The conformity scores of held-out cases, by class and optionally by group.

    `scores` has shape (cases, classes). `labels` and `groups` are zero-based class and group indices.
    """

    def __init__(self, scores: NDArray, labels: NDArray, groups: NDArray | None = None, n_groups: int = 1) -> None:
        labels_by_group = [labels] if groups is None else (np.where(groups == g, labels, -1) for g in range(n_groups))
        self.conformity_scores = [extract_conformity_scores(scores, group_labels) for group_labels in labels_by_group]

    def count_cases(self) -> NDArray[np.intp]:
        """Return the calibration counts, of shape (groups, classes)."""
        return np.array([[len(class_scores) for class_scores in by_class] for by_class in self.conformity_scores])

    def compute_thresholds(
        self, alpha: Alpha, cover: Iterable[Calibration] = (), confidence: Confidence | None = None
    ) -> NDArray[np.float64]:
        """Return thresholds of shape (groups, classes), each capped at its class's minimum over the groups of `cover`.

        Lowering a threshold only enlarges sets, so every group of `cover` retains its coverage guarantee.
        """
        alphas = np.broadcast_to(alpha, len(self.conformity_scores[0]))
        compute = partial(compute_threshold, confidence=confidence)
        by_group = (map(compute, by_class, alphas, strict=True) for by_class in self.conformity_scores)
        thresholds = np.array([list(row) for row in by_group])
        for calibration in cover:
            thresholds = np.minimum(thresholds, calibration.compute_thresholds(alpha, (), confidence).min(axis=0))
        return thresholds

    def predict_sets(self, scores: NDArray, alpha: Alpha, groups: NDArray | None = None) -> NDArray[np.bool_]:
        """Return the prediction sets for `scores`. `groups` is required if the calibration has groups."""
        thresholds = self.compute_thresholds(alpha)
        return apply_thresholds(scores, thresholds if groups is None else thresholds.T.take(groups, axis=1).T)

    def count_at_or_below(self, scores: NDArray, groups: NDArray) -> NDArray[np.intp]:
        """Return (cases, classes): the number of that class's conformity scores, in the case's group, ≤ its score."""
        counts = np.empty(scores.shape, np.intp)
        for group, by_class in enumerate(self.conformity_scores):
            rows = np.flatnonzero(groups == group)
            for label, class_scores in enumerate(by_class):
                counts[rows, label] = np.sort(class_scores).searchsorted(scores[rows, label], side="right")
        return counts


class CrossCalibration:
    """The calibrations of several folds, each scored by a model that was fitted without it (Vovk, 2015).

    A new case is compared with each fold under that fold's model. With one fold this equals `Calibration`.
    """

    def __init__(self, folds: Sequence[Calibration]) -> None:
        self.folds = folds

    def count_cases(self) -> NDArray[np.intp]:
        """Return the calibration counts, of shape (groups, classes)."""
        return np.sum([fold.count_cases() for fold in self.folds], axis=0)

    def compute_p_values(self, scores_by_fold: Sequence[NDArray], groups: NDArray) -> NDArray[np.float64]:
        return (1 + self._count_at_or_below(scores_by_fold, groups)) / (1 + self.count_cases()[groups])

    def predict_sets(self, scores_by_fold: Sequence[NDArray], alpha: Alpha, groups: NDArray) -> NDArray[np.bool_]:
        """Return where the p-value exceeds `alpha`, compared in integers."""
        ranks = np.vectorize(compute_rank)(self.count_cases(), alpha)
        return self._count_at_or_below(scores_by_fold, groups) >= ranks[groups]

    def _count_at_or_below(self, scores_by_fold: Sequence[NDArray], groups: NDArray) -> NDArray[np.intp]:
        pairs = zip(self.folds, scores_by_fold, strict=True)
        return np.sum([fold.count_at_or_below(scores, groups) for fold, scores in pairs], axis=0)


def compute_covering_thresholds(
    scores: NDArray,
    labels: NDArray,
    alpha: Alpha,
    groupings: Iterable[tuple[NDArray, int]],
    confidence: Confidence | None = None,
) -> NDArray:
    """Return each class's minimum over its overall and per-group thresholds, so that one rule covers every group.

    Each item of `groupings` is the cases' zero-based group indices (-1 for no group) and the number of groups.
    """
    cover = [Calibration(scores, labels, groups, n_groups) for groups, n_groups in groupings]
    (thresholds,) = Calibration(scores, labels).compute_thresholds(alpha, cover, confidence)
    return thresholds


def compute_capacity_threshold(scores: NDArray, capacity: float) -> float:
    """Return a threshold that a new score exceeds with probability at most `capacity`; +∞ if `scores` has too few."""
    return -compute_threshold(-scores, capacity)
