"""A forest as flat arrays. This module does not import numba, so a saved model can score small batches without it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Trees(NamedTuple):
    """The splits of all trees, concatenated. A node index is a split's index, or `~class` for a leaf."""

    roots: NDArray[np.int32]  # (trees,)
    predictor: NDArray[np.int16]  # (splits,)
    cut: NDArray[np.float64]  # (splits,) the split threshold (≤ goes left); if categorical, a row of `level_sets`
    children: NDArray[np.int32]  # (splits, 2) left and right node indices
    level_sets: NDArray[np.uint8]  # (category splits, bytes) bit `level % 8` of byte `level // 8` means left
    blank_left: NDArray[np.bool_]  # (splits,) whether a missing numeric value goes left
    categorical: NDArray[np.bool_]  # (predictors,)

    def compute_split_ranges(self) -> NDArray[np.int64]:
        """Return each tree's start and stop split indices: (trees, 2). A single-leaf tree has an empty span."""
        n_splits = len(self.cut)
        starts = np.append(np.where(self.roots < 0, n_splits, self.roots), n_splits)
        starts = np.minimum.accumulate(starts[::-1])[::-1]
        return np.column_stack([starts[:-1], starts[1:]])

    def find_leaf_edges(self, roots: NDArray, cases: NDArray[np.float64]) -> NDArray[np.intp]:
        """Return the edge from which each case reaches its leaf, as an index into `children.ravel()`: (roots, cases).

        All (root, case) pairs descend one level per iteration. Each of `roots` must be a split.
        """
        node_indices = roots.repeat(len(cases))
        last_edges = np.empty(len(roots) * len(cases), np.intp)
        active_pairs = np.arange(len(last_edges))
        while len(active_pairs):
            predictor = self.predictor.take(node_indices)
            split_threshold = self.cut.take(node_indices)
            value = cases[active_pairs % len(cases), predictor]
            goes_left = (value <= split_threshold) | (np.isnan(value) & self.blank_left.take(node_indices))
            if len(self.level_sets):
                is_categorical = self.categorical.take(predictor)
                level = value[is_categorical].astype(np.intp)
                goes_left[is_categorical] = (
                    self.level_sets[split_threshold[is_categorical].astype(np.intp), level >> 3] >> (level & 7) & 1
                )
            last_edges[active_pairs] = edges = 2 * node_indices.astype(np.intp) + ~goes_left
            node_indices = self.children.take(edges)
            active_pairs = active_pairs[node_indices >= 0]
            node_indices = node_indices[node_indices >= 0]
        return last_edges.reshape(len(roots), len(cases))


def concatenate_forests(parts: Iterator[Trees]) -> Trees:
    """Append each of `parts` to the first in place as it is yielded, so that the trees are never stored twice."""
    merged = next(parts)
    for part in parts:
        for node_indices in (part.roots, part.children):
            node_indices += (node_indices >= 0) * np.int32(len(merged.cut))
        if len(part.level_sets):
            part.cut[part.categorical[part.predictor]] += len(merged.level_sets)
        for name in set(Trees._fields) - {"categorical"}:
            array = getattr(merged, name)
            part_array = getattr(part, name)
            end = len(array)
            array.resize((end + len(part_array), *array.shape[1:]), refcheck=False)
            array[end:] = part_array
    return merged
