"""Compare the forest with stored outputs of R's randomForest. See from_r/regenerate.R."""

from itertools import combinations, product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from risksets import StratifiedForest, oob_importance

CLASSES = ["High", "Moderate", "Low"]
SAMPLE_SIZES = {"High": 80, "Moderate": 100, "Low": 90}


def load_r_outputs(name):
    data, votes, summaries = (
        pd.read_csv(Path(__file__).parent / "from_r" / f"{name}_{part}.csv") for part in ("data", "votes", "summaries")
    )
    X, y = data.drop(columns="y"), data["y"]
    proportions = [run[sorted(CLASSES)].to_numpy() / 500 for _, run in votes.groupby("seed")]
    return SimpleNamespace(X=X[:800], y=y[:800], X_test=X[800:], proportions=proportions, summaries=summaries)


def compute_mean_absolute_difference(pairs):
    return np.mean([np.abs(a - b).mean() for a, b in pairs])


@pytest.fixture(scope="module", params=["dense", "sparse", "levels"])
def r_outputs_and_forests(request):
    r_outputs = load_r_outputs(request.param)
    forests = [
        StratifiedForest(sample_sizes=SAMPLE_SIZES, class_order=CLASSES, random_state=seed).fit(
            r_outputs.X, r_outputs.y
        )
        for seed in range(8)
    ]
    return r_outputs, forests


def test_vote_proportions_match_r_within_seed_variation(r_outputs_and_forests):
    r_outputs, forests = r_outputs_and_forests
    proportions = [forest.predict_proba(r_outputs.X_test) for forest in forests]
    seed_variation = compute_mean_absolute_difference(combinations(r_outputs.proportions, 2))
    assert compute_mean_absolute_difference(product(proportions, r_outputs.proportions)) <= 1.25 * seed_variation


def test_tree_sizes_errors_and_importances_agree_within_seed_noise(r_outputs_and_forests):
    r_outputs, forests = r_outputs_and_forests

    def summarize_forest(forest):
        votes = pd.DataFrame(forest.oob_decision_function_, columns=forest.classes_)[CLASSES]
        errors = (votes.idxmax(axis=1) != r_outputs.y).groupby(r_outputs.y).mean()[CLASSES]
        return [len(forest.trees_.cut) / 500 + 1, *errors, *oob_importance(forest, r_outputs.X, r_outputs.y)["High"]]

    summaries = pd.DataFrame(map(summarize_forest, forests), columns=r_outputs.summaries.columns)
    z_scores = (summaries.mean() - r_outputs.summaries.mean()) / np.hypot(summaries.sem(), r_outputs.summaries.sem())
    assert z_scores.abs().max() < 4, z_scores


def test_comparison_distinguishes_scikit_learn_from_r():
    r_outputs = load_r_outputs("sparse")
    weights = {label: SAMPLE_SIZES[label] / count for label, count in r_outputs.y.value_counts().items()}
    sklearn_forest = RandomForestClassifier(200, max_samples=270, class_weight=weights, random_state=0).fit(
        r_outputs.X, r_outputs.y
    )
    seed_variation = compute_mean_absolute_difference(combinations(r_outputs.proportions, 2))
    difference = compute_mean_absolute_difference(
        product([sklearn_forest.predict_proba(r_outputs.X_test)], r_outputs.proportions)
    )
    assert difference > 3 * seed_variation
