"""Margins of error for the paper's Figures 1 to 3, from forests on random halves of the training cases."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from risksets.data.cohort import Cohort
from risksets.estimators.forest.dependence import partial_dependence
from risksets.estimators.forest.estimator import StratifiedForest
from risksets.estimators.forest.importance import oob_importance

HALF_SAMPLE_COUNT = 8


def estimate_margins(forest: StratifiedForest, cohort: Cohort, grids: Sequence[pd.Index], seed: int) -> list[pd.Series]:
    """95% margins for the most serious class: of each predictor's importance, then of a curve on each of `grids`.

    The variance among halves estimates that of the whole sample. A bootstrap would put copies of a case both in and
    out of bag.
    """
    X, y, label = cohort.X("training"), cohort.y("training"), cohort.classes[0]
    rng = np.random.default_rng(seed)
    replicates = []
    for _ in range(HALF_SAMPLE_COUNT):
        rows = y.groupby(y).sample(frac=0.5, random_state=rng).index
        half = clone(forest).set_params(
            n_estimators=forest.n_estimators // 2,
            sample_sizes={name: max(size // 2, 1) for name, size in forest.sample_sizes_.items()},
            random_state=int(rng.integers(2**31)),
        )
        half.fit(X.loc[rows], y[rows])
        curves = [partial_dependence(half, X.loc[rows], grid.name, grid=grid.to_numpy()) for grid in grids]
        replicates.append([table[label] for table in [oob_importance(half, X.loc[rows], y[rows]), *curves]])
    quantile = stats.t.ppf(0.975, HALF_SAMPLE_COUNT - 1)
    return [quantile * pd.concat(values, axis=1).std(axis=1) for values in zip(*replicates, strict=True)]
