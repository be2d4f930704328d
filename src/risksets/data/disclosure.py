"""Disclosure control: decides what may be shown about an agency's cases. No model or threshold depends on it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

#: The minimum number of subjects for which an outcome or a recorded value is shown.
MIN_GROUP_SIZE = 30
SUPPRESSION_NOTE = (
    f"An outcome is left blank where it rests on fewer than {MIN_GROUP_SIZE} people, or would reveal such a figure "
    "by subtraction."
)


def find_suppressed(
    cells: ArrayLike,
    subject_ids: ArrayLike,
    total_masks: Iterable[NDArray[np.bool_]] = (),
    minimum: int = MIN_GROUP_SIZE,
) -> set:
    """Find the cells that must not be shown separately.

    Parameters
    ----------
    cells, subject_ids : for each case, the label of its cell (a group, year, set or value) and its subject.
    total_masks : a mask for each subset of the cases for which the cells are shown together with their total.
    minimum : the minimum number of subjects for a reported statistic.

    Returns
    -------
    The cells with fewer than `minimum` subjects, overall or within one of `total_masks`. If their union also has fewer
    than `minimum`, the next smallest cell is added, so that subtraction from the total discloses nothing.
    """
    codes, labels = pd.factorize(pd.Series(cells), sort=True, use_na_sentinel=False)
    subject_codes, subjects = pd.factorize(np.asarray(subject_ids), use_na_sentinel=False)
    has_repeats = len(subjects) < len(codes)

    def count_subjects(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
        cell_codes = codes[mask]
        if has_repeats:
            cell_codes = pd.unique(subject_codes[mask] * len(labels) + cell_codes) % len(labels)
        return np.bincount(cell_codes, minlength=len(labels))

    masks = [np.asarray(mask) for mask in total_masks]
    counts = np.array([count_subjects(mask) for mask in [np.ones(len(codes), bool), *masks]])
    is_suppressed = ((counts > 0) & (counts < minimum)).any(axis=0)
    # An added cell has at least `minimum` subjects, or none, in every subset, so one pass is enough.
    for mask, subset_counts in zip(masks, counts[1:], strict=True):
        candidates = np.flatnonzero((subset_counts > 0) & ~is_suppressed)
        if len(candidates) and 0 < len(pd.unique(subject_codes[mask & is_suppressed[codes]])) < minimum:
            is_suppressed[candidates[subset_counts[candidates].argmin()]] = True
    return set(labels[is_suppressed])


def find_disclosable_values(values: pd.Series, subject_ids: NDArray, minimum: int = MIN_GROUP_SIZE) -> NDArray:
    """Return the unsuppressed categories, or the numbers with `minimum` subjects at or beyond them on each side."""
    observed = values.dropna()
    subject_ids = subject_ids[values.notna().to_numpy()]
    if not pd.api.types.is_numeric_dtype(values):
        levels = observed.drop_duplicates().sort_values()
        return levels[~levels.isin(find_suppressed(observed, subject_ids, minimum=minimum))].to_numpy()
    numbers = np.unique(observed)
    by_subject = observed.groupby(subject_ids)
    count_below = np.sort(by_subject.min()).searchsorted(numbers, side="right")
    count_above = by_subject.ngroups - np.sort(by_subject.max()).searchsorted(numbers)
    return numbers[np.minimum(count_below, count_above) >= minimum]
