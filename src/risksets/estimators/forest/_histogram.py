"""Count a node's draws by the value of one predictor, in ascending order, without sorting."""

from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from risksets.estimators.compiled import compile_inline, to_signed
from risksets.estimators.forest.bits import WORD_BITS, count_bits, find_lowest_bit
from risksets.estimators.forest.intrinsics import prevent_inlining
from risksets.estimators.forest.ranks import RankedColumns

ONE = uint64(1)
BIT_INDEX_MASK = uint64(WORD_BITS - 1)
#: Up to this many values, a large node scans every bin of a predictor, which is faster than ranking its keys.
MAX_SCANNED_VALUES = 1024


class BootstrapSample(NamedTuple):
    """The distinct cases in one tree's bootstrap sample. A node is a range `[start, stop)` of `entries`."""

    entries: NDArray[np.uint64]  # see `pack_case`
    rows: NDArray[np.uint32]  # (cases,) each case's training row
    #: (predictors, cases) a case's rank, at first among all training values. Counting a numeric predictor ranks it
    #: again within the node, so a small node's time does not grow with the column.
    keys: NDArray[np.unsignedinteger]
    #: (predictors,) a node that stops at or before this index has only keys below `WORD_BITS`.
    narrow_stops: NDArray[np.int64]
    classes: tuple[int, ...]  # a tuple's length is part of its type, so loops over classes are unrolled


class SplitHistogram(NamedTuple):
    """A histogram with one bin for each distinct predictor value in a node. A numeric bin's index is its cases' key."""

    bin_order: NDArray[np.uint32]  # the occupied bins, in the order in which thresholds are evaluated
    #: For each bin, the draw count of each class and then the index of one case. Zeroed between uses.
    bins: NDArray[np.uint32]
    node_keys: NDArray[np.uint32]  # the keys of the node's entries
    key_bitmap: NDArray[np.uint64]  # a bit for each key in the node; zeroed between uses
    prefix_counts: NDArray[np.uint32]  # for each word of `key_bitmap`, the set bits in earlier words


def allocate_histogram(sample: BootstrapSample, max_n_values: int) -> SplitHistogram:
    max_bins = max(len(sample.entries), MAX_SCANNED_VALUES)
    n_words = max_n_values // WORD_BITS + 1
    return SplitHistogram(
        bin_order=np.empty(max_bins, np.uint32),
        bins=np.zeros(max_bins * (len(sample.classes) + 1), np.uint32),
        node_keys=np.empty(len(sample.entries), np.uint32),
        key_bitmap=np.zeros(n_words, uint64),
        prefix_counts=np.empty(n_words, np.uint32),
    )


@compile_inline
def pack_case(case_index: uint64, draw_count: int, label: int) -> uint64:
    return case_index << uint64(36) | uint64(draw_count) << uint64(8) | uint64(label)


@compile_inline
def unpack_case(entry: uint64) -> tuple[uint64, int, uint64]:
    """Return a case's index in the sample, its draw count and its label."""
    return entry >> uint64(36), to_signed(entry >> uint64(8) & uint64(2**28 - 1)), entry & uint64(255)


@compile_inline
def get_bin_count(histogram: SplitHistogram, sample: BootstrapSample, bin_index: int, label: int) -> int:
    return to_signed(histogram.bins[_get_offset(sample.classes, bin_index, label)])


@compile_inline
def get_bin_case(histogram: SplitHistogram, sample: BootstrapSample, index: int) -> uint64:
    """Return the index of a case in the bin at `bin_order[index]`."""
    return uint64(histogram.bins[_get_offset(sample.classes, histogram.bin_order[uint64(index)], len(sample.classes))])


@compile_inline
def count_values(columns: RankedColumns, predictor: int | uint64) -> int:
    return columns.value_offsets[uint64(predictor) + ONE] - columns.value_offsets[uint64(predictor)]


@compile_inline
def fill_histogram(
    histogram: SplitHistogram,
    sample: BootstrapSample,
    predictor: int,
    n_values: int,
    is_categorical: bool,
    start: int,
    stop: int,
) -> int:
    """Fill `histogram` for the node `[start, stop)`, and return its number of distinct values."""
    keys = sample.keys[uint64(predictor)]
    entries = sample.entries[uint64(start) : uint64(stop)]
    if stop <= sample.narrow_stops[predictor]:
        return _list_set_bits(histogram, _count_by_key(entries, keys, histogram.bins, sample.classes))
    if n_values <= min(2 * len(entries), MAX_SCANNED_VALUES):
        _count_by_key(entries, keys, histogram.bins, sample.classes)
        return _list_occupied_bins(histogram, sample, n_values)
    bin_count = _rank_keys(entries, keys, histogram.node_keys, histogram.key_bitmap, histogram.prefix_counts)
    # A categorical key stays the level, which the partition looks up in the split's level set.
    _count_by_rank(entries, keys, histogram.node_keys, histogram.bins, sample.classes, not is_categorical)
    for index in range(bin_count):
        histogram.bin_order[index] = index
    sample.narrow_stops[predictor] = stop if (bin_count <= WORD_BITS) & (not is_categorical) else 0
    return to_signed(bin_count)


