"""Per-tree random streams and stratified bootstrap samples, independent of the thread that grows the tree."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from risksets.estimators.compiled import compile_inline, compile_kernel, to_signed
from risksets.estimators.forest.bits import WORD_BITS, mask_below


class Strata(NamedTuple):
    rows: NDArray[np.uint32]  # (rows,) row indices, grouped by class
    class_counts: NDArray[np.int64]  # (classes,) the row count of each class
    sample_sizes: NDArray[np.int64]  # (classes,) the bootstrap sample size of each class


def build_strata(labels: NDArray[np.uint8], sample_sizes: NDArray[np.int64]) -> Strata:
    return Strata(np.argsort(labels, kind="stable").astype(np.uint32), np.bincount(labels), sample_sizes)


@compile_inline
def draw_integer(rng_state: NDArray[np.uint64], limit: int) -> int:
    """Draw a uniform integer in `[0, limit)` with Steele, Lea and Flood's SplitMix64 generator."""
    rng_state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = rng_state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return to_signed((bits >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@compile_kernel
def draw_counts(rng_state: NDArray[np.uint64], strata: Strata) -> NDArray[np.uint32]:
    """Draw a stratified sample with replacement, and return each row's draw count, padded to whole words.

    Samples are never stored: the same seed regenerates them for the out-of-bag votes and for importance.
    """
    counts = np.zeros(-(-len(strata.rows) // WORD_BITS) * WORD_BITS, np.uint32)
    start = 0
    for label in range(len(strata.sample_sizes)):
        for _ in range(strata.sample_sizes[label]):
            counts[strata.rows[np.uint64(start + draw_integer(rng_state, strata.class_counts[label]))]] += 1
        start += strata.class_counts[label]
    return counts


@compile_kernel
def compute_out_of_bag_masks(seeds: NDArray[np.uint64], strata: Strata) -> NDArray[np.uint64]:
    """Return bitmasks of shape (trees, words), with a bit set for each of a tree's out-of-bag rows."""
    out_of_bag_masks = np.empty((len(seeds), -(-len(strata.rows) // WORD_BITS)), np.uint64)
    for tree, seed in enumerate(seeds):
        counts = draw_counts(np.full(1, seed), strata)
        counts[len(strata.rows) :] = 1  # Padding must not be marked as out of bag.
        for word_index in range(out_of_bag_masks.shape[1]):
            out_of_bag_masks[tree, word_index] = mask_below(counts, word_index, 1)
    return out_of_bag_masks
