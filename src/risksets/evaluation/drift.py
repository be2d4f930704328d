"""Tests whether a batch of cases differs from the calibration cases, significantly and by a minimum distance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import chdtrc, kolmogorov

from risksets.estimators.conformal.calibration import extract_conformity_scores
from risksets.evaluation.scored_samples import ScoredSamples

#: A smaller batch cannot show drift.
MIN_BATCH_SIZE = 30
#: The probability of any false rejection in a batch, divided among its comparisons.
FAMILYWISE_ERROR_RATE = 0.01
#: The minimum total variation distance. A large batch makes any difference significant.
MIN_SHIFT = 0.05


class Histogram(NamedTuple):
    name: str
    bins: list[str]
    reference_counts: NDArray
    batch_counts: NDArray


class Shift(NamedTuple):
    name: str
    bin: str
    reference_proportion: float
    batch_proportion: float


def compute_bin_edges(values: NDArray) -> NDArray:
    """Upper ends of up to ten bins of about equal count, without that of the last, which is open."""
    edges = np.unique(np.quantile(values, np.arange(1, 10) / 10, method="lower"))
    return edges[edges < values.max()]


def count_by_bin(values: NDArray, edges: NDArray | list[float]) -> NDArray[np.intp]:
    return np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)


def has_drifted(reference: NDArray, batch: NDArray, comparison_count: int) -> bool:
    """Pearson's test that two vectors of counts share one distribution, with a floor on the size of the shift."""
    counts = np.array([reference, batch], float)
    sizes = counts.sum(axis=1, keepdims=True)
    # The test needs about five cases expected in each cell, so bins are pooled, the rarest first, until they have.
    bins: list[NDArray] = []
    pending = np.zeros(2)
    for column in counts.T[counts.sum(axis=0).argsort(kind="stable")]:
        pending = pending + column
        if pending.sum() * sizes.min() / sizes.sum() >= 5:
            bins.append(pending)
            pending = np.zeros(2)
    if len(bins) < 2:
        return False
    observed = np.array([*bins[:-1], bins[-1] + pending]).T
    expected = sizes * observed.sum(axis=0) / sizes.sum()
    p_value = chdtrc(len(bins) - 1, ((observed - expected) ** 2 / expected).sum())
    shift = np.abs(np.diff(observed / sizes, axis=0)).sum() / 2
    return bool(p_value < FAMILYWISE_ERROR_RATE / comparison_count and shift >= MIN_SHIFT)


def find_shifts(histograms: Sequence[Histogram]) -> list[Shift]:
    """For each of `histograms` that has drifted, the bin whose proportion changed most."""
    shifts = []
    for name, bins, reference, batch in histograms:
        if has_drifted(reference, batch, len(histograms)):
            before, after = reference / reference.sum(), batch / batch.sum()
            index = np.abs(after - before).argmax()
            shifts.append(Shift(name, bins[index], before[index], after[index]))
    return shifts


def compute_shift_p_values(calibration: ScoredSamples, later: ScoredSamples) -> NDArray[np.float64]:
    """For each class, a Kolmogorov-Smirnov test of its later conformity scores against its calibration ones.

    The p-values are multiplied by the number of classes, so any one under 0.05 is a rejection at that level. Class
    proportions do not enter, since the guarantee is invariant to them.
    """
    pairs = zip(
        extract_conformity_scores(calibration.scores, calibration.labels),
        extract_conformity_scores(later.scores, later.labels),
        strict=True,
    )
    p_values = [compute_ks_p_value(*pair) if min(map(len, pair)) > 1 else np.nan for pair in pairs]
    return np.minimum(np.array(p_values) * len(p_values), 1)


def compute_ks_p_value(first: NDArray, second: NDArray) -> float:
    """The two-sample Kolmogorov-Smirnov test, with Stephens' (1970) approximation to the statistic's distribution.

    `scipy.stats.ks_2samp` takes ten times as long, and a simulation needs thousands of tests.
    """
    first, second = np.sort(first), np.sort(second)
    distinct_values = np.concatenate([values[np.diff(values, append=np.inf) > 0] for values in (first, second)])
    first_cdf, second_cdf = (values.searchsorted(distinct_values, "right") / len(values) for values in (first, second))
    statistic = np.abs(first_cdf - second_cdf).max()
    root_size = np.sqrt(len(first) * len(second) / (len(first) + len(second)))
    return kolmogorov(statistic * (root_size + 0.12 + 0.11 / root_size))
