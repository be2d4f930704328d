"""Convert a forest's split thresholds to ranks among the values of the rows to be traversed."""

import numpy as np
from numpy import uint16, uint32
from numpy.typing import NDArray

from risksets.estimators.compiled import compile_inline, compile_kernel
from risksets.estimators.forest.ranks import RankedColumns

#: This many binary searches are interleaved, so that the CPU can overlap their memory loads.
SEARCH_BATCH_SIZE = 256


@compile_kernel
def rank_thresholds(
    predictors: NDArray[np.int16], thresholds: NDArray[np.float64], data: RankedColumns
) -> NDArray[uint32]:
    """Return, for each split, the number of distinct values of its predictor that are at most its threshold.

    The thresholds are grouped by predictor, so that the searched values stay in the CPU cache.
    """
    group_start = np.zeros(len(data.value_offsets), np.int64)
    for predictor in predictors:
        group_start[uint16(predictor) + 1] += 1
    for predictor in range(1, len(group_start)):
        group_start[predictor] += group_start[predictor - 1]

    next_index = group_start.copy()
    indices = np.empty(len(thresholds), uint32)
    grouped_thresholds = np.empty(len(thresholds))
    for split in range(len(thresholds)):
        predictor = uint16(predictors[split])
        indices[split] = next_index[predictor]
        grouped_thresholds[indices[split]] = thresholds[split]
        next_index[predictor] += 1

    grouped_ranks = np.zeros(len(thresholds), uint32)
    ranks = np.empty(len(thresholds), uint32)
    for predictor in range(len(group_start) - 1):
        values = data.values[data.value_offsets[predictor] : data.value_offsets[predictor + 1]]
        for start in range(group_start[predictor], group_start[predictor + 1], SEARCH_BATCH_SIZE):
            stop = min(start + SEARCH_BATCH_SIZE, group_start[predictor + 1])
            _count_at_most(values, grouped_thresholds[start:stop], grouped_ranks[start:stop])
    for split in range(len(thresholds)):
        ranks[split] = grouped_ranks[indices[split]]
    return ranks


@compile_inline
def _count_at_most(values: NDArray, thresholds: NDArray, counts: NDArray) -> None:
    """Write `values.searchsorted(thresholds, "right")` to `counts`, interleaving searches that NumPy serialises."""
    candidate_count = len(values)
    while candidate_count > 1:
        half = uint32(candidate_count // 2)
        for search_index in range(len(thresholds)):
            counts[search_index] += half * uint32(values[counts[search_index] + half] <= thresholds[search_index])
        candidate_count -= candidate_count // 2
    for search_index in range(len(thresholds)):
        counts[search_index] += values[counts[search_index]] <= thresholds[search_index]
