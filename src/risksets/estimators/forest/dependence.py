"""The paper's dependence curves, computed exactly in one pass through each tree."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from numpy import uint64
from numpy.typing import ArrayLike, NDArray

from risksets.errors import InputError
from risksets.estimators.compiled import compile_inline, compile_kernel, to_signed
from risksets.estimators.encoding import encode_column
from risksets.estimators.forest import _traversal
from risksets.estimators.forest._traversal import BLOCK_WORDS, TraversalState, build_traversal_state, sort_rows_by_leaf
from risksets.estimators.forest.bits import WORD_BITS, count_bits, pack_bits
from risksets.estimators.forest.estimator import StratifiedForest, check_forest
from risksets.estimators.forest.ranks import rank_columns
from risksets.estimators.forest.threads import map_in_threads

MAX_GRID_POINTS = 51
TREES_PER_TASK = 125


def partial_dependence(
    forest: StratifiedForest, X: ArrayLike, predictor: Hashable, grid: Iterable | None = None
) -> pd.DataFrame:
    """Compute the exact mean vote proportions over `X`, with `predictor` set to each grid value in turn.

    Parameters
    ----------
    forest : StratifiedForest
        A fitted forest.
    X : array-like of shape (n_samples, n_features)
        The rows to average over.
    predictor : hashable
        The name of the column to vary.
    grid : iterable, optional
        The values of `predictor`. By default every level or observed value, or 51 even steps if there are more values.

    Returns
    -------
    DataFrame of shape (n_grid_values, n_classes)

    Examples
    --------
    >>> from risksets import StratifiedForest
    >>> X = pd.DataFrame({"priors": range(100), "constant": 1})
    >>> y = ["Low"] * 50 + ["High"] * 50
    >>> forest = StratifiedForest(50, max_features=2, random_state=0).fit(X, y)
    >>> partial_dependence(forest, X, "priors", grid=[0, 99])["High"].tolist()
    [0.0, 1.0]
    """
    check_forest(forest, "partial_dependence")
    cases = forest.encode_predictors(X)
    if predictor not in forest.levels_:
        raise InputError(
            f"`predictor` must be one of the forest's predictors, {list(forest.levels_)}; got {predictor!r}."
        )
    predictor_index = list(forest.levels_).index(predictor)
    levels = forest.levels_[predictor]
    if grid is None:
        column = cases[:, predictor_index]
        observed = np.unique(column[~np.isnan(column)])
        if not len(observed):
            raise InputError(f"`X` must have a value of {predictor!r} unless `grid` is given; got only missing values.")
        even_grid = np.linspace(observed[0], observed[-1], MAX_GRID_POINTS)
        grid = levels or (observed if len(observed) <= MAX_GRID_POINTS else even_grid)
    points = pd.Series(list(grid), name=predictor)
    values = np.array(encode_column(points, levels))
    forest.check_missing_values(values[:, None], [predictor])
    votes = _count_grid_votes(forest, cases, predictor_index, values)
    proportions = forest.sort_class_columns(votes / (len(cases) * forest.n_estimators))
    return pd.DataFrame(proportions, pd.Index(points), forest.classes_)


def _count_grid_votes(forest: StratifiedForest, cases: NDArray, predictor: int, grid: NDArray) -> NDArray:
    """Return vote counts of shape (points, classes). `grid` is ranked together with `cases`, as extra rows."""
    extended_cases = np.vstack([cases, cases[:1].repeat(len(grid), axis=0)])
    extended_cases[:, predictor] = np.append(grid[len(grid) // 2].repeat(len(cases)), grid)
    all_ranks = rank_columns(extended_cases)
    data = all_ranks.pad_to_words(sort_rows_by_leaf(forest.trees_, extended_cases[: len(cases)]))
    grid_ranks = all_ranks.pad_to_words(len(cases) + np.arange(len(grid))).ranks[predictor]
    row_bitmasks = pack_bits(np.ones(len(cases), bool))
    point_bitmasks = pack_bits(np.ones(len(grid), bool))

    def count_slice_votes(tree_slice: slice) -> NDArray:
        # A split on the varied predictor copies a list, at most once for each grid point of a word.
        traversal = build_traversal_state(forest.trees_, tree_slice, data, max_lists_per_row=3)
        return _count_votes(traversal, row_bitmasks, predictor, grid_ranks, point_bitmasks, len(forest.classes_))

    votes = np.sum(list(map_in_threads(count_slice_votes, forest.n_estimators, TREES_PER_TASK, forest.n_jobs)), axis=0)
    return np.hstack(list(votes)).T[: len(grid)]


@compile_kernel
def _count_votes(
    traversal: TraversalState,
    row_bitmasks: NDArray,
    varied_predictor: int,
    grid: NDArray,
    point_bitmasks: NDArray,
    n_classes: int,
) -> NDArray:
    """Return vote counts of shape (grid words, classes, points per word)."""
    votes = np.zeros((len(point_bitmasks), n_classes, WORD_BITS), np.int64)
    for word_index in range(len(point_bitmasks)):
        grid_slice = slice(word_index * WORD_BITS, (word_index + 1) * WORD_BITS)
        for block_start in range(0, len(row_bitmasks), BLOCK_WORDS):
            for root in traversal.trees.roots:
                _traversal.push_root(traversal, root, row_bitmasks, block_start, point_bitmasks[word_index])
                _traverse_grid(traversal, varied_predictor, grid[grid_slice], votes[word_index])
    return votes


@compile_inline
def _traverse_grid(traversal: TraversalState, varied_predictor: int, grid: NDArray, votes: NDArray) -> None:
    """Count the votes of every row at every grid point. A node has a set of rows and a bitmask of grid points.

    A split on `varied_predictor` partitions the points, and any other split partitions the rows. At a leaf, each point
    receives one vote per row.
    """
    depth = 1
    while depth:
        depth -= 1
        node_index, start, stop, free_start, point_mask = _traversal.pop_node(traversal, depth)
        while node_index >= 0 and start < stop:
            predictor, left_child, right_child, boundary_count = _traversal.read_split(traversal, node_index)
            left_point_mask = right_point_mask = point_mask
            if predictor == varied_predictor:
                left_point_mask &= to_signed(_traversal.compute_left_mask(traversal, boundary_count, grid, 0))
                right_point_mask &= ~left_point_mask
                if not (left_point_mask and right_point_mask):
                    node_index = left_child if left_point_mask else right_child
                    continue
                left_stop, right_stop = free_start, stop
                for mask_index in range(uint64(start), uint64(stop)):
                    left_stop = _traversal.append_mask(
                        traversal, left_stop, traversal.word_indices[mask_index], traversal.row_bitmasks[mask_index]
                    )
            else:
                left_stop, right_stop = _traversal.partition_masks(
                    traversal, predictor, boundary_count, start, stop, free_start
                )
            depth = _traversal.push_node(traversal, depth, right_child, start, right_stop, free_start, right_point_mask)
            node_index, start, stop, free_start, point_mask = (
                left_child,
                free_start,
                left_stop,
                right_stop,
                left_point_mask,
            )
        if start < stop:
            row_count = 0
            leaf_votes = votes[uint64(~node_index)]
            for mask_index in range(uint64(start), uint64(stop)):
                row_count += to_signed(count_bits(traversal.row_bitmasks[mask_index]))
            for point in range(len(grid)):
                leaf_votes[point] += row_count if point_mask >> point & 1 else 0
