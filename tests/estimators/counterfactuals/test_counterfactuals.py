"""Compare `counterfactuals` with a brute-force search that scores every feasible input with the pipeline."""

import re
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import preprocessing as pre
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline, make_union

from risksets import counterfactuals
from risksets.errors import InputError
from risksets.estimators.counterfactuals import grid, nearest

NUMERIC_FEATURES = ["age", "priors"]
CATEGORICAL_FEATURES = ["race", "court"]
FEATURES = NUMERIC_FEATURES + CATEGORICAL_FEATURES


def make_population(row_count=150, seed=0):
    rng = np.random.default_rng(seed)
    subjects = pd.DataFrame(
        {
            "age": rng.integers(18, 27, row_count),
            "priors": rng.choice([0, 1, 2, 4, 6], row_count),  # Gaps put thresholds on integers.
            "race": rng.choice(["a", "b", "c"], row_count),
            "court": rng.choice([10, 20, 70], row_count),  # A categorical feature with numeric levels.
        }
    )
    scores = 0.6 * subjects["priors"] - 0.4 * subjects["age"] + (subjects["race"] == "b") + (subjects["court"] == 20)
    return subjects, (scores + 12 + rng.normal(size=row_count)).round()


SUBJECTS, SCORES = make_population()


def build_column_transformer(numeric_step, categorical_step, **options):
    return make_column_transformer(
        (numeric_step, NUMERIC_FEATURES), (categorical_step, CATEGORICAL_FEATURES), **options
    )


ENCODINGS = {
    "scaled": lambda: build_column_transformer(pre.StandardScaler(), pre.OneHotEncoder()),
    "dropped level": lambda: build_column_transformer(pre.MinMaxScaler(), pre.OneHotEncoder(drop="first")),
    "sparse": lambda: build_column_transformer("passthrough", pre.OneHotEncoder(), sparse_threshold=1),
    "remainder": lambda: make_column_transformer((pre.OrdinalEncoder(), [2, 3]), remainder="passthrough"),
    "bins": lambda: build_column_transformer(
        pre.KBinsDiscretizer(3, strategy="uniform"), pre.OneHotEncoder(max_categories=2)
    ),
    "reshaped": lambda: build_column_transformer(
        make_union(pre.PowerTransformer(), pre.QuantileTransformer(n_quantiles=9), pre.Binarizer(threshold=2)),
        pre.TargetEncoder(target_type="continuous", cv=KFold()),
    ),
    "splines": lambda: build_column_transformer(
        make_pipeline(pre.MaxAbsScaler(), pre.SplineTransformer(3)), pre.OrdinalEncoder()
    ),
    "nested": lambda: build_column_transformer(
        make_union(pre.FunctionTransformer(np.cos), make_pipeline(SimpleImputer(), pre.RobustScaler())),
        make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(sparse_output=False)),
    ),
    "stacked": lambda: make_pipeline(
        make_column_transformer(
            (pre.StandardScaler(), make_column_selector("age")),
            remainder="passthrough",
            verbose_feature_names_out=False,
        ).set_output(transform="pandas"),
        make_column_transformer((pre.OneHotEncoder(), CATEGORICAL_FEATURES), remainder="passthrough"),
        VarianceThreshold(),
    ),
}


@cache
def fit_pipeline(encoding="scaled", forest_class=RandomForestRegressor, depth=None):
    return make_pipeline(ENCODINGS[encoding](), forest_class(6, max_depth=depth, random_state=0)).fit(SUBJECTS, SCORES)


def search_by_brute_force(pipeline, case, target, locked=(), increasing=(), ranges=None, penalty=None):
    """Return the optimal input under the documented rules, with its prediction and distance; None if infeasible."""
    choices = {name: set(range(SUBJECTS[name].min(), SUBJECTS[name].max() + 1)) for name in NUMERIC_FEATURES}
    choices |= {name: set(SUBJECTS[name]) for name in CATEGORICAL_FEATURES}
    values = [{case[name]} | (set() if name in locked else choices[name]) for name in FEATURES]
    candidates = pd.DataFrame(product(*values), columns=FEATURES)
    candidates["prediction"] = pipeline.predict(candidates)
    candidates["distance"] = sum(
        ((candidates[name] - case[name]) / SUBJECTS[name].std()) ** 2 for name in NUMERIC_FEATURES
    ) + sum(candidates[name] != case[name] for name in CATEGORICAL_FEATURES)
    for name in increasing:
        candidates = candidates[candidates[name] >= case[name]]
    for name, bounds in (ranges or {}).items():
        candidates = candidates[candidates[name].between(*bounds)]
    if penalty:
        objective = (candidates["prediction"] - target) ** 2 + penalty * candidates["distance"]
    else:
        objective = candidates["distance"][candidates["prediction"] <= target]
    if objective.empty:
        return None
    tied = candidates.loc[objective.index[objective <= objective.min() * (1 + 1e-12)]]
    return tied.sort_values(["prediction", *FEATURES]).iloc[0]


