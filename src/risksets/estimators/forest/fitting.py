"""Fit a forest on arrays, and tune the bootstrap sample size of each class."""

import logging
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from risksets.estimators.forest._builder import grow_trees, prepare_training
from risksets.estimators.forest._sampling import build_strata
from risksets.estimators.forest._traversal import sort_rows_by_leaf
from risksets.estimators.forest.threads import map_in_threads
from risksets.estimators.forest.trees import Trees, concatenate_forests
from risksets.estimators.forest.voting import count_out_of_bag_votes

log = logging.getLogger(__name__)

#: The approximate draw count per task: small enough to balance the threads and to limit their memory.
DRAWS_PER_TASK = 500_000
PILOT_TREES = 100
#: With this many cases in the rarest class, its error rate is known to about 0.01, which suffices for tuning.
PILOT_MIN_CLASS_SIZE = 3000


class TreeParams(NamedTuple):
    categorical: NDArray[np.bool_]  # (predictors,) true for those split by level subsets
    entropy: int  # determines every tree's seed
    n_jobs: int | None
    mtry: int  # predictors tried at each split
    nodesize: int  # a child with no more distinct cases than this is not split


class FittedForest(NamedTuple):
    trees: Trees
    seeds: NDArray[np.uint64]  # (trees,) each regenerates that tree's bootstrap sample
    sizes: NDArray[np.int64]  # (classes,) the bootstrap sample sizes
    votes: NDArray[np.int32] | None  # (rows, classes) out of bag


def fit_trees(
    cases: NDArray, labels: NDArray, n_trees: int, tree_params: TreeParams, sizes: NDArray | None, count_votes: bool
) -> FittedForest:
    """Fit a forest on `cases`, of shape (rows, predictors). If `sizes` is None, tune them to equalise the class errors.

    Tuning starts with small pilot forests. On large data the pilots use a subsample and do most of the tuning.
    """
    builder = _ForestBuilder(cases, labels, tree_params)
    if sizes is not None:
        return builder.grow_forest(sizes, n_trees, count_votes)
    pilot_trees = min(PILOT_TREES, n_trees)
    weights = np.ones(len(builder.class_counts))
    if (stride := builder.class_counts.min() // PILOT_MIN_CLASS_SIZE) > 1:
        rows = np.sort(np.argsort(labels, kind="stable")[::stride])
        pilot_builder, tolerances = _ForestBuilder(cases[rows], labels[rows], tree_params), (0.005, 0.03)
    else:
        pilot_builder, tolerances = builder, (0.02, 0.02)
    sizes, gain = pilot_builder.tune_sample_sizes(weights, 1.0, pilot_trees, max_steps=15, tolerance=tolerances[0])
    sizes, _ = builder.tune_sample_sizes(sizes.astype(float), gain, n_trees, max_steps=10, tolerance=tolerances[1])
    return builder.grow_forest(sizes, n_trees)


class _ForestBuilder:
    """Grows forests on one training set, which is preprocessed once. Caches the latest forest."""

    def __init__(self, cases: NDArray, labels: NDArray, tree_params: TreeParams) -> None:
        self.cases = cases
        self.labels = labels
        self.tree_params = tree_params
        self.class_counts = np.bincount(labels)
        self.data = prepare_training(cases, tree_params.categorical, labels, tree_params.mtry, tree_params.nodesize)
        self.row_order: NDArray | None = None
        self.cached_forest: FittedForest | None = None

    def grow_forest(self, sizes: NDArray, n_trees: int, count_votes: bool = True) -> FittedForest:
        if (
            self.cached_forest
            and len(self.cached_forest.seeds) == n_trees
            and np.array_equal(self.cached_forest.sizes, sizes)
        ):
            return self.cached_forest
        self.cached_forest = None  # Two large forests at once would double the memory.
        seeds: NDArray = np.random.SeedSequence(self.tree_params.entropy).generate_state(n_trees, np.uint64)
        strata = build_strata(self.labels, sizes)
        n_jobs = self.tree_params.n_jobs
        trees_per_task = max(DRAWS_PER_TASK // sizes.sum(), 4)
        partial_forests = map_in_threads(
            lambda tree_slice: grow_trees(self.data, strata, seeds[tree_slice]), n_trees, trees_per_task, n_jobs
        )
        trees = concatenate_forests(partial_forests)
        if not count_votes:
            return FittedForest(trees, seeds, sizes, None)
        if self.row_order is None:
            self.row_order = sort_rows_by_leaf(trees, self.cases)
        votes = count_out_of_bag_votes(trees, seeds, strata, self.data.columns, self.row_order, n_jobs)
        self.cached_forest = FittedForest(trees, seeds, sizes, votes)
        return self.cached_forest

    def compute_class_errors(self, sizes: NDArray, n_trees: int) -> NDArray:
        """Return each class's out-of-bag error rate."""
        votes = self.grow_forest(sizes, n_trees).votes
        assert votes is not None
        has_votes = votes.any(axis=1)
        is_misclassified = has_votes & (votes.argmax(axis=1) != self.labels)
        errors = np.bincount(self.labels, is_misclassified) / np.bincount(self.labels, has_votes).clip(min=1)
        log.info("Grew %d trees with sample sizes %s: class errors %s", n_trees, sizes, errors.round(3))
        return errors

    def tune_sample_sizes(
        self, weights: NDArray, gain: float, n_trees: int, max_steps: int, tolerance: float
    ) -> tuple[NDArray, float]:
        """Oversample high-error classes until the error range is within `tolerance`. Return the best sizes and `gain`.

        `gain` is adaptive, because a 10% larger sample changes a class's error by 0.02 on some data and by 0.15 on
        others. Only arithmetic that rounds identically on every CPU is used, so the sizes are platform-independent.
        """
        trials: list[tuple[float, NDArray]] = []
        previous_excess = np.zeros_like(weights)
        counts = self.class_counts
        for _ in range(max_steps):
            sizes = np.rint(weights * (counts / weights).min()).clip(1, counts).astype(np.int64)
            errors = self.compute_class_errors(sizes, n_trees)
            trials.append((np.ptp(errors), sizes))
            if np.ptp(errors) <= tolerance:
                break
            excess = errors - errors.mean()
            alignment = (excess * previous_excess).sum()
            gain *= 0.5 if alignment < 0 else 1.5 if alignment > 0 else 1
            weights = weights * (1 + gain * excess).clip(2 / 3, 3 / 2)
            previous_excess = excess
        return min(trials, key=lambda trial: trial[0])[1], gain
