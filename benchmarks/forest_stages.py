"""Time each stage of the paper's analysis for one Python tool, in a separate process. Called by forest.py.

The arguments are the tool, the data directory, the tree count and, for a peer, optionally "fit" to time only that.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import time_best_run

MAX_GRID_POINTS = 51
#: A peer's importance and curves are timed on at most this many rows, and scaled up.
MAX_EXPLAINED_ROWS = 108_000


def time_risksets(X: pd.DataFrame, y: pd.Series, tree_count: int) -> dict[str, float]:
    from risksets import StratifiedForest, oob_importance, partial_dependence

    X_subset = X[:1000]
    predictor = X.columns[0]
    grid = np.linspace(X[predictor].min(), X[predictor].max(), MAX_GRID_POINTS)
    start = time.perf_counter()
    warm_up_forest = StratifiedForest(2).fit(X_subset, y[:1000])
    warm_up_forest.predict_proba(X_subset)
    oob_importance(warm_up_forest, X_subset, y[:1000])
    partial_dependence(warm_up_forest, X_subset, predictor)
    seconds = {"warm-up": time.perf_counter() - start}

    seconds["fit"], forest = time_best_run(lambda: StratifiedForest(tree_count, random_state=0).fit(X, y))
    seconds["predict"], _ = time_best_run(lambda: forest.predict_proba(X))
    seconds["importance"], _ = time_best_run(lambda: oob_importance(forest, X, y))
    seconds["dependence"], _ = time_best_run(lambda: partial_dependence(forest, X, predictor, grid))

    curve = partial_dependence(forest, X_subset, predictor, X[predictor].quantile([0.1, 0.5, 0.9]))
    expected_curve = [forest.predict_proba(X_subset.assign(**{predictor: value})).mean(axis=0) for value in curve.index]
    return seconds | {"dependence error": np.abs(curve.to_numpy() - expected_curve).max()}


def time_sklearn_estimator(
    model: object, X: pd.DataFrame, y: pd.Series, training_rows: slice | np.ndarray = slice(None)
) -> dict[str, float]:
    """Time `model`. It has no out-of-bag importance, so one permutation of each predictor is timed instead."""
    from sklearn.inspection import permutation_importance
    from sklearn.metrics import make_scorer, recall_score

    X, y = X.astype("float32"), pd.factorize(y, sort=True)[0]
    recall = make_scorer(recall_score, labels=[0], average="macro")
    training = X.iloc[training_rows], y[training_rows]
    seconds = {"fit": time_best_run(lambda: model.fit(*training))[0]}
    if "fit" in sys.argv[4:]:
        return seconds
    seconds["predict"] = time_best_run(lambda: model.predict_proba(X))[0]
    row_scale = max(len(X) / MAX_EXPLAINED_ROWS, 1)
    X, y = X[:MAX_EXPLAINED_ROWS], y[:MAX_EXPLAINED_ROWS]
    importance_seconds = time_best_run(lambda: permutation_importance(model, X, y, scoring=recall, n_repeats=1))[0]
    seconds_per_point = time_best_run(
        lambda: model.predict_proba(X.assign(**{X.columns[0]: X.iloc[:, 0].median()})).mean(axis=0)
    )[0]
    return seconds | {
        "importance": row_scale * importance_seconds,
        "dependence": row_scale * MAX_GRID_POINTS * seconds_per_point,
    }


def time_sklearn(X: pd.DataFrame, y: pd.Series, tree_count: int) -> dict[str, float]:
    from sklearn.ensemble import RandomForestClassifier

    # Rows are sampled in proportion to the class weights, so the classes are balanced on average.
    sample_size = int(y.value_counts().min() * y.nunique())
    return time_sklearn_estimator(
        RandomForestClassifier(tree_count, max_samples=sample_size, class_weight="balanced", n_jobs=-1), X, y
    )


def time_imbalanced_learn(X: pd.DataFrame, y: pd.Series, tree_count: int) -> dict[str, float]:
    from imblearn.ensemble import BalancedRandomForestClassifier

    return time_sklearn_estimator(BalancedRandomForestClassifier(tree_count, n_jobs=-1), X, y)


def time_onedal(X: pd.DataFrame, y: pd.Series, tree_count: int) -> dict[str, float]:
    """oneDAL has no stratified bootstrap, so its trees sample from one balanced subset of the risksets sample size."""
    from sklearnex.ensemble import RandomForestClassifier

    training_rows = y.groupby(y).sample(y.value_counts().min(), random_state=0).index.to_numpy()
    return time_sklearn_estimator(RandomForestClassifier(tree_count, n_jobs=-1), X.fillna(X.median()), y, training_rows)


if __name__ == "__main__":
    tool = sys.argv[1]
    directory = Path(sys.argv[2])
    tree_count = int(sys.argv[3])
    data = pd.read_parquet(directory / "data.parquet")
    timers = {
        "risksets": time_risksets,
        "scikit-learn": time_sklearn,
        "imbalanced-learn": time_imbalanced_learn,
        "oneDAL": time_onedal,
    }
    print(json.dumps(timers[tool](data.drop(columns="y"), data["y"], tree_count)))
