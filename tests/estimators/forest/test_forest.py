import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from risksets import MondrianClassifier, StratifiedForest, oob_importance, partial_dependence
from risksets.errors import InputError
from risksets.estimators.forest import _builder, _traversal, dependence
from risksets.estimators.forest._sampling import build_strata, draw_counts
from risksets.estimators.row_hashing import contains_training_rows

CLASSES = ["High", "Moderate", "Low"]


def make_cases(row_count=400, seed=0, level_count=12):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 70, row_count),
            "amount": rng.normal(size=row_count),
            "district": [f"d{level}" for level in rng.integers(level_count, size=row_count)],
            "sex": rng.choice(["F", "M"], row_count),
            "flag": rng.random(row_count) < 0.1,
        },
        index=rng.permutation(row_count) + 1000,
    )
    risk = (40 - X["age"]) / 10 + 2 * X["district"].isin(["d1", "d7"]) + rng.normal(size=row_count)
    return X, pd.Series(np.array(CLASSES)[2 - np.digitize(risk, [0, 1.5])], X.index)


def predict_tree_class(forest, root, row):
    """Return one tree's class for one encoded row, by naive traversal."""
    trees = forest.trees_
    node_index = root
    while node_index >= 0:
        value = row[trees.predictor[node_index]]
        if np.isnan(value):
            goes_left = trees.blank_left[node_index]
        elif trees.categorical[trees.predictor[node_index]]:
            goes_left = np.unpackbits(trees.level_sets[int(trees.cut[node_index])], bitorder="little")[int(value)]
        else:
            goes_left = value <= trees.cut[node_index]
        node_index = trees.children[node_index, 0 if goes_left else 1]
    return forest.class_order_[~node_index]


def collect_tree_votes(forest, X):
    return np.array(
        [[predict_tree_class(forest, root, row) for root in forest.trees_.roots] for row in forest.encode_predictors(X)]
    )


def compute_draw_counts(forest, y):
    """Return each row's draw count in each tree, of shape (rows, trees)."""
    sizes = np.array(list(forest.sample_sizes_.values()))
    strata = build_strata(forest.encode_labels(y), sizes)
    return np.array([draw_counts(np.array([seed]), strata)[: len(y)] for seed in forest.tree_seeds_]).T


