"""Builds every cohort: a built-in one, an analyst's, and the cases of `evaluate` and `calibrate`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from risksets.data.cohort import Cohort
from risksets.data.exclusions import join_groups
from risksets.data.groups import assign_groups, pool_groups
from risksets.data.scoring_rules import find_nullable_predictors, find_unscored_reasons
from risksets.data.splits import LABELLED_SPLITS, SPLITS, get_subject_ids
from risksets.data.study import Study


def build_cohort(
    name: str,
    study: Study,
    cases: pd.DataFrame,
    split: pd.Series,
    *,
    reasons: pd.Series | None = None,
    is_reported: pd.Series | None = None,
    prior_exclusions: Mapping[str, int] = frozendict(),
    is_confidential: bool = False,
    **fields: Any,
) -> Cohort:
    """Exclude the rows that the cohort's model could not score, and assign the groups.

    Parameters
    ----------
    cases : every row, indexed from 0, after caps and the follow-up cut-off.
    split : the split of each row that `reasons` does not exclude.
    reasons : for each row, why it is excluded, or "". By default none is.
    is_reported : a mask of the rows that count in the tables by group if they are excluded. By default all do.
    prior_exclusions : the number of source rows that are not in `cases`, by reason.
    fields : further fields of `Cohort`.
    """
    reasons = pd.Series("", cases.index) if reasons is None else reasons.copy()
    split = split.reindex(cases.index).astype(pd.CategoricalDtype(SPLITS))
    subject_ids = get_subject_ids(cases, study)

    # The model learns from every training case, but is calibrated and tested only on cases that it would score.
    predictors = cases.loc[reasons == "", study.predictors]
    training = predictors[split[predictors.index] == "training"]
    nullable_predictors = find_nullable_predictors(predictors, training)
    if len(training):
        confidential_ids = subject_ids if is_confidential else None
        others = predictors.drop(training.index)
        reasons.update(find_unscored_reasons(others, training, nullable_predictors, confidential_ids))

    is_included = reasons == ""
    is_grouped = np.ones(len(cases), bool) if is_reported is None else (is_included | is_reported).to_numpy()
    split_masks = [(is_included & (split == name)).to_numpy()[is_grouped] for name in LABELLED_SPLITS]
    samples = [mask for mask in split_masks if mask.any()] if is_confidential else [np.any(split_masks, axis=0)]
    membership = pool_groups(assign_groups(cases, study, is_included)[is_grouped], subject_ids[is_grouped], samples)
    return Cohort(
        name,
        study,
        _cast_integer_columns(cases[is_included], study).reset_index(drop=True),
        split[is_included].reset_index(drop=True),
        membership[is_included[is_grouped]].reset_index(drop=True),
        is_confidential=is_confidential,
        nullable_predictors=nullable_predictors,
        source_indices=cases.index[is_included],
        excluded_counts={**prior_exclusions, **reasons[~is_included].value_counts(sort=False).to_dict()},
        excluded_cases=join_groups(membership, cases[is_grouped], study)[~is_included[is_grouped]],
        **fields,
    )


def _cast_integer_columns(cases: pd.DataFrame, study: Study) -> pd.DataFrame:
    numeric = cases[study.predictors].select_dtypes("number")
    integral = [name for name, column in numeric.items() if ((column % 1 == 0) & (column.abs() < 2**53)).all()]
    return cases.astype(dict.fromkeys(integral, "int64"))
