"""The rows and columns used by the COMPAS post and by its corrected analysis."""

import numpy as np
import pandas as pd

from risksets.data.builtin.screenings import RECORDS_END, load_screenings
from risksets.data.builtin.sources import COMPAS_TWO_YEARS

JUVENILE = ["juv_fel_count", "juv_misd_count"]
NUMBERS = ["age", "priors_count", *JUVENILE]
CATEGORIES = ["sex", "race", "c_charge_degree"]
INPUTS = NUMBERS + CATEGORIES
SCORE = "decile_score"
#: The inputs' names as cell values, in tables that have a row for each input or encoded column.
AGE = "Age"
PRIORS = "Priors"
JUVENILE_FELONIES = "Juvenile felonies"
SEX = "Sex"
RACE = "Race"
DEGREE = "Charge degree"
LABELS = {
    "age": AGE,
    "priors_count": PRIORS,
    "juv_fel_count": JUVENILE_FELONIES,
    "juv_misd_count": "Juvenile misdemeanours",
    "sex": SEX,
    "race": RACE,
    "c_charge_degree": DEGREE,
}
#: The two groups that the post and ProPublica compare, as the file names them.
BLACK = "African-American"
WHITE = "Caucasian"
COMPARED = [BLACK, WHITE]
RACES = [*COMPARED, "Hispanic", "Other", "Asian", "Native American"]
AGE_GROUPS = ["18-25", "26-35", "36-45", "46+"]
TWO_YEARS = 730


def load_published_rows() -> pd.DataFrame:
    """All rows as the post uses them, with -1 for a missing score and with ages as of 2016."""
    return _add_age_group(load_screenings(), AGE_GROUPS)


def select_filtered_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of the post's box plots: a felony or misdemeanour case within 30 days of the screening."""
    is_within_30_days = rows["days_b_screening_arrest"].between(-30, 30)
    return rows[is_within_30_days & (rows["is_recid"] != -1) & rows["c_charge_degree"].isin(["F", "M"])]


def load_clean_rows() -> pd.DataFrame:
    """Subjects with a valid score and a felony or misdemeanour case, with their age at screening."""
    rows = load_screenings().assign(age=lambda rows: rows["age_at_screening"])
    rows = rows[(rows[SCORE] >= 1) & rows["c_charge_degree"].isin(["F", "M"])]
    return _add_age_group(rows, ["Up to 25", *AGE_GROUPS[1:]])  # A few were under 18 when screened.


def select_followed_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Subjects with two full years of follow-up, and a flag `rearrested` for a re-arrest in that period."""
    rows = rows[(rows["is_recid"] != -1) & ((RECORDS_END - rows["screened"]).dt.days >= TWO_YEARS)]
    return rows.assign(rearrested=is_rearrested(rows))


def is_rearrested(rows: pd.DataFrame, days: int = TWO_YEARS) -> pd.Series:
    return rows[["days_to_rearrest", "days_to_violent_rearrest"]].min(axis=1) <= days


def load_propublica_two_years() -> pd.DataFrame:
    """Race, score and `rearrested` in the file from which ProPublica computed its error rates."""
    rows = pd.read_csv(COMPAS_TWO_YEARS.fetch(), usecols=["race", SCORE, "two_year_recid"])
    return rows[["race", SCORE]].assign(rearrested=rows["two_year_recid"] == 1)


def order_races(rows: pd.DataFrame) -> pd.DataFrame:
    """`rows` with a categorical race, so that tables list the groups from the largest to the smallest."""
    return rows.assign(race=pd.Categorical(rows["race"], RACES))


def _add_age_group(rows: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    return rows.assign(age_group=pd.cut(rows["age"], [0, 25, 35, 45, np.inf], labels=labels))
