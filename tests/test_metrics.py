"""`risksets.metrics`, against a direct count."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from risksets.errors import InputError
from risksets.metrics import compute_class_coverage, compute_mean_set_size, compute_set_accuracy

CLASSES = ["High", "Moderate", "Low"]


@given(st.integers(0, 10_000))
def test_metrics_equal_a_direct_count(seed):
    rng = np.random.default_rng(seed)
    sets = pd.DataFrame(rng.random((150, 3)) < 0.5, rng.permutation(150), CLASSES)
    y, groups = rng.choice(CLASSES, 150), rng.choice(["p", "q"], 150)
    is_covered = pd.Series([row[label] for (_, row), label in zip(sets.iterrows(), y, strict=True)])
    names = np.array(["|".join(sets.columns[row]) or "Can't tell" for row in sets.to_numpy()])
    for compute_metric, keys in [(compute_class_coverage, y), (compute_set_accuracy, names)]:
        assert compute_metric(y, sets).to_dict() == pytest.approx(is_covered.groupby(keys).mean().to_dict())
        by_group = compute_metric(y, sets, groups=groups).stack().dropna()
        assert by_group.to_dict() == pytest.approx(is_covered.groupby([groups, keys]).mean().to_dict())
    assert compute_mean_set_size(sets) == pytest.approx(sets.sum(axis=1).mean())
    assert compute_mean_set_size(sets, groups).to_dict() == pytest.approx(
        sets.sum(axis=1).groupby(groups).mean().to_dict()
    )


@pytest.mark.parametrize(
    ("y", "values", "message"),
    [(["high"], True, "got 'high'"), (["High", "Low"], True, "each of the 1 cases"), (["High"], 0.3, "only booleans")],
)
def test_invalid_input_is_named(y, values, message):
    with pytest.raises(InputError, match=message):
        compute_class_coverage(y, pd.DataFrame(values, [0], CLASSES))
