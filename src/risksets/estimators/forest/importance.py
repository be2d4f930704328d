"""The paper's permutation importance: a fitted `StratifiedForest`'s accuracy decrease when a predictor is permuted."""

import numpy as np
import pandas as pd
from numpy import uint64
from numpy.typing import ArrayLike, NDArray

from risksets.errors import InputError
from risksets.estimators.compiled import compile_inline, compile_kernel, to_signed
from risksets.estimators.forest import _traversal
from risksets.estimators.forest._sampling import Strata, build_strata, draw_counts, draw_integer
from risksets.estimators.forest._traversal import BLOCK_WORDS, TraversalState, build_traversal_state, sort_rows_by_leaf
from risksets.estimators.forest.bits import WORD_BITS, count_bits, mask_below, pack_bits
from risksets.estimators.forest.estimator import StratifiedForest, check_forest
from risksets.estimators.forest.ranks import rank_columns
from risksets.estimators.forest.threads import map_in_threads
from risksets.estimators.row_hashing import hash_rows

TREES_PER_TASK = 125
#: A bitmask of permuted rows stores the permuted predictor in its word index, shifted left by this many bits.
_PREDICTOR_SHIFT = uint64(32)


def oob_importance(forest: StratifiedForest, X: ArrayLike, y: ArrayLike) -> pd.DataFrame:
    """Compute the decrease in out-of-bag accuracy within each class when each predictor is permuted.

    Parameters
    ----------
    forest : StratifiedForest
        A fitted forest.
    X, y : array-like
        The training data in their original order, since out-of-bag membership is defined by row index.

    Returns
    -------
    DataFrame of shape (n_features, n_classes)
        R's unscaled importance: 0.15 means 15 percentage points, averaged over trees.

    Examples
    --------
    >>> from risksets import StratifiedForest
    >>> X = pd.DataFrame({"priors": range(100), "constant": 1})
    >>> y = ["Low"] * 50 + ["High"] * 50
    >>> forest = StratifiedForest(50, max_features=2, random_state=0).fit(X, y)
    >>> (oob_importance(forest, X, y)["High"] > 0).to_dict()
    {'priors': True, 'constant': False}
    """
    check_forest(forest, "permutation_importance")
    cases = forest.encode_predictors(X)
    labels = forest.encode_labels(y)
    if not np.array_equal(hash_rows(cases, labels), forest.training_row_hashes_):
        expected_count = len(forest.training_row_hashes_)
        difference = (
            "different values or a different order"
            if len(cases) == expected_count
            else f"{len(cases):,} rows, expected {expected_count:,}"
        )
        raise InputError(f"`X` and `y` must equal the data passed to `fit`, in the same row order; got {difference}.")
    strata = build_strata(labels, np.array(list(forest.sample_sizes_.values())))
    order = sort_rows_by_leaf(forest.trees_, cases)
    data = rank_columns(cases).pad_to_words(order)
    row_indices = order.argsort().astype(np.uint32)
    class_masks = pack_bits(labels[order] == np.arange(len(strata.sample_sizes))[:, None])

    def compute_drops(tree_slice: slice) -> NDArray:
        data_with_donors = data.pad_to_words(np.tile(np.arange(data.ranks.shape[1]), 2))
        traversal = build_traversal_state(
            forest.trees_, tree_slice, data_with_donors, max_lists_per_row=cases.shape[1] + 1
        )
        return _compute_accuracy_drops(traversal, forest.tree_seeds_[tree_slice], strata, row_indices, class_masks)

    drops_by_tree = np.concatenate(
        list(map_in_threads(compute_drops, forest.n_estimators, TREES_PER_TASK, forest.n_jobs))
    )
    predictors = pd.Index(list(forest.levels_), name="predictor")
    return pd.DataFrame(forest.sort_class_columns(drops_by_tree.mean(axis=0)), predictors, forest.classes_)


@compile_kernel
def _compute_accuracy_drops(
    traversal: TraversalState, seeds: NDArray, strata: Strata, row_indices: NDArray, class_masks: NDArray
) -> NDArray:
    """Return the accuracy decreases, of shape (trees, predictors, classes).

    `traversal.data` has every row twice: first with its original ranks, then as a buffer for its donor's. `row_indices`
    is each training row's index in that data, and `class_masks` is each class's row bitmasks.
    """
    ranks = traversal.data.ranks
    n_classes, n_words = class_masks.shape
    drops = np.zeros((len(seeds), len(ranks), n_classes))
    for tree, root in enumerate(traversal.trees.roots):
        out_of_bag_masks = _assign_donors(ranks, np.full(1, seeds[tree]), strata, row_indices)
        correct_masks = np.zeros(n_words, uint64)
        diverged_masks = np.zeros((len(ranks), n_words), uint64)
        permuted_correct_counts = np.zeros((len(ranks), n_classes), np.int64)
        for block_start in range(0, n_words, BLOCK_WORDS):
            _traversal.push_root(
                traversal, root, out_of_bag_masks, block_start, _traversal.get_block_size(out_of_bag_masks, block_start)
            )
            _traverse_permuted(traversal, class_masks, correct_masks, diverged_masks, permuted_correct_counts)
        for label in range(n_classes):
            class_size = max(_count_intersection(out_of_bag_masks, out_of_bag_masks, class_masks[label]), 1)
            for predictor in range(len(ranks)):
                baseline_correct_count = _count_intersection(
                    correct_masks, diverged_masks[predictor], class_masks[label]
                )
                drops[tree, predictor, label] = (
                    baseline_correct_count - permuted_correct_counts[predictor, label]
                ) / class_size
    return drops


