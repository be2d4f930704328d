"""The `shap` library's path-dependent TreeSHAP values, computed once for each class of equivalent rows.

A tree's SHAP values are a sum over its leaves, so each branch can be explained separately. A branch and the path to it
have few splits, and many rows take the same side of all of them. The library receives one row per equivalence class.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import shap

from risksets.estimators.counterfactuals.flat_forest import RegressionForest

#: Smaller branches have fewer equivalence classes, but each branch costs one call to the library.
MAX_BRANCH_NODES = 150
LEAF = -1


def compute_shap_values(forest: RegressionForest, encoded: pd.DataFrame) -> pd.DataFrame:
    """`forest` must have been built depth first, as it is unless `max_leaf_nodes` is set."""
    # scikit-learn rounds the inputs, but not the thresholds, to single precision.
    unique_rows, inverse_indices = np.unique(encoded.to_numpy(np.float32).astype(float), axis=0, return_inverse=True)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    values = np.mean([_explain_tree(tree, unique_rows) for tree in trees], axis=0)[inverse_indices]
    baseline = np.mean([tree.value[0, 0, 0] for tree in trees])
    if not np.allclose(baseline + values.sum(axis=1), forest.predict(encoded.to_numpy()), rtol=1e-9, atol=1e-9):
        raise ArithmeticError("The baseline plus the SHAP values must equal forest.predict(encoded) to within 1e-9.")
    return pd.DataFrame(values, index=encoded.index, columns=encoded.columns)


def _explain_tree(tree: Any, rows: NDArray) -> NDArray:
    values = np.zeros(rows.shape)
    for path, branch in _iter_branches(tree, [0], tree.node_count):
        _, representative_indices, class_ids = np.unique(
            _find_equivalence_classes(tree, path, branch, rows), return_index=True, return_inverse=True
        )
        model = {"trees": [_extract_branch(tree, path, branch)], "input_dtype": np.float64}
        explainer = shap.TreeExplainer(model, feature_perturbation="tree_path_dependent")
        values += explainer.shap_values(rows[representative_indices], check_additivity=False)[class_ids]
    return values


def _iter_branches(tree: Any, path: list[int], stop: int) -> Iterator[tuple[list[int], NDArray]]:
    """Partition the leaves into branches. Yield the path from the tree's root to each branch's root, and its nodes.

    Nodes are numbered depth first, so the subtree at `path[-1]` is `range(path[-1], stop)`.
    """
    branch_root = path[-1]
    if stop - branch_root <= MAX_BRANCH_NODES:
        yield path, np.arange(branch_root, stop)
        return
    left = tree.children_left[branch_root]
    right = tree.children_right[branch_root]
    yield from _iter_branches(tree, [*path, left], right)
    yield from _iter_branches(tree, [*path, right], stop)


def _find_equivalence_classes(tree: Any, path: list[int], branch: NDArray, rows: NDArray) -> NDArray:
    """An equivalence class id for each row. Rows that `path` and `branch` do not distinguish share an id.

    A column's code says whether its value follows `path` and, if so, how many thresholds of `branch` it exceeds.
    """
    splits = branch[tree.children_left[branch] != LEAF]
    ancestors = np.array(path[:-1], int)
    goes_left = rows[:, tree.feature[ancestors]] <= tree.threshold[ancestors]
    deviates_from_path = goes_left != (tree.children_left[ancestors] == path[1:])
    class_ids = np.zeros(len(rows), np.int64)
    for column in np.unique(tree.feature[np.r_[ancestors, splits]]):
        thresholds = np.unique(tree.threshold[splits[tree.feature[splits] == column]])
        is_off_path = deviates_from_path[:, tree.feature[ancestors] == column].any(axis=1)
        codes = np.where(is_off_path, 0, 1 + thresholds.searchsorted(rows[:, column]))
        class_ids, _ = pd.factorize(class_ids * (len(thresholds) + 2) + codes)
    return class_ids


def _extract_branch(tree: Any, path: list[int], branch: NDArray) -> dict[str, NDArray]:
    """`tree` in the library's format, with every other branch pruned to a leaf of value 0."""
    ancestors = np.array(path[:-1], int)
    nodes = np.unique(np.r_[0, tree.children_left[ancestors], tree.children_right[ancestors], branch])
    is_split = np.isin(nodes, np.r_[ancestors, branch]) & (tree.children_left[nodes] != LEAF)
    children = np.array([tree.children_left[nodes], tree.children_right[nodes]])
    left, right = np.where(is_split, nodes.searchsorted(children), LEAF)
    return {
        "children_left": left,
        "children_right": right,
        "children_default": left,
        "features": tree.feature[nodes],
        "thresholds": tree.threshold[nodes],
        "values": tree.value[nodes, 0] * np.isin(nodes, branch)[:, None],
        "node_sample_weight": tree.weighted_n_node_samples[nodes],
    }
