"""Loads ProPublica's Broward County screenings without their identifying columns."""

import pandas as pd

from risksets.data.builtin.sources import COMPAS_SCORES, COMPAS_TWO_YEARS

#: Records end in March 2016, so this is the last day on which two years of follow-up can end.
RECORDS_END = pd.Timestamp("2016-03-31")

_LOADED_COLUMNS = [
    "sex", "race", "age", "priors_count", "juv_fel_count", "juv_misd_count", "juv_other_count", "c_charge_degree",
    "c_charge_desc", "days_b_screening_arrest", "is_recid", "decile_score", "v_decile_score", "vr_charge_degree",
]  # fmt: skip
_DATE_COLUMNS = ["dob", "compas_screening_date", "r_offense_date", "vr_offense_date"]


def load_screenings() -> pd.DataFrame:
    """Load all 11,757 rows, in file order.

    The added columns are `screened` (a date), `age_at_screening` (completed years; ProPublica's `age` is as of 2016),
    and `days_to_rearrest` and `days_to_violent_rearrest` (from screening; missing when there was none).
    """
    rows = pd.read_csv(COMPAS_SCORES.fetch(), usecols=_LOADED_COLUMNS + _DATE_COLUMNS, parse_dates=_DATE_COLUMNS)
    screening_date = rows["compas_screening_date"]
    birth_date = rows["dob"]
    is_before_birthday = (
        screening_date.dt.month * 100 + screening_date.dt.day < birth_date.dt.month * 100 + birth_date.dt.day
    )
    return rows[_LOADED_COLUMNS].assign(
        screened=screening_date,
        age_at_screening=screening_date.dt.year - birth_date.dt.year - is_before_birthday,
        days_to_rearrest=(rows["r_offense_date"] - screening_date).dt.days,
        days_to_violent_rearrest=(rows["vr_offense_date"] - screening_date).dt.days,
    )


def is_in_two_year_file() -> pd.Series:
    """Return a mask of the screenings in ProPublica's two-year file, which excludes long periods in custody."""
    all_ids, included_ids = (
        pd.read_csv(source.fetch(), usecols=["id"])["id"] for source in (COMPAS_SCORES, COMPAS_TWO_YEARS)
    )
    return all_ids.isin(included_ids)
