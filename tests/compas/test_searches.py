import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler

from risksets.compas import searches
from risksets.compas.rows import INPUTS, LABELS
from risksets.compas.surrogates import build_encoder


def predict_piecewise(points):
    """Quadratic in the first column and piecewise constant in the others."""
    return 3 * points[:, 0] ** 2 + np.ceil(4 * points[:, 1]) / 4 + np.ceil(2 * points[:, 2])


def run_reference_search(start, target, unlocked_mask):
    """The post's algorithm for one subject, without vectorisation or an early exit at a fixed point."""
    point = start.copy()
    for _ in range(1000):
        prediction = predict_piecewise(point[None])[0]
        if abs(prediction - target) < 0.1:
            break
        slopes = np.array(
            [(predict_piecewise((point + step)[None])[0] - prediction) / 1e-5 for step in 1e-5 * np.eye(3)]
        )
        gradient = 2 * (prediction - target) * slopes + point - start
        point = np.clip(np.where(unlocked_mask, point - 0.01 * gradient, start), 0, 1)
    return point


def test_vectorised_gradient_search_matches_reference():
    starts = np.array([[0.9, 0.3, 0.5], [0.5, 0.25, 0.2], [0.0, 0.6, 0.7], [0.7, 0.75, 0.1]])
    targets = predict_piecewise(starts) - [1, 1, 1, 0]
    unlocked_mask = np.array([True, True, False])
    ends = searches.run_gradient_search(predict_piecewise, starts, targets, unlocked_mask)
    assert np.allclose(ends, [run_reference_search(*case, unlocked_mask) for case in zip(starts, targets, strict=True)])
    assert (ends != starts).any(axis=1).tolist() == [True, True, False, False]


def test_unit_step_search_stops_only_within_tolerance_of_target():
    def predict_linear(points):
        return points.sum(axis=1)

    start = np.array([5.0, 0.0])
    unlocked_mask = np.array([True, False])
    end, step_count = searches.run_unit_step_search(predict_linear, start, 4, unlocked_mask)
    assert (end.tolist(), step_count) == ([4, 0], 2)
    end, step_count = searches.run_unit_step_search(predict_linear, start, 4.25, unlocked_mask)
    assert (end.tolist(), step_count) == ([-495, 0], 1000)


def test_locking_a_category_locks_all_its_columns():
    columns = ["Age", "Race: Asian", "Race: Other", "Sex: Male"]
    assert searches.find_unlocked_columns(columns, ["race"]).tolist() == [True, False, False, True]


@pytest.mark.parametrize("drop", [None, "first"])
def test_is_possible_rejects_negative_counts_and_invalid_levels(synthetic_rows, drop):
    encoder = build_encoder(StandardScaler(), drop).set_output(transform="pandas").fit(synthetic_rows[INPUTS])
    valid = encoder.transform(synthetic_rows).rename(columns=LABELS)
    negative = encoder.transform(synthetic_rows.assign(priors_count=-1)).rename(columns=LABELS)
    assert searches.is_possible(valid, encoder).all()
    invalid = pd.concat([negative, valid.assign(**{"Race: Caucasian": 0.5}), valid.assign(**{"Sex: Male": 2.0})])
    assert not searches.is_possible(invalid.reset_index(drop=True), encoder).any()
