"""Prediction sets as boolean arrays of shape (cases, classes), with the most serious class first."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from risksets.estimators.conformal.calibration import apply_thresholds

type Resolution = Literal["most-serious", "least-serious"]

EMPTY = "Can't tell"
#: The result of `resolve_sets` for an empty set. As an index it selects the last entry of `[*classes, "Review"]`.
REVIEW = -1


def encode_sets(sets: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Encode each set as an integer bitmask in which bit k represents class k."""
    codes = np.zeros(len(sets), np.int64)
    for column in sets.T[::-1]:  # Several times faster than an integer matrix product.
        codes += codes
        codes += column
    return codes


def enumerate_sets(n_classes: int) -> NDArray[np.bool_]:
    """Return all sets, of shape (sets, classes), in code order."""
    return (np.arange(2**n_classes)[:, None] >> np.arange(n_classes) & 1).astype(bool)


def map_set_names(classes: Sequence[str]) -> dict[int, str]:
    """Map each set's code to its name, in the paper's order: by size, with the empty set last."""
    subsets = [subset for size in range(len(classes)) for subset in combinations(range(len(classes)), size + 1)]
    return {sum(1 << k for k in subset): "|".join(classes[k] for k in subset) for subset in subsets} | {0: EMPTY}


def resolve_sets(sets: NDArray[np.bool_], rule: Resolution) -> NDArray[np.intp]:
    """Select one class index from each set by `rule`, one of the paper's two; `REVIEW` for an empty set."""
    assigned = np.full(len(sets), REVIEW)
    for label in range(sets.shape[1])[:: -1 if rule == "most-serious" else 1]:
        assigned = np.where(sets[:, label], label, assigned)
    return assigned


def is_in_caseload(assigned: NDArray) -> NDArray[np.bool_]:
    """Return a mask of the cases that use intensive capacity: those assigned the most serious class or `REVIEW`."""
    return (assigned == 0) | (assigned == REVIEW)


def resolve_at_capacity(sets: NDArray[np.bool_], is_above_threshold: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Assign the most serious class where `is_above_threshold`, and otherwise the set's next most serious class.

    A set with no other class is assigned the second most serious. `REVIEW` is never assigned, since it would add to the
    caseload.
    """
    return np.where(is_above_threshold, 0, 1 + sets[:, 1:].argmax(axis=1))


def assign_classes(
    scores: NDArray, thresholds: NDArray, rule: Resolution | Literal["capacity"], capacity_threshold: float | None
) -> NDArray[np.intp]:
    """Return each case's class index under `rule`, or `REVIEW`. Only the capacity rule needs `capacity_threshold`."""
    sets = apply_thresholds(scores, thresholds)
    if rule != "capacity":
        return resolve_sets(sets, rule)
    assert capacity_threshold is not None
    return resolve_at_capacity(sets, scores[:, 0] > capacity_threshold)


def find_constant_assignment(assigned: NDArray[np.intp]) -> int | None:
    """Return the class index that every case is assigned, or None if the assignments differ or are all `REVIEW`."""
    unique_classes = np.unique(assigned)
    return int(unique_classes[0]) if len(unique_classes) == 1 and unique_classes[0] != REVIEW else None
