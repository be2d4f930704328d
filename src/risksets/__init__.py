"""A reproducible replication of two studies of criminal-justice risk scores."""

# Lazy, so that commands which need neither scikit-learn nor numba do not load them.
lazy from risksets.agency.forecaster import load_model
lazy from risksets.estimators.additive.estimator import AdditiveClassifier
lazy from risksets.estimators.conformal.estimator import MondrianClassifier
lazy from risksets.estimators.counterfactuals.nearest import counterfactuals
lazy from risksets.estimators.forest.dependence import partial_dependence
lazy from risksets.estimators.forest.estimator import StratifiedForest
lazy from risksets.estimators.forest.importance import oob_importance

__version__ = "0.3.0.dev0"
__all__ = [
    "AdditiveClassifier",
    "MondrianClassifier",
    "StratifiedForest",
    "counterfactuals",
    "load_model",
    "oob_importance",
    "partial_dependence",
]
