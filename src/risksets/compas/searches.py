"""The post's two counterfactual searches: the unit-step search behind its tables, and the gradient search in its code.

Both treat encoded columns as continuous, so either may end on values that no subject can have.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer

from risksets.compas.rows import CATEGORIES, LABELS
from risksets.compas.surrogates import decode_rows

type Predict = Callable[[NDArray], NDArray]

MAX_STEPS = 1000
#: A search stops once its prediction is within this distance of the target.
TOLERANCE = 0.1
#: The step of the gradient search's forward differences.
FINITE_DIFFERENCE_STEP = 1e-5


def compute_lower_target(score: NDArray) -> NDArray:
    """The post's target: one point below `score`, but at least the minimum score of 1."""
    return np.maximum(score - 1, 1)


def find_unlocked_columns(columns: list[str], locked: list[str]) -> NDArray[np.bool_]:
    """A mask of the encoded `columns` that may change. Locking a category locks all of its columns."""
    return np.array([column.split(":")[0] not in [LABELS[name] for name in locked] for column in columns])


def compute_gradients(predict: Predict, points: NDArray, step_size: float) -> NDArray:
    """Forward differences, with shape (points, columns)."""
    column_count = points.shape[1]
    perturbed_points = (points[:, None, :] + step_size * np.eye(column_count)).reshape(-1, column_count)
    return (predict(perturbed_points).reshape(-1, column_count) - predict(points)[:, None]) / step_size


def run_unit_step_search(
    predict: Predict, start: NDArray, target: float, unlocked_mask: NDArray[np.bool_]
) -> tuple[NDArray, int]:
    """The search behind the published tables. Returns the final point and the step count.

    It always descends the prediction; `target` affects only the stopping condition.
    """
    point = start[None].astype(float)
    for step_count in range(MAX_STEPS):
        if abs(predict(point)[0] - target) < TOLERANCE:
            return point[0], step_count
        point = point - 0.5 * unlocked_mask * compute_gradients(predict, point, 1.0)
    return point[0], MAX_STEPS


def run_gradient_search(
    predict: Predict, starts: NDArray, targets: NDArray, unlocked_mask: NDArray[np.bool_]
) -> NDArray:
    """The post's code, vectorised over `starts`: gradient descent on residual² + 0.5 × distance², clipped to [0, 1]."""
    points = starts.astype(float)
    active_indices = np.arange(len(starts))
    for _ in range(MAX_STEPS):
        residuals = predict(points[active_indices]) - targets[active_indices]
        is_unconverged = abs(residuals) >= TOLERANCE
        active_indices = active_indices[is_unconverged]
        current_points = points[active_indices]
        prediction_gradients = compute_gradients(predict, current_points, FINITE_DIFFERENCE_STEP)
        penalty_gradients = 2 * 0.5 * (current_points - starts[active_indices])
        gradients = 2 * residuals[is_unconverged, None] * prediction_gradients + penalty_gradients
        points[active_indices] = np.clip(current_points - 0.01 * unlocked_mask * gradients, 0, 1)
        # An unchanged point is a fixed point, so later steps cannot change it.
        active_indices = active_indices[(points[active_indices] != current_points).any(axis=1)]
        if not len(active_indices):
            break
    return points


def is_possible(encoded: pd.DataFrame, encoder: ColumnTransformer) -> pd.Series:
    """Whether each row decodes, to within 0.05, to non-negative integers and one level of each category."""
    decoded = decode_rows(encoded, encoder)
    rounded = decoded.round()
    is_valid = ((decoded - rounded).abs() <= 0.05).all(axis=1) & (rounded >= 0).all(axis=1)
    min_active_levels = 0 if encoder["categories"].drop else 1  # A dropped level has no column.
    for name in CATEGORIES:
        is_valid &= rounded.filter(like=f"{LABELS[name]}:").sum(axis=1).between(min_active_levels, 1)
    return is_valid
