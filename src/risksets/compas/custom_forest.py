"""The custom random forest whose code the post publishes.

No library tree reproduces it: it sums the two children's mean squared errors without weighting them by size, so it
favours splitting off a few rows with similar scores. Its thresholds also equal observed values, not their midpoints.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from risksets.estimators.counterfactuals.flat_forest import FlatForest, concatenate_trees

TREE_COUNT = 500
MAX_DEPTH = 10
MIN_SAMPLES_SPLIT = 15
COLUMNS_PER_TREE = 6


def fit_custom_forest(encoded: ArrayLike, scores: ArrayLike, seed: int, tree_count: int = TREE_COUNT) -> FlatForest:
    """Each tree uses a bootstrap sample of rows, and one sample of columns for all of its splits."""
    rng = np.random.default_rng(seed)
    scores = np.asarray(scores, dtype=float)
    # Single precision, as in prediction, so that a value equal to a threshold still goes to the left child.
    columns = np.asarray(encoded, dtype=np.float32).T
    unique_values, column_ranks = zip(*(np.unique(column, return_inverse=True) for column in columns), strict=True)
    ranks = np.array(column_ranks)

    def build_node(nodes: list[list], column_indices: NDArray, row_indices: NDArray, depth: int) -> int:
        node_index = len(nodes)
        node_scores = scores[row_indices]
        nodes.append([-1, -1, -1, 0.0, node_scores.mean()])
        is_splittable = depth < MAX_DEPTH and len(row_indices) >= MIN_SAMPLES_SPLIT and np.ptp(node_scores) > 0
        if is_splittable and (split := find_best_split(ranks[column_indices].take(row_indices, axis=1), node_scores)):
            sampled_index, rank = split
            column = column_indices[sampled_index]
            left_mask = ranks[column, row_indices] <= rank
            children = [
                build_node(nodes, column_indices, row_indices[mask], depth + 1) for mask in (left_mask, ~left_mask)
            ]
            nodes[node_index][:4] = *children, column, unique_values[column][rank]
        return node_index

    trees: list[list[list]] = [[] for _ in range(tree_count)]
    for nodes in trees:
        bootstrap_sample = rng.integers(len(scores), size=len(scores))
        build_node(nodes, rng.choice(len(ranks), COLUMNS_PER_TREE, replace=False), bootstrap_sample, 0)
    return concatenate_trees([list(zip(*nodes, strict=True)) for nodes in trees])


def find_best_split(ranks: NDArray[np.intp], scores: NDArray[np.float64]) -> tuple[int, int] | None:
    """The first (column, rank) that minimises the unweighted sum of child variances. `ranks` is columns × rows."""
    rank_count = ranks.max() + 1
    bins = (ranks + rank_count * np.arange(len(ranks))[:, None]).ravel()
    power_sums = [np.bincount(bins, np.tile(scores**power, len(ranks)), rank_count * len(ranks)) for power in range(3)]
    left_sums = np.reshape(power_sums, (3, len(ranks), rank_count)).cumsum(axis=2)
    right_sums = left_sums[:, :, -1:] - left_sums
    with np.errstate(invalid="ignore"):  # An empty child's variance is NaN, which excludes the split.
        errors = sum(squares / count - (total / count) ** 2 for count, total, squares in (left_sums, right_sums))
    return None if np.isnan(errors).all() else divmod(int(np.nanargmin(errors)), int(rank_count))
