"""Surrogate forests that predict the COMPAS score: the post's two, and cross-fitted ones for the clean rows."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats
from sklearn.base import TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from risksets.compas.rows import CATEGORIES, INPUTS, LABELS, NUMBERS, SCORE
from risksets.estimators.counterfactuals.flat_forest import FlatForest, flatten_forest
from risksets.evaluation.run_cache import load_or_compute

#: The post's seed for every split and forest. Reproducing its values requires it, so it is not a parameter.
POST_SEED = 42


@dataclass(frozen=True)
class Surrogate:
    """A fitted pipeline, with its training rows and its held-out test rows."""

    pipeline: Pipeline
    train: pd.DataFrame
    test: pd.DataFrame

    @property
    def encoder(self) -> ColumnTransformer:
        return self.pipeline["columntransformer"]

    @property
    def forest(self) -> RandomForestRegressor:
        return self.pipeline["randomforestregressor"]

    @property
    def columns(self) -> list[str]:
        """Display names of the encoded columns, such as "Age" and "Race: Asian"."""
        return [LABELS.get(name, name) for name in self.encoder.get_feature_names_out()]

    @property
    def impurity_importance(self) -> pd.Series:
        return pd.Series(self.forest.feature_importances_, pd.Index(self.columns, name="encoded_column"))

    @cached_property
    def flat_forest(self) -> FlatForest:
        return flatten_forest(self.forest)

    def score(self, subjects: pd.DataFrame) -> pd.Series:
        """The pipeline's predictions, bit for bit, in a quarter of its time."""
        return pd.Series(self.flat_forest.predict(self.encoder.transform(subjects[INPUTS])), index=subjects.index)

    def encode(self, subjects: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self.encoder.transform(subjects[INPUTS]), index=subjects.index, columns=self.columns)


def split_rows(rows: pd.DataFrame, seed: int = POST_SEED, *, stratified: bool) -> list[pd.DataFrame]:
    """Split `rows` into 80% training rows and 20% test rows."""
    return train_test_split(rows, test_size=0.2, random_state=seed, stratify=rows[SCORE] if stratified else None)


def build_encoder(scaler: TransformerMixin | str, drop: str | None = None) -> ColumnTransformer:
    """Scaled numbers, then one-hot categories."""
    one_hot = OneHotEncoder(drop=drop, sparse_output=False, feature_name_combiner=format_level_name)
    return ColumnTransformer(
        [("numbers", scaler, NUMBERS), ("categories", one_hot, CATEGORIES)], verbose_feature_names_out=False
    )


def decode_rows(encoded: pd.DataFrame, encoder: ColumnTransformer) -> pd.DataFrame:
    """Encoded rows with their numeric columns unscaled to years and counts. One-hot columns are unchanged."""
    numbers = encoder["numbers"].inverse_transform(encoded.to_numpy()[:, : len(NUMBERS)])
    return encoded.assign(**{LABELS[name]: column for name, column in zip(NUMBERS, numbers.T, strict=True)})


def fit_surrogate(
    train: pd.DataFrame,
    test: pd.DataFrame,
    seed: int = POST_SEED,
    *,
    tree_count: int = 200,
    scaler: type = StandardScaler,
) -> Surrogate:
    """Fit with forest A's settings: full one-hot columns, depth 7, and at least 5 rows per leaf."""
    forest = RandomForestRegressor(tree_count, max_depth=7, min_samples_leaf=5, random_state=seed)
    return Surrogate(make_pipeline(build_encoder(scaler()), forest).fit(train[INPUTS], train[SCORE]), train, test)


def fit_forest_a(rows: pd.DataFrame, seed: int = POST_SEED, *, scaler: type = StandardScaler) -> Surrogate:
    """The forest behind the post's importance table. `scaler` is the class that scales its numeric inputs."""
    train, test = split_rows(rows, seed, stratified=True)
    return fit_surrogate(train, test, seed, scaler=scaler)


def fit_forest_b(rows: pd.DataFrame) -> Surrogate:
    """The forest behind the post's other exhibits: another split, first levels dropped, 100 full-depth trees."""
    train, test = split_rows(rows, stratified=False)
    pipeline = make_pipeline(
        build_encoder(StandardScaler(), drop="first"), RandomForestRegressor(random_state=POST_SEED)
    )
    return Surrogate(pipeline.fit(train[INPUTS], train[SCORE]), train, test)


def cross_fit_surrogates(rows: pd.DataFrame) -> list[Surrogate]:
    """Five forests with forest A's settings, on five 80/20 splits that hold out each row exactly once."""
    folds = StratifiedKFold(5, shuffle=True, random_state=POST_SEED).split(rows, rows[SCORE])
    return load_or_compute(
        "surrogates",
        {"rows": _hash_rows(rows)},
        lambda: [fit_surrogate(rows.iloc[train], rows.iloc[test]) for train, test in folds],
    )


def fit_on_resamples(rows: pd.DataFrame, resample_count: int, seed: int) -> list[Surrogate]:
    """`resample_count // 25` surrogates (at least 5), each fitted to a bootstrap sample and tested out of bag.

    They are used only for standard errors. Each has 25 trees, for speed; the added variance widens the intervals.
    """
    rng = np.random.default_rng(seed)
    bootstrap_samples = rng.integers(len(rows), size=(max(resample_count // 25, 5), len(rows)))

    def fit_sample(indices: NDArray) -> Surrogate:
        return fit_surrogate(
            rows.iloc[indices], rows.drop(rows.index[indices]), int(rng.integers(2**31)), tree_count=25
        )

    parameters = {"rows": _hash_rows(rows), "sample_count": len(bootstrap_samples), "seed": seed}
    return load_or_compute("bootstrap-surrogates", parameters, lambda: list(map(fit_sample, bootstrap_samples)))


def _hash_rows(rows: pd.DataFrame) -> str:
    return hashlib.sha256(f"{rows.dtypes.to_dict()}{rows.to_csv()}".encode()).hexdigest()


def measure_on_holdout[Result: (pd.Series, pd.DataFrame)](
    surrogates: list[Surrogate], measure: Callable[[Surrogate], Result]
) -> Result:
    """Concatenate `measure` over `surrogates`. It returns a row for some or all of a surrogate's test rows."""
    return pd.concat([measure(surrogate) for surrogate in surrogates]).sort_index()


def estimate_with_refits(
    measure: Callable[[Surrogate], pd.DataFrame], surrogates: list[Surrogate], refits: list[Surrogate]
) -> pd.DataFrame:
    """The mean of each column of `measure` over held-out rows. A missing value means "does not apply".

    Resampling a fixed forest's outputs would omit the larger source of variance, which is the training sample. So the
    t interval takes its standard error from `refits`, which were fitted to bootstrap samples.
    """
    values = measure_on_holdout(surrogates, measure)
    refit_means = pd.DataFrame([measure(refit).mean() for refit in refits])
    estimate = values.mean()
    margin = stats.t.ppf(0.975, refit_means.count() - 1) * refit_means.std()
    return pd.DataFrame(
        {"subject_count": values.count(), "estimate": estimate, "lower": estimate - margin, "upper": estimate + margin}
    )


def format_level_name(feature: str, level: str) -> str:
    """The name of a one-hot column, as in "Race: Asian"."""
    return f"{LABELS.get(feature, feature)}: {level}"
