"""Simulates people who return with a second case, and splits the same data by case and by person."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.data.splits import LABELLED_SPLITS, partition_subjects
from risksets.estimators.conformal.calibration import Alpha
from risksets.evaluation.analysis import Analysis
from risksets.evaluation.models import ModelFactory, fit_estimator
from risksets.evaluation.run_cache import load_or_compute
from risksets.evaluation.set_counts import measure_sets
from risksets.evaluation.significance import add_signs
from risksets.evaluation.trials import Trial, iter_resplits, run_trials, summarize_trials
from risksets.reporting.formatting import UNBROKEN_TO, format_proportion

#: The cohorts with ages in years and counts of priors, which a return changes.
COHORTS = ["broward", "broward_history"]
MAX_SPLITS = 10
BY_CASE, BY_PERSON, DIFFERENCE = "By case", "By person", "Difference"
#: The predictors that describe the current offence, which a second case draws anew.
_OFFENCE_COLUMNS = ["charge_degree", "violent_charge", "drug_charge", "gun_charge", "sex_charge"]
_SUBJECT = "subject"


class ReturnModel(NamedTuple):
    #: The probability that a second outcome repeats the first. Otherwise it is drawn given the second record.
    repeat_probability: float
    is_exact_copy: bool = False


NEW_OUTCOME = "Changed record, new outcome"
REALISTIC = "Changed record, half of outcomes repeat"
EXACT_COPY = "Exact copy"
RETURN_MODELS = {NEW_OUTCOME: ReturnModel(0), REALISTIC: ReturnModel(0.5), EXACT_COPY: ReturnModel(1, True)}


def add_returns(cohort: Cohort, model: ReturnModel, outcome_model: Any, rng: np.random.Generator) -> pd.DataFrame:
    """The labelled cases, and a second case for half of the subjects. Re-arrest doubles the weight of returning."""
    first = cohort.select_rows(*LABELLED_SPLITS)
    first = first.assign(**{_SUBJECT: np.arange(len(first))})
    outcome = cohort.study.outcome
    weights = 1 + (first[outcome] != cohort.classes[-1]).to_numpy()
    second = first.iloc[rng.choice(len(first), len(first) // 2, replace=False, p=weights / weights.sum())].copy()
    if not model.is_exact_copy:
        _advance_records(second, first, cohort, rng)
        drawn = _draw_outcomes(outcome_model, second[cohort.study.predictors], rng)
        second[outcome] = second[outcome].where(rng.random(len(second)) < model.repeat_probability, drawn)
    return pd.concat([first, second], ignore_index=True)


def _advance_records(second: pd.DataFrame, first: pd.DataFrame, cohort: Cohort, rng: np.random.Generator) -> None:
    """One to three years older, with one to three more priors, and another subject's offence and recency."""
    second["age"] += rng.integers(1, 4, len(second))
    second["priors"] = (second["priors"] + rng.integers(1, 4, len(second))).clip(upper=cohort.study.caps.get("priors"))
    if "violent_priors" in second:
        second["violent_priors"] += second[cohort.study.outcome] == cohort.classes[0]
    donors = first.iloc[rng.integers(len(first), size=len(second))].set_axis(second.index)
    for name in first.columns.intersection([*_OFFENCE_COLUMNS, "recency"]):
        second[name] = donors[name]


def _draw_outcomes(model: Any, predictors: pd.DataFrame, rng: np.random.Generator) -> NDArray:
    cumulative = model.predict_proba(predictors).cumsum(axis=1)
    return model.classes_[(rng.random((len(predictors), 1)) > cumulative[:, :-1]).sum(axis=1)]


def fit_split_trials(cases: pd.DataFrame, cohort: Cohort, make_model: ModelFactory, seed: int) -> dict[str, Trial]:
    """A trial for each way to split. Its test cases are a fifth of the subjects, set aside first as new people."""
    rng = np.random.default_rng(seed)
    subject_ids = cases[_SUBJECT].to_numpy()
    is_new = partition_subjects(subject_ids, [4, 1], rng) == 1
    trials = {}
    for method, unit_ids in {BY_CASE: np.arange(len(cases)), BY_PERSON: subject_ids}.items():
        is_holdout = partition_subjects(unit_ids, [3, 2], rng) == 1
        names = np.select([is_new, is_holdout], ["forecast", "calibration"], "training")
        study = cohort.study.model_copy(update={"person": _SUBJECT})
        sample = replace(cohort, study=study, cases=cases.assign(**{_SUBJECT: unit_ids}))
        sample, _ = sample.apply_split(pd.Series(names, dtype=cohort.split.dtype), cohort.nullable_predictors)
        trials[method] = Trial.from_model(fit_estimator(make_model(seed), sample), sample)
    return trials


def measure_split(trial: Trial, alpha: Alpha) -> dict[str, float]:
    """What the holdout shows, and the coverage of new people. Errors and coverage are means over the classes."""
    holdout = trial.calibration
    (resplit,) = iter_resplits(holdout, 1, 0)
    apparent = measure_sets(resplit.predict_holdout_sets(alpha), holdout.labels)
    new_coverage = measure_sets(trial.predict_test_sets(alpha), trial.test.labels).class_coverage.mean()
    return {
        "class_error": 1 - measure_sets(holdout.top_class_sets, holdout.labels).class_coverage.mean(),
        "singleton_proportion": float(apparent.singleton_proportion),
        "holdout_coverage": apparent.class_coverage.mean(),
        "new_subject_coverage": new_coverage,
    }


def tabulate_repeat_subjects(analysis: Analysis, split_count: int) -> pd.DataFrame:
    cohort = analysis.cohort

    def load_trials(name: str, seed: int) -> dict[str, Trial]:
        def fit_trials() -> dict[str, Trial]:
            rng = np.random.default_rng([seed, 1])
            cases = add_returns(cohort, RETURN_MODELS[name], analysis.load_model("additive"), rng)
            return fit_split_trials(cases, cohort, analysis.make_model_factory("forest"), seed)

        return load_or_compute("return-trials", analysis.cache_parameters | {"model": name, "trial": seed}, fit_trials)

    tables = {}
    for name in RETURN_MODELS:
        pairs = [load_trials(name, analysis.seed + index) for index in range(min(split_count, MAX_SPLITS))]
        by_case, by_person = (
            pd.DataFrame(run_trials((pair[method] for pair in pairs), partial(measure_split, alpha=analysis.alpha)))
            for method in (BY_CASE, BY_PERSON)
        )
        for method, metrics in {BY_CASE: by_case, BY_PERSON: by_person, DIFFERENCE: by_case - by_person}.items():
            tables[name, method] = summarize_trials(dict(metrics), ["measure"])
    return add_signs(pd.concat(tables, names=["return_model", "split_method"]))


def pivot_by_measure(table: pd.DataFrame) -> pd.DataFrame:
    """A column of estimates with intervals for each measure. `table` has no index, and may have a "cohort" column."""
    cells = table.set_index(list(table.columns.intersection(["cohort", "return_model", "split_method", "measure"])))
    return cells.apply(format_proportion, axis=1).str.replace(" to ", UNBROKEN_TO).unstack(sort=False)
