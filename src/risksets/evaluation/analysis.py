"""A cohort with its fitted models and their scores, computed on first use."""

import hashlib
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.catalogue import load_cohort
from risksets.data.cohort import Cohort
from risksets.estimators.forest.estimator import StratifiedForest
from risksets.estimators.forest.importance import oob_importance
from risksets.evaluation.models import ModelFactory, fit_model, make_model_factory, score_holdout
from risksets.evaluation.run_cache import load_or_compute
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.trials import Trial, fit_trials

#: The number of trials that measure stability, which varies little between splits.
RERUN_COUNT = 4


@dataclass(frozen=True)
class Analysis:
    """A cohort and its parameters. Models, scores and trials are cached."""

    cohort: Cohort
    #: The miscoverage rate of each class.
    alpha: NDArray[np.float64]
    seed: int = 0
    n_trees: int = 500
    _models: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def __repr__(self) -> str:
        return (
            f"<Analysis of {self.cohort.name!r}: alpha={self.alpha.tolist()}, seed={self.seed}, n_trees={self.n_trees}>"
        )

    @cached_property
    def cache_parameters(self) -> dict[str, object]:
        """Everything that a model depends on. The cohort enters by content, since a notebook may have changed it."""
        cohort = self.cohort
        cases = cohort.cases.assign(**{" split": cohort.split})
        return {
            "cases": hashlib.sha256(pd.util.hash_pandas_object(cases).to_numpy()).hexdigest(),
            "dtypes": [(name, repr(dtype)) for name, dtype in cases.dtypes.items()],
            "study": cohort.study.to_paper_method(),
            "cohort": (cohort.name, cohort.nullable_predictors, cohort.is_confidential, cohort.is_simulated),
            "seed": self.seed,
            "n_trees": self.n_trees,
        }

    @property
    def classes(self) -> list[str]:
        return self.cohort.classes

    @property
    def most_serious(self) -> str:
        return self.classes[0]

    @property
    def targets(self) -> pd.Series:
        """The target coverage of each class."""
        return pd.Series(1 - self.alpha, self.classes)

    @property
    def forest(self) -> StratifiedForest:
        return self.load_model("forest")

    @cached_property
    def trial(self) -> Trial:
        """The study's model on the cohort's own split."""
        return Trial.from_holdout(self.load_holdout(self.cohort.study.model), self.cohort)

    @property
    def holdout(self) -> ScoredSamples:
        return self.trial.holdout

    def make_model_factory(self, kind: str) -> ModelFactory:
        return make_model_factory(kind, self.classes, self.n_trees)

    def load_model(self, kind: str) -> Any:
        """The fitted "forest" or "additive" model. It is a copy, so refitting it cannot change a cached result."""
        if kind not in self._models:
            self._models[kind] = load_or_compute(
                "model",
                self.cache_parameters | {"model": kind},
                lambda: fit_model(self.cohort, self.n_trees, self.seed, kind),
            )
        return copy(self._models[kind])

    def release_models(self) -> None:
        """Free the models' memory, which is hundreds of megabytes for a forest on a large file."""
        self._models.clear()

    def load_holdout(self, kind: str) -> ScoredSamples:
        parameters = self.cache_parameters | {"model": kind}
        return load_or_compute("scores", parameters, lambda: score_holdout(self.load_model(kind), self.cohort))

    def load_importance(self) -> pd.DataFrame:
        """The forest's `oob_importance`, in descending order for the most serious class."""

        def compute_importance() -> pd.DataFrame:
            table = oob_importance(self.forest, self.cohort.X("training"), self.cohort.y("training"))
            return table[self.classes].sort_values(self.most_serious, ascending=False, kind="stable")

        return load_or_compute("importance", self.cache_parameters, compute_importance)

    def load_trials(self, kind: str, split_count: int) -> list[Trial]:
        """Trials of the "forest" or "additive" model; at most four for a simulated cohort, which is no evidence."""
        split_count, rerun_count = (min(split_count, 4), 2) if self.cohort.is_simulated else (split_count, RERUN_COUNT)
        return load_or_compute(
            "trials",
            self.cache_parameters | {"model": kind, "split_count": split_count},
            lambda: fit_trials(self.cohort, self.make_model_factory(kind), self.seed, split_count, rerun_count),
        )


def load_cached_cohort(arguments: Mapping[str, Any]) -> Cohort:
    """`load_cohort(**arguments)`, shared by the notebooks of a run."""
    return load_or_compute("cohort", arguments, lambda: load_cohort(**arguments), is_persistent=False)
