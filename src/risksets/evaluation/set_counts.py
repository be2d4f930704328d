"""The one source of every metric of prediction sets: counts by group, true class and set."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.estimators.conformal.sets import encode_sets, enumerate_sets
from risksets.evaluation.intervals import divide_or_nan


@dataclass(frozen=True)
class SetMetrics:
    """Metrics of `counts`, whose shape is (..., classes, sets). Each keeps the leading axes, and is NaN with no cases.

    A set is indexed by its code, in which bit k stands for class k.
    """

    counts: NDArray[np.intp]

    @property
    def sample_count(self) -> NDArray[np.intp]:
        return self.counts.sum(axis=(-2, -1))

    @property
    def class_counts(self) -> NDArray[np.intp]:
        """(..., classes): the cases of each true class."""
        return self.counts.sum(axis=-1)

    @property
    def covered_counts(self) -> NDArray[np.intp]:
        """(..., classes): those whose set holds their true class."""
        return self._correct.sum(axis=-1)

    @property
    def class_coverage(self) -> NDArray[np.float64]:
        """(..., classes): the quantity that the method guarantees."""
        return divide_or_nan(self.covered_counts, self.class_counts)

    @property
    def coverage(self) -> NDArray[np.float64]:
        """Coverage over all classes."""
        return divide_or_nan(self.covered_counts.sum(axis=-1), self.sample_count)

    @property
    def issued_counts(self) -> NDArray[np.intp]:
        """(..., sets): the cases that got each set."""
        return self.counts.sum(axis=-2)

    @property
    def correct_counts(self) -> NDArray[np.intp]:
        """(..., sets): those whose true class is in that set."""
        return self._correct.sum(axis=-2)

    @property
    def singleton_codes(self) -> NDArray[np.intp]:
        """(classes,): the code of the set that holds only that class."""
        return 1 << np.arange(self.counts.shape[-2])

    @property
    def size_counts(self) -> NDArray[np.intp]:
        """(..., classes + 1): the cases whose set has each size, from 0."""
        return self.issued_counts @ np.eye(self.counts.shape[-2] + 1, dtype=np.intp)[self.membership.sum(axis=1)]

    @property
    def multiclass_proportion(self) -> NDArray[np.float64]:
        return self.compute_mean(self.membership.sum(axis=1) > 1)

    @property
    def mean_set_size(self) -> NDArray[np.float64]:
        return self.compute_mean(self.membership.sum(axis=1))

    @property
    def singleton_proportion(self) -> NDArray[np.float64]:
        return self.compute_mean(self.membership.sum(axis=1) == 1)

    @property
    def membership(self) -> NDArray[np.bool_]:
        """(sets, classes): whether each possible set holds each class."""
        return enumerate_sets(self.counts.shape[-2])

    def compute_mean(self, values: NDArray) -> NDArray[np.float64]:
        """The mean over cases of a function of their set, given as `values` of shape (sets,)."""
        return divide_or_nan(self.issued_counts @ values.astype(np.intp), self.sample_count)

    @property
    def _correct(self) -> NDArray[np.intp]:
        return self.counts * self.membership.T


@dataclass(frozen=True)
class SetCounts:
    """Cases by group, true class and set. `overall` and `by_group` give their metrics."""

    #: (groups + 1, classes, sets). The first entry counts the cases that are in no group.
    counts: NDArray[np.intp]

    @classmethod
    def from_sets(cls, sets: NDArray[np.bool_], labels: NDArray, groups: pd.Categorical | None = None) -> Self:
        """`sets` has the shape (cases, classes), and `labels` holds class indices. A missing group is no group."""
        return cls.from_codes(encode_sets(sets), labels, sets.shape[1], groups)

    @classmethod
    def from_codes(
        cls, codes: NDArray, labels: NDArray, class_count: int, groups: pd.Categorical | None = None
    ) -> Self:
        """The same from `encode_sets`, for callers that count the same sets many times."""
        shape = (1 if groups is None else 1 + len(groups.categories), class_count, 2**class_count)
        cells = labels if groups is None else (groups.codes.astype(np.intp) + 1) * class_count + labels
        return cls(np.bincount(cells * shape[2] + codes, minlength=np.prod(shape)).reshape(shape))

    @property
    def overall(self) -> SetMetrics:
        return SetMetrics(self.counts.sum(axis=0))

    @property
    def by_group(self) -> SetMetrics:
        """With a leading axis for the groups, in the order of their categories."""
        return SetMetrics(self.counts[1:])


def measure_sets(sets: NDArray[np.bool_], labels: NDArray) -> SetMetrics:
    """The overall metrics of `sets`, of shape (cases, classes), against the class indices `labels`."""
    return SetCounts.from_sets(sets, labels).overall
