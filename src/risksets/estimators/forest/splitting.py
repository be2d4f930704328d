"""Find a node's best split by the rules of R's randomForest (see docs/methods.md)."""

from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from risksets.estimators.compiled import compile_inline, to_signed
from risksets.estimators.forest._histogram import (
    BootstrapSample,
    SplitHistogram,
    clear_histogram,
    count_values,
    fill_histogram,
    get_bin_case,
    get_bin_count,
)
from risksets.estimators.forest._sampling import draw_integer
from risksets.estimators.forest.intrinsics import allocate_locals, select_value
from risksets.estimators.forest.ranks import RankedColumns


class SplitSearch(NamedTuple):
    """One thread's inputs and buffers for the split search."""

    data: RankedColumns
    categorical: NDArray[np.bool_]  # (predictors,) such columns contain 0, 1, 2... with no level unused
    mtry: int  # predictors tried at each split
    rng_state: NDArray[np.uint64]  # (1,) the generator's state
    predictors: NDArray[np.int64]  # shuffled to draw each node's candidates
    class_counts: NDArray[np.int64]  # (classes,) the node's draw counts
    left_counts: NDArray[np.int32]  # (classes, thresholds) the draw counts left of each threshold
    best_left_counts: NDArray[np.int64]  # (classes,) the draw counts left of the best threshold so far
    scores: NDArray[np.float64]  # each threshold's purity, or each level's proportion of one class
    score_bits: NDArray[np.int64]  # a view of `scores`. Positive floats are ordered like their bits.


class Split(NamedTuple):
    predictor: int  # -1 if the node cannot be split
    lower_case: int  # a case on either side of the threshold
    upper_case: int
    missing_key: int  # -1 if the node has no missing value
    missing_goes_left: bool


@compile_inline
def find_best_split(
    search: SplitSearch,
    histogram: SplitHistogram,
    sample: BootstrapSample,
    start: int,
    stop: int,
    constant_mask: int,
    level_set: NDArray,
) -> tuple[Split, int]:
    """Return the best split among `mtry` sampled predictors. As in R, the node is a leaf if all of them are constant.

    A numeric predictor with missing values is evaluated twice, with those values right of every threshold and then
    left. If the node has none, missing values at prediction go to the larger child. A categorical split is written to
    `level_set`.

    `constant_mask` has a bit for each predictor known to be constant in the node. It is returned with any new ones set.
    """
    data = search.data
    categorical = search.categorical
    best_score = -1
    tie_count = 0
    split = Split(-1, 0, 0, -1, False)
    draw_count = 0
    for label in range(len(sample.classes)):
        draw_count += search.class_counts[label]
    for candidate_index in range(search.mtry):
        swap_index = uint64(candidate_index + draw_integer(search.rng_state, len(search.predictors) - candidate_index))
        predictor = uint64(search.predictors[swap_index])
        search.predictors[swap_index], search.predictors[candidate_index] = (
            search.predictors[candidate_index],
            predictor,
        )
        predictor_bit = 1 << to_signed(predictor) if predictor < 63 else 0
        if constant_mask & predictor_bit:
            continue
        n_values = count_values(data, predictor)
        bin_count = fill_histogram(histogram, sample, predictor, n_values, categorical[predictor], start, stop)
        constant_mask |= predictor_bit if bin_count == 1 else 0
        missing_key = _find_missing_key(data, histogram, sample, predictor, bin_count)
        has_missing = missing_key >= 0
        n_orderings = 1
        if bin_count > 2 and (categorical[predictor] or has_missing):
            n_orderings = 2 if has_missing else len(sample.classes)
        for ordering in range(n_orderings):
            if categorical[predictor]:
                _sort_by_proportion(histogram, sample, bin_count, ordering, search.scores)
            elif ordering == 1:
                _move_last_to_front(histogram, bin_count)
            best_score, tie_count, threshold_index = _find_best_threshold(
                search, histogram, sample, bin_count - 1, draw_count, best_score, tie_count
            )
            if threshold_index >= 0:
                left_is_larger = 2 * _store_left_counts(search, sample, threshold_index) > draw_count
                missing_goes_left = ordering == 1 if has_missing else left_is_larger
                split = Split(
                    to_signed(predictor),
                    to_signed(get_bin_case(histogram, sample, threshold_index)),
                    to_signed(get_bin_case(histogram, sample, threshold_index + 1)),
                    missing_key,
                    missing_goes_left,
                )
                if categorical[predictor]:
                    _write_level_set(
                        histogram, sample, sample.keys[predictor], bin_count, threshold_index, left_is_larger, level_set
                    )
        clear_histogram(histogram, sample, bin_count)
    return split, constant_mask


@compile_inline
def is_new_best(rng_state: NDArray, score: int, best_score: int, tie_count: int) -> tuple[bool, int]:
    """Apply R's tie-break: a new best also ties with itself, so the first of two equals wins with probability 2/3."""
    if score == best_score:
        return draw_integer(rng_state, tie_count + 1) == 0, tie_count + 1
    return score > best_score, select_value(score > best_score, 2, tie_count)


