"""Traverse a tree with 64 rows at a time.

The rows at a node are a list of row bitmasks. Each has a word index, which identifies 64 consecutive rows, and a bit
for each of those rows that is at the node. One vector comparison partitions a bitmask between the node's children, and
empty bitmasks are dropped. Rows are first sorted so that adjacent rows are similar, which keeps the bitmasks dense for
much of the traversal.

Indices in hot loops are unsigned, which skips numba's negative-index check.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from risksets.estimators.compiled import compile_inline, to_signed
from risksets.estimators.forest.bits import WORD_BITS, mask_below
from risksets.estimators.forest.ranks import RankedColumns
from risksets.estimators.forest.threshold_ranks import rank_thresholds
from risksets.estimators.forest.trees import Trees

#: Words traversed together, so that their ranks stay in the CPU cache.
BLOCK_WORDS = 2048
#: Below this row count, sorting costs more than it saves.
MIN_ROWS_TO_SORT = 2000


class TraversalState(NamedTuple):
    """A slice of the trees, the ranked rows to traverse them with, and buffers for the bitmask lists.

    Each buffer has two halves, each used as a stack. A node's list is the range `[start, stop)` on top of one, and
    `free_start` is the top of the other. Partitioning writes the right child's list in place and the left child's at
    `free_start`.
    """

    trees: Trees
    first_split: int  # the index of the first split of these trees
    data: RankedColumns
    word_indices: NDArray[np.uint64]  # the word index of each bitmask
    row_bitmasks: NDArray[np.uint64]  # the bitmasks
    node_stack: NDArray[np.int64]  # pending nodes: node index, start, stop, free_start and the caller's payload
    threshold_ranks: NDArray[np.uint32]  # indexed from `first_split`; see `rank_thresholds`
    rank_boundaries: NDArray[np.uint32]  # see `read_split`


def build_traversal_state(
    trees: Trees, tree_slice: slice, data: RankedColumns, max_lists_per_row: int = 1
) -> TraversalState:
    """Allocate the state for the trees in `tree_slice`, with capacity for each row in `max_lists_per_row` lists."""
    spans = trees.compute_split_ranges()[tree_slice]
    stack_capacity = min(BLOCK_WORDS * WORD_BITS, data.ranks.shape[1]) * max_lists_per_row + 1
    split_slice = slice(spans[0, 0], spans[-1, 1])
    return TraversalState(
        trees._replace(roots=trees.roots[tree_slice]),
        split_slice.start,
        data,
        word_indices=np.empty(2 * stack_capacity, uint64),
        row_bitmasks=np.empty(2 * stack_capacity, uint64),
        node_stack=np.empty((np.diff(spans).max() + 2, 5), np.int64),
        threshold_ranks=rank_thresholds(trees.predictor[split_slice], trees.cut[split_slice], data),
        rank_boundaries=np.empty(np.diff(data.value_offsets).max() + 2, np.uint32),
    )


def sort_rows_by_leaf(trees: Trees, cases: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the order of `cases` by leaf in the first tree. Rows that share a leaf are close in other trees too."""
    if len(cases) < MIN_ROWS_TO_SORT or trees.roots[0] < 0:
        return np.arange(len(cases))
    return trees.find_leaf_edges(trees.roots[:1], cases)[0].argsort()


@compile_inline
def read_split(traversal: TraversalState, node_index: int) -> tuple[int, int, int, int]:
    """Write a split's boundaries to `traversal.rank_boundaries`; return its predictor, children and boundary count.

    A boundary is a rank at which the split changes sides, and a row goes left if its rank is below an odd number of
    boundaries. This one representation covers numeric, missing and categorical values.
    """
    trees = traversal.trees
    data = traversal.data
    rank_boundaries = traversal.rank_boundaries
    split = uint64(node_index)
    predictor = np.uint16(trees.predictor[split])
    if trees.categorical[predictor]:
        levels = data.values[data.value_offsets[predictor] : data.value_offsets[predictor + 1]]
        boundary_count = _write_level_boundaries(levels, trees.level_sets[uint64(trees.cut[split])], rank_boundaries)
    else:
        missing_rank = data.missing_rank[predictor]
        rank_boundaries[0], rank_boundaries[1], rank_boundaries[2] = (
            traversal.threshold_ranks[uint64(node_index - traversal.first_split)],
            missing_rank,
            missing_rank + 1,
        )
        boundary_count = 3 if missing_rank >= 0 and trees.blank_left[split] else 1
    return to_signed(predictor), trees.children[split, 0], trees.children[split, 1], boundary_count


