"""Count a forest's votes, on new cases and out of bag."""

from collections.abc import Callable

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from risksets.estimators.compiled import compile_inline, compile_kernel
from risksets.estimators.forest import _traversal
from risksets.estimators.forest._sampling import Strata, compute_out_of_bag_masks
from risksets.estimators.forest._traversal import BLOCK_WORDS, TraversalState, build_traversal_state, sort_rows_by_leaf
from risksets.estimators.forest.bits import add_bits, pack_bits
from risksets.estimators.forest.ranks import RankedColumns, rank_columns
from risksets.estimators.forest.threads import map_in_threads
from risksets.estimators.forest.trees import Trees

#: A task counts its votes in uint8, so it must have at most 255 trees.
TREES_PER_TASK = 125


def compute_vote_proportions(
    trees: Trees, cases: NDArray[np.float64], n_classes: int, n_jobs: int | None = -1
) -> NDArray:
    """Return vote proportions of shape (rows, classes), for `cases` of shape (rows, predictors)."""
    if not len(cases):
        return np.empty((0, n_classes))
    all_rows = pack_bits(np.ones(len(cases), bool))

    def build_row_masks(tree_slice: slice) -> NDArray:
        return np.tile(all_rows, (len(trees.roots[tree_slice]), 1))

    votes = _collect_votes(
        trees, rank_columns(cases), sort_rows_by_leaf(trees, cases), build_row_masks, n_classes, n_jobs
    )
    return votes / len(trees.roots)


def count_out_of_bag_votes(
    trees: Trees, seeds: NDArray, strata: Strata, data: RankedColumns, order: NDArray, n_jobs: int | None
) -> NDArray:
    """Return each row's out-of-bag vote counts, of shape (rows, classes). `order` is from `sort_rows_by_leaf`."""
    sorted_strata = strata._replace(rows=order.argsort().astype(np.uint32)[strata.rows])
    return _collect_votes(
        trees,
        data,
        order,
        lambda tree_slice: compute_out_of_bag_masks(seeds[tree_slice], sorted_strata),
        len(strata.sample_sizes),
        n_jobs,
    )


def _collect_votes(
    trees: Trees,
    data: RankedColumns,
    order: NDArray,
    build_row_masks: Callable[[slice], NDArray],
    n_classes: int,
    n_jobs: int | None,
) -> NDArray:
    """Sum the votes. `build_row_masks` returns the rows that a slice of trees votes on, in `order`: (trees, words)."""
    sorted_data = data.pad_to_words(order)

    def count_slice_votes(tree_slice: slice) -> NDArray:
        return _count_votes(
            build_traversal_state(trees, tree_slice, sorted_data), build_row_masks(tree_slice), n_classes
        )

    sorted_votes = np.zeros((n_classes, sorted_data.ranks.shape[1]), np.int32)
    for slice_votes in map_in_threads(count_slice_votes, len(trees.roots), TREES_PER_TASK, n_jobs):
        sorted_votes += slice_votes
    votes = np.empty((len(order), n_classes), np.int32)
    votes[order] = sorted_votes.T[: len(order)]
    return votes


@compile_kernel
def _count_votes(traversal: TraversalState, row_masks: NDArray, n_classes: int) -> NDArray:
    votes = np.zeros((n_classes, traversal.data.ranks.shape[1]), np.uint8)
    vote_masks = np.zeros((n_classes, row_masks.shape[1]), uint64)
    for block_start in range(0, row_masks.shape[1], BLOCK_WORDS):
        for tree, root in enumerate(traversal.trees.roots):
            _traversal.push_root(traversal, root, row_masks[tree], block_start, 0)
            _classify_rows(traversal, vote_masks)
            for label in range(n_classes):
                for word_index in range(
                    uint64(block_start), uint64(block_start + _traversal.get_block_size(row_masks[tree], block_start))
                ):
                    add_bits(votes[label], word_index, vote_masks[label, word_index])
                    vote_masks[label, word_index] = 0
    return votes


@compile_inline
def _classify_rows(traversal: TraversalState, vote_masks: NDArray) -> None:
    """Route the rows on the stack to their leaves, and set their bits in `vote_masks`, of shape (classes, words)."""
    depth = 1
    while depth:
        depth -= 1
        node_index, start, stop, free_start, _ = _traversal.pop_node(traversal, depth)
        while node_index >= 0 and start < stop:
            predictor, left_child, right_child, boundary_count = _traversal.read_split(traversal, node_index)
            left_stop, right_stop = _traversal.partition_masks(
                traversal, predictor, boundary_count, start, stop, free_start
            )
            depth = _traversal.push_node(traversal, depth, right_child, start, right_stop, free_start, 0)
            node_index, start, stop, free_start = left_child, free_start, left_stop, right_stop
        for mask_index in range(uint64(start), uint64(stop)):
            vote_masks[uint64(~node_index), traversal.word_indices[mask_index]] |= traversal.row_bitmasks[mask_index]