# Ages and priors extend beyond the range of the reference.
CASE_STRATEGY = st.tuples(st.integers(15, 30), st.integers(0, 8), st.sampled_from("abc"), st.sampled_from([10, 20, 70]))
RANGE_STRATEGIES = {
    "age": st.tuples(st.integers(16, 22), st.integers(22, 40)),
    "priors": st.sampled_from([(0.5, 3.5), (7, 9)]),
}


@settings(max_examples=200)
@given(
    pipeline=st.builds(
        fit_pipeline,
        st.sampled_from(list(ENCODINGS)),
        st.sampled_from([RandomForestRegressor, ExtraTreesRegressor]),
        st.sampled_from([2, None]),
    ),
    rows=st.lists(CASE_STRATEGY, min_size=1, max_size=3),
    # With integer scores and six trees, many predictions equal these targets exactly.
    target_decrease=st.sampled_from([-1, 0, 0.5, 1, 2, 3, 20]),
    options=st.fixed_dictionaries(
        {},
        optional={
            "locked": st.lists(st.sampled_from(FEATURES), unique=True),
            "increasing": st.lists(st.sampled_from(NUMERIC_FEATURES), unique=True),
            "ranges": st.fixed_dictionaries({}, optional=RANGE_STRATEGIES),
            "penalty": st.sampled_from([0.01, 0.5, 20]),
        },
    ),
)
def test_result_matches_brute_force(pipeline, rows, target_decrease, options):
    cases = pd.DataFrame(rows, columns=FEATURES)
    targets = pipeline.predict(cases) - target_decrease
    result = counterfactuals(pipeline, cases, targets, reference=SUBJECTS, **options)
    assert np.array_equal(result["prediction"], pipeline.predict(result[FEATURES]))
    for (_, case), (_, actual), target in zip(cases.iterrows(), result.iterrows(), targets, strict=True):
        expected = search_by_brute_force(pipeline, case, target, **options)
        assert actual["status"] == ("infeasible" if expected is None else "optimal")
        assert actual[FEATURES].tolist() == (case if expected is None else expected)[FEATURES].tolist()
        assert actual["distance"] == pytest.approx(np.inf if expected is None else expected["distance"])


def test_target_comparison_is_exact():
    min_prediction = search_by_brute_force(fit_pipeline(), SUBJECTS.iloc[0], -100, penalty=1e-9)["prediction"]
    result = counterfactuals(
        fit_pipeline(), SUBJECTS.iloc[[0, 0]], [min_prediction, np.nextafter(min_prediction, -99)], reference=SUBJECTS
    )
    assert result["status"].tolist() == ["optimal", "infeasible"]


def test_distance_ties_break_by_lower_prediction_then_lower_value():
    reference = pd.DataFrame({"x": range(5)})
    for scores, expected in ([1, 1, 5, 0, 0], 3), ([0, 0, 5, 1, 1], 1), ([1, 1, 5, 1, 1], 1):
        forest = RandomForestRegressor(2, bootstrap=False).fit(reference, scores)
        assert counterfactuals(forest, reference.iloc[[2]], 2, reference=reference)["x"].item() == expected


def test_result_is_independent_of_batch_and_thread_count():
    threaded = make_pipeline(ENCODINGS["scaled"](), RandomForestRegressor(6, random_state=0, n_jobs=2)).fit(
        SUBJECTS, SCORES
    )
    batch_result = counterfactuals(threaded, SUBJECTS, 4, reference=SUBJECTS, locked="race")
    single_results = [
        counterfactuals(fit_pipeline(), SUBJECTS.iloc[[row]], 4, reference=SUBJECTS, locked="race") for row in range(8)
    ]
    pd.testing.assert_frame_equal(batch_result.head(8), pd.concat(single_results), check_exact=True)
    assert threaded[-1].n_jobs == 2


def test_result_is_independent_of_block_size(monkeypatch):
    expected = counterfactuals(fit_pipeline(), SUBJECTS, 4, reference=SUBJECTS, locked=["age", "race"])
    monkeypatch.setattr(grid, "BLOCK_CELLS", 100)
    pd.testing.assert_frame_equal(
        counterfactuals(fit_pipeline(), SUBJECTS, 4, reference=SUBJECTS, locked=["age", "race"]), expected
    )


