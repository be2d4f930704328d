"""Returning subjects, with classifiers whose results are known."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier

from risksets.experiments import repeat_subjects
from risksets.experiments.repeat_subjects import BY_CASE, BY_PERSON, EXACT_COPY, RETURN_MODELS, add_returns

SUBJECT_COUNT = 6000


@pytest.fixture(scope="module")
def noise_cohort(make_cohort):
    """Its predictors identify each subject, and say nothing of the outcome."""
    rng = np.random.default_rng(0)
    columns = {"age": rng.uniform(18, 60, SUBJECT_COUNT), "priors": rng.integers(10, size=SUBJECT_COUNT)}
    return make_cohort(rng.choice(list("abc"), SUBJECT_COUNT), **columns)


@pytest.mark.parametrize(
    ("name", "expected"), [(repeat_subjects.NEW_OUTCOME, 1 / 3), (repeat_subjects.REALISTIC, 2 / 3)]
)
def test_second_case_is_older_has_more_priors_and_repeats_its_outcome_at_the_stated_rate(noise_cohort, name, expected):
    outcome_model = DummyClassifier().fit(noise_cohort.X("training"), noise_cohort.y("training"))
    cases = add_returns(noise_cohort, RETURN_MODELS[name], outcome_model, np.random.default_rng(0))
    second = cases[SUBJECT_COUNT:].set_index("subject")
    first = cases.loc[second.index]
    assert (len(second), second.index.is_unique) == (SUBJECT_COUNT // 2, True)
    assert set((second[["age", "priors"]] - first[["age", "priors"]]).round(6).stack()) == {1, 2, 3}
    assert (second["y"] == first["y"]).mean() == pytest.approx(expected, abs=0.03)
    assert (first["y"] == "c").mean() < 0.27


def test_memorized_copies_flatter_only_the_split_by_case(noise_cohort):
    cases = add_returns(noise_cohort, RETURN_MODELS[EXACT_COPY], None, np.random.default_rng(0))
    trials = repeat_subjects.fit_split_trials(
        cases, noise_cohort, lambda seed: ExtraTreesClassifier(100, random_state=seed), 0
    )
    by_case, by_person = (repeat_subjects.measure_split(trials[method], 0.5) for method in (BY_CASE, BY_PERSON))
    # Two thirds of the cases have a copy, and 60% of those copies are in training. The others are guessed.
    assert by_case["class_error"] == pytest.approx((1 - 2 / 3 * 0.6) * 2 / 3, abs=0.03)
    assert by_person["class_error"] == pytest.approx(2 / 3, abs=0.03)
    assert by_person["new_subject_coverage"] == pytest.approx(0.5, abs=0.05)
    assert by_case["holdout_coverage"] == pytest.approx(0.5, abs=0.03)
    # Memorized cases are always covered, so the threshold covers only (0.5 - 0.4) / 0.6 of the others.
    assert by_case["new_subject_coverage"] == pytest.approx(1 / 6, abs=0.05)