@compile_kernel
def _assign_donors(ranks: NDArray, rng_state: NDArray, strata: Strata, row_indices: NDArray) -> NDArray:
    """Assign each out-of-bag row an out-of-bag donor, copy the donor's ranks, and return the out-of-bag bitmasks.

    Permuting a predictor gives each row its donor's value, so one assignment serves all predictors.
    """
    row_draw_counts = draw_counts(rng_state, strata)
    out_of_bag_rows = np.empty(len(row_indices), np.uint32)
    out_of_bag_count = uint64(0)
    for row, row_index in enumerate(row_indices):
        out_of_bag_rows[out_of_bag_count] = row_index
        out_of_bag_count += uint64(row_draw_counts[row] == 0)
    permuted_rows = out_of_bag_rows.copy()
    for index in range(out_of_bag_count):  # The inside-out Fisher–Yates shuffle.
        swap_index = uint64(draw_integer(rng_state, to_signed(index) + 1))
        permuted_rows[index], permuted_rows[swap_index] = permuted_rows[swap_index], out_of_bag_rows[index]
    donors = np.zeros(len(row_draw_counts), np.uint32)
    is_in_bag = np.ones(len(row_draw_counts), np.uint8)
    for index in range(out_of_bag_count):
        donors[out_of_bag_rows[index]] = permuted_rows[index]
        is_in_bag[out_of_bag_rows[index]] = 0
    for column in ranks:
        donor_ranks = column[len(donors) :]
        for row_index in range(len(donors)):
            donor_ranks[row_index] = column[donors[row_index]]
    return np.array([mask_below(is_in_bag, word_index, 1) for word_index in range(len(row_draw_counts) // WORD_BITS)])


@compile_inline
def _traverse_permuted(
    traversal: TraversalState,
    class_masks: NDArray,
    correct_masks: NDArray,
    diverged_masks: NDArray,
    permuted_correct_counts: NDArray,
) -> None:
    """Route the rows on the stack to their leaves, both unpermuted and with each predictor permuted.

    A permuted row follows its unpermuted path until it diverges at a split on that predictor, so it is tracked only
    from there. A node's list starts with `unpermuted_count` bitmasks of unpermuted rows, followed by those of diverged
    rows. The outputs are `correct_masks` (the correctly classified unpermuted rows), `diverged_masks` (the diverged
    rows of each predictor) and `permuted_correct_counts` (the correctly classified diverged rows).
    """
    n_words = uint64(class_masks.shape[1])
    depth = 1
    while depth:
        depth -= 1
        node_index, start, stop, free_start, unpermuted_count = _traversal.pop_node(traversal, depth)
        while node_index >= 0 and start < stop:
            predictor, left_child, right_child, boundary_count = _traversal.read_split(traversal, node_index)
            ranks = traversal.data.ranks[uint64(predictor)]
            predictor_diverged = diverged_masks[uint64(predictor)]
            left_stop, right_stop = free_start, start
            for mask_index in range(uint64(start), uint64(start + unpermuted_count)):
                word_index = traversal.word_indices[mask_index]
                left_mask = _traversal.compute_left_mask(traversal, boundary_count, ranks, word_index)
                donor_left_mask = _traversal.compute_left_mask(traversal, boundary_count, ranks, word_index + n_words)
                diverging_mask = (
                    traversal.row_bitmasks[mask_index] & (left_mask ^ donor_left_mask) & ~predictor_diverged[word_index]
                )
                predictor_diverged[word_index] |= diverging_mask
                stop = _traversal.append_mask(
                    traversal, stop, word_index | uint64(predictor) << _PREDICTOR_SHIFT, diverging_mask
                )
                left_stop, right_stop = _traversal.route_mask(traversal, mask_index, left_mask, left_stop, right_stop)
            unpermuted_left, unpermuted_right = left_stop - free_start, right_stop - start
            for mask_index in range(uint64(start + unpermuted_count), uint64(stop)):
                word_index = np.uint32(traversal.word_indices[mask_index])
                permuted_predictor = traversal.word_indices[mask_index] >> _PREDICTOR_SHIFT
                left_mask = _traversal.compute_left_mask(
                    traversal,
                    boundary_count,
                    ranks,
                    word_index + n_words * uint64(permuted_predictor == uint64(predictor)),
                )
                left_stop, right_stop = _traversal.route_mask(traversal, mask_index, left_mask, left_stop, right_stop)
            depth = _traversal.push_node(traversal, depth, right_child, start, right_stop, free_start, unpermuted_right)
            node_index, start, stop, free_start, unpermuted_count = (
                left_child,
                free_start,
                left_stop,
                right_stop,
                unpermuted_left,
            )
        label = uint64(~node_index)
        for mask_index in range(uint64(start), uint64(start + unpermuted_count)):
            correct_masks[traversal.word_indices[mask_index]] |= (
                traversal.row_bitmasks[mask_index] & class_masks[label, traversal.word_indices[mask_index]]
            )
        for mask_index in range(uint64(start + unpermuted_count), uint64(stop)):
            word_index = np.uint32(traversal.word_indices[mask_index])
            permuted_predictor = traversal.word_indices[mask_index] >> _PREDICTOR_SHIFT
            permuted_correct_counts[permuted_predictor, label] += to_signed(
                count_bits(traversal.row_bitmasks[mask_index] & class_masks[label, word_index])
            )


@compile_inline
def _count_intersection(first: NDArray, second: NDArray, third: NDArray) -> int:
    """Count the rows in the intersection of three bitmask arrays."""
    count = 0
    for word_index in range(len(first)):
        count += to_signed(count_bits(first[word_index] & second[word_index] & third[word_index]))
    return count