def test_result_preserves_index_columns_and_dtypes():
    cases = SUBJECTS.head(6).astype({"age": "int8", "priors": "Int64", "race": "category"}).set_axis(list("xxyzwv"))
    cases = cases.assign(note=list("abcdef"))[["note", *FEATURES[::-1]]]
    original_cases = cases.copy()
    result = counterfactuals(fit_pipeline(), cases, 3, reference=SUBJECTS)
    expected = counterfactuals(fit_pipeline(), SUBJECTS.head(6), 3, reference=SUBJECTS)
    pd.testing.assert_frame_equal(cases, original_cases)
    assert result.columns.tolist() == [*cases, "prediction", "distance", "status"]
    assert result.index.equals(cases.index) and result["note"].equals(cases["note"])
    assert result.dtypes[cases.columns].map(str).equals(cases.dtypes.map(str))
    assert result[expected.columns].to_numpy().tolist() == expected.to_numpy().tolist()
    assert counterfactuals(fit_pipeline(), cases.head(0), 3, reference=SUBJECTS).columns.equals(result.columns)


@pytest.mark.parametrize(
    ("values", "dtype", "encoder", "expected"),
    [
        ([0, 600], "int8", "passthrough", 301),
        (["a", "b"], "category", pre.OneHotEncoder(), "b"),
        ([True, False], "bool", "passthrough", False),
    ],
)
def test_narrow_dtype_is_widened_to_represent_result(values, dtype, encoder, expected):
    subjects = pd.DataFrame({"x": values})
    model = make_pipeline(encoder, RandomForestRegressor(1, bootstrap=False)).fit(subjects, [5, 0])
    assert counterfactuals(model, subjects.head(1).astype(dtype), 1, reference=subjects)["x"].item() == expected


def test_target_series_is_aligned_by_index():
    cases = SUBJECTS.head(5)
    targets = pd.Series([2.0, 3, 4, 5, 6])
    expected = counterfactuals(fit_pipeline(), cases, targets.to_numpy(), reference=SUBJECTS)
    pd.testing.assert_frame_equal(counterfactuals(fit_pipeline(), cases, targets[::-1], reference=SUBJECTS), expected)


def test_array_input_matches_frame_input():
    frame = SUBJECTS[NUMERIC_FEATURES]
    forest = RandomForestRegressor(5, random_state=0)
    expected = counterfactuals(forest.fit(frame, SCORES), frame, 4, reference=frame, locked=["age"])
    array = frame.to_numpy()
    result = counterfactuals(forest.fit(array, SCORES), array, 4, reference=array, locked=[0])
    assert result.to_numpy().tolist() == expected.to_numpy().tolist()


def test_locked_and_unused_features_accept_fractional_and_missing_values():
    subjects = SUBJECTS.assign(weight=np.r_[np.nan, np.linspace(0, 1, 149)], ignored=np.linspace(0, 1, 150), constant=3)
    encoding = make_column_transformer((SimpleImputer(add_indicator=True), ["priors", "weight", "constant"]))
    model = make_pipeline(encoding, RandomForestRegressor(5, random_state=0)).fit(subjects, SCORES)
    result = counterfactuals(model, subjects, 4, reference=subjects, locked=["weight"])
    candidates = pd.concat({priors: subjects.assign(priors=priors) for priors in range(7)})
    priors_changes = (
        (candidates["priors"] - np.tile(subjects["priors"], 7)).abs().where(model.predict(candidates) <= 4, np.inf)
    )
    assert np.allclose(result["distance"], (priors_changes.groupby(level=1).min() / subjects["priors"].std()) ** 2)
    pd.testing.assert_frame_equal(result[subjects.columns].drop(columns="priors"), subjects.drop(columns="priors"))


def test_new_levels_are_restricted_to_reference():
    reference = SUBJECTS[SUBJECTS["race"] != "a"]
    result = counterfactuals(
        fit_pipeline(), SUBJECTS, fit_pipeline().predict(SUBJECTS) - 0.5, reference=reference, locked=NUMERIC_FEATURES
    )
    assert (result["race"] != SUBJECTS["race"]).any() and (result["race"] == "a").any()
    assert (SUBJECTS["race"][result["race"] == "a"] == "a").all()


