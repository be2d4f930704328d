"""Grow classification trees. Indices in hot loops are unsigned, which skips numba's negative-index check."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy import uint64
from numpy.typing import NDArray

from risksets.estimators.compiled import compile_inline, compile_kernel, to_signed
from risksets.estimators.forest._histogram import (
    ONE,
    BootstrapSample,
    SplitHistogram,
    allocate_histogram,
    count_values,
    pack_case,
    unpack_case,
)
from risksets.estimators.forest._sampling import Strata, draw_counts
from risksets.estimators.forest.bits import WORD_BITS, find_lowest_bit, mask_below
from risksets.estimators.forest.ranks import RankedColumns, rank_columns
from risksets.estimators.forest.splitting import Split, SplitSearch, find_best_split, is_new_best
from risksets.estimators.forest.trees import Trees

#: R resamples without limit when the root cannot be split. Here the tree is a single leaf after this many attempts.
MAX_SAMPLE_ATTEMPTS = 100


class TrainingData(NamedTuple):
    columns: RankedColumns
    ranks_by_row: NDArray[np.unsignedinteger]  # (rows, predictors) the same ranks in row-major order
    categorical: NDArray[np.bool_]  # (predictors,)
    labels: NDArray[np.uint8]  # (rows,)
    #: (rows,) the row that represents each row in a sample. Rows with equal predictors and label share one.
    representative_rows: NDArray[np.uint32]
    mtry: int  # predictors tried at each split
    nodesize: int  # a child with no more distinct cases than this is not split


class Workspace(NamedTuple):
    sample: BootstrapSample
    histogram: SplitHistogram
    search: SplitSearch
    node_stack: NDArray[np.int64]  # pending right children: start, stop, parent, constant predictor mask
    stack_totals: NDArray[np.int64]  # their draw counts by class
    adjacent_rows: NDArray[np.uint32]  # (splits, 2) a training row on either side of each threshold
    output_counts: NDArray[np.int64]  # splits and level sets written so far


def prepare_training(
    cases: NDArray[np.float64], categorical: NDArray, labels: NDArray, mtry: int, nodesize: int
) -> TrainingData:
    columns = rank_columns(cases)
    # Merging duplicates changes a node's distinct case count, which matters unless `nodesize` is 1.
    representative_rows = _find_first_duplicates(columns, labels) if nodesize == 1 else np.arange(len(labels))
    return TrainingData(
        columns, columns.ranks.T.copy(), categorical, labels, representative_rows.astype(np.uint32), mtry, nodesize
    )


def _find_first_duplicates(columns: RankedColumns, labels: NDArray) -> NDArray[np.intp]:
    """Return, for each row, the index of the first row with the same predictors and label."""
    row_codes = labels.astype(np.int64)
    for ranks in columns.ranks:
        row_codes, unique_codes = pd.factorize(row_codes << 32 | ranks)
        if len(unique_codes) == len(row_codes):
            break
    return np.unique(row_codes, return_index=True)[1][row_codes]


def grow_trees(data: TrainingData, strata: Strata, seeds: NDArray[uint64]) -> Trees:
    """Grow one tree per seed.

    The seed of a resampled tree is overwritten in place, so that `seeds` always reproduces the samples that were used.
    """
    n_values = np.diff(data.columns.value_offsets)
    n_classes = len(strata.sample_sizes)
    draw_count = strata.sample_sizes.sum()
    capacity = len(seeds) * draw_count
    trees = Trees(
        roots=np.empty(len(seeds), np.int32),
        predictor=np.empty(capacity, np.int16),
        cut=np.empty(capacity),
        children=np.empty((capacity, 2), np.int32),
        level_sets=np.empty((capacity, -(-n_values[data.categorical].max(initial=0) // 8)), np.uint8),
        blank_left=np.empty(capacity, np.bool_),
        categorical=data.categorical,
    )
    sample = BootstrapSample(
        entries=np.empty(draw_count, uint64),
        rows=np.empty(draw_count, np.uint32),
        keys=np.empty((len(n_values), draw_count), data.ranks_by_row.dtype),
        narrow_stops=np.empty(len(n_values), np.int64),
        classes=tuple(range(n_classes)),
    )
    scores = np.empty(draw_count)
    search = SplitSearch(
        data.columns,
        data.categorical,
        data.mtry,
        rng_state=np.empty(1, uint64),
        predictors=np.empty(len(n_values), np.int64),
        class_counts=np.empty(n_classes, np.int64),
        best_left_counts=np.empty(n_classes, np.int64),
        left_counts=np.empty((n_classes, draw_count), np.int32),
        scores=scores,
        score_bits=scores.view(np.int64),
    )
    workspace = Workspace(
        sample,
        allocate_histogram(sample, n_values.max()),
        search,
        node_stack=np.empty((draw_count, 4), np.int64),
        stack_totals=np.empty((draw_count, n_classes), np.int64),
        adjacent_rows=np.empty((capacity, 2), np.uint32),
        output_counts=np.zeros(2, np.int64),
    )
    _grow_trees_kernel(data, workspace, strata._replace(rows=data.representative_rows[strata.rows]), seeds, trees)
    n_splits, n_level_sets = workspace.output_counts
    trimmed_arrays = (
        trees.predictor[:n_splits],
        trees.cut[:n_splits],
        trees.children[:n_splits],
        trees.level_sets[:n_level_sets],
        trees.blank_left[:n_splits],
    )
    return Trees._make([trees.roots, *(array.copy() for array in trimmed_arrays), data.categorical])


@compile_kernel
def _grow_trees_kernel(data: TrainingData, workspace: Workspace, strata: Strata, seeds: NDArray, trees: Trees) -> None:
    search = workspace.search
    for tree in range(len(seeds)):
        search.rng_state[0] = seeds[tree]
        for predictor in range(len(search.predictors)):
            search.predictors[predictor] = predictor
        for _attempt in range(MAX_SAMPLE_ATTEMPTS):
            seeds[tree] = search.rng_state[0]
            case_count = _fill_sample(workspace.sample, data, draw_counts(search.rng_state, strata))
            for label in range(len(strata.sample_sizes)):
                search.class_counts[label] = strata.sample_sizes[label]
            trees.roots[tree] = _grow_tree(data, workspace, case_count, trees)
            if trees.roots[tree] >= 0:
                break
    # A separate pass, so that the memory loads of the threshold values overlap.
    for split in range(workspace.output_counts[0]):
        if not data.categorical[trees.predictor[split]]:
            predictor = trees.predictor[split]
            low_row, high_row = workspace.adjacent_rows[split]
            trees.cut[split] = _compute_split_threshold(
                _get_value(data.columns, predictor, low_row), _get_value(data.columns, predictor, high_row)
            )


@compile_inline
def _get_value(columns: RankedColumns, predictor: int, row: int) -> float:
    return columns.values[columns.value_offsets[predictor] + columns.ranks[predictor, row]]


@compile_inline
def _fill_sample(sample: BootstrapSample, data: TrainingData, row_draw_counts: NDArray) -> int:
    """Copy the rows with a nonzero draw count into `sample`, and return their number."""
    for predictor in range(len(sample.keys)):
        is_narrow = count_values(data.columns, predictor) <= WORD_BITS
        sample.narrow_stops[predictor] = len(sample.entries) if is_narrow else 0
    case_index = uint64(0)
    for word_index in range(uint64(len(row_draw_counts) // WORD_BITS)):
        in_bag_mask = ~mask_below(row_draw_counts, word_index, 1)
        while in_bag_mask:
            row = word_index * uint64(WORD_BITS) + find_lowest_bit(in_bag_mask)
            sample.entries[case_index] = pack_case(case_index, row_draw_counts[row], data.labels[row])
            sample.rows[case_index] = row
            for predictor in range(len(sample.keys)):
                sample.keys[predictor, case_index] = data.ranks_by_row[row, predictor]
            case_index = case_index + ONE
            in_bag_mask = in_bag_mask & (in_bag_mask - ONE)
    return to_signed(case_index)


@compile_inline
def _grow_tree(data: TrainingData, workspace: Workspace, case_count: int, trees: Trees) -> int:
    """Grow one tree depth first, and return the node index of its root.

    The current node is the range `[start, stop)` of `sample.entries`. A split partitions that range, left cases first,
    so both children are ranges too. The right child is pushed on a stack while the left one is grown. A node that is
    pure or cannot be split becomes a leaf, and the next node is popped from the stack.
    """
    search = workspace.search
    sample = workspace.sample
    start, stop = 0, case_count
    parent, side = -1, 0
    constant_mask = 0
    depth = uint64(0)
    root = 0
    while True:
        n_classes_present = 0
        split = Split(-1, 0, 0, -1, False)
        for label in range(len(sample.classes)):
            n_classes_present += search.class_counts[label] > 0
        level_set = trees.level_sets[workspace.output_counts[1]]
        if n_classes_present > 1 and (parent < 0 or stop - start > data.nodesize):
            split, constant_mask = find_best_split(
                search, workspace.histogram, sample, start, stop, constant_mask, level_set
            )
        node_index = workspace.output_counts[0] if split.predictor >= 0 else ~_find_majority_class(search, sample)
        if parent < 0:
            root = node_index
        else:
            trees.children[parent, side] = node_index
        if node_index >= 0:
            middle = _partition_cases(sample, data, split, level_set, start, stop)
            _record_split(split, data, workspace, trees)
            stack_entry = workspace.node_stack[depth]
            stack_entry[0], stack_entry[1], stack_entry[2], stack_entry[3] = middle, stop, node_index, constant_mask
            for label in range(len(sample.classes)):
                workspace.stack_totals[depth, label] = search.class_counts[label] - search.best_left_counts[label]
                search.class_counts[label] = search.best_left_counts[label]
            stop = middle
            parent, side = node_index, 0
            depth = depth + ONE
        elif depth:
            depth -= ONE
            stack_entry = workspace.node_stack[depth]
            start, stop, parent, constant_mask = stack_entry[0], stack_entry[1], stack_entry[2], stack_entry[3]
            side = 1
            for label in range(len(sample.classes)):
                search.class_counts[label] = workspace.stack_totals[depth, label]
        else:
            return root


@compile_inline
def _partition_cases(
    sample: BootstrapSample, data: TrainingData, split: Split, level_set: NDArray, start: int, stop: int
) -> int:
    """Move the node's left cases to the front of its range, and return the index of the first right case."""
    keys = sample.keys[uint64(split.predictor)]
    entries = sample.entries
    left_stop = uint64(start)
    is_categorical = data.categorical[split.predictor]
    lower_key = to_signed(keys[uint64(split.lower_case)])
    first_right_key = 0 if lower_key == split.missing_key else lower_key + 1
    missing_goes_left = split.missing_goes_left & (split.missing_key >= 0)
    for index in range(uint64(start), uint64(stop)):
        entry = entries[index]
        entries[index], entries[left_stop] = entries[left_stop], entry
        key = keys[unpack_case(entry)[0]]
        if is_categorical:
            left_stop += uint64(level_set[key >> 3] >> (key & 7) & 1)
        elif missing_goes_left:
            left_stop += uint64((key < first_right_key) | (key == split.missing_key))
        else:
            left_stop += uint64(key < first_right_key)
    return to_signed(left_stop)


