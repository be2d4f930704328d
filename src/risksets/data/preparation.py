"""Applies a study's caps and follow-up cut-off to its cases."""

import pandas as pd

from risksets.data.study import Study


def prepare_cases(cases: pd.DataFrame, study: Study) -> pd.DataFrame:
    """The cases with the caps and the follow-up cut-off applied, indexed from 0."""
    return apply_follow_up(apply_caps(cases.reset_index(drop=True), study.caps), study)


def apply_follow_up(cases: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Remove the outcome of every case with less than `follow_up_days` of follow-up, whatever that outcome is."""
    if not study.follow_up_days:
        return cases
    end = cases[study.date].dt.normalize() + pd.Timedelta(days=study.follow_up_days)
    return cases.assign(**{study.outcome: cases[study.outcome].where(end <= pd.Timestamp(study.data_end))})


def apply_caps(cases: pd.DataFrame, caps: dict[str, float]) -> pd.DataFrame:
    return cases.assign(**{name: cases[name].clip(upper=cap) for name, cap in caps.items()})