@parametrize_with_checks([StratifiedForest(20)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("level_count", [3, 12, 90])
def test_votes_match_naive_traversal(level_count):
    X, y = make_cases(level_count=level_count)
    forest = StratifiedForest(30, class_order=CLASSES, random_state=0).fit(X, y)
    X_new = X.assign(amount=-X["amount"], age=X["age"] + 0.5)
    expected = np.column_stack([(collect_tree_votes(forest, X_new) == label).mean(axis=1) for label in forest.classes_])
    np.testing.assert_allclose(forest.predict_proba(X_new), expected)


def test_out_of_bag_votes_exclude_in_bag_trees():
    X, y = make_cases()
    forest = StratifiedForest(40, class_order=CLASSES, random_state=0).fit(X, y)
    out_of_bag_mask = compute_draw_counts(forest, y) == 0
    votes = collect_tree_votes(forest, X)
    expected = np.column_stack([((votes == label) & out_of_bag_mask).sum(axis=1) for label in forest.classes_])
    np.testing.assert_allclose(forest.oob_decision_function_, expected / out_of_bag_mask.sum(axis=1, keepdims=True))


def test_bootstrap_samples_are_uniform_with_requested_sizes():
    X, y = make_cases()
    sizes = {"Low": 31, "High": 7, "Moderate": 55}
    row_draw_counts = compute_draw_counts(StratifiedForest(300, sample_sizes=sizes, random_state=0).fit(X, y), y)
    for label, size in sizes.items():
        assert set(row_draw_counts[y == label].sum(axis=0)) == {size}
        assert stats.chisquare(row_draw_counts[y == label].sum(axis=1)).pvalue > 0.001


@given(st.integers(0, 10_000), st.sampled_from([3, 40, 5000]), st.integers(2, 4))
def test_root_split_matches_brute_force(seed, unique_count, n_classes):
    rng = np.random.default_rng(seed)
    # Many more distinct values than draws, and the reverse, take different code paths.
    row_count = 6000 if unique_count > 100 else 90
    X, y = rng.integers(unique_count, size=(row_count, 3)), np.arange(row_count) % n_classes
    sizes = dict.fromkeys(range(n_classes), 20)
    forest = StratifiedForest(1, sample_sizes=sizes, max_features=3, random_state=seed).fit(X, y)
    weights = compute_draw_counts(forest, y)[:, 0].astype(float)

    def compute_purity(goes_left):
        sides = [np.bincount(y[side], weights[side], n_classes) for side in (goes_left, ~goes_left)]
        return sum((counts**2).sum() / counts.sum() for counts in sides)

    candidate_splits = [(column, value) for column in X.T for value in np.unique(column[weights > 0])[:-1]]
    column = X[:, forest.trees_.predictor[0]]
    threshold = forest.trees_.cut[0]
    assert compute_purity(column <= threshold) == pytest.approx(
        max(compute_purity(column <= value) for column, value in candidate_splits)
    )
    in_bag_values = column[weights > 0]
    assert (
        threshold
        == (in_bag_values[in_bag_values <= threshold].max() + in_bag_values[in_bag_values > threshold].min()) / 2
    )


def test_tree_with_all_features_fits_in_bag_rows_exactly():
    X, y = make_cases()
    forest = StratifiedForest(10, max_features=5, random_state=0).fit(X, y)
    assert (collect_tree_votes(forest, X) == y.to_numpy()[:, None])[compute_draw_counts(forest, y) > 0].all()


def test_adjacent_floats_are_separated():
    low = np.nextafter(1.0, 2)
    X = np.repeat([[low], [np.nextafter(low, 2)]], 20, axis=0)
    y = np.repeat(["a", "b"], 20)
    assert (StratifiedForest(5, random_state=0).fit(X, y).predict(X) == y).all()


def test_leaf_ties_break_as_in_r_with_constant_predictors():
    X, y = np.zeros((6, 2)), CLASSES * 2
    forest = StratifiedForest(6000, class_order=CLASSES, random_state=0).fit(X, y)
    proportions = dict(zip(forest.classes_, forest.predict_proba(X)[0], strict=True))
    assert [proportions[label] for label in CLASSES] == pytest.approx([1 / 2, 1 / 4, 1 / 4], abs=0.02)


@pytest.mark.parametrize("order", [CLASSES, CLASSES[::-1]])
def test_vote_ties_break_by_class_order(order):
    X, y = make_cases()
    forest = StratifiedForest(2, class_order=order, random_state=0).fit(X, y)
    votes = collect_tree_votes(forest, X)
    assert (votes[:, 0] != votes[:, 1]).any()
    assert list(forest.predict(X)) == [min(pair, key=order.index) for pair in votes]


def test_random_labels_give_chance_level_out_of_bag_auc():
    X, _ = make_cases(3000, level_count=200)
    y = np.random.default_rng(1).random(3000) < 0.15
    forest = StratifiedForest(200, random_state=0).fit(X, y)
    assert roc_auc_score(y, forest.oob_decision_function_[:, 1]) == pytest.approx(0.5, abs=0.05)
    assert oob_importance(forest, X, y).abs().max(axis=None) < 0.02


def test_results_are_independent_of_threads_batches_and_column_order():
    X, y = make_cases()
    serial_forest, threaded_forest = (
        StratifiedForest(60, sample_sizes="equal_error", random_state=3, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 5)
    )
    assert np.array_equal(serial_forest.oob_decision_function_, threaded_forest.oob_decision_function_)
    assert oob_importance(serial_forest, X, y).equals(oob_importance(threaded_forest, X, y))
    assert partial_dependence(serial_forest, X, "age").equals(partial_dependence(threaded_forest, X, "age"))
    expected = serial_forest.predict_proba(X)
    assert np.array_equal(threaded_forest.predict_proba(X.iloc[[7]]), expected[[7]])
    assert np.array_equal(threaded_forest.predict_proba(X.iloc[::-1, ::-1]), expected[::-1])


def test_class_errors_are_equalized_with_subsampled_pilot_forests(caplog):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [7000, 30_000])
    X = pd.DataFrame({"x": rng.normal(y, 1 + y).round(1), "level": rng.choice(list("abc"), len(y))})
    with caplog.at_level("INFO"):
        forest = StratifiedForest(40, sample_sizes="equal_error", random_state=0).fit(X, y)
    errors = pd.Series(forest.oob_decision_function_.argmax(axis=1) != y).groupby(y).mean()
    assert "sample sizes [3500 3500]" in caplog.messages[0]
    assert max(forest.sample_sizes_.values()) >= 7000
    assert np.ptp(errors) <= 0.03


def test_multiple_blocks_and_uint32_ranks_give_correct_votes():
    rng = np.random.default_rng(0)
    row_count = _traversal.BLOCK_WORDS * 64 + 9001
    X = pd.DataFrame({"digit": rng.integers(10, size=row_count), "noise": rng.random(row_count)})
    y = X["digit"] > 4
    forest = StratifiedForest(4, sample_sizes={False: 200, True: 200}, max_features=2, random_state=0).fit(X, y)
    assert np.array_equal(forest.oob_decision_function_[:, 1], y)
    np.testing.assert_allclose(oob_importance(forest, X, y), [[0.5, 0.5], [0, 0]], atol=0.01)
    np.testing.assert_allclose(partial_dependence(forest, X, "noise", [0.1, 0.9])[True], y.mean())

    random_labels = rng.random(row_count) < 0.5
    deep_forest = StratifiedForest(3, sample_sizes={False: 3000, True: 3000}, random_state=0).fit(X, random_labels)
    row_indices = rng.choice(row_count, 500)
    np.testing.assert_allclose(
        deep_forest.predict_proba(X)[row_indices, 1], collect_tree_votes(deep_forest, X.iloc[row_indices]).mean(axis=1)
    )


@given(
    st.integers(0, 10_000), st.sampled_from([1, 63, 64, 65, _traversal.MIN_ROWS_TO_SORT + 1]), st.sampled_from([3, 70])
)
def test_bitmask_traversal_matches_single_row_traversal(seed, row_count, level_count):
    X, y = make_cases(300, seed, level_count)
    X = X.assign(amount=X["amount"].mask(X["flag"]))
    forest = StratifiedForest(3, random_state=seed).fit(X, y)
    X_new = X.apply(lambda column: column.sample(row_count, replace=True, random_state=seed + len(column.name)).array)
    expected = np.column_stack([(collect_tree_votes(forest, X_new) == label).mean(axis=1) for label in forest.classes_])
    np.testing.assert_allclose(forest.predict_proba(X_new), expected)


def test_merging_duplicate_rows_preserves_trees(monkeypatch):
    X, y = make_cases(3000)
    X = X[["district", "sex", "flag"]]
    merged_forest = StratifiedForest(20, random_state=0).fit(X, y)
    monkeypatch.setattr(_builder, "_find_first_duplicates", lambda _columns, labels: np.arange(len(labels)))
    unmerged_forest = StratifiedForest(20, random_state=0).fit(X, y)
    np.testing.assert_equal(tuple(merged_forest.trees_), tuple(unmerged_forest.trees_))


def test_generic_cpu_target_gives_identical_votes(tmp_path):
    program = (
        "import numpy as np; from risksets import StratifiedForest; X = np.random.default_rng(0).random((300, 4));"
        "print(StratifiedForest(9, random_state=0).fit(X, np.arange(300) % 3).oob_decision_function_.tolist())"
    )
    generic_environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    native_output, generic_output = (
        subprocess.check_output([sys.executable, "-c", program], env=environment)
        for environment in (None, generic_environment)
    )
    assert native_output == generic_output


@pytest.mark.parametrize(
    ("predictor", "grid"),
    [
        ("age", [70, 18, 30.5, 30.5, -3]),
        ("amount", np.linspace(-3, 3, 130).tolist()),
        ("amount", None),
        ("district", None),
        ("sex", ["M"]),
        ("flag", None),
    ],
)
def test_partial_dependence_equals_brute_force(predictor, grid):
    X, y = make_cases()
    forest = StratifiedForest(25, class_order=CLASSES, random_state=0).fit(X, y)
    curve = partial_dependence(forest, X, predictor, grid)
    expected = [forest.predict_proba(X.assign(**{predictor: value})).mean(axis=0) for value in curve.index]
    np.testing.assert_allclose(curve, expected, rtol=1e-12)
    assert list(curve.columns) == sorted(CLASSES)
    assert len(curve) == (len(grid) if grid else min(X[predictor].nunique(), dependence.MAX_GRID_POINTS))


def test_importance_matches_expectation_over_permutations():
    X, y = make_cases(120)
    forest = StratifiedForest(150, random_state=0).fit(X, y)
    out_of_bag_mask = compute_draw_counts(forest, y) == 0
    is_correct = collect_tree_votes(forest, X) == y.to_numpy()[:, None]
    # A permutation gives each out-of-bag row the sex of a uniformly sampled out-of-bag row.
    permuted_accuracy = sum(
        (collect_tree_votes(forest, X.assign(sex=sex)) == y.to_numpy()[:, None])
        * (out_of_bag_mask[X["sex"] == sex].sum(0) / out_of_bag_mask.sum(0))
        for sex in "FM"
    )
    for label, drop in oob_importance(forest, X, y).loc["sex"].items():
        class_mask = out_of_bag_mask & (y == label).to_numpy()[:, None]
        assert drop == pytest.approx(
            (((is_correct - permuted_accuracy) * class_mask).sum(0) / class_mask.sum(0)).mean(), abs=0.015
        )


def test_cross_val_score_accepts_text_columns():
    assert cross_val_score(StratifiedForest(30, random_state=0), *make_cases(), cv=3).mean() > 0.55


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"sample_sizes": "even"}, "sample_sizes must be"),
        ({"sample_sizes": {"High": 5, "Low": 5}}, "a size for each"),
        ({"sample_sizes": dict.fromkeys(CLASSES, 10_000)}, "must be <="),
        ({"class_order": ["High", "Low"]}, "each class of the outcome once"),
        ({"max_features": 6}, "must be <= 5"),
    ],
)
def test_invalid_parameters_raise_descriptive_errors(parameters, message):
    with pytest.raises(ValueError, match=message):
        StratifiedForest(**parameters).fit(*make_cases())


