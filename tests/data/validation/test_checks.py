"""Validation of study settings and data: errors, exclusions and notes."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from risksets.data.exclusions import count_exclusions_by_group
from risksets.data.loading import load_study
from risksets.data.study import read_study
from risksets.data.validation.value_ranges import find_likely_codes
from risksets.errors import InputError

ROW_COUNT = 1500
SETTINGS = {
    "data": "cases.csv",
    "id": "id",
    "outcome": "rearrest",
    "classes": ["High", "Moderate", "Low"],
    "predictors": ["age", "charge"],
    "audit": ["race"],
}
FOLLOW_UP_SETTINGS = {"date": "day", "follow_up_days": 365, "data_end": "2024-02-08"}


@pytest.fixture
def cases():
    rng = np.random.default_rng(0)
    outcome = rng.choice(SETTINGS["classes"], ROW_COUNT, p=[0.1, 0.3, 0.6])
    return pd.DataFrame(
        {
            "id": [f"{row:04d}" for row in range(ROW_COUNT)],
            "day": pd.date_range("2020-01-01", periods=ROW_COUNT),
            "age": rng.integers(18, 50, ROW_COUNT) + 8 * (outcome == "Low"),
            "charge": rng.choice(["Theft", "Drugs", "Assault"], ROW_COUNT),
            "race": rng.choice(["A", "B"], ROW_COUNT),
            "rearrest": outcome,
        }
    )


@pytest.fixture
def write_study(tmp_path):
    def write_settings(**overrides):
        lines = [
            f"{name}.{key} = {json.dumps(entry)}".replace(".None", "")
            for name, value in (SETTINGS | overrides).items()
            if value is not None
            for key, entry in (value.items() if isinstance(value, dict) else [(None, value)])
        ]
        (tmp_path / "agency.toml").write_text("\n".join(lines), encoding="utf-8-sig")
        return tmp_path / "agency.toml"

    return write_settings


@pytest.fixture
def load_cohort(tmp_path, write_study):
    def write_and_load(cases, **overrides):
        cases.to_csv(tmp_path / "cases.csv", index=False)
        return load_study(write_study(**overrides), 0)

    return write_and_load


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"predictors": ["age", "Race"]}, "'Race' is an audit column, so it cannot be a predictor"),
        ({"predictors": ["id"]}, "is the id, so"),
        ({"predictors": ["rearrest"]}, "is the outcome, so"),
        ({"predictors": ["age", "AGE"]}, "listed twice"),
        ({"predictors": [f"x{n}" for n in range(201)]}, "limit is 200"),
        ({"classes": list("abcdefghi")}, "limit is 8"),
        ({"classes": ["High"]}, "at least 2"),
        ({"classes": ["High", "high "]}, "twice"),
        ({"classes": ["a|b", "c"]}, "cannot be a class"),
        ({"alpah": 0.1}, "did you mean alpha"),
        ({"alpha": 25}, "alpha = 25"),
        ({"alpha": {"High": 0.1}}, "one for each of"),
        ({"meanings": {"Hi": "x"}}, "not one of the classes"),
        ({"audit_predictors": ["race"]}, "not a predictor"),
        ({"outcome": None}, "outcome is missing"),
        ({"data": None}, "data is missing"),
        ({"follow_up_days": 730}, "all three"),
        ({"caps": {"priors": 5}}, "caps names 'priors'"),
        ({"ranges": {"age": [90, 18]}}, "lowest value first"),
    ],
)
def test_invalid_settings_are_rejected(write_study, overrides, message):
    with pytest.raises(InputError, match=message):
        read_study(write_study(**overrides))


def test_excluded_rows_are_counted_once_by_reason_and_group(load_cohort, cases, tmp_path):
    cases = pd.concat([cases, cases[:2]], ignore_index=True).astype({"age": object})
    cases.loc[12, ["age", "race"]] = [999, "A"]
    cases.loc[30, "race"] = ""
    cases.loc[40, ["charge", "rearrest", "race"]] = ["Arson", "", "A"]
    cohort = load_cohort(cases, ranges={"age": [18, 99]}, caps={"age": 40})
    assert cohort.excluded_counts == {
        "a repeat of an earlier row": 2,
        "age is outside 18 to 99": 1,
        "charge is a rare category, which no training case has": 1,
    }
    assert sorted(count_exclusions_by_group(cohort, cohort.excluded_cases)["excluded_count"]) == [0, 2]
    assert cohort.cases.index.equals(pd.RangeIndex(len(cases) - 4))
    assert cohort.split.index.equals(cohort.cases.index)
    assert (cohort.name, cohort.cases["age"].max()) == ("agency", 40)
    assert cohort.cases.set_index("id")["race"]["0030"] == "Not recorded"
    assert "Not recorded" not in cohort.groupings["race"].categories
    assert str(tmp_path) not in repr(cohort)


def test_many_excluded_rows_are_also_counted_by_class(load_cohort, cases):
    cohort = load_cohort(cases, ranges={"age": [18, 50]})
    excluded_counts = count_exclusions_by_group(cohort, cohort.excluded_cases).set_index("group")["excluded_count"]
    excluded_cases = cases[cases["age"] > 50]
    assert excluded_counts.to_dict() == {
        "High": 0,
        "Moderate": 0,
        "Low": len(excluded_cases),
        **excluded_cases["race"].value_counts(),
    }


@pytest.mark.parametrize("column", ["age", "charge"])
def test_frequent_missing_values_are_retained_and_rare_ones_only_in_training(load_cohort, cases, column):
    frequent_missing_cohort = load_cohort(cases.assign(**{column: cases[column].mask(cases["race"] == "A")}))
    assert (len(frequent_missing_cohort.cases), frequent_missing_cohort.nullable_predictors) == (ROW_COUNT, [column])
    assert any("so the blank reveals it" in note for note in frequent_missing_cohort.notes)
    rare_missing_cohort = load_cohort(cases.assign(**{column: cases[column].mask(cases.index < 14)}))
    assert (
        rare_missing_cohort.X("training")[column].isna().sum() + sum(rare_missing_cohort.excluded_counts.values()) == 14
    )
    assert rare_missing_cohort.X("calibration", "forecast").notna().all(axis=None)
    assert load_cohort(cases.assign(**{column: cases[column].mask(cases.index < 15)})).nullable_predictors == [column]


def test_case_without_subject_or_date_is_retained(load_cohort, cases):
    cases = cases.assign(client=cases["id"].mask(cases.index < 500), day=cases["day"].mask(cases.index < 9))
    cohort = load_cohort(cases, person="client", **FOLLOW_UP_SETTINGS)
    assert (len(cohort.cases), cohort.design_effect) == (ROW_COUNT, 1)
    assert cohort.split[:9].eq("unlabelled").all()


def test_reference_group_and_bins_of_audited_predictor(load_cohort, cases):
    cases = cases.assign(race=np.where(cases.index % 3, "BLACK", "WHITE"), age=18 + cases.index % 40)
    cohort = load_cohort(cases, audit_predictors=["age"])
    assert cohort.groupings["race"].categories.tolist() == ["WHITE", "BLACK"]
    assert sorted(cohort.groupings["age"].categories) == ["28 to 37", "38 to 47", "Over 47", "Up to 27"]


@pytest.mark.parametrize("person", ["client", None])
def test_rows_of_one_subject_share_one_split(load_cohort, cases, person):
    subject_ids = np.arange(ROW_COUNT) % 400
    id_strings = [f"p{n}" if row % 3 or not person else f" P{n}" for row, n in enumerate(subject_ids)]
    cohort = load_cohort(cases.assign(**{person or "id": id_strings}), person=person, date="day")
    assert cohort.split.groupby(subject_ids).nunique().max() == 1


def test_missing_outcome_is_unlabelled(load_cohort, cases):
    cases.loc[::10, "rearrest"] = np.resize(["", "NA", " "], ROW_COUNT // 10)
    cohort = load_cohort(cases)
    assert cohort.select_rows("unlabelled").index.tolist() == list(range(0, ROW_COUNT, 10))
    assert cohort.y("unlabelled").isna().all()
    with pytest.raises(InputError, match="No case has the outcome 'Low'"):
        load_cohort(cases.replace("Low", ""))


def test_integer_classes_match_float_outcomes(load_cohort, cases):
    numeric_outcome = cases["rearrest"].map({"High": 1, "Low": 0})
    assert load_cohort(cases.assign(rearrest=numeric_outcome), classes=[1, 0]).y("training").isin(["1", "0"]).all()


@pytest.mark.parametrize(
    "build_leak",
    [
        lambda outcome, noise: outcome.str[0],
        lambda outcome, noise: outcome == "High",
        lambda outcome, noise: outcome.where(noise > 0.03, "Low"),
        lambda outcome, noise: noise + (outcome != "Low"),
        lambda outcome, noise: (730 * noise).round().where(outcome != "Low"),
    ],
    ids=["relabelled", "flag", "noisy copy", "number", "missing unless re-arrested"],
)
def test_leaking_predictor_is_rejected(load_cohort, cases, build_leak):
    cases["later"] = build_leak(cases["rearrest"], pd.Series(np.random.default_rng(1).random(ROW_COUNT)))
    with pytest.raises(InputError, match="'later' gives the outcome away"):
        load_cohort(cases, predictors=["age", "later"])


def test_high_cardinality_predictors_without_leakage_pass(load_cohort, cases):
    rng = np.random.default_rng(1)
    cases = cases.assign(score=rng.random(ROW_COUNT), code=rng.integers(600, size=ROW_COUNT))
    cohort = load_cohort(cases, predictors=["age", "score", "code"], categories=["code"])
    assert not any("known before the outcome" in note for note in cohort.notes)
    assert cohort.cases["code"].dtype == "str"


@pytest.mark.parametrize(
    ("protected_name", "build_copy"), [("race", lambda race: race == "A"), ("id", lambda id: id.astype(int))]
)
def test_copy_of_audit_or_id_column_is_rejected(load_cohort, cases, protected_name, build_copy):
    with pytest.raises(InputError, match=f"copy of '{protected_name}'"):
        load_cohort(cases.assign(x=build_copy(cases[protected_name])), predictors=["age", "x"])


def test_category_limit_is_enforced(load_cohort, cases):
    with pytest.raises(InputError, match="1,001 categories, and the limit is 1,000"):
        load_cohort(cases.assign(charge=[f"c{row % 1001}" for row in range(ROW_COUNT)]))


def censor_recent_outcomes(cases):
    is_recent = cases.index >= ROW_COUNT - 365
    return cases.assign(
        rearrest=cases["rearrest"].mask(is_recent & ((cases["rearrest"] == "Low") | (cases.index % 2 == 0)))
    )


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"date": "day"}, "follow_up_days .* data_end"),
        ({}, "Add date = 'day'"),
        (FOLLOW_UP_SETTINGS | {"follow_up_days": 100}, "Raise follow_up_days"),
    ],
)
def test_outcome_dependent_censoring_is_rejected(load_cohort, cases, settings, hint):
    with pytest.raises(InputError, match=hint):
        load_cohort(censor_recent_outcomes(cases), **settings)


def test_follow_up_cutoff_applies_to_all_cases(load_cohort, cases):
    cohort = load_cohort(censor_recent_outcomes(cases), **FOLLOW_UP_SETTINGS)
    assert cohort.select_rows("unlabelled").index.tolist() == list(range(ROW_COUNT - 365, ROW_COUNT))


@pytest.mark.parametrize("proportion", [1, 0.5])
def test_outcome_independent_censoring_passes(load_cohort, cases, proportion):
    is_missing = (cases.index >= ROW_COUNT - 365) & (np.random.default_rng(1).random(ROW_COUNT) < proportion)
    assert (
        len(
            load_cohort(cases.assign(rearrest=cases["rearrest"].mask(is_missing)), date="day").select_rows("unlabelled")
        )
        == is_missing.sum()
    )


def test_group_with_few_calibration_cases_is_noted(load_cohort, cases):
    cases.loc[:240, "race"] = "C"
    assert any("too few calibration cases" in note and "'C'" in note for note in load_cohort(cases).notes)


def test_outliers_and_misspellings_are_noted_and_do_not_widen_plausible_range(load_cohort, cases):
    cases.loc[0, "age"] = 340
    cases.loc[:3, "charge"] = "Thfet"
    cohort = load_cohort(cases)
    assert all(
        expected in " ".join(cohort.notes) for expected in ["values in 1 case: see row 2.", "spelling: see row 2."]
    )
    assert not re.search("340|Thfet", " ".join(cohort.notes))
    assert cohort.value_ranges["age"][1] < 100


@pytest.mark.parametrize(
    "codes", [[999], [998, 999], [-9, -8], [-9, -2, -1], [-2, -1], [-9, -8, -7, -2, -1], [-1], [-99, 9999], [99]]
)
def test_undeclared_codes_are_rejected_unless_missing_or_ranges_is_set(load_cohort, cases, codes):
    cases.loc[:19, "age"] = np.resize(codes, 20)
    with pytest.raises(InputError, match=re.escape(f"missing = {{ age = {codes} }}")):
        load_cohort(cases)
    for overrides in ({"missing": {"age": codes}}, {"ranges": {"age": [18, 90]}}):
        assert load_cohort(cases, **overrides).cases["age"].dropna().between(18, 57).all()


@pytest.mark.parametrize(
    "sample_values",
    [
        lambda rng: rng.integers(-3, 13, ROW_COUNT),
        lambda rng: rng.integers(-2, 3, ROW_COUNT),
        lambda rng: rng.normal(3, 2, ROW_COUNT).round() - 3,
        lambda rng: rng.normal(size=ROW_COUNT).round(1),
        lambda rng: rng.integers(100, size=ROW_COUNT),
        lambda rng: rng.poisson(0.3, ROW_COUNT),
        lambda rng: rng.geometric(0.2, ROW_COUNT),
        lambda rng: rng.lognormal(3, 1.5, ROW_COUNT).round(),
    ],
)
def test_valid_numbers_are_not_flagged_as_codes(sample_values):
    assert not [
        codes
        for seed in range(100)
        if (codes := find_likely_codes(pd.Series(sample_values(np.random.default_rng(seed)))))
    ]


@pytest.mark.parametrize(
    ("leaked_classes", "build_leak"),
    [
        (["High"], lambda mask: np.where(mask, "Revoked", "Open")),
        (["High", "Moderate"], lambda mask: np.where(mask, "Revoked", "Open")),
        (["Low"], lambda mask: np.where(mask, "Completed", "Open")),
        (["High"], lambda mask: np.where(mask, np.arange(ROW_COUNT), 0)),
        (["High"], lambda mask: np.where(mask, np.nan, np.arange(ROW_COUNT) % 7)),
    ],
)
def test_deterministic_value_is_rejected_unless_confirmed(load_cohort, cases, leaked_classes, build_leak):
    cases["closure"] = build_leak(cases["rearrest"].isin(leaked_classes) & (cases.index % 3 == 0))
    with pytest.raises(InputError, match=r"'closure' may give the outcome away.*confirmed = "):
        load_cohort(cases, predictors=["age", "closure"])
    assert "closure" in load_cohort(cases, predictors=["age", "closure"], confirmed=["closure"]).cases


@pytest.mark.parametrize("recode", [{}, {"A": 1, "B": 2, "C": 3}, {"A": "Yes", "B": "No", "C": "No"}])
def test_near_copy_of_audit_column_or_group_is_rejected(load_cohort, cases, recode):
    cases["race"] = np.resize(["A", "B", "C"], ROW_COUNT)
    copy = cases["race"].mask(cases.index < 20, "B").replace(recode)
    with pytest.raises(InputError, match="'x' is a copy of 'race'"):
        load_cohort(cases.assign(x=copy), predictors=["age", "x"])


@pytest.mark.parametrize("column", ["client", "id"])
def test_placeholder_subject_id_is_rejected_unless_declared_missing(load_cohort, cases, column):
    cases[column] = cases["id"].mask(cases.index % 3 == 0, "UNKNOWN")
    person = column if column == "client" else None
    with pytest.raises(InputError, match=f"'{column}' is 'UNKNOWN' in 500 rows"):
        load_cohort(cases, person=person)
    assert load_cohort(cases, person=person, missing={column: ["unknown"]}).cases[column].ne("UNKNOWN").all()


def test_identifying_audit_column_is_rejected_without_quoting_values(load_cohort, cases):
    with pytest.raises(InputError, match="'race' has 750 different values") as error:
        load_cohort(cases.assign(race=[f"Name {row // 2}" for row in range(ROW_COUNT)]))
    assert "Name" not in str(error.value)


def test_invalid_date_does_not_disable_follow_up_check(load_cohort, cases):
    with pytest.raises(InputError, match="Add date = 'day'"):
        load_cohort(
            censor_recent_outcomes(cases).assign(day=cases["day"].astype(str).mask(cases.index == 3, "unknown"))
        )


def test_all_errors_are_reported_in_one_message(load_cohort, cases):
    cases = cases.assign(count=["many", *range(1, ROW_COUNT)], copy=cases["race"], later=cases["rearrest"] == "High")
    cases.loc[0, ["age", "rearrest"]] = [999, "Pending"]
    with pytest.raises(InputError, match="has 5 problems") as error:
        load_cohort(cases, predictors=["age", "count", "copy", "later"])
    assert all(part in str(error.value) for part in ["999", "'many'", "'Pending'", "'copy' is a", "'later' gives"])


def test_sample_size_error_lists_exclusions(load_cohort, cases):
    with pytest.raises(InputError, match=r"Only 40 usable cases.* 1,460 row.* age is outside"):
        load_cohort(cases.assign(age=cases["age"].where(cases.index < 40, 0)), ranges={"age": [18, 99]})


def test_curves_exclude_values_with_few_subjects(load_cohort, cases):
    cases.loc[:19, ["age", "charge"]] = [80, "Arson"]
    cohort = load_cohort(cases)
    assert "Arson" in set(cohort.X("training")["charge"])
    assert cohort.find_disclosable_values("charge").tolist() == ["Assault", "Drugs", "Theft"]
    assert cohort.find_disclosable_values("age").max() == cohort.X("training")["age"].nlargest(30).min()


def test_rare_negative_codes_in_count_column_are_detected():
    counts = pd.Series(np.r_[np.random.default_rng(0).poisson(1, ROW_COUNT), [-1, -2, -9] * 10])
    assert find_likely_codes(counts) == [-9, -2, -1]
    assert find_likely_codes(pd.Series([*range(-2, 3)] * 100 + [-9] * 5)) == [-9]


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%d/%m/%Y", "%Y%m%d"])
def test_date_predictor_is_rejected_without_quoting_values(load_cohort, cases, date_format):
    with pytest.raises(InputError, match=r"'born' holds dates.*\[compute\]") as error:
        load_cohort(cases.assign(born=cases["day"].dt.strftime(date_format)), predictors=["age", "born"])
    assert "2020" not in str(error.value)


def test_year_predictor_is_numeric(load_cohort, cases):
    assert "year" in load_cohort(cases.assign(year=cases["day"].dt.year), predictors=["age", "year"]).notations


@pytest.mark.parametrize("value", [1.7e308, -1.7e308, 1e31])
def test_number_above_max_magnitude_is_rejected_unless_declared_missing(load_cohort, cases, value):
    cases["age"] = cases["age"].astype(float).mask(cases.index < 20, value)
    with pytest.raises(InputError, match=r"'age' has .* in row 2 .* at most 1e\+30"):
        load_cohort(cases)
    assert load_cohort(cases, missing={"age": [value]}).cases["age"].max() < 100


def test_frequent_negative_codes_in_long_tailed_count_are_detected():
    counts = pd.Series(np.r_[np.random.default_rng(0).geometric(0.2, ROW_COUNT) - 1, [-1, -2] * 100])
    assert find_likely_codes(counts) == [-2, -1]