@compile_inline
def _write_level_boundaries(levels: NDArray, level_set: NDArray, rank_boundaries: NDArray) -> int:
    boundary_count = 0
    next_goes_left = 0
    for rank in range(len(levels), 0, -1):
        level = np.uint32(levels[rank - 1])
        goes_left = level_set[level >> 3] >> (level & 7) & 1
        rank_boundaries[boundary_count] = rank
        boundary_count = boundary_count + (goes_left != next_goes_left)
        next_goes_left = goes_left
    rank_boundaries[boundary_count] = 0  # If no level in `levels` goes left, this is the only boundary.
    return max(boundary_count, 1)


@compile_inline
def compute_left_mask(
    traversal: TraversalState, boundary_count: int, ranks: NDArray, word_index: int | uint64
) -> uint64:
    """Return the bitmask of the rows in word `word_index` of `ranks` that go left at the current boundaries."""
    left_mask = mask_below(ranks, word_index, traversal.rank_boundaries[0])
    while boundary_count > 1:
        boundary_count -= 1
        left_mask ^= mask_below(ranks, word_index, traversal.rank_boundaries[uint64(boundary_count)])
    return left_mask


@compile_inline
def partition_masks(
    traversal: TraversalState, predictor: int, boundary_count: int, start: int, stop: int, free_start: int
) -> tuple[int, int]:
    """Partition a node's bitmasks between its children. Return the stop indices of the left and right lists."""
    ranks = traversal.data.ranks[uint64(predictor)]
    left_stop, right_stop = free_start, start
    if boundary_count == 1:  # The common case has a separate loop, which compiles to much shorter code.
        rank_boundary = traversal.rank_boundaries[0]
        for mask_index in range(uint64(start), uint64(stop)):
            left_mask = mask_below(ranks, traversal.word_indices[mask_index], rank_boundary)
            left_stop, right_stop = route_mask(traversal, mask_index, left_mask, left_stop, right_stop)
    else:
        for mask_index in range(uint64(start), uint64(stop)):
            left_mask = compute_left_mask(traversal, boundary_count, ranks, traversal.word_indices[mask_index])
            left_stop, right_stop = route_mask(traversal, mask_index, left_mask, left_stop, right_stop)
    return left_stop, right_stop


@compile_inline
def route_mask(
    traversal: TraversalState, mask_index: int, left_mask: uint64, left_stop: int, right_stop: int
) -> tuple[int, int]:
    """Append a bitmask's rows in `left_mask` to the left list and the rest to the right; return both stop indices."""
    word_index = traversal.word_indices[mask_index]
    row_bitmask = traversal.row_bitmasks[mask_index]
    return append_mask(traversal, left_stop, word_index, row_bitmask & left_mask), append_mask(
        traversal, right_stop, word_index, row_bitmask & ~left_mask
    )


@compile_inline
def append_mask(traversal: TraversalState, stop: int, word_index: int | uint64, row_bitmask: uint64) -> int:
    """Append `row_bitmask` to a list. An empty one is written but not counted, which avoids a branch misprediction."""
    traversal.word_indices[uint64(stop)], traversal.row_bitmasks[uint64(stop)] = word_index, row_bitmask
    return stop + to_signed(row_bitmask != 0)


@compile_inline
def get_block_size(row_bitmasks: NDArray, block_start: int) -> int:
    return min(BLOCK_WORDS, len(row_bitmasks) - block_start)


@compile_inline
def push_root(traversal: TraversalState, root: int, row_bitmasks: NDArray, block_start: int, payload: int) -> None:
    """Reset the stack to `root`, with the block of `row_bitmasks` that begins at word `block_start`."""
    n_words = get_block_size(row_bitmasks, block_start)
    for mask_index in range(n_words):
        traversal.word_indices[mask_index], traversal.row_bitmasks[mask_index] = (
            block_start + mask_index,
            row_bitmasks[block_start + mask_index],
        )
    push_node(traversal, 0, root, 0, n_words, len(traversal.word_indices) // 2, payload)


@compile_inline
def push_node(
    traversal: TraversalState, depth: int, node_index: int, start: int, stop: int, free_start: int, payload: int
) -> int:
    """Push a node on the stack, unless its list is empty. Return the new stack depth."""
    stack_entry = traversal.node_stack[uint64(depth)]
    stack_entry[0], stack_entry[1], stack_entry[2], stack_entry[3], stack_entry[4] = (
        node_index,
        start,
        stop,
        free_start,
        payload,
    )
    return depth + (start < stop)


@compile_inline
def pop_node(traversal: TraversalState, depth: int) -> tuple[int, int, int, int, int]:
    stack_entry = traversal.node_stack[uint64(depth)]
    return stack_entry[0], stack_entry[1], stack_entry[2], stack_entry[3], stack_entry[4]
