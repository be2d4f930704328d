import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from risksets.estimators.counterfactuals.flat_forest import flatten_forest


@pytest.mark.parametrize("forest_class", [RandomForestRegressor, ExtraTreesRegressor])
def test_predictions_match_scikit_learn_exactly_at_thresholds(forest_class):
    rng = np.random.default_rng(0)
    forest = forest_class(15, random_state=0).fit(rng.normal(size=(80, 2)), rng.normal(size=80))
    flat_forest = flatten_forest(forest)
    thresholds = flat_forest.threshold[flat_forest.column >= 0]
    points = rng.choice(np.r_[thresholds, thresholds + 1e-9, thresholds - 1e-9], size=(3000, 2))
    assert np.array_equal(flat_forest.predict(points), forest.predict(points))