def test_oversized_grid_error_suggests_sufficient_locks(monkeypatch):
    wide_frame = pd.DataFrame(np.random.default_rng(0).integers(40, size=(300, 9)), columns=list("abcdefghi"))
    forest = RandomForestRegressor(5, random_state=0).fit(wide_frame, wide_frame.sum(axis=1))
    with pytest.raises(InputError, match="the limit of 50,000,000"):
        counterfactuals(forest, wide_frame.head(4), 150, reference=wide_frame)
    monkeypatch.setattr(nearest, "MAX_CELLS", 10_000)
    with pytest.raises(InputError) as error_info:
        counterfactuals(forest, wide_frame.head(4), 150, reference=wide_frame)
    suggested_locks = re.findall(r"'(\w)'", re.search(r"Lock \[.*?\]", str(error_info.value))[0])
    assert 0 < len(suggested_locks) < 9
    assert len(counterfactuals(forest, wide_frame.head(4), 150, reference=wide_frame, locked=suggested_locks)) == 4


def test_forest_with_overridden_predict_is_rejected():
    class ShiftedForest(RandomForestRegressor):
        def predict(self, X):
            return super().predict(X) + 1

    with pytest.raises(InputError, match="must equal the mean of its trees"):
        counterfactuals(ShiftedForest(3).fit(SUBJECTS[NUMERIC_FEATURES], SCORES), SUBJECTS, 5, reference=SUBJECTS)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([PCA(), RandomForestRegressor(2)], "PCA may mix columns"),
        ([pre.PolynomialFeatures(), RandomForestRegressor(2)], "PolynomialFeatures may mix"),
        ([pre.Normalizer(), RandomForestRegressor(2)], "Normalizer may mix"),
        ([pre.FunctionTransformer(lambda x: x - x.mean()), RandomForestRegressor(2)], "FunctionTransformer may mix"),
        ([GradientBoostingRegressor(n_estimators=2)], "not GradientBoostingRegressor"),
    ],
)
def test_unsupported_pipelines_are_rejected(steps, message):
    with pytest.raises(InputError, match=message):
        counterfactuals(make_pipeline(*steps).fit(SUBJECTS[NUMERIC_FEATURES], SCORES), SUBJECTS, 5, reference=SUBJECTS)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"pipeline": RandomForestRegressor()}, "must already be fitted"),
        ({"locked": ["rcae"]}, "`locked` must name columns.*got \\['rcae'\\]"),
        ({"increasing": ["race"]}, "got the categorical feature"),
        ({"ranges": {"court": (0, 50)}}, "got the categorical feature"),
        ({"ranges": {"age": (30, 20)}}, "the lower first"),
        ({"ranges": {"age": 30}}, "two numbers"),
        ({"ranges": {"age": (np.inf, np.inf)}}, "two numbers"),
        ({"ranges": ["age"]}, "must map"),
        ({"penalty": 0}, "positive number"),
        ({"target": [1, 2]}, "one for each of the 150"),
        ({"target": np.nan}, "must be finite"),
        ({"cases": SUBJECTS.drop(columns="age")}, "lacks the columns"),
        ({"cases": SUBJECTS.iloc[0]}, "must be a frame"),
        ({"cases": SUBJECTS.assign(age=20.5)}, "fractions or missing"),
        ({"cases": SUBJECTS.assign(age=np.nan), "locked": ["age"]}, "missing or infinite"),
        ({"cases": SUBJECTS.assign(age="20")}, "numeric in both"),
        ({"cases": SUBJECTS.assign(race=None)}, "missing values"),
        ({"cases": SUBJECTS.assign(race="z")}, "rejects a value"),
        ({"cases": SUBJECTS.assign(status=1)}, "Rename or drop"),
        ({"reference": SUBJECTS.head(0)}, "must not be empty"),
        ({"reference": SUBJECTS.assign(age=SUBJECTS["age"] * 10**9)}, "must span at most"),
    ],
)
def test_invalid_arguments_raise_input_error(overrides, message):
    with pytest.raises(InputError, match=message):
        counterfactuals(
            **{"pipeline": fit_pipeline(), "cases": SUBJECTS, "target": 5, "reference": SUBJECTS} | overrides
        )


@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_columns_are_rejected_unless_all_are_locked(drop_first):
    rng = np.random.default_rng(0)
    unencoded = pd.DataFrame({"age": rng.integers(18, 60, 200), "kind": rng.choice(list("abc"), 200)})
    X = pd.get_dummies(unencoded, prefix="", prefix_sep="", drop_first=drop_first)
    forest = RandomForestRegressor(5, random_state=0).fit(X, unencoded["age"])
    with pytest.raises(InputError, match="OneHotEncoder inside the pipeline"):
        counterfactuals(forest, X[:3], 25, reference=X, locked=["b"])
    assert (counterfactuals(forest, X[:3], 25, reference=X, locked=X.columns[1:])["status"] == "optimal").all()
