"""95% intervals for proportions and for any statistic. The sampling unit is the subject, not the case."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from risksets.evaluation.parallel import map_repetitions

Z95 = 1.959963984540054

#: Named values, from the indices of a sample of cases. An index may repeat.
type Statistic = Callable[[NDArray[np.intp]], pd.Series]


def divide_or_nan(numerator: ArrayLike, denominator: ArrayLike) -> NDArray:
    return np.divide(numerator, np.where(np.equal(denominator, 0), np.nan, denominator))


def compute_proportion(flags: NDArray[np.bool_]) -> float:
    """The proportion of true values; NaN if `flags` is empty."""
    return float(divide_or_nan(flags.sum(), len(flags)))


def estimate_proportion(
    success_count: ArrayLike, sample_count: ArrayLike, key: str = "estimate", design_effect: float = 1
) -> dict[str, NDArray]:
    """A proportion, under `key`, and its Wilson interval. All three are NaN where `sample_count` is 0.

    The effective sample size is `sample_count / design_effect`.
    """
    proportion = divide_or_nan(success_count, sample_count)
    weight = divide_or_nan(Z95**2 * design_effect, sample_count)
    centre = proportion + weight / 2
    margin = np.sqrt(weight * proportion * (1 - proportion) + weight**2 / 4)
    lower, upper = np.clip([centre - margin, centre + margin] / (1 + weight), 0, 1)
    return {key: proportion, "lower": lower, "upper": upper}


def index_cases_by_subject(subject_ids: NDArray) -> tuple[int, Callable[[NDArray], NDArray]]:
    """The number of subjects, and a function from subject indices to the indices of all their cases."""
    order = np.argsort(subject_ids, kind="stable")
    _, counts = np.unique(subject_ids, return_counts=True)
    if len(counts) == len(subject_ids):
        return len(counts), order.take
    starts = counts.cumsum() - counts

    def get_case_indices(subject_indices: NDArray) -> NDArray:
        lengths = counts[subject_indices]
        offset_within_subject = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        return order[np.repeat(starts[subject_indices], lengths) + offset_within_subject]

    return len(counts), get_case_indices


def iter_bootstrap_samples(subject_ids: NDArray, resamples: int, seed: int) -> Iterator[NDArray[np.intp]]:
    """Bootstrap samples of subjects, each as the indices of all the sampled subjects' cases."""
    subject_count, get_case_indices = index_cases_by_subject(subject_ids)
    rng = np.random.default_rng(seed)
    for _ in range(resamples):
        yield get_case_indices(rng.integers(subject_count, size=subject_count))


def bootstrap_statistic(
    statistic: Statistic, subject_ids: NDArray, resamples: int, seed: int, key: str = "estimate"
) -> pd.DataFrame:
    """A row for each of the statistic's values: its estimate, under `key`, and its percentile interval.

    `subject_ids` has an entry for each case. A value that is undefined in a sample is omitted from its interval.
    """
    estimates = statistic(np.arange(len(subject_ids)))
    samples = iter_bootstrap_samples(subject_ids, resamples, seed)
    replicates = pd.DataFrame(
        np.array(map_repetitions(lambda rows: statistic(rows).to_numpy(), samples, len(subject_ids)))
    )
    lower, upper = replicates.where(np.isfinite(replicates)).quantile([0.025, 0.975]).to_numpy()
    return pd.DataFrame({key: estimates, "lower": lower, "upper": upper})


def bootstrap_scalar(
    statistic: Callable[[NDArray[np.intp]], float], subject_ids: NDArray, resamples: int, seed: int, key: str
) -> pd.Series:
    """`bootstrap_statistic` for a statistic with one value."""
    return bootstrap_statistic(lambda indices: pd.Series([statistic(indices)]), subject_ids, resamples, seed, key).loc[
        0
    ]


def compute_defined_mean(values: ArrayLike) -> NDArray:
    """The mean along the first axis, ignoring NaN; NaN where every value is."""
    values = np.asarray(values, dtype=float)
    return divide_or_nan(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))


def estimate_across_splits(results: pd.DataFrame, test_proportion: float) -> pd.DataFrame:
    """For each column, the mean of its rows and a 95% interval. Each row is one random split of the same subjects.

    The splits overlap, so more of them cannot remove the variance of the sample itself. Nadeau and Bengio's (2003)
    correction retains that variance. A split in which a result is undefined is omitted.
    """
    split_counts = results.count()
    variance = results.var() * (1 / split_counts + test_proportion / (1 - test_proportion))
    margin = stdtrit(split_counts - 1, 0.975) * np.sqrt(variance)
    mean = results.mean()
    return pd.DataFrame({"split_count": split_counts, "estimate": mean, "lower": mean - margin, "upper": mean + margin})


def adjust_holm(p_values: NDArray) -> NDArray[np.float64]:
    """Holm's (1979) adjustment, along the last axis. It is valid under any dependence between the tests."""
    order = np.argsort(p_values, axis=-1, kind="stable")
    ascending = np.take_along_axis(p_values, order, axis=-1)
    adjusted = np.maximum.accumulate(ascending * np.arange(ascending.shape[-1], 0, -1), axis=-1)
    return np.take_along_axis(np.minimum(adjusted, 1), order.argsort(axis=-1), axis=-1)
