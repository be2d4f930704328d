import numpy as np
import pandas as pd
import pytest
import shap
from sklearn.inspection import permutation_importance

from risksets.compas import attributions, shap_values
from risksets.compas.rows import INPUTS, SCORE
from risksets.compas.surrogates import fit_surrogate


@pytest.fixture(scope="module")
def surrogate(synthetic_rows):
    return fit_surrogate(synthetic_rows[:1000], synthetic_rows[1000:], tree_count=8)


@pytest.mark.parametrize("max_nodes", [1, 9, 60, 10_000])
def test_shap_values_match_tree_explainer_for_any_branch_size(surrogate, monkeypatch, max_nodes):
    monkeypatch.setattr(shap_values, "MAX_BRANCH_NODES", max_nodes)
    encoded = surrogate.encode(pd.concat([surrogate.test[:150], surrogate.test[10:20]]))
    values = shap_values.compute_shap_values(surrogate.forest, encoded)
    expected = shap.TreeExplainer(surrogate.forest).shap_values(encoded.to_numpy())
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-12)
    assert values.index.equals(encoded.index) and values.columns.equals(encoded.columns)


def test_non_additive_shap_values_raise(surrogate, monkeypatch):
    monkeypatch.setattr(shap_values, "_explain_tree", lambda tree, rows: np.zeros_like(rows))
    with pytest.raises(ArithmeticError, match="SHAP values must equal"):
        shap_values.compute_shap_values(surrogate.forest, surrogate.encode(surrogate.test))


def test_permutation_losses_agree_with_scikit_learn(surrogate):
    test = surrogate.test
    expected = permutation_importance(
        surrogate.pipeline, test[INPUTS], test[SCORE], scoring="neg_mean_squared_error", n_repeats=10, random_state=0
    )
    mean_losses = attributions.compute_permutation_losses(surrogate, seed=0, permutation_count=10).mean()
    assert mean_losses.to_numpy() == pytest.approx(expected.importances_mean, rel=0.1, abs=0.005)
