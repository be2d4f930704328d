"""Columns as ranks among their distinct values, which is sufficient for growing and traversing trees."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from risksets.estimators.forest.bits import round_up_to_words

_CACHE_LINE_BYTES = 64


class RankedColumns(NamedTuple):
    ranks: NDArray[np.unsignedinteger]  # (predictors, rows)
    values: NDArray[np.float64]  # each column's distinct values, ascending with NaN last, concatenated
    value_offsets: NDArray[np.int64]  # (predictors + 1,) each column's offset in `values`
    missing_rank: NDArray[np.int64]  # (predictors,) the rank of missing values, or -1 if the column has none

    def pad_to_words(self, rows: NDArray) -> Self:
        """Select `rows`, padded to whole words, in a buffer that is aligned to a cache line."""
        byte_count = len(self.ranks) * round_up_to_words(len(rows)) * self.ranks.itemsize
        buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
        start = -buffer.ctypes.data % _CACHE_LINE_BYTES
        ranks = buffer[start : start + byte_count].view(self.ranks.dtype).reshape(len(self.ranks), -1)
        ranks[:, : len(rows)] = self.ranks.take(rows, axis=1)
        return self._replace(ranks=ranks)


def rank_columns(cases: NDArray[np.float64]) -> RankedColumns:
    """Rank `cases`, of shape (rows, predictors). Ranks have the smallest dtype that fits, which is the fastest."""
    ranks = np.empty(cases.shape[::-1], np.uint32)
    unique_values = []
    for predictor, column in enumerate(cases.T):
        # NumPy sorts several times faster without NaN. `cases` has no infinity, so infinity is the sentinel for NaN.
        values, ranks[predictor] = np.unique(np.fmin(column, np.inf), return_inverse=True)
        unique_values.append(np.where(np.isinf(values), np.nan, values))
    counts = [len(values) for values in unique_values]
    missing_rank = np.array([len(values) - 1 if np.isnan(values[-1]) else -1 for values in unique_values])
    compact_ranks = ranks.astype(np.min_scalar_type(max(counts)))
    return RankedColumns(compact_ranks, np.concatenate(unique_values), np.cumsum([0, *counts]), missing_rank)
