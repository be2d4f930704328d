"""Attributes the racial gap in coverage of the least serious class to blocks of predictors."""

from collections import defaultdict
from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.builtin.cohorts import RACE
from risksets.data.cohort import Cohort
from risksets.estimators.conformal.calibration import Alpha
from risksets.evaluation.significance import add_signs
from risksets.evaluation.trials import Trial, run_trials, summarize_trials

RAW_GAP = "Raw gap"
AGE, SEX, RECORD, OTHER = BLOCKS = ["Age", "Sex", "Prior record", "Offence and the rest"]
REMAINING = "Remaining"
#: A number with more values than this enters the regression in as many quantile bins.
MAX_BINS = 20


def get_block(predictor: str) -> str:
    """The block of a built-in cohort's predictor."""
    name = predictor.lower()
    if "prior" in name or name in ("recency", "incarcerated", "first_arrest_age"):
        return RECORD
    return {"age": AGE, "sex": SEX}.get(name, OTHER)


def encode_blocks(predictors: pd.DataFrame) -> dict[str, NDArray[np.float64]]:
    """Each block's indicator columns, with one for each level or bin of its predictors."""
    columns = defaultdict(list)
    for name, values in predictors.items():
        is_binned = pd.api.types.is_numeric_dtype(values) and values.nunique() > MAX_BINS
        levels = np.ceil(values.rank(pct=True) * MAX_BINS) if is_binned else values
        columns[get_block(name)].append(pd.get_dummies(levels, dummy_na=True, drop_first=True).to_numpy(float))
    return {block: np.hstack(columns[block]) for block in BLOCKS if block in columns}


def decompose_gap(outcomes: NDArray, in_group: NDArray[np.bool_], blocks: dict[str, NDArray]) -> dict[str, float]:
    """The gap in mean `outcomes`, each block's Shapley part of it, and the remainder, which sum to the gap.

    The gap given some blocks is the coefficient of `in_group` in a regression on them. A block's part is the fall in
    that gap when it is added, averaged over every order of adding them.
    """
    design = np.column_stack([in_group, np.ones(len(outcomes)), *blocks.values()])
    block_by_column = np.repeat(["", *blocks], [2, *(block.shape[1] for block in blocks.values())])
    gram, moments = design.T @ design, design.T @ outcomes

    @cache
    def compute_gap(given: frozenset[str]) -> float:
        mask = np.isin(block_by_column, ["", *given])
        return np.linalg.lstsq(gram[np.ix_(mask, mask)], moments[mask], rcond=1e-10)[0][0]

    parts = defaultdict(list)
    for order in permutations(blocks):
        for index, block in enumerate(order):
            parts[block].append(compute_gap(frozenset(order[:index])) - compute_gap(frozenset(order[: index + 1])))
    means = {block: float(np.mean(parts[block])) for block in blocks}
    return {RAW_GAP: compute_gap(frozenset()), **means, REMAINING: compute_gap(frozenset(blocks))}


def tabulate_gap_parts(trials: list[Trial], cohort: Cohort, alpha: Alpha) -> pd.DataFrame:
    """`decompose_gap` for Nonwhite minus White coverage of the least serious class, with intervals over `trials`."""
    blocks = encode_blocks(cohort.cases[cohort.study.predictors])
    codes = cohort.groupings[RACE].set_categories(cohort.groupings.get_contrast(RACE)).codes

    def measure_trial(trial: Trial) -> dict[str, float]:
        cases = trial.holdout
        mask = (cases.labels == len(cohort.classes) - 1) & (codes[cases.row_indices] >= 0)
        rows = cases.row_indices[mask]
        is_covered = trial.predict_holdout_sets(alpha)[mask, -1]
        return decompose_gap(is_covered, codes[rows] == 0, {name: block[rows] for name, block in blocks.items()})

    return add_signs(summarize_trials(run_trials(trials, measure_trial), ["part"]))
