"""No statistic shown for confidential data is computed from fewer than 30 subjects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from risksets.data.disclosure import find_suppressed
from risksets.data.loading import load_study
from risksets.data.splits import LABELLED_SPLITS
from risksets.errors import InputError
from risksets.evaluation.assessment import Assessment
from risksets.evaluation.calibrated_rule import CalibratedRule
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.temporal_result import run_temporal_validation
from risksets.paths import PACKAGE
from risksets.replication import description
from risksets.replication.setup import check_reportable


@pytest.fixture
def intakes():
    return pd.read_csv(PACKAGE / "example/intakes.csv", dtype=str)


@pytest.fixture
def load_cases(tmp_path):
    def write_and_load(cases):
        cases.to_csv(tmp_path / "intakes.csv", index=False)
        (tmp_path / "study.toml").write_text((PACKAGE / "example/study.toml").read_text())
        return load_study(tmp_path / "study.toml", 0)

    return write_and_load


def test_complementary_suppression_applies_only_if_a_total_is_shown():
    cells = np.repeat(list("abc"), [100, 40, 1])
    assert find_suppressed(cells, np.arange(141)) == {"c"}
    assert find_suppressed(cells, np.arange(141), [np.ones(141, bool)]) == {"b", "c"}
    assert find_suppressed(cells, np.arange(141) // 2) == {"b", "c"}


@given(st.lists(st.sampled_from([0, 1, 12, 29, 30, 80]), min_size=12, max_size=12))
def test_no_disclosed_cell_or_remainder_of_a_total_is_below_min_group_size(counts):
    samples, cells = np.repeat(np.indices((3, 4)).reshape(2, -1), counts, axis=1)
    suppressed = find_suppressed(cells, np.arange(len(cells)), [samples == index for index in range(3)])
    is_suppressed = np.isin(range(4), list(suppressed))
    for row in np.reshape(counts, (3, 4)):
        derivable_counts = [*row[~is_suppressed], *([row[is_suppressed].sum()] if row[~is_suppressed].any() else [])]
        assert all(count == 0 or count >= 30 for count in derivable_counts)


def test_every_group_has_thirty_subjects_in_every_split(load_cases, intakes):
    cohort = load_cases(intakes.assign(race=intakes["race"].mask(intakes.index % 45 == 0, "Pacific")))
    for split in LABELLED_SPLITS:
        cases = cohort.select_rows(split)
        subject_counts = [
            cases["client_id"][group_mask].nunique() for _, _, group_mask in cohort.groupings.iter_masks(cases.index)
        ]
        assert min(subject_counts) >= 30
    assert "race" in cohort.groupings


def test_report_requires_thirty_subjects_in_each_split(load_cases, intakes):
    with pytest.raises(InputError, match="too few: calibration, forecast"):
        check_reportable(load_cases(intakes.head(120)))


def test_year_with_one_subject_is_pooled_to_prevent_differencing(load_cases, intakes):
    cases = intakes[intakes["intake_date"] < "2023"].copy()
    cases.loc[cases.index[-1], ["intake_date", "client_id", "rearrest"]] = ["2023-01-02", "new", "High"]
    result = run_temporal_validation(load_cases(cases), 0.25, 20, 0)
    by_year = result.by_year.query("calibration == 'Calibrated once' and period != 'At calibration'")
    test_counts = by_year[by_year["respects_outcome_delay"]].groupby("period")["test_count"].sum()
    assert test_counts.sum() == len(result.validation.test)
    assert test_counts.min() >= 30
    assert test_counts.index.tolist() == ["2021 and 2023", "2022"]


@pytest.mark.parametrize(
    ("counts", "expected_set_count", "expected_class_count"),
    [
        ([60, 70, 80, 40], 4, 3),
        # {High} is the complement, and is all of the class High. {Moderate} differs from its class by one subject.
        ([60, 70, 80, 1], 1, 2),
        ([60, 70, 1, 80], 2, 1),
    ],
)
def test_accuracy_is_suppressed_for_small_set_and_its_complement(
    load_cases, intakes, counts, expected_set_count, expected_class_count
):
    cohort = load_cases(intakes.drop_duplicates("client_id"))
    scores = np.repeat([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0.5, 0.5]], counts, axis=0)
    row_indices = np.arange(len(scores))
    rule = CalibratedRule("most-serious", np.full(3, 0.4), None)
    samples = ScoredSamples(scores, row_indices % 3, row_indices, row_indices)
    assessment = Assessment(cohort, samples, rule, np.full(3, 100), 0.25)
    by_set = assessment.tabulate_by_set()
    assert by_set["correct_count"].count() == by_set["accuracy"].count() == expected_set_count
    assert assessment.tabulate_by_assigned()["confirmed_count"].count() == expected_class_count
    public_assessment = replace(assessment, cohort=replace(cohort, is_confidential=False))
    assert public_assessment.tabulate_by_set()["correct_count"].count() == 4


def test_descriptions_show_no_rare_category_or_extreme_value(load_cases, intakes):
    is_rare = intakes.index < 10
    cohort = load_cases(
        intakes.assign(offence=intakes["offence"].mask(is_rare, "Treason"), age=intakes["age"].mask(is_rare, "96"))
    )
    assert {"Treason", 96} <= set(cohort.X("training").stack())
    assert "Treason" not in description.summarize_categorical_predictors(cohort).to_csv() + str(cohort.excluded_counts)
    assert pd.isna(description.summarize_numeric_predictors(cohort).loc["Age", "maximum"])
    assert (
        description.clip_to_disclosable_range(cohort)["age"].max() == cohort.find_disclosable_values("age").max() < 90
    )
