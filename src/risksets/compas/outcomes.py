"""COMPAS against observed outcomes: re-arrest by age, error rates and calibration. No surrogate is involved."""

import pandas as pd

from risksets.compas.gaps import compute_matched_racial_gaps
from risksets.compas.rows import COMPARED, SCORE, TWO_YEARS, is_rearrested, order_races
from risksets.data.builtin.screenings import is_in_two_year_file
from risksets.data.published import POST
from risksets.evaluation.estimates import (
    as_table,
    estimate_by_group,
    estimate_difference,
    estimate_mean,
    estimate_true_proportion,
)

HORIZONS = [30, 90, 180, 365, TWO_YEARS]
PROPUBLICA_FILE = "ProPublica's file"
EQUAL_FOLLOW_UP = "Equal follow-up"
EQUAL_FOLLOW_UP_IN_FILE = "Equal follow-up, in ProPublica's file"
FALSE_POSITIVE_RATE = "False positive rate"
FALSE_NEGATIVE_RATE = "False negative rate"
MATCHED_ON_SCORE = "Score"
#: ProPublica treats a score of at least this as a prediction of re-arrest.
MIN_POSITIVE_SCORE = 5


def compute_rates_by_horizon(followed_rows: pd.DataFrame) -> pd.DataFrame:
    """The proportion of each age group that is re-arrested within each horizon."""
    outcomes = pd.concat(followed_rows.assign(days=days, rate=is_rearrested(followed_rows, days)) for days in HORIZONS)
    return estimate_by_group(estimate_true_proportion, outcomes, "rate", "age_group", "days")


def compute_age_gaps(followed_rows: pd.DataFrame) -> pd.DataFrame:
    """At each horizon, the re-arrest rates of the youngest and the oldest age groups, and their difference."""
    age_groups = followed_rows["age_group"]
    rows = {}
    for days in HORIZONS:
        outcomes = is_rearrested(followed_rows, days)
        youngest = outcomes[age_groups == age_groups.min()]
        oldest = outcomes[age_groups == age_groups.max()]
        rates = {"youngest_rate": youngest.mean(), "oldest_rate": oldest.mean()}
        rows[days] = rates | estimate_difference(youngest, oldest, "age_gap")
    return as_table(rows, "days")


def compute_error_rates(rows: pd.DataFrame) -> pd.DataFrame:
    """Both error rates for the two largest groups. `rows` has a race, a score and `rearrested`."""
    rows = rows[rows["race"].isin(COMPARED)]
    error_kinds = rows["rearrested"].map({False: FALSE_POSITIVE_RATE, True: FALSE_NEGATIVE_RATE})
    is_misclassified = (rows[SCORE] >= MIN_POSITIVE_SCORE) != rows["rearrested"]
    errors = rows.assign(error_kind=error_kinds, rate=is_misclassified)
    return estimate_by_group(estimate_true_proportion, errors, "rate", "error_kind", "race")


def compare_error_rates(propublica_rows: pd.DataFrame, followed_rows: pd.DataFrame) -> pd.DataFrame:
    published_rates = pd.DataFrame(POST["propublica"]).unstack()
    tables = {
        PROPUBLICA_FILE: compute_error_rates(propublica_rows).assign(published=published_rates),
        EQUAL_FOLLOW_UP_IN_FILE: compute_error_rates(followed_rows[is_in_two_year_file()[followed_rows.index]]),
        EQUAL_FOLLOW_UP: compute_error_rates(followed_rows),
    }
    return pd.concat(tables, names=["rows"])


def summarize_excluded_subjects(followed_rows: pd.DataFrame) -> pd.DataFrame:
    """The count and mean score of subjects who were not re-arrested, by presence in ProPublica's two-year file."""
    negatives = followed_rows[~followed_rows["rearrested"]]
    file_status = is_in_two_year_file()[negatives.index].map({True: "In the file", False: "Absent"})
    return estimate_by_group(estimate_mean, negatives.assign(rows=file_status), SCORE, "rows")


def tabulate_calibration(followed_rows: pd.DataFrame) -> pd.DataFrame:
    """The proportion re-arrested at each score, for the two largest groups."""
    subjects = order_races(followed_rows).assign(rate=followed_rows["rearrested"])
    return estimate_by_group(estimate_true_proportion, subjects[subjects["race"].isin(COMPARED)], "rate", "race", SCORE)


def compute_calibration_gap(followed_rows: pd.DataFrame, resample_count: int, seed: int) -> pd.DataFrame:
    """The racial gap in re-arrest, overall and among subjects with the same score."""
    rows = followed_rows.assign(constant=True)
    match_columns = {"Nothing": ["constant"], MATCHED_ON_SCORE: [SCORE]}
    return compute_matched_racial_gaps(rows, "rearrested", match_columns, resample_count, seed)
