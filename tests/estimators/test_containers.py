"""Equal values give the same result, or the same error, in any container type."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from risksets import AdditiveClassifier, MondrianClassifier, StratifiedForest

RNG = np.random.default_rng(0)
AGES = np.where(np.arange(300) % 10 == 0, np.nan, RNG.integers(18, 70, 300))
X, Y = pd.DataFrame({"age": AGES}), np.where(RNG.random(300) < np.nan_to_num(AGES) / 90, "a", "b")
ESTIMATORS = [StratifiedForest(20, random_state=0), AdditiveClassifier()]
CONTAINERS = [list, tuple, pd.Series, pd.Categorical, lambda values: np.array(values, dtype=object)]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("missing", [np.nan, None, pd.NA])
def test_missing_label_or_group_is_rejected(container, missing):
    values = container([missing, *Y[1:].tolist()])
    for estimator in ESTIMATORS:
        with pytest.raises(ValueError, match="y contains NaN"):
            estimator.fit(X, values)
    conformal = MondrianClassifier(AdditiveClassifier().fit(X, Y))
    for arguments in [{"y": values}, {"y": Y, "groups": values}, {"y": Y, "cover": values}]:
        with pytest.raises(ValueError, match="missing"):
            conformal.calibrate(X + 0.5, **arguments)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=["forest", "additive"])
@pytest.mark.parametrize(
    ("convert", "missing"), [(int, pd.NA), (Decimal, None), (Decimal, Decimal("NaN")), (float, pd.NA)]
)
def test_object_dtype_numbers_are_treated_as_numeric(estimator, convert, missing):
    object_frame = pd.DataFrame({"age": [missing if np.isnan(age) else convert(age) for age in AGES]}, dtype=object)
    expected = estimator.fit(X, Y).predict_proba(X)
    for container in (object_frame, object_frame.to_numpy(), object_frame.to_numpy().tolist()):
        np.testing.assert_array_equal(estimator.fit(container, Y).predict_proba(container), expected)


@pytest.mark.parametrize(
    "estimator", [*ESTIMATORS, make_pipeline(StandardScaler(), StratifiedForest(20, random_state=0))]
)
def test_refitting_wrapped_estimator_preserves_p_values(estimator):
    conformal = MondrianClassifier(estimator.fit(X[:150], Y[:150])).calibrate(X[150:], Y[150:])
    expected = conformal.p_values(X)
    estimator.fit(X * 2, Y[::-1])
    pd.testing.assert_frame_equal(conformal.p_values(X), expected)
