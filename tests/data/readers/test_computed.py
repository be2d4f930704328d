import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from risksets import load_model
from risksets.agency.fitting import build_model
from risksets.agency.model import save_model
from risksets.data.loading import load_study
from risksets.data.readers.computed import compute_interval
from risksets.data.readers.text_table import convert_frame
from risksets.data.study import Interval
from risksets.errors import InputError

DATES = st.dates(datetime.date(1930, 1, 1), datetime.date(2030, 1, 1))
STUDY = """
data = "cases.csv"
date = "day"
outcome = "result"
classes = ["Yes", "No"]
predictors = ["age"]
compute.age = { years_between = ["born", "day"] }
"""


@given(st.lists(st.tuples(DATES, DATES).map(sorted), min_size=1, max_size=5))
def test_intervals_equal_anniversary_and_day_counts(pairs):
    table = convert_frame(pd.DataFrame(pairs, columns=["a", "b"]), ["a", "b"], {})
    expected_years = [
        sum((year, start.month, start.day) <= (end.year, end.month, end.day) for year in range(start.year + 1, 2031))
        for start, end in pairs
    ]
    assert compute_interval(table, Interval(years_between=("a", "b")), None).to_pylist() == list(
        map(str, expected_years)
    )
    expected_days = [str((start - end).days) for start, end in pairs]
    assert compute_interval(table, Interval(days_between=("b", "a")), None).to_pylist() == expected_days


def test_computed_age_discloses_no_birth_date_in_model_or_errors(tmp_path):
    rng = np.random.default_rng(0)
    birth_dates = pd.Timestamp("1960-01-01") + pd.to_timedelta(rng.integers(14_000, size=600), "D")
    result = np.where(rng.random(600) < (birth_dates.year - 1950) / 80, "Yes", "No")
    cases = pd.DataFrame({"born": birth_dates.strftime("%Y-%m-%d"), "day": "2020-06-01", "result": result})
    (tmp_path / "s.toml").write_text(STUDY)
    cases.to_csv(tmp_path / "cases.csv", index=False)
    save_model(build_model(load_study(tmp_path / "s.toml", 0), 20, 0)[0], tmp_path / "m")
    assert not any(date.encode() in (tmp_path / "m").read_bytes() for date in cases["born"])

    new_cases = pd.DataFrame({"born": ["1990-06-02", "1990-13-45", "", "2090-01-01"], "day": "2020-06-01"})
    expected_statuses = ["ok", "not a number: age", "missing value: age", "not a number: age"]
    assert load_model(tmp_path / "m").forecast(new_cases)["status"].tolist() == expected_statuses
    for birth_dates, message in [
        (["1990-13-45", *cases["born"][1:]], "unreadable date in row 2"),
        ("01/02/1990", "date_order"),
    ]:
        cases.assign(born=birth_dates).to_csv(tmp_path / "cases.csv", index=False)
        with pytest.raises(InputError, match=message) as error:
            load_study(tmp_path / "s.toml", 0)
        assert "1990" not in str(error.value)
