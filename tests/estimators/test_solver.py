"""The additive model's solver, against scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from risksets.estimators.additive.solver import RidgeSolver


@pytest.mark.parametrize("class_count", [2, 3, 5])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_weights_equal_scikit_learn_along_a_path_of_penalties(class_count, convert):
    rng = np.random.default_rng(0)
    design = np.column_stack([rng.normal(size=(500, 3)), np.eye(4)[rng.integers(4, size=500)], np.ones(500)])
    labels = (design @ rng.normal(size=(8, class_count)) + rng.gumbel(size=(500, class_count))).argmax(axis=1)
    counts = rng.integers(1, 4, 500)
    solver = RidgeSolver(convert(design), labels, counts)
    for penalty in (1000.0, 30.0, 0.1):
        expected = (
            LogisticRegression(alpha=penalty, solver="newton-cholesky", tol=1e-12).fit(design, labels, counts).coef_
        )
        weights = solver.solve_weights(penalty, 1e-8).T
        np.testing.assert_allclose(np.diff(weights, axis=0) if class_count == 2 else weights, expected, atol=1e-4)