def test_invalid_data_raise_descriptive_errors():
    X, y = make_cases()
    forest = StratifiedForest(5).fit(X, y)
    with pytest.raises(InputError, match=r"'district'.*'elsewhere'"):
        forest.predict(X.assign(district="elsewhere"))
    with pytest.raises(InputError, match="'age' has missing"):
        forest.predict(X.assign(age=np.nan))
    with pytest.raises(ValueError, match="age"):
        forest.predict(X.drop(columns="age"))
    with pytest.raises(InputError, match="same row order; got different values or a different order"):
        oob_importance(forest, X[::-1], y[::-1])
    with pytest.raises(InputError, match="outcome is unknown"):
        StratifiedForest().fit(X, y.where(y != "Low"))
    with pytest.raises(ValueError, match="inconsistent"):
        StratifiedForest().fit(X, y[:-1])


def test_pyarrow_table_columns_are_matched_by_name():
    X, y = make_cases()
    table = pyarrow.table(X.reset_index(drop=True))
    forest = StratifiedForest(10, random_state=0).fit(table, y)
    expected = StratifiedForest(10, random_state=0).fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(forest.predict_proba(table.select(table.column_names[::-1])), expected)


@pytest.mark.parametrize("convert_dates", [lambda days: days, lambda days: days.date, lambda days: days - days[0]])
def test_dates_and_durations_are_rejected(convert_dates):
    X, y = make_cases()
    with pytest.raises(InputError, match="'day' must not contain dates or times"):
        StratifiedForest(5).fit(X.assign(day=convert_dates(pd.date_range("2020", periods=len(X)))), y)


