"""Validates a saved model's trees, and scores small batches without importing numba."""

import numpy as np
from numpy.typing import NDArray

from risksets.estimators.forest.trees import Trees
lazy from risksets.estimators.forest import voting

#: Up to this many (case, tree) pairs, scoring with numpy takes less time than starting numba.
MAX_NUMPY_VOTES = 500_000
_BLOCK_SPLIT_COUNT = 2**16


def compute_vote_proportions(trees: Trees, cases: NDArray[np.float64], class_count: int) -> NDArray[np.float64]:
    if len(cases) * len(trees.roots) > MAX_NUMPY_VOTES:
        return voting.compute_vote_proportions(trees, cases, class_count)
    leaves = trees.roots[:, None].repeat(len(cases), axis=1)
    has_splits = trees.roots >= 0
    leaves[has_splits] = trees.children.take(trees.find_leaf_edges(trees.roots[has_splits], cases))
    return (~leaves[:, :, None] == np.arange(class_count)).sum(axis=0) / len(trees.roots)


def validate_trees(trees: Trees, class_count: int, level_counts: list[int]) -> None:
    """Raise ValueError unless every index in `trees` is in bounds, since the kernels do no bounds checking."""
    split_count = len(trees.cut)
    lengths = {len(trees.predictor), len(trees.blank_left), split_count}
    if len(lengths) > 1 or trees.children.shape != (split_count, 2) or not len(trees.roots):
        raise ValueError("roots.npy is empty, or the arrays of splits differ in length")
    if len(trees.level_sets) and 8 * trees.level_sets.shape[1] < max(np.array(level_counts) * trees.categorical):
        raise ValueError("level_sets.npy has fewer bits per row than a predictor has levels")
    if not _is_in_range(trees.roots, -class_count, split_count) or (np.diff(trees.roots[trees.roots >= 0]) <= 0).any():
        raise ValueError("roots.npy has an index that is out of range or out of order")
    if not _is_in_range(trees.predictor, 0, len(trees.categorical)):
        raise ValueError("predictor.npy has an index that is out of range")
    for start, stop in trees.compute_split_ranges():
        if not _is_in_range(trees.children[start:stop], -class_count, stop):
            raise ValueError("children.npy has an index outside its tree")
    for start in range(0, split_count, _BLOCK_SPLIT_COUNT):
        block = slice(start, min(start + _BLOCK_SPLIT_COUNT, split_count))
        split_indices = np.arange(block.start, block.stop, dtype=np.uint32)
        # Increasing indices rule out cycles. Viewed as unsigned, a leaf's negative index exceeds every split index.
        if any((child_indices <= split_indices).any() for child_indices in trees.children[block].view(np.uint32).T):
            raise ValueError("children.npy has an index that is not greater than its parent's")
        level_set_indices = trees.cut[block][trees.categorical.take(trees.predictor[block])]
        if not _is_in_range(level_set_indices, 0, len(trees.level_sets)):
            raise ValueError("cut.npy has a level set index that is out of range")


def _is_in_range(values: NDArray, start: int, stop: int) -> bool:
    return not values.size or bool(start <= values.min() and values.max() < stop)
