"""Optional binning of numeric predictors, which trades exact thresholds for speed."""

import numpy as np
from numpy.typing import NDArray

from risksets.estimators.forest.trees import Trees

#: For each binned predictor's index, the largest value in each bin but the last.
type BinEdges = dict[int, NDArray[np.float64]]


def find_bin_edges(cases: NDArray[np.float64], categorical: NDArray[np.bool_], max_bins: int) -> BinEdges:
    """Return edges of bins of about equal count, for each numeric column with more than `max_bins` values."""
    edges = {}
    for predictor in np.flatnonzero(~categorical).tolist():
        column = cases[:, predictor]
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if len(values) > max_bins:
            quantile_indices = counts.cumsum().searchsorted(np.arange(1, max_bins) * counts.sum() / max_bins)
            edges[predictor] = np.unique(values[quantile_indices.clip(max=len(values) - 2)])
    return edges


def apply_bins(cases: NDArray[np.float64], edges: BinEdges) -> NDArray[np.float64]:
    """Return `cases` with each binned value replaced by its bin index. A missing value stays missing."""
    binned = cases.copy(order="F") if edges else cases
    for predictor, column_edges in edges.items():
        column = cases[:, predictor]
        binned[:, predictor] = np.where(np.isnan(column), np.nan, column_edges.searchsorted(column))
    return binned


def restore_thresholds(trees: Trees, edges: BinEdges) -> None:
    """Convert thresholds between bin indices to the original scale, in place."""
    for predictor, column_edges in edges.items():
        splits = np.flatnonzero(trees.predictor == predictor)
        splits = splits[np.isfinite(trees.cut[splits])]
        trees.cut[splits] = column_edges[trees.cut[splits].astype(np.intp)]
