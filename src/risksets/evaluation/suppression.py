"""Applies disclosure control to outcomes by prediction set and by assigned class."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.estimators.conformal.sets import encode_sets, resolve_sets


def find_suppressed_sets(
    sets: NDArray[np.bool_],
    row_indices: NDArray,
    cohort: Cohort,
    groups: Iterable[NDArray[np.bool_]] = (),
    assignments: Iterable[NDArray[np.intp]] = (),
) -> set[int]:
    """The codes of the sets whose accuracy may not be shown for the cases at `row_indices`, or for the masks `groups`.

    `assignments` are class indices whose outcomes are shown too. A singleton set is suppressed if it differs from its
    assigned class by only a few subjects, since the two would subtract to those subjects' outcomes.
    """
    codes = encode_sets(sets)
    # The empty set is never correct and the full set always is, so neither reveals nor conceals an outcome.
    is_informative = sets.any(axis=1) & ~sets.all(axis=1)
    totals = [mask[is_informative] for mask in [is_informative, *groups]]
    suppressed = cohort.find_suppressed(codes[is_informative], row_indices[is_informative], totals)
    for assigned in assignments:
        for index in range(sets.shape[1]):
            differs = (assigned == index) != (codes == 1 << index)
            suppressed |= cohort.find_suppressed(np.full(differs.sum(), 1 << index), row_indices[differs])
    return suppressed


def find_suppressed_classes(
    assigned: NDArray[np.intp], sets: NDArray[np.bool_], suppressed_sets: set[int], row_indices: NDArray, cohort: Cohort
) -> set[int]:
    """The assigned classes with few subjects, or whose subjects are exactly those of a suppressed singleton set."""
    codes = encode_sets(sets)
    suppressed_singletons = [index for index in range(sets.shape[1]) if 1 << index in suppressed_sets]
    duplicates = {index for index in suppressed_singletons if np.array_equal(assigned == index, codes == 1 << index)}
    return cohort.find_suppressed(assigned, row_indices) | duplicates


def find_suppressed_cells(levels: NDArray, row_indices: NDArray, cohort: Cohort) -> set[tuple[str, str, object]]:
    """The (grouping, group, level) cells whose outcomes may not be shown. `levels` has one entry for each case.

    In each grouping they form a rectangle that holds every small cell, and whose rows and columns each sum to enough
    subjects, so that no margin reveals a cell. Where a grouping nests within another, that one's cells are margins too.
    """
    groupings = {name: groups[row_indices] for name, groups in cohort.groupings.items()}
    level_masks = [levels == level for level in np.unique(levels)]
    cells: set[tuple[str, str, object]] = set()
    for name, groups in groupings.items():
        parents = [other for other in groupings.values() if other is not groups and _is_nested(groups, other)]
        margins = [
            mask & (parent == group) for parent in parents for group in parent.categories for mask in level_masks
        ]
        small_groups = cohort.find_suppressed(np.asarray(groups), row_indices, [*level_masks, *margins])
        small_levels = cohort.find_suppressed(levels, row_indices, [groups == group for group in groups.categories])
        cells |= {(name, group, level) for group in small_groups for level in small_levels}
    return cells


def find_suppressed_coverage(
    sets: NDArray[np.bool_], row_indices: NDArray, cohort: Cohort
) -> set[tuple[str, str, str]]:
    """The (grouping, group, class) cells whose coverage may not be shown.

    A covered count is an outcome of the group's subjects who have the class in their set, and the uncovered count is
    one of the others. For the first class, the former are those whom the most-serious rule assigns it.
    """
    if not cohort.is_confidential:
        return set()
    assigned_cells = find_suppressed_cells(resolve_sets(sets, "most-serious"), row_indices, cohort)
    cells = {(grouping, group, cohort.classes[0]) for grouping, group, level in assigned_cells if level == 0}
    for label, is_in_set in zip(cohort.classes, sets.T, strict=True):
        cells |= {(*cell[:2], label) for cell in find_suppressed_cells(is_in_set, row_indices, cohort)}
    return cells


def _is_nested(finer: pd.Categorical, coarser: pd.Categorical) -> bool:
    pairs = np.unique(finer.codes.astype(np.intp) * len(coarser.categories) + coarser.codes)
    return len(pairs) == len(np.unique(finer.codes)) > len(coarser.categories)