@compile_inline
def _find_best_threshold(
    search: SplitSearch,
    histogram: SplitHistogram,
    sample: BootstrapSample,
    n_thresholds: int,
    draw_count: int,
    best_score: int,
    tie_count: int,
) -> tuple[int, int, int]:
    """Compare the threshold after each bin with `best_score`. The returned threshold index is -1 if none is selected.

    Minimising Gini impurity maximises the sum, over both children, of the squared class counts divided by the child's
    size. That score has a separate loop, so that the compiler can vectorise it.
    """
    cumulative_counts = allocate_locals(sample.classes)
    for threshold_index in range(uint64(n_thresholds)):
        bin_index = histogram.bin_order[threshold_index]
        for label in range(len(sample.classes)):
            cumulative_counts[label] += get_bin_count(histogram, sample, bin_index, label)
            search.left_counts[label, threshold_index] = cumulative_counts[label]
    for threshold_index in range(uint64(n_thresholds)):
        left_size = left_squares = right_squares = 0.0
        for label in range(len(sample.classes)):
            left_count = float(search.left_counts[label, threshold_index])
            right_count = search.class_counts[label] - left_count
            left_size += left_count
            left_squares += left_count * left_count
            right_squares += right_count * right_count
        search.scores[threshold_index] = left_squares / left_size + right_squares / (draw_count - left_size)
    best_index = -1
    max_score = 0
    for threshold_index in range(uint64(n_thresholds)):
        max_score = max(max_score, search.score_bits[threshold_index])
    for threshold_index in range(uint64(n_thresholds if max_score >= best_score else 0)):
        score = search.score_bits[threshold_index]
        is_better, tie_count = is_new_best(search.rng_state, score, best_score, tie_count)
        best_score = select_value(is_better, score, best_score)
        best_index = select_value(is_better, to_signed(threshold_index), best_index)
    return best_score, tie_count, best_index


@compile_inline
def _store_left_counts(search: SplitSearch, sample: BootstrapSample, threshold_index: int) -> int:
    """Store the class counts left of `threshold_index` in `search.best_left_counts`, and return their sum."""
    left_size = 0
    for label in range(len(sample.classes)):
        search.best_left_counts[label] = search.left_counts[label, uint64(threshold_index)]
        left_size += search.best_left_counts[label]
    return left_size


@compile_inline
def _find_missing_key(
    data: RankedColumns, histogram: SplitHistogram, sample: BootstrapSample, predictor: int, bin_count: int
) -> int:
    """Return the key of the node's missing values, which rank last, or -1 if it has none."""
    if data.missing_rank[predictor] < 0:
        return -1
    last_row = sample.rows[get_bin_case(histogram, sample, bin_count - 1)]
    is_missing = data.ranks[predictor, last_row] == data.missing_rank[predictor]
    return to_signed(histogram.bin_order[uint64(bin_count - 1)]) if is_missing else -1


@compile_inline
def _move_last_to_front(histogram: SplitHistogram, bin_count: int) -> None:
    displaced_bin = histogram.bin_order[bin_count - 1]
    for index in range(uint64(bin_count)):
        histogram.bin_order[index], displaced_bin = displaced_bin, histogram.bin_order[index]


@compile_inline
def _sort_by_proportion(
    histogram: SplitHistogram, sample: BootstrapSample, bin_count: int, label: int, proportions: NDArray
) -> None:
    """Sort the levels by their proportion of class `label`. With two classes the best subset is then a prefix."""
    for unsorted_index in range(bin_count):
        bin_index = histogram.bin_order[unsorted_index]
        draw_count = 0
        for other_label in range(len(sample.classes)):
            draw_count += get_bin_count(histogram, sample, bin_index, other_label)
        proportion = get_bin_count(histogram, sample, bin_index, label) / draw_count
        insert_index = unsorted_index
        while insert_index > 0 and proportions[insert_index - 1] > proportion:
            histogram.bin_order[insert_index] = histogram.bin_order[insert_index - 1]
            proportions[insert_index] = proportions[insert_index - 1]
            insert_index -= 1
        histogram.bin_order[insert_index] = bin_index
        proportions[insert_index] = proportion


@compile_inline
def _write_level_set(
    histogram: SplitHistogram,
    sample: BootstrapSample,
    levels: NDArray,
    bin_count: int,
    threshold_index: int,
    left_is_larger: bool,
    level_set: NDArray,
) -> None:
    """Set the bits of the levels that go left. Levels absent from the node go to the larger child."""
    for byte_index in range(len(level_set)):
        level_set[byte_index] = 255 * left_is_larger
    for index in range(bin_count):
        if (index <= threshold_index) != left_is_larger:
            level = levels[get_bin_case(histogram, sample, index)]
            level_set[level >> 3] ^= 1 << (level & 7)
