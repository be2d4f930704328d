"""Outcomes from raw dates: bounds in `derive`, `exclude`, and the checks on event dates."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from risksets.data.loading import load_study
from risksets.errors import InputError

STUDY = """
data = "cases.csv"
id = "id"
date = "start"
follow_up_days = 730
data_end = 2026-01-01
outcome = "result"
classes = ["Yes", "No"]
predictors = ["priors"]
exclude = { days = { max = -1 }, status = ["Void"] }
compute.days = { days_between = ["start", "arrest"] }

[derive.result]
Yes = { days = { max = 730 } }
No = { days = { min = 731, missing = true } }
"""
DAYS = np.resize([0, 730, 731, np.nan, -1, 100], 600)


@pytest.fixture
def load_cases(tmp_path):
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(600), "D")
    columns = {"id": range(600), "start": start, "arrest": start + pd.to_timedelta(DAYS, "D")}
    columns["status"] = np.where(DAYS == 100, "Void", "Open")
    columns["priors"] = np.random.default_rng(0).poisson(2, 600)
    pd.DataFrame(columns).to_csv(tmp_path / "cases.csv", index=False)

    def load_text(text):
        (tmp_path / "study.toml").write_text(text)
        return load_study(tmp_path / "study.toml", 0).cases

    return load_text


def test_bounds_are_inclusive_and_each_exclusion_applies_alone(load_cases):
    assert list(load_cases(STUDY)["result"]) == ["Yes", "Yes", "No", "No"] * 100


@pytest.mark.parametrize(
    ("replacements", "message"),
    [
        ({"max = 730": "max = 999", "min = 731": "min = 1000"}, "over follow_up_days = 730"),
        ({", missing = true": ""}, "If an empty date means no event"),
        ({"days = { max = -1 }, ": ""}, "whose event is before 'start'"),
        ({"max = 730": "min = 731, max = 730"}, "min must not exceed its max"),
        ({"max = 730": "maxx = 730"}, "did you mean max"),
    ],
)
def test_misleading_outcome_definition_is_refused(load_cases, replacements, message):
    text = STUDY
    for old, new in replacements.items():
        text = text.replace(old, new)
    with pytest.raises(InputError, match=message):
        load_cases(text)


def test_propublica_example_equals_a_pandas_derivation(tmp_path):
    source = Path(os.environ.get("RISKSETS_DATA", "data"), "compas-scores.csv").resolve()
    if not source.exists():
        pytest.skip("ProPublica's file is not available.")
    (tmp_path / source.name).symlink_to(source)
    study = shutil.copy(Path(__file__).parents[3] / "examples" / "propublica.toml", tmp_path)
    cases = load_study(Path(study), 0).cases.dropna(subset="rearrest")
    dates = ["compas_screening_date", "r_offense_date", "vr_offense_date"]
    raw = pd.read_csv(source, index_col="id", parse_dates=dates)
    start, any_offence, violence = (raw[name] for name in dates)
    is_within = [(events - start).dt.days <= 730 for events in (violence, any_offence)]
    is_used = (raw["is_recid"] != -1) & ~(any_offence < start) & ((pd.Timestamp("2016-03-31") - start).dt.days >= 730)
    expected = pd.Series(np.select(is_within, ["High", "Moderate"], "Low"), raw.index)[is_used]
    assert dict(zip(cases["id"].astype(int), cases["rearrest"], strict=True)) == expected.to_dict()


def test_outcome_within_days_needs_follow_up_settings(load_cases):
    with pytest.raises(InputError, match="Set date, follow_up_days = 730 and data_end"):
        load_cases(STUDY.replace("follow_up_days = 730\ndata_end = 2026-01-01\n", ""))


def test_excluded_value_with_transposed_letters_stops(load_cases):
    with pytest.raises(InputError, match="Is it 'Void'"):
        load_cases(STUDY.replace('"Void"', '"Viod"'))
