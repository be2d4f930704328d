"""Evaluates the code that the post publishes: its custom forest and its gradient search."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaggingRegressor
from sklearn.preprocessing import MinMaxScaler
from sklearn.tree import DecisionTreeRegressor

from risksets.compas import custom_forest, searches
from risksets.compas.published import FOREST_A, compute_errors
from risksets.compas.rows import INPUTS, LABELS, SCORE
from risksets.compas.surrogates import Surrogate, build_encoder, split_rows
from risksets.estimators.counterfactuals.flat_forest import flatten_forest
from risksets.evaluation.estimates import as_table

MEAN_BASELINE = "Always the mean"
CUSTOM_FOREST = "Hand-written forest"
LIBRARY_SIX_COLUMNS = "Library trees, 6 columns each"
LIBRARY_ALL_COLUMNS = "Library trees, all columns"


@dataclass(frozen=True)
class EncodedForest:
    """A forest's prediction function over encoded columns, with its encoder and test rows."""

    predict: searches.Predict
    encoder: ColumnTransformer
    test: pd.DataFrame

    @classmethod
    def from_surrogate(cls, surrogate: Surrogate) -> Self:
        return cls(flatten_forest(surrogate.forest).predict, surrogate.encoder, surrogate.test)

    def encode_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        columns = [LABELS.get(name, name) for name in self.encoder.get_feature_names_out()]
        return pd.DataFrame(self.encoder.transform(rows[INPUTS]), rows.index, columns)


def fit_published_forest(rows: pd.DataFrame, seed: int) -> EncodedForest:
    """The custom forest, on inputs scaled to [0, 1]."""
    train, test = split_rows(rows, stratified=False)
    encoder = build_encoder(MinMaxScaler()).fit(train[INPUTS])
    forest = custom_forest.fit_custom_forest(encoder.transform(train[INPUTS]), train[SCORE], seed)
    return EncodedForest(forest.predict, encoder, test)


def compare_with_library_trees(forest: EncodedForest, rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Test errors of the custom `forest`, and of library trees with its depth, on the same split."""
    train, test = split_rows(rows, stratified=False)
    x_train = forest.encode_rows(train).to_numpy()
    x_test = forest.encode_rows(test).to_numpy()

    def predict_with_library_trees(column_count: int) -> np.ndarray:
        tree = DecisionTreeRegressor(
            max_depth=custom_forest.MAX_DEPTH, min_samples_split=custom_forest.MIN_SAMPLES_SPLIT
        )
        ensemble = BaggingRegressor(tree, custom_forest.TREE_COUNT, max_features=column_count, random_state=seed)
        return ensemble.fit(x_train, train[SCORE]).predict(x_test)

    predictions = {
        MEAN_BASELINE: train[SCORE].mean(),
        CUSTOM_FOREST: forest.predict(x_test),
        LIBRARY_SIX_COLUMNS: predict_with_library_trees(custom_forest.COLUMNS_PER_TREE),
        LIBRARY_ALL_COLUMNS: predict_with_library_trees(x_train.shape[1]),
    }
    return as_table({name: compute_errors(values, test) for name, values in predictions.items()}, "model")


def summarize_max_gradients(forests: dict[str, EncodedForest]) -> pd.DataFrame:
    """The count of test rows with a zero gradient, and the median largest absolute component of the other rows."""
    rows = {}
    for name, forest in forests.items():
        points = forest.encode_rows(forest.test).to_numpy()
        gradients = searches.compute_gradients(forest.predict, points, searches.FINITE_DIFFERENCE_STEP)
        max_gradients = np.abs(gradients).max(axis=1)
        rows[name] = {
            "subject_count": len(max_gradients),
            "zero_gradient_count": (max_gradients == 0).sum(),
            "median_nonzero_gradient": pd.Series(max_gradients[max_gradients > 0]).median(),
        }
    return as_table(rows, "forest")


def count_search_outcomes(forest: EncodedForest, max_subjects: int | None = None) -> dict[str, int]:
    """Count the gradient search's outcomes for test rows with a COMPAS score above 7, with age locked."""
    encoded = forest.encode_rows(forest.test[forest.test[SCORE] > 7])[:max_subjects]
    starts = encoded.to_numpy()
    targets = searches.compute_lower_target(forest.predict(starts))
    unlocked_mask = searches.find_unlocked_columns(list(encoded), ["age"])
    ends = searches.run_gradient_search(forest.predict, starts, targets, unlocked_mask)
    has_reached_target = np.abs(forest.predict(ends) - targets) < searches.TOLERANCE
    is_possible = searches.is_possible(pd.DataFrame(ends, columns=encoded.columns), forest.encoder)
    return {
        "subject_count": len(starts),
        "unmoved_count": (ends == starts).all(axis=1).sum(),
        "reached_count": has_reached_target.sum(),
        "reached_possible_count": (has_reached_target & is_possible).sum(),
    }


def tabulate_search_outcomes(forest_a: EncodedForest, published_forest: EncodedForest) -> pd.DataFrame:
    """On the custom forest a search seldom converges, which is slow, so it is limited to the first 25 subjects."""
    outcomes = {
        FOREST_A: count_search_outcomes(forest_a),
        CUSTOM_FOREST: count_search_outcomes(published_forest, max_subjects=25),
    }
    return as_table(outcomes, "forest")


def count_locked_moves(forest: EncodedForest, max_subjects: int = 25) -> pd.DataFrame:
    """With one input locked, count the high scorers for whom the gradient search changes it, and changes another.

    The post's code locks a column by its full name, so a category is locked by naming each of its columns.
    """
    encoded = forest.encode_rows(forest.test[forest.test[SCORE] > 7])[:max_subjects]
    starts = encoded.to_numpy()
    targets = searches.compute_lower_target(forest.predict(starts))
    rows = {}
    for name in ("age", "race"):
        unlocked_mask = searches.find_unlocked_columns(list(encoded), [name])
        has_moved = searches.run_gradient_search(forest.predict, starts, targets, unlocked_mask) != starts
        rows[LABELS[name]] = {
            "subject_count": len(starts),
            "locked_moved_count": has_moved[:, ~unlocked_mask].any(axis=1).sum(),
            "unlocked_moved_count": has_moved[:, unlocked_mask].any(axis=1).sum(),
        }
    return as_table(rows, "locked_input")