def test_ordered_categorical_is_split_like_its_codes():
    X, y = make_cases()
    bands = pd.cut(X["age"], [0, 25, 35, 50, 99], labels=["young", "adult", "middle", "aged"])
    by_band, by_rank = (X.assign(age=column) for column in (bands, bands.cat.codes))
    scores = [StratifiedForest(20, random_state=0).fit(frame, y).predict_proba(frame) for frame in (by_band, by_rank)]
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("parameter", ["class_order", "sample_sizes"])
def test_error_suggests_indices_for_labels_encoded_by_cross_val_predict(parameter):
    X, y = make_cases()

    def predict_out_of_fold(labels):
        forest = StratifiedForest(5, **{parameter: labels if parameter == "class_order" else dict.fromkeys(labels, 10)})
        return cross_val_predict(forest, X, y, method="predict_proba")

    with pytest.raises(InputError, match=r"cross_val_predict.*'High': 0, 'Moderate': 2, 'Low': 1"):
        predict_out_of_fold(CLASSES)
    assert predict_out_of_fold([0, 2, 1]).shape == (len(X), 3)


@pytest.mark.parametrize("columns", [["age", "amount", "sex"], ["age", "district", "sex"]], ids=["unique", "shared"])
@pytest.mark.filterwarnings("ignore:Class .* threshold of 0")
def test_calibration_rejects_training_rows_and_accepts_new_rows(columns):
    X, y = make_cases(3000)
    X, y = X[columns].reset_index(drop=True), y.reset_index(drop=True)
    forest = StratifiedForest(5).fit(X[:2000], y[:2000])
    for model in (forest, make_pipeline(FunctionTransformer(), forest)):
        for rows in (np.arange(2000)[::-1], np.arange(500)):
            with pytest.raises(InputError, match="include the model's training cases"):
                MondrianClassifier(model).calibrate(X.loc[rows], y[rows])
        assert MondrianClassifier(model).calibrate(X[2000:], y[2000:]).counts_.sum(axis=None) == 1000
    assert forest.was_trained_on(X[1500:], y[1500:]) or "amount" not in columns


