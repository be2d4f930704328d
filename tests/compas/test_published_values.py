"""The post's procedure on the public data, against its published values."""

import pandas as pd
import pytest

from risksets.compas import rows as compas
from risksets.compas import searches
from risksets.compas.published import list_example_searches
from risksets.compas.surrogates import fit_forest_a, fit_forest_b
from risksets.data.published import POST
from risksets.estimators.counterfactuals.flat_forest import flatten_forest


@pytest.fixture(scope="module")
def forests(public_data):
    rows = compas.load_published_rows()
    return fit_forest_a(rows), fit_forest_b(rows)


def test_importances_and_mean_predictions_match_published(forests):
    forest_a, forest_b = forests
    top_importances = pd.Series(forest_a.forest.feature_importances_, forest_a.columns).nlargest(10)
    assert top_importances.to_dict() == pytest.approx(POST["importance"], abs=5e-7)
    mean_predictions = forest_b.score(forest_a.test).groupby(forest_a.test["race"]).mean()
    assert mean_predictions.to_dict() == pytest.approx(POST["mean_prediction"], abs=5e-7)


@pytest.mark.parametrize("name", POST["searches"])
def test_counterfactual_tables_match_published(forests, name):
    forest_a, forest_b = forests
    subject, locked = list_example_searches(forest_a.test)[name]
    start = forest_b.encode(subject).iloc[0]
    target = searches.compute_lower_target(forest_b.score(subject).item())
    unlocked_mask = searches.find_unlocked_columns(forest_b.columns, locked)
    end, _ = searches.run_unit_step_search(
        flatten_forest(forest_b.forest).predict, start.to_numpy(), target, unlocked_mask
    )
    expected = {column: end_value for column, (_, end_value) in POST["searches"][name].items()}
    assert pd.Series(end, forest_b.columns)[end != start].to_dict() == pytest.approx(expected, abs=5e-4)
