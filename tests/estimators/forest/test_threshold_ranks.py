import numpy as np
import pytest

from risksets.estimators.forest.ranks import rank_columns
from risksets.estimators.forest.threshold_ranks import SEARCH_BATCH_SIZE, rank_thresholds


@pytest.mark.parametrize("split_count", [0, 1, 20 * SEARCH_BATCH_SIZE + 1])
@pytest.mark.parametrize("row_count", [1, 2, 3, 64, 1001])
def test_threshold_rank_counts_distinct_values_at_or_below(row_count, split_count):
    rng = np.random.default_rng(row_count)
    continuous = rng.normal(size=row_count)
    counts = rng.poisson(2, row_count)
    partly_missing = np.where(rng.random(row_count) < 0.3, np.nan, continuous)
    never_split = rng.normal(size=row_count)
    constant = np.zeros(row_count)
    all_missing = np.full(row_count, np.nan)
    cases = np.column_stack([continuous, never_split, counts, partly_missing, constant, all_missing])
    predictors = rng.choice([0, 2, 3, 4, 5], split_count).astype(np.int16)
    thresholds = rng.choice([-np.inf, np.inf, 0, 1, 2.5, *continuous[:20], *rng.normal(size=20)], split_count)

    values = [np.unique(column) for column in cases.T]
    expected = [
        (values[predictor] <= threshold).sum() for predictor, threshold in zip(predictors, thresholds, strict=True)
    ]
    assert rank_thresholds(predictors, thresholds, rank_columns(cases)).tolist() == expected
