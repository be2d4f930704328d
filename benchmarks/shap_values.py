"""Compare `compute_shap_values` with direct calls of `shap` and `woodelf`: forest B on forest A's 2,352 test rows.

A peer's time is proportional to the tree count, so it is timed on a fifth of the trees and scaled up.
"""

from copy import copy
from time import perf_counter

import numpy as np
import pandas as pd
import shap
from measuring import save_results
from woodelf import WoodelfExplainer

from risksets.compas.rows import load_published_rows
from risksets.compas.shap_values import compute_shap_values
from risksets.compas.surrogates import fit_forest_b, split_rows


def main() -> None:
    rows = load_published_rows()
    model = fit_forest_b(rows)
    encoded = model.encode(split_rows(rows, stratified=True)[1])

    partial_forest = copy(model.forest)
    partial_forest.estimators_ = model.forest.estimators_[::5]
    partial_forest.n_estimators = len(partial_forest.estimators_)
    rounded_to_float32 = encoded.astype("float32").astype(float)
    peers = {
        "shap": lambda: shap.TreeExplainer(partial_forest).shap_values(encoded.to_numpy()),
        "woodelf": lambda: WoodelfExplainer(partial_forest, feature_perturbation="tree_path_dependent").shap_values(
            rounded_to_float32
        ),
    }

    start_time = perf_counter()
    compute_shap_values(model.forest, encoded)
    results = [("risksets", perf_counter() - start_time, 0.0)]
    risksets_values = compute_shap_values(partial_forest, encoded).to_numpy()
    for name, explain in peers.items():
        start_time = perf_counter()
        values = np.asarray(explain())
        results.append((name, 5 * (perf_counter() - start_time), np.abs(values - risksets_values).max()))
    save_results("shap_values", pd.DataFrame(results, columns=["method", "seconds", "largest difference from ours"]))
