import numpy as np
import pandas as pd
import pytest

from risksets.data.loading import load_study
from risksets.data.readers.derived import derive_column
from risksets.data.readers.text_table import convert_frame
from risksets.errors import InputError

STUDY = """
data = "cases.csv"
outcome = "result"
classes = ["High", "Moderate", "Low"]
predictors = ["band"]
audit = ["group"]
order.band = ["young", "middle", "old"]

[derive.result]
High = { offence = ["Violent"], returned = ["Yes"] }
Moderate = { returned = ["Yes"] }
Low = { returned = ["No"] }

[derive.group]
White = { race = ["White - Non-Hispanic"] }
Nonwhite = {}

[derive.band]
young = { age = [1] }
middle = { age = [2] }
old = { age = [3] }
"""
ROWS = [
    ("VIOLENT ", "Y", "white - non-hispanic", "1.0", "High", "White", "young"),
    ("Violent", "No", "Black", "2", "Low", "Nonwhite", "middle"),
    ("Drug", "Yes", "", "3", "Moderate", "Not recorded", "old"),
    ("", "N/A", "Asian", "", None, "Nonwhite", None),
]


@pytest.fixture
def load_cohort(tmp_path):
    def write_and_load(old="", new="", **first_row):
        rows = pd.DataFrame(ROWS * 100).iloc[:, :4].set_axis(["offence", "returned", "race", "age"], axis=1)
        rows.loc[4:, "age"] = np.random.default_rng(0).permutation(rows.loc[4:, "age"])
        rows.loc[4:, "race"] = np.random.default_rng(1).permutation(rows.loc[4:, "race"])
        rows.loc[0, list(first_row)] = list(first_row.values())
        rows.to_csv(tmp_path / "cases.csv", index=False)
        (tmp_path / "s.toml").write_text(STUDY.replace(old, new))
        return load_study(tmp_path / "s.toml", 0)

    return write_and_load


def test_first_matching_label_is_assigned(load_cohort):
    cases = load_cohort().cases
    first_rows = cases[["result", "group", "band"]].head(4).astype(object)
    assert first_rows.where(first_rows.notna(), None).to_numpy().tolist() == [list(row[4:]) for row in ROWS]
    assert cases["band"].max() == "old"


def test_unmatched_value_is_reported(load_cohort):
    with pytest.raises(InputError, match=r"has 2 problems(.|\n)*'Pending'(.|\n)*derive.band.* row 2.* '9'"):
        load_cohort(returned="Pending", age="9")
    assert pd.isna(load_cohort("audit =", "missing.age = [9]\naudit =", age="9").cases["band"][0])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('["Violent"]', '["Violent", "Drugs"]', "lists 'Drugs', which no row of 'offence' has. Is it 'Drug'"),
        ('predictors = ["band"]', 'predictors = ["band", "Offence"]', "'result' comes from column 'Offence'"),
        ("old = { age = [3] }", "old = { race = [3] }", "'group' comes from column 'race', so predictor 'band'"),
        ("White = {", "Rest = {}\nWhite = {", "must come last"),
        (', "old"]', "]", "'old' in row 4.* which order does not list"),
    ],
)
def test_invalid_derive_table_is_rejected(load_cohort, old, new, message):
    with pytest.raises(InputError, match=message):
        load_cohort(old, new)


FLAG_RULES = {"High": {"violent": ["1"]}, "Moderate": {"arrested": ["1"]}}


@pytest.mark.parametrize("low_conditions", [{}, {"arrested": ["0"]}], ids=["rest", "explicit"])
@pytest.mark.parametrize(
    ("violent", "arrested", "expected"),
    [
        ("0", "0", "Low"),
        ("0", "-1", ""),
        ("0", "", ""),
        ("1", "-1", "High"),
        ("-1", "1", ""),
        ("", "1", "Moderate"),  # An empty cell falls through to the next label; a declared code does not.
        ("", "0", "Low"),
        ("#REF!", "0", "no label for '#REF!' and '0'"),
    ],
)
def test_unknown_deciding_input_gives_missing_label(low_conditions, violent, arrested, expected):
    frame = pd.DataFrame({"violent": [violent], "arrested": [arrested]})
    table = convert_frame(frame, list(frame), {name: ["-1"] for name in frame})
    assert list(derive_column(table, FLAG_RULES | {"Low": low_conditions}).labels) == [expected]


def test_unknown_input_propagates_unless_listed_or_disabled():
    table = convert_frame(
        pd.DataFrame({"violent": ["-1"], "arrested": ["0"]}), ["violent", "arrested"], {"violent": ["-1"]}
    )
    assert list(derive_column(table, FLAG_RULES | {"Low": {}}).labels) == [""]
    assert list(derive_column(table, FLAG_RULES | {"Low": {"arrested": ["0"], "violent": ["0", ""]}}).labels) == ["Low"]
    assert list(derive_column(table, FLAG_RULES | {"Low": {}}, propagate_unknown=False).labels) == ["Low"]


@pytest.mark.parametrize("missing_token", ["", "#N/A"])
def test_empty_cell_in_boolean_column_is_unknown_except_for_predictors(missing_token):
    frame = pd.DataFrame({"violent": ["1", "0", missing_token], "arrested": "1"})
    table = convert_frame(frame, list(frame), {})
    rules = FLAG_RULES | {"Low": {}}
    assert list(derive_column(table, rules).labels) == ["High", "Moderate", ""]
    assert list(derive_column(table, rules, is_predictor=True).labels) == ["High", "Moderate", "Moderate"]