@given(st.integers(0, 10_000), st.sampled_from([2, 20, 300, 3000, 10**6]), st.sampled_from([30, 300, 2000]))
def test_training_row_detection_has_no_false_positives_with_duplicates(seed, unique_count, query_count):
    row_hashes = (unique_count * np.random.default_rng(seed).random(2500 + query_count) ** 3).astype(np.uint64)
    assert not contains_training_rows(row_hashes[:2500], row_hashes[2500:])


@pytest.mark.parametrize("missing_group", ["low", "high", "neither"])
def test_single_split_routes_missing_values_to_optimal_child(missing_group):
    x = np.tile([1, 2, 3, 4, np.nan], 40)
    y = {"low": ~(x > 2), "high": x <= 2, "neither": np.isnan(x)}[missing_group]
    forest = StratifiedForest(20, random_state=0).fit(x[:, None], y)
    assert len(forest.trees_.cut) == 20
    assert (forest.predict_proba(x[:, None])[:, 1] == y).all()


@given(st.integers(0, 10_000))
def test_root_split_with_missing_values_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    x = rng.choice([*range(6), np.nan], 90)
    y = np.arange(90) % 3
    forest = StratifiedForest(1, random_state=seed).fit(x[:, None], y)
    weights = compute_draw_counts(forest, y)[:, 0].astype(float)

    def compute_purity(threshold, missing_goes_left):
        goes_left = np.where(np.isnan(x), missing_goes_left, x <= threshold)
        sides = [np.bincount(y[side], weights[side], 3) for side in (goes_left, ~goes_left)]
        return sum((counts**2).sum() / max(counts.sum(), 1) for counts in sides)

    best = max(compute_purity(threshold, side) for threshold in range(6) for side in (False, True))
    assert compute_purity(forest.trees_.cut[0], forest.trees_.blank_left[0]) == pytest.approx(best)


def test_missing_values_in_every_dtype_support_fit_predict_and_inspection():
    X, y = make_cases()
    X["band"] = pd.cut(X["age"], 4)
    X = X.astype({"flag": "boolean"}).mask(np.random.default_rng(0).random(X.shape) < 0.15)
    X["amount"] = np.arange(len(X))
    forest = StratifiedForest(10, max_features=6, random_state=0).fit(X, y)
    votes = collect_tree_votes(forest, X)
    assert (votes == y.to_numpy()[:, None])[compute_draw_counts(forest, y) > 0].all()
    np.testing.assert_allclose(forest.predict_proba(X)[:, 0], (votes == "High").mean(axis=1))
    assert forest.levels_["sex"] == ["F", "M", None]
    curve = partial_dependence(forest, X, "age", grid=[30, np.nan])
    np.testing.assert_allclose(curve, [forest.predict_proba(X.assign(age=age)).mean(axis=0) for age in (30, np.nan)])
    assert oob_importance(forest, X, y).notna().all(axis=None)
    with pytest.raises(InputError, match=r"'amount' has missing values .* none in training"):
        forest.predict(X.assign(amount=np.nan))


