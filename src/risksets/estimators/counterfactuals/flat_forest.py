"""A regression forest as flat arrays, for traversal in compiled loops."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from risksets.estimators.compiled import compile_kernel

type RegressionForest = RandomForestRegressor | ExtraTreesRegressor


class FlatForest(NamedTuple):
    """The concatenated nodes of all trees. A value at most `threshold` goes left; a leaf's `column` is negative."""

    roots: NDArray[np.intp]
    left: NDArray[np.intp]
    right: NDArray[np.intp]
    column: NDArray[np.intp]
    threshold: NDArray[np.float64]
    value: NDArray[np.float64]

    def predict(self, encoded: ArrayLike) -> NDArray[np.float64]:
        """Return scikit-learn's single-threaded predictions bit for bit, without its milliseconds of call overhead."""
        # scikit-learn rounds the inputs, but not the thresholds, to single precision.
        return _predict_rows(self, np.ascontiguousarray(encoded, dtype=np.float32))


def concatenate_trees(trees: Sequence[Sequence[ArrayLike]]) -> FlatForest:
    """Concatenate `trees`, each given as its nodes' left child, right child, column, threshold and value."""
    node_counts = [np.size(tree[0]) for tree in trees]
    roots = np.cumsum([0, *node_counts[:-1]])
    left, right, column, threshold, value = (np.concatenate(field) for field in zip(*trees, strict=True))
    node_offsets = np.repeat(roots, node_counts)
    return FlatForest(
        roots, left + node_offsets, right + node_offsets, column, threshold.astype(float), value.astype(float)
    )


def flatten_forest(forest: RegressionForest) -> FlatForest:
    trees = [estimator.tree_ for estimator in forest.estimators_]
    return concatenate_trees(
        [(tree.children_left, tree.children_right, tree.feature, tree.threshold, tree.value[:, 0, 0]) for tree in trees]
    )


@compile_kernel
def _predict_rows(forest: FlatForest, encoded: NDArray[np.float32]) -> NDArray[np.float64]:
    roots, left, right, column, threshold, value = forest
    total = np.zeros(len(encoded))
    for root in roots:
        for row in range(len(encoded)):
            node = np.uint64(root)  # Unsigned indices skip numba's negative-index check.
            while column[node] >= 0:
                goes_left = encoded[row, np.uint64(column[node])] <= threshold[node]
                node = np.uint64(left[node] if goes_left else right[node])
            total[row] += value[node]
    return total / len(roots)
