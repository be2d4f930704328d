"""Multinomial logistic regression with a ridge penalty, for one design matrix and many penalties.

It minimises the objective of scikit-learn's `LogisticRegression`, whose Newton solver forms a Hessian at every step.
Here the Hessian at the base rates, a Kronecker product, is diagonalised once and preconditions L-BFGS at any penalty.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

type Design = NDArray[np.float64] | sparse.csr_array

#: The preconditioner only affects speed, so it is estimated from at most about this many rows.
MAX_PRECONDITIONER_ROWS = 20_000


def compute_log_softmax(log_odds: NDArray) -> NDArray:
    """Normalise `log_odds`, of shape (classes, cases). With few classes, this layout is several times faster."""
    shifted = log_odds - log_odds.max(axis=0)
    return shifted - np.log(np.exp(shifted).sum(axis=0))


class RidgeSolver:
    """`labels` are class indices, each of which occurs. `counts` is the weight of each row."""

    def __init__(self, design: Design, labels: NDArray, counts: NDArray) -> None:
        self._design = design
        self._total_count = counts.sum()
        self._row_weights = counts / self._total_count
        self._weighted_labels = (labels == np.arange(labels.max() + 1)[:, None]) * self._row_weights
        self._means = self._row_weights @ design
        base_rates = self._weighted_labels.sum(axis=1)
        # The first eigenvector is constant over the classes, and changes no probability.
        class_variances, class_basis = np.linalg.eigh(np.diag(base_rates) - np.outer(base_rates, base_rates))
        self._class_basis = class_basis[:, 1:]
        column_variances, self._column_basis = self._diagonalize_columns()
        self._curvatures = np.outer(np.append(column_variances, 1), class_variances[1:])
        #: In those two bases, with the intercept last. Each solution is the start of the next.
        self._coefficients = np.zeros_like(self._curvatures)
        self._coefficients[-1] = np.log(base_rates) @ self._class_basis

    def solve_weights(self, penalty: float, tolerance: float) -> NDArray[np.float64]:
        """Return the weights, of shape (columns, classes). The intercept is not penalised."""
        # For two classes, scikit-learn penalises the one difference of log-odds, which is twice each weight.
        strength = penalty * (2 if len(self._class_basis) == 2 else 1) / self._total_count
        penalties = np.append(np.full(len(self._means), strength), 0)[:, None]
        scales = np.sqrt(self._curvatures + penalties)

        def compute_objective(parameters: NDArray) -> tuple[float, NDArray]:
            coefficients = parameters.reshape(scales.shape) / scales
            loss, gradient = self._compute_loss(coefficients)
            return loss + (penalties * coefficients**2).sum() / 2, (
                (gradient + penalties * coefficients) / scales
            ).ravel()

        start, options = (self._coefficients * scales).ravel(), {"gtol": tolerance, "ftol": 0}
        result = optimize.minimize(compute_objective, start, jac=True, method="L-BFGS-B", options=options)
        self._coefficients = result.x.reshape(scales.shape) / scales
        return self._get_weights(self._coefficients)

    def _diagonalize_columns(self) -> tuple[NDArray, Design]:
        """Return the variances and the basis of the columns' covariance; for a sparse design, only of its diagonal."""
        if sparse.issparse(self._design):
            variances = self._row_weights @ self._design**2 - self._means**2
            return variances.clip(min=0), sparse.eye_array(len(variances), format="csr")
        rows = slice(None, None, len(self._row_weights) // MAX_PRECONDITIONER_ROWS + 1)
        weights = self._row_weights[rows] / self._row_weights[rows].sum()
        centred = (self._design[rows] - self._means) * np.sqrt(weights)[:, None]
        variances, basis = np.linalg.eigh(centred.T @ centred)
        return variances.clip(min=0), basis

    def _get_weights(self, coefficients: NDArray) -> NDArray[np.float64]:
        return self._column_basis @ coefficients[:-1] @ self._class_basis.T

    def _compute_loss(self, coefficients: NDArray) -> tuple[float, NDArray]:
        """Return the mean log loss and its gradient."""
        weights = self._column_basis @ coefficients[:-1]
        contrasts = (self._design @ weights).T + (coefficients[-1] - self._means @ weights)[:, None]
        log_scores = compute_log_softmax(self._class_basis @ contrasts)
        residuals = self._class_basis.T @ (np.exp(log_scores) * self._row_weights - self._weighted_labels)
        intercept_gradient = residuals.sum(axis=1)
        gradient = self._column_basis.T @ (residuals @ self._design - np.outer(intercept_gradient, self._means)).T
        return -np.vdot(log_scores, self._weighted_labels), np.vstack([gradient, intercept_gradient])
