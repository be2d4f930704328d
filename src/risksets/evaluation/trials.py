"""Repeated splits and refits. `iter_resplits` and `fit_trials` produce trials, and `run_trials` measures them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from risksets.data.cohort import Cohort
from risksets.data.splits import LABELLED_SPLITS, get_subject_ids, partition_subjects, split_cases
from risksets.estimators.conformal.calibration import Alpha
from risksets.evaluation.intervals import estimate_across_splits
from risksets.evaluation.models import ModelFactory, fit_estimator, refit_model, score_holdout
from risksets.evaluation.parallel import map_repetitions
from risksets.evaluation.scored_samples import ScoredSamples

#: The proportion of subjects that a trial does not train on.
HOLDOUT_PROPORTION = 0.4
#: The sources of variation between two runs.
SEED = "The seed"
TRAINING_SAMPLE = "The training sample and the seed"


@dataclass(frozen=True)
class Trial:
    """Scored holdout cases, divided into a calibration half and a test half."""

    holdout: ScoredSamples
    is_test: NDArray[np.bool_]
    #: For each source of variation, two runs on the same holdout that differ in nothing else.
    reruns: dict[str, tuple[Trial, Trial]] = field(default_factory=dict)
    #: The holdout as scored with one more prior for each case.
    extra_prior_holdout: ScoredSamples | None = None

    @classmethod
    def from_holdout(cls, holdout: ScoredSamples, cohort: Cohort) -> Self:
        """The trial whose halves are the cohort's calibration and forecast splits."""
        return cls(holdout, (cohort.split[holdout.row_indices] == "forecast").to_numpy())

    @classmethod
    def from_model(cls, model: Any, cohort: Cohort) -> Self:
        return cls.from_holdout(score_holdout(model, cohort), cohort)

    @cached_property
    def calibration(self) -> ScoredSamples:
        return self.holdout[~self.is_test]

    @cached_property
    def test(self) -> ScoredSamples:
        return self.holdout[self.is_test]

    def predict_test_sets(self, alpha: Alpha) -> NDArray[np.bool_]:
        return self.test.predict_sets(self.calibration, alpha)

    def cross_calibrate(self, decide: Callable[[ScoredSamples, ScoredSamples], NDArray]) -> NDArray:
        """`decide(test, calibration)` for every holdout case. Each half is calibrated on the other."""
        decisions = np.concatenate([decide(self.test, self.calibration), decide(self.calibration, self.test)])
        return decisions[np.argsort(~self.is_test, kind="stable").argsort()]

    def predict_holdout_sets(self, alpha: Alpha) -> NDArray[np.bool_]:
        return self.cross_calibrate(lambda test, calibration: test.predict_sets(calibration, alpha))


def run_trials[Item, Key](
    trials: Iterable[Item], measure: Callable[[Item], Mapping[Key, ArrayLike]], case_count: int = 0
) -> dict[Key, NDArray[Any]]:
    """Each metric of `measure`, stacked along a first axis of trials. A scalar that a trial omits is NaN.

    Given the trials' `case_count`, large trials are measured concurrently.
    """
    results = map_repetitions(measure, trials, case_count)
    keys = dict.fromkeys(chain.from_iterable(results))
    return {key: np.array([result.get(key, np.nan) for result in results]) for key in keys}


def summarize_trials(metrics: Mapping[Any, NDArray], names: Sequence[str]) -> pd.DataFrame:
    """The mean and interval of each scalar metric of refitted trials. `names` are the parts of a metric's key."""
    return estimate_across_splits(pd.DataFrame(metrics, dtype=float), HOLDOUT_PROPORTION).rename_axis(list(names))


def iter_resplits(holdout: ScoredSamples, repeats: int, seed: int) -> Iterator[Trial]:
    """Trials of one fitted model, each with its holdout subjects halved at random.

    Their mean removes the variance of one split. It does not estimate the variance between samples of subjects;
    `bootstrap_statistic` does.
    """
    rng = np.random.default_rng(seed)
    _, subject_ids = np.unique(holdout.subject_ids, return_inverse=True)
    for _ in range(repeats):
        yield Trial(holdout, partition_subjects(subject_ids, [1, 1], rng) == 1)


def fit_trials(cohort: Cohort, make_model: ModelFactory, seed: int, split_count: int, rerun_count: int) -> list[Trial]:
    """Trials with a new split and a new model each. The first `rerun_count` have reruns, at three more fits each."""
    return [_fit_trial(cohort, make_model, seed + index, index < rerun_count) for index in range(split_count)]


def split_disjoint_samples(cohort: Cohort, seed: int) -> list[Cohort]:
    """Two cohorts with the same forecast subjects, each with its own 30% of subjects to train and 10% to calibrate."""
    labelled = cohort.select_rows(*LABELLED_SPLITS)
    parts = partition_subjects(
        get_subject_ids(labelled, cohort.study), [20, 30, 10, 30, 10], np.random.default_rng(seed)
    )
    samples = []
    for offset in (1, 3):
        names = pd.Series(parts, labelled.index).map({0: "forecast", offset: "training", offset + 1: "calibration"})
        split = names.reindex(cohort.cases.index).fillna("unlabelled").astype(cohort.split.dtype)
        samples.append(cohort.apply_split(split, cohort.nullable_predictors)[0])
    return samples


def fit_disjoint_trials(cohort: Cohort, make_model: ModelFactory, seed: int) -> list[Trial]:
    """Two trials with the same test cases, each trained, tuned and calibrated on its own 40% of the subjects."""
    samples = zip(split_disjoint_samples(cohort, seed), (1, 3), strict=True)
    trials = [Trial.from_model(fit_estimator(make_model(seed + offset), sample), sample) for sample, offset in samples]
    scored_by_both = np.intersect1d(trials[0].test.row_indices, trials[1].test.row_indices)
    masks = (~trial.is_test | np.isin(trial.holdout.row_indices, scored_by_both) for trial in trials)
    return [Trial(trial.holdout[mask], trial.is_test[mask]) for trial, mask in zip(trials, masks, strict=True)]


def find_priors_column(cohort: Cohort) -> str | None:
    """The predictor named "priors", or else the first numeric one whose name contains "prior"."""
    names = [name for name in cohort.cases[cohort.study.predictors].select_dtypes("number") if "prior" in name.lower()]
    return "priors" if "priors" in names else next(iter(names), None)


def _fit_trial(cohort: Cohort, make_model: ModelFactory, seed: int, has_reruns: bool) -> Trial:
    cohort, _ = cohort.apply_split(split_cases(cohort.cases, cohort.study, seed), cohort.nullable_predictors)
    model = fit_estimator(make_model(seed), cohort)
    trial = Trial.from_model(model, cohort)
    if not has_reruns:
        return trial

    def refit_trial(seed_offset: int, *, resample: bool) -> Trial:
        return Trial.from_model(refit_model(model, cohort, seed + seed_offset, resample=resample), cohort)

    reruns = {
        SEED: (trial, refit_trial(1, resample=False)),
        TRAINING_SAMPLE: (refit_trial(2, resample=True), refit_trial(3, resample=True)),
    }
    return replace(trial, reruns=reruns, extra_prior_holdout=_score_with_extra_prior(model, cohort))


def _score_with_extra_prior(model: Any, cohort: Cohort) -> ScoredSamples | None:
    if not (name := find_priors_column(cohort)):
        return None
    return score_holdout(model, replace(cohort, cases=cohort.cases.assign(**{name: cohort.cases[name] + 1})))
