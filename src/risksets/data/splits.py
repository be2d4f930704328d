"""Assigns subjects at random to the training, calibration and forecast splits."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.data.study import Study

type Split = Literal["training", "calibration", "forecast", "unlabelled"]

SPLITS: tuple[Split, ...] = ("training", "calibration", "forecast", "unlabelled")
LABELLED_SPLITS: tuple[Split, ...] = ("training", "calibration", "forecast")
HOLDOUT_SPLITS: tuple[Split, ...] = ("calibration", "forecast")


def get_subject_ids(cases: pd.DataFrame, study: Study) -> NDArray[np.intp]:
    """An integer from 0 for each case's subject. A case with no person recorded is a subject of its own."""
    if study.person not in cases:
        return np.arange(len(cases))
    codes, _ = pd.factorize(cases[study.person].replace("", None))
    is_unknown = codes < 0
    codes[is_unknown] = codes.max(initial=-1) + 1 + np.arange(is_unknown.sum())
    return codes


def partition_subjects(subject_ids: NDArray[np.intp], weights: list[int], rng: np.random.Generator) -> NDArray[np.intp]:
    """Partition subjects at random into parts of the relative sizes `weights`, and return each case's part."""
    subject_count = subject_ids.max(initial=-1) + 1
    ends = np.rint(np.cumsum(weights) * subject_count / sum(weights))
    sorted_parts = np.arange(len(weights)).repeat(np.diff(ends, prepend=0).astype(int))
    return sorted_parts[rng.permutation(subject_count)[subject_ids]]


def split_cases(cases: pd.DataFrame, study: Study, seed: int) -> pd.Series:
    """60% training, 20% calibration and 20% forecast, of the subjects with a known outcome."""
    is_labelled = cases[study.outcome].notna()
    parts = np.full(len(cases), SPLITS.index("unlabelled"))
    parts[is_labelled] = partition_subjects(
        get_subject_ids(cases[is_labelled], study), [60, 20, 20], np.random.default_rng(seed)
    )
    return pd.Series(pd.Categorical.from_codes(parts, SPLITS), cases.index)
