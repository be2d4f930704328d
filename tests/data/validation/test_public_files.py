"""The public files pass validation with every predictor that is recorded before the outcome."""

import json

import pandas as pd
import pytest

from risksets.data.builtin import sources
from risksets.data.loading import load_study
from risksets.errors import InputError

BASE_PREDICTORS = ["sex", "age", "age_cat", "juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count"]


def load_cohort(directory, source, outcome, predictors):
    settings = {"data": str(source.fetch()), "outcome": outcome, "classes": [1, 0], "predictors": predictors}
    lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
    (directory / "s.toml").write_text("\n".join([*lines, 'audit = ["race"]', f"missing.{outcome} = [-1]"]))
    return load_study(directory / "s.toml", 0)


@pytest.mark.parametrize("outcome", ["is_recid", "is_violent_recid"])
@pytest.mark.parametrize("source", [sources.COMPAS_SCORES, sources.COMPAS_TWO_YEARS], ids=["all", "two years"])
def test_propublica_files_pass_unless_predictor_leaks(public_data, tmp_path, source, outcome):
    predictors = [*BASE_PREDICTORS, "c_charge_degree", "c_charge_desc", "days_b_screening_arrest"]
    assert load_cohort(tmp_path, source, outcome, predictors).study.groupings == ["race", "sex"]
    with pytest.raises(InputError, match="'r_charge_degree'"):
        load_cohort(tmp_path, source, outcome, [*BASE_PREDICTORS, "r_charge_degree"])


@pytest.mark.parametrize("outcome", ["general_two_year", "violent_two_year"])
def test_broward_history_file_passes(public_data, tmp_path, outcome):
    columns = pd.read_csv(sources.BROWARD_HISTORY.fetch(), nrows=0).columns
    predictors = ["sex", *columns[columns.get_loc("age_at_current_charge") : columns.get_loc("general_two_year")]]
    assert len(load_cohort(tmp_path, sources.BROWARD_HISTORY, outcome, predictors).cases) == 1954