@compile_inline
def _record_split(split: Split, data: TrainingData, workspace: Workspace, trees: Trees) -> None:
    node_index = uint64(workspace.output_counts[0])
    predictor = uint64(split.predictor)
    trees.predictor[node_index] = predictor
    trees.blank_left[node_index] = split.missing_goes_left & (data.columns.missing_rank[predictor] >= 0)
    trees.cut[node_index] = workspace.output_counts[1]
    workspace.adjacent_rows[node_index, 0] = workspace.sample.rows[uint64(split.lower_case)]
    workspace.adjacent_rows[node_index, 1] = workspace.sample.rows[uint64(split.upper_case)]
    workspace.output_counts[0] += 1
    workspace.output_counts[1] += data.categorical[predictor]


@compile_inline
def _compute_split_threshold(low: float, high: float) -> float:
    if np.isnan(low):  # Only missing values go left.
        return -np.inf
    if np.isnan(high):
        return np.inf
    midpoint = low / 2 + high / 2
    return midpoint if low <= midpoint < high else low


@compile_inline
def _find_majority_class(search: SplitSearch, sample: BootstrapSample) -> int:
    max_count = 0
    majority_class = -1
    tie_count = 0
    for label in range(len(sample.classes)):
        max_count = max(max_count, search.class_counts[label])
    for label in range(len(sample.classes)):
        if search.class_counts[label] == max_count:
            is_better, tie_count = is_new_best(search.rng_state, 1, int(majority_class >= 0), tie_count)
            majority_class = label if is_better else majority_class
    return majority_class
