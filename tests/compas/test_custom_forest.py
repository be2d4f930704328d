import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from risksets.compas.custom_forest import find_best_split, fit_custom_forest


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 1), st.integers(1, 10)), min_size=1, max_size=20))
def test_best_split_minimises_unweighted_error(rows):
    *ranks, scores = np.transpose(rows)
    errors = {
        (column, rank): scores[values <= rank].var() + scores[values > rank].var()
        for column, values in enumerate(ranks)
        for rank in np.unique(values)[:-1]
    }
    split = find_best_split(np.array(ranks), scores.astype(float))
    assert (split is None) == (not errors)
    if errors:
        assert errors[split] == pytest.approx(min(errors.values()))


def test_trees_use_at_most_six_columns_and_observed_thresholds():
    encoded = np.random.default_rng(0).integers(10, size=(200, 14)) / 9
    forest = fit_custom_forest(encoded, encoded.sum(axis=1), seed=0, tree_count=5)
    for columns in np.split(forest.column, forest.roots[1:]):
        assert 0 < len(set(columns) - {-1}) <= 6
    assert np.isin(forest.threshold[forest.column >= 0], encoded.astype(np.float32)).all()


def test_forest_fits_step_function_exactly():
    encoded = np.tile(np.arange(10)[:, None] / 9, (30, 6))
    scores = np.where(encoded[:, 0] > 0.4, 9.0, 2.0)
    assert np.array_equal(fit_custom_forest(encoded, scores, seed=0, tree_count=4).predict(encoded), scores)