@compile_inline
def _list_set_bits(histogram: SplitHistogram, key_bitmask: uint64) -> int:
    bin_count = uint64(0)
    while key_bitmask:
        histogram.bin_order[bin_count] = find_lowest_bit(key_bitmask)
        bin_count = bin_count + ONE
        key_bitmask = key_bitmask & (key_bitmask - ONE)
    return to_signed(bin_count)


@compile_inline
def _list_occupied_bins(histogram: SplitHistogram, sample: BootstrapSample, n_values: int) -> int:
    bin_count = uint64(0)
    for key in range(uint64(n_values)):
        draw_count = 0
        for label in range(len(sample.classes)):
            draw_count += get_bin_count(histogram, sample, key, label)
        histogram.bin_order[bin_count] = key
        bin_count += uint64(draw_count > 0)
    return to_signed(bin_count)


@compile_inline
def clear_histogram(histogram: SplitHistogram, sample: BootstrapSample, bin_count: int) -> None:
    for index in range(uint64(bin_count)):
        bin_index = histogram.bin_order[index]
        for field in range(len(sample.classes) + 1):
            histogram.bins[_get_offset(sample.classes, bin_index, field)] = 0


@compile_inline
def _get_offset(classes: tuple, bin_index: int | uint64, field: int | uint64) -> uint64:
    return uint64(bin_index) * uint64(len(classes) + 1) + uint64(field)


@compile_inline
def _count_case(bins: NDArray, classes: tuple, entry: uint64, bin_index: uint64) -> None:
    case_index, draw_count, label = unpack_case(entry)
    bins[_get_offset(classes, bin_index, label)] += draw_count
    bins[_get_offset(classes, bin_index, len(classes))] = case_index


@compile_inline
def _count_by_key(entries: NDArray, keys: NDArray, bins: NDArray, classes: tuple) -> uint64:
    """Count each entry in the bin of its key. Return a bitmask of the keys that occur, modulo `WORD_BITS`."""
    prevent_inlining()
    key_bitmask = uint64(0)
    for index in range(len(entries)):
        entry = entries[index]
        key = uint64(keys[unpack_case(entry)[0]])
        _count_case(bins, classes, entry, key)
        key_bitmask |= ONE << (key & BIT_INDEX_MASK)
    return key_bitmask


@compile_inline
def _rank_keys(entries: NDArray, keys: NDArray, node_keys: NDArray, bitmap: NDArray, prefix_counts: NDArray) -> uint64:
    """Write the rank of each entry's key to `node_keys`, and return the number of distinct keys.

    A bit is set for each key, whose rank is then the number of set bits below it.
    """
    prevent_inlining()
    max_key = uint64(0)
    bin_count = uint64(0)
    for index in range(len(entries)):
        key = uint64(keys[unpack_case(entries[index])[0]])
        node_keys[index] = key
        max_key = max(max_key, key)
    for index in range(len(entries)):
        key = uint64(node_keys[index])
        bitmap[key // uint64(WORD_BITS)] |= ONE << (key & BIT_INDEX_MASK)
    n_words = max_key // uint64(WORD_BITS) + ONE
    for bitmap_index in range(n_words):
        prefix_counts[bitmap_index] = bin_count
        bin_count += count_bits(bitmap[bitmap_index])
    for index in range(len(entries)):
        key = uint64(node_keys[index])
        word_index = key // uint64(WORD_BITS)
        earlier_bits = (ONE << (key & BIT_INDEX_MASK)) - ONE
        node_keys[index] = prefix_counts[word_index] + count_bits(bitmap[word_index] & earlier_bits)
    for bitmap_index in range(n_words):
        bitmap[bitmap_index] = 0
    return bin_count


@compile_inline
def _count_by_rank(
    entries: NDArray, keys: NDArray, node_keys: NDArray, bins: NDArray, classes: tuple, updates_keys: bool
) -> None:
    prevent_inlining()
    for index in range(len(entries)):
        entry, bin_index = entries[index], uint64(node_keys[index])
        _count_case(bins, classes, entry, bin_index)
        if updates_keys:
            keys[unpack_case(entry)[0]] = bin_index
