"""Simulate the coverage of cross-calibration, beside one split and the nearest methods of MAPIE and crepes.

MAPIE's cross-conformal sets are pooled, not by class. crepes calibrates by class on a forest's out-of-bag votes.
"""

import time
import warnings

import numpy as np
import pandas as pd
from crepes import WrapClassifier
from mapie.classification import CrossConformalClassifier
from measuring import save_results
from sklearn.ensemble import RandomForestClassifier

from risksets import MondrianClassifier
from risksets.data.builtin.simulate import CLASSES, PREDICTORS, simulate_cases
from risksets.metrics import compute_class_coverage, compute_mean_set_size

SAMPLE_COUNT = 1000
TEST_COUNT = 5000
REPEATS = 100
FOLD_COUNT = 5


def make_forest(**parameters) -> RandomForestClassifier:
    return RandomForestClassifier(50, min_samples_leaf=10, random_state=0, **parameters)


def predict_with_mapie(X, y, X_test):
    model = CrossConformalClassifier(make_forest(), 0.75, cv=FOLD_COUNT, random_state=0).fit_conformalize(X, y)
    return model.predict_set(X_test, agg_scores="crossval")[1][:, :, 0]


def predict_with_crepes(X, y, X_test):
    model = WrapClassifier(make_forest(oob_score=True))
    model.fit(X, y)
    model.calibrate(X, y, oob=True, class_cond=True)
    return model.predict_set(X_test, confidence=0.75, smoothing=False, labels=False)


METHODS = {
    "risksets, one split": lambda X, y, X_test: MondrianClassifier(make_forest()).fit(X, y).predict_set(X_test),
    "risksets, cv": lambda X, y, X_test: MondrianClassifier(make_forest(), cv=FOLD_COUNT).fit(X, y).predict_set(X_test),
    "MAPIE, cv": predict_with_mapie,
    "crepes, out of bag": predict_with_crepes,
}


def main() -> None:
    cases = simulate_cases(REPEATS * SAMPLE_COUNT + TEST_COUNT, seed=2).dropna(subset="rearrest")
    X = cases[list(PREDICTORS)].assign(sex=cases["sex"] == "Male").to_numpy(float)
    y = pd.Index(CLASSES).get_indexer(cases["rearrest"])
    test, *samples = np.split(np.arange(len(y)), range(TEST_COUNT, len(y) - SAMPLE_COUNT + 1, SAMPLE_COUNT))
    rows = []
    for rows_of_sample in samples:
        for name, predict_sets in METHODS.items():
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):
                sets = pd.DataFrame(predict_sets(X[rows_of_sample], y[rows_of_sample], X[test]))
            row = {"method": name, "seconds": time.perf_counter() - start, "set size": compute_mean_set_size(sets)}
            rows.append(row | compute_class_coverage(y[test], sets).set_axis(CLASSES).to_dict())
    results = pd.DataFrame(rows).groupby("method", sort=False)
    table = results.mean().assign(**{"High SD": results["High"].std(), "samples": len(samples)})
    save_results("cross_calibration", table.reset_index())
