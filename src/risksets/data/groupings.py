"""A cohort's groups, in the order in which they are reported and compared."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.groups import NOT_RECORDED, assign_groups
from risksets.data.normalization import normalize_label
from risksets.data.study import Study


class Groupings(Mapping[str, pd.Categorical]):
    """For each column that is reported on, every case's group after pooling.

    The first category is the reference group: the lowest of ordered groups, or White as in the paper, or the largest.
    """

    def __init__(self, membership: pd.DataFrame, cases: pd.DataFrame, study: Study) -> None:
        self._membership = membership
        self._cases = cases
        self._study = study

    def __getitem__(self, column: str) -> pd.Categorical:
        return self._order_groups(self._membership[column])

    def __iter__(self) -> Iterator[str]:
        return iter(self._membership)

    def __len__(self) -> int:
        return self._membership.shape[1]

    @property
    def primary(self) -> str | None:
        """The first column, which summaries use."""
        return next(iter(self), None)

    def get_recorded(self, column: str) -> pd.Categorical:
        """Every case's group as recorded, for calibration: nothing is pooled, and a missing value is in no group."""
        groups = self._order_groups(assign_groups(self._cases, self._study)[column])
        return groups.set_categories(groups.categories.drop(NOT_RECORDED, errors="ignore"))

    def get_contrast(self, column: str) -> tuple[str, str]:
        """The two groups that a summary compares: the lowest band and the highest, or the second and the reference."""
        groups = self[column].categories
        recorded = groups.drop(NOT_RECORDED, errors="ignore") if len(groups) > 2 else groups
        if self._get_ordinal_values(column) is None:
            return recorded[1], recorded[0]
        return recorded[0], recorded[-1]

    def iter_masks(self, row_indices: NDArray | pd.Index) -> Iterator[tuple[str, str, NDArray[np.bool_]]]:
        """For each group of each column: the column, the group, and a mask over `row_indices`."""
        for column, all_groups in self.items():
            groups = all_groups[row_indices]
            for group in groups.categories:
                yield column, group, groups == group

    def _order_groups(self, groups: pd.Series) -> pd.Categorical:
        sizes = groups.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        names = self._sort_groups(groups, sizes.index)
        return pd.Categorical(groups, sorted(names, key=lambda name: normalize_label(name) != "white"))

    def _sort_groups(self, groups: pd.Series, default_order: pd.Index) -> pd.Index:
        """Bands and ordered values ascending; other groups in `default_order`."""
        ordinals = self._get_ordinal_values(groups.name)
        if ordinals is None:
            return default_order
        return ordinals.groupby(groups).median().sort_values(kind="stable").index

    def _get_ordinal_values(self, column: str) -> pd.Series | None:
        """Each case's value as a number, or None if the column has no order."""
        values = self._cases[column]
        if levels := self._study.order.get(column):
            return values.map({level: index for index, level in enumerate(levels)}).astype(float)
        return values if pd.api.types.is_numeric_dtype(values) else None
