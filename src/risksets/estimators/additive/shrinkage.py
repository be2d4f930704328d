"""Fit the additive model's regression: a strong ridge penalty for stability, then a scale factor for calibration.

A strong penalty shrinks all log-odds towards the base rate. That barely changes the ranking of cases, but it
miscalibrates the probabilities. The log-odds are therefore multiplied by one factor, fitted on out-of-fold predictions.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from risksets.estimators.additive.solver import Design, RidgeSolver, compute_log_softmax

#: Candidate penalties, strongest first, and the settings of the cross-validation that selects one.
PENALTIES = [10_000.0, 3_000.0, 1_000.0, 300.0, 100.0, 30.0, 10.0, 3.0]
N_FOLDS = 3
MAX_TUNING_CASES = 30_000
#: The proportion of the best penalty's log loss gain over the base rates that may be traded for stability.
LOSS_TOLERANCE = 0.05


class FittedRegression(NamedTuple):
    penalty: float
    #: (columns, classes) and (classes,).
    weights: NDArray[np.float64]
    intercept: NDArray[np.float64]


def fit_regression(
    build_design: Callable[[NDArray], Design],
    labels: NDArray,
    row_hashes: NDArray,
    penalty: float | None,
    rng: np.random.RandomState,
) -> FittedRegression:
    """Fit the regression. If `penalty` is None, use the strongest whose cross-validated log loss is nearly optimal.

    `build_design` returns the design matrix at some row indices. `row_hashes` must be equal for rows with equal
    predictors and label.
    """
    tuning_rows = rng.permutation(len(labels))[:MAX_TUNING_CASES]
    tuning_rows = tuning_rows[np.argsort(labels[tuning_rows], kind="stable")]  # Stratifies the folds by class.
    tuning_rows = tuning_rows[np.bincount(labels[tuning_rows])[labels[tuning_rows]] >= N_FOLDS]
    scale_factor = 1.0
    if len(np.unique(labels[tuning_rows])) < 2:
        penalty = penalty or PENALTIES[-1]
    else:
        candidates = [penalty] if penalty else PENALTIES
        penalty, scale_factor = _tune_penalty(
            build_design(tuning_rows), labels[tuning_rows], row_hashes[tuning_rows], candidates, len(labels)
        )
    _, distinct_rows, inverse, counts = np.unique(
        row_hashes, return_index=True, return_inverse=True, return_counts=True
    )
    design = build_design(distinct_rows)
    weights = scale_factor * RidgeSolver(design, labels[distinct_rows], counts).solve_weights(penalty, 1e-8)
    _, intercept, _ = _fit_scale_factor((design @ weights)[inverse], labels, max_scale_factor=None)
    return FittedRegression(penalty, weights, intercept)


def _merge_duplicates(design: Design, labels: NDArray, row_hashes: NDArray) -> tuple[Design, NDArray, NDArray]:
    """Merge duplicate rows into one row weighted by their count. The fit is equivalent and faster."""
    _, first_indices, duplicate_counts = np.unique(row_hashes, return_index=True, return_counts=True)
    return design[first_indices], labels[first_indices], duplicate_counts


def _tune_penalty(
    design: Design, labels: NDArray, row_hashes: NDArray, penalties: list[float], sample_count: int
) -> tuple[float, float]:
    """Return the selected penalty and the scale factor for its log-odds."""
    _, labels, class_counts = np.unique(labels, return_inverse=True, return_counts=True)
    fold_indices = np.arange(len(labels)) % N_FOLDS
    out_of_fold_log_odds = np.empty((len(penalties), len(labels), len(class_counts)))
    for test_mask in (fold_indices == fold_index for fold_index in range(N_FOLDS)):
        training = design[~test_mask]
        test = design[test_mask]
        solver = RidgeSolver(*_merge_duplicates(training, labels[~test_mask], row_hashes[~test_mask]))
        centre = training.mean(axis=0)
        # A smaller sample needs a proportionally smaller penalty for the same shrinkage.
        training_proportion = (~test_mask).sum() / sample_count
        for log_odds, penalty in zip(out_of_fold_log_odds, penalties, strict=True):
            weights = solver.solve_weights(penalty * training_proportion, 1e-5)
            log_odds[test_mask] = test @ weights - centre @ weights

    scale_factors, _, case_losses = zip(
        *(_fit_scale_factor(log_odds, labels, 1000) for log_odds in out_of_fold_log_odds), strict=True
    )
    losses = np.array(case_losses)
    best_losses = losses[losses.mean(axis=1).argmin()]
    gain = -np.log(class_counts[labels] / len(labels)).mean() - best_losses.mean()
    tolerances = np.maximum((losses - best_losses).std(axis=1) / np.sqrt(len(labels)), LOSS_TOLERANCE * gain)
    selected_index = ((losses - best_losses).mean(axis=1) <= tolerances).argmax()
    return penalties[selected_index], scale_factors[selected_index]


def _fit_scale_factor(
    log_odds: NDArray, labels: NDArray, max_scale_factor: float | None
) -> tuple[float, NDArray, NDArray]:
    """Return the optimal scale factor (1 if `max_scale_factor` is None), the intercepts and each case's log loss."""
    class_count = log_odds.shape[1]
    one_hot_labels = labels == np.arange(class_count)[:, None]
    log_odds_std = log_odds.std() or 1.0  # Normalises the optimiser's parameters to unit scale.
    standardized = np.ascontiguousarray(log_odds.T) / log_odds_std

    def compute_log_scores(parameters: NDArray) -> NDArray:
        return compute_log_softmax(parameters[0] * standardized + parameters[1:, None])

    def compute_loss_and_gradient(parameters: NDArray) -> tuple[float, NDArray]:
        log_scores = compute_log_scores(parameters)
        residuals = np.exp(log_scores) - one_hot_labels
        gradient = np.append(np.vdot(residuals, standardized), residuals.sum(axis=1))
        return -(log_scores * one_hot_labels).sum() / len(labels), gradient / len(labels)

    initial_parameters = np.r_[log_odds_std, np.log(one_hot_labels.mean(axis=1))]
    bounds = [(log_odds_std, log_odds_std * (max_scale_factor or 1))] + [(None, None)] * class_count
    parameters = optimize.minimize(compute_loss_and_gradient, initial_parameters, jac=True, bounds=bounds, tol=1e-12).x
    return parameters[0] / log_odds_std, parameters[1:], -(compute_log_scores(parameters) * one_hot_labels).sum(axis=0)