def test_nodes_with_at_most_min_samples_leaf_cases_are_not_split():
    X, y = make_cases()
    X = X[["age", "amount"]]
    forest = StratifiedForest(1, min_samples_leaf=10, max_features=2, random_state=0).fit(X, y)
    trees = forest.trees_
    in_bag = compute_draw_counts(forest, y)[:, 0] > 0
    node_stack = [(0, X[in_bag].to_numpy(), y[in_bag].to_numpy())]
    leaf_count = 0
    while node_stack:
        node_index, rows, labels = node_stack.pop()
        assert (node_index >= 0) == (len(rows) > 10 and len(set(labels)) > 1)
        leaf_count += node_index < 0
        if node_index >= 0:
            goes_left = rows[:, trees.predictor[node_index]] <= trees.cut[node_index]
            node_stack += [
                (child, rows[side], labels[side])
                for child, side in zip(trees.children[node_index], [goes_left, ~goes_left], strict=True)
            ]
    assert leaf_count > 5


def test_partial_dependence_rejects_a_predictor_with_only_missing_values():
    X = pd.DataFrame({"x": [*range(19), np.nan]})
    forest = StratifiedForest(5, random_state=0).fit(X, [0, 1] * 10)
    with pytest.raises(InputError, match="only missing values"):
        partial_dependence(forest, X.assign(x=np.nan), "x")


def test_binned_forest_equals_exact_forest_on_binned_columns():
    X, y = make_cases(1500)
    X.loc[X.index[::9], "amount"] = np.nan
    forest = StratifiedForest(30, max_bins=16, random_state=0).fit(X, y)
    binned = X.copy()
    for index, name in enumerate(["age", "amount"]):
        edges = np.unique(forest.trees_.cut[(forest.trees_.predictor == index) & np.isfinite(forest.trees_.cut)])
        assert len(edges) == 15
        binned[name] = pd.cut(X[name], [-np.inf, *edges, np.inf], labels=False)
    assert np.ptp(binned["amount"].value_counts()) <= 1
    exact = StratifiedForest(30, random_state=0).fit(binned, y)
    assert np.array_equal(forest.predict_proba(X), exact.predict_proba(binned))
    assert np.array_equal(forest.oob_decision_function_, exact.oob_decision_function_)
    pd.testing.assert_frame_equal(oob_importance(forest, X, y), oob_importance(exact, binned, y))


@pytest.mark.parametrize("sample_sizes", ["balanced", "equal_error"])
def test_oob_score_changes_no_prediction(sample_sizes):
    X, y = make_cases()
    forest = StratifiedForest(20, sample_sizes=sample_sizes, random_state=0).fit(X, y)
    expected = forest.predict_proba(X)
    assert np.array_equal(forest.set_params(oob_score=False).fit(X, y).predict_proba(X), expected)
    assert not hasattr(forest, "oob_decision_function_")


@pytest.mark.parametrize(("max_features", "expected_count"), [("sqrt", 2), ("log2", 2), (0.7, 3), (1.0, 5), (0.01, 1)])
def test_max_features_takes_the_forms_of_scikit_learn(max_features, expected_count):
    X, y = make_cases()
    actual, expected = (
        StratifiedForest(5, max_features=value, random_state=0).fit(X, y).predict_proba(X)
        for value in (max_features, expected_count)
    )
    assert np.array_equal(actual, expected)


def test_explaining_a_pipeline_gives_the_remedy():
    X, y = make_cases()
    pipeline = make_pipeline(FunctionTransformer(), StratifiedForest(5)).fit(X, y)
    with pytest.raises(InputError, match=r"pass pipeline\[-1\].*inspection.partial_dependence"):
        partial_dependence(pipeline, X, "age")
    with pytest.raises(InputError, match="permutation_importance"):
        oob_importance(pipeline, X, y)
