"""The follow-up analyses, on synthetic subjects with known effects."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline

from risksets.compas import attributions, descriptions, outcomes, published, published_code, recourse, rows, sensitivity
from risksets.compas.rows import BLACK, INPUTS, SCORE, WHITE
from risksets.compas.surrogates import Surrogate, build_encoder


@pytest.fixture(scope="module")
def surrogate():
    """A surrogate that predicts exactly 10, minus 2 from age 30 and again from 40, minus 1 if Caucasian."""
    levels = [range(20, 50), [0], [0], [0], ["Male"], [BLACK, WHITE], ["F"]]
    subjects = pd.MultiIndex.from_product(levels, names=INPUTS).to_frame(index=False)
    subjects[SCORE] = 10 - 2 * (subjects["age"] // 10 - 2) - (subjects["race"] == WHITE)
    encoder = build_encoder("passthrough")
    encoder.set_params(categories__handle_unknown="ignore")
    pipeline = make_pipeline(encoder, RandomForestRegressor(1, bootstrap=False)).fit(subjects[INPUTS], subjects[SCORE])
    return Surrogate(pipeline, subjects, subjects)


def test_score_changes_recover_each_effect(surrogate):
    changes = sensitivity.compute_score_changes(surrogate)
    assert changes[sensitivity.BLACK_TO_WHITE].dropna().tolist() == [-1] * 30
    assert changes["Ten years older, Caucasian"].mean() == pytest.approx(-4 / 3)
    assert changes[sensitivity.JUVENILE_ERASED].isna().all()


def test_age_only_search_finds_years_to_goal(surrogate):
    solutions = recourse.find_high_scorer_counterfactuals([surrogate], recourse.AGE_ONLY)
    # African-American high scorers are 20 to 39 and leave the band at 40; Caucasian ones are 20 to 29 and leave at 30.
    medians = recourse.estimate_medians(solutions, "years")
    assert medians.loc[recourse.HIGH_BAND_GOAL, "median_years"].tolist() == [10.5, 5.5]
    assert recourse.tabulate_goals_met_by_ageing(solutions).loc[recourse.HIGH_BAND_GOAL, BLACK, 4]["proportion"] == 0.2
    assert recourse.tabulate_required_changes(solutions).loc["Be older, and nothing else"].squeeze().tolist() == [1, 1]
    assert not recourse.estimate_infeasible_proportions(solutions)["infeasible_proportion"].any()


def test_twins_differ_by_injected_effect(surrogate):
    twins = recourse.compare_twins([surrogate], [surrogate, surrogate], recourse.AGE_ONLY, ["years"])
    # The 20 subjects under 30 need 10 more years as African-American; the 10 aged 30 to 39 need 5.5 on average.
    assert twins.loc[(recourse.HIGH_BAND_GOAL, "years"), "difference"] == pytest.approx((20 * 10 + 10 * 5.5) / 30)


def test_large_penalty_leaves_all_inputs_unchanged(surrogate):
    assert recourse.minimize_penalised_objective([surrogate], 1e6)["unchanged_proportion"].tolist() == [1, 1]
    assert recourse.compute_variance_explained(surrogate.test, surrogate.score(surrogate.test)) == 1


def test_leads_match_injected_ranking(surrogate):
    leads = attributions.compute_losses_and_leads(surrogate, 0).mean()
    assert leads["Priors"] == 0
    assert leads[attributions.AGE_OVER_PRIORS] > leads[attributions.RACE_OVER_DEGREE] > 0


def test_gradient_is_zero_between_thresholds(surrogate):
    forest = published_code.EncodedForest.from_surrogate(surrogate)
    assert published_code.summarize_max_gradients({"test": forest}).loc["test", "zero_gradient_count"] == 60


def test_compute_errors_returns_count_mae_and_rmse():
    result = published.compute_errors(np.array([1, 1]), pd.DataFrame({SCORE: [1, 5]}))
    assert result == pytest.approx({"subject_count": 2, "mean_absolute_error": 2, "root_mean_square_error": 8**0.5})


@pytest.fixture
def followed_rows():
    subjects = pd.DataFrame(
        {
            "race": [BLACK] * 4 + [WHITE] * 4,
            SCORE: [5, 9, 4, 5, 4, 4, 5, 4],
            "days_to_rearrest": [20, 400, np.nan, 731, 100, np.nan, np.nan, np.nan],
            "days_to_violent_rearrest": np.nan,
            "age_group": pd.cut([20] * 4 + [60] * 4, [0, 25, 99]),
        }
    )
    return subjects.assign(rearrested=rows.is_rearrested(subjects))


def test_error_rates_condition_on_outcome(followed_rows):
    assert outcomes.compute_error_rates(followed_rows)["rate"].to_dict() == {
        ("False negative rate", BLACK): 0,
        ("False negative rate", WHITE): 1,
        ("False positive rate", BLACK): 0.5,
        ("False positive rate", WHITE): 1 / 3,
    }
    assert outcomes.tabulate_calibration(followed_rows)["rate"][BLACK].to_dict() == {4: 0, 5: 0.5, 9: 1}


@pytest.mark.filterwarnings("ignore:Precision loss")
def test_horizon_counts_only_re_arrests_within_it(followed_rows):
    assert outcomes.compute_age_gaps(followed_rows)["age_gap"].tolist() == [0.25, 0.25, 0, 0, 0.25]


def test_raw_differences_are_african_american_minus_caucasian(synthetic_rows):
    subjects = rows.order_races(
        synthetic_rows.assign(age_group=np.where(synthetic_rows["age"] <= 25, "18-25", "older"))
    )
    means = synthetic_rows.groupby("race")[SCORE].mean()
    differences = descriptions.compute_raw_differences(
        subjects.assign(race=subjects["race"].mask(subjects.index < 110, "Native American"))
    )
    assert differences.loc[descriptions.SCORE_GAP, "estimate"] == pytest.approx(means[BLACK] - means[WHITE], abs=0.02)
    assert (descriptions.compute_welch_tests(subjects)["lower"] > 1).all()
