"""A synthetic cohort at the paper's scale. It is tuned to resemble the paper's results, so it cannot confirm them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, softmax

from risksets.data.published import PAPER

CLASSES = PAPER["classes"]
PAPER_ROW_COUNT = PAPER["data"]["rows"]
TRUE_PROBABILITIES = [f"true_{label}" for label in CLASSES]

#: The paper's 14 predictors, with their axis labels.
PREDICTORS = {
    "age": "Age (years)",
    "sex": "Sex",
    "recency": "Time since last arrest (years)",
    "jail_terms": "Prior jail terms",
    "first_arrest_age": "Age at first adult arrest (years)",
    "prison_terms": "Prior prison terms",
    "violent_priors": "Violent priors",
    "drug_sale_priors": "Drug distribution priors",
    "priors": "Prior charges",
    "serious_priors": "Serious priors",
    "drug_charges": "Current drug charges",
    "violent_charges": "Current violent charges",
    "gun_charges": "Current gun charges",
    "sex_charges": "Current sex-crime charges",
}


def simulate_cases(row_count: int = PAPER_ROW_COUNT, *, signal: float = 1.0, seed: int = 0) -> pd.DataFrame:
    """Simulate intakes in date order, with the predictors, `race`, `intake_date`, `rearrest` and true probabilities.

    The latest cases, in the paper's proportion, are unlabelled. `signal` scales the predictors' effects on the
    log-odds: 0 removes them, and 1 gives about the paper's class errors. Class proportions do not depend on it.
    """
    rng = np.random.default_rng(seed)
    cases = _simulate_records(row_count, rng)
    probabilities = _match_class_proportions(signal * _compute_log_odds(cases), np.array(PAPER["class_shares"]))
    outcome = np.array(CLASSES)[(rng.random((row_count, 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)]
    is_labelled = np.arange(row_count) < row_count - round(row_count * PAPER["data"]["unlabelled"] / PAPER_ROW_COUNT)
    days = pd.date_range("2019-01-01", "2024-12-31")
    cases["intake_date"] = days[np.sort(rng.integers(len(days), size=row_count))]
    cases["rearrest"] = pd.Series(outcome).where(is_labelled)
    cases[TRUE_PROBABILITIES] = probabilities
    return cases


def _simulate_records(row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Simulate consistent records: each type of prior is a subset of all priors, and no career exceeds the age."""
    age_summary = PAPER["data"]["age"]
    priors_summary = PAPER["data"]["priors"]
    is_nonwhite = rng.random(row_count) < PAPER["groups"]["Nonwhite"]["n"] / PAPER["groups"]["All"]["n"]
    is_male = rng.random(row_count) < 0.82
    age = np.interp(
        rng.random(row_count),
        [0, 0.003, 0.04, 0.25, 0.5, 0.75, 0.88, 0.97, 0.997, 1],
        [
            age_summary["minimum"],
            18,
            20,
            age_summary["lower_quartile"],
            age_summary["median"],
            age_summary["upper_quartile"],
            50,
            60,
            72,
            age_summary["maximum"],
        ],
    ).round()
    is_first_arrest = rng.random(row_count) < 0.08
    adult_years = (age - 18).clip(min=0)
    first_arrest_age = np.where(is_first_arrest, age, age - (adult_years * rng.beta(1.7, 0.8, row_count)).round())
    career_years = age - first_arrest_age
    activity = rng.gamma(2.15, 1 / 2.15, row_count) * (1 + career_years) ** 0.3
    priors = np.where(is_first_arrest, 0, 1 + rng.poisson(22.2 * activity)).clip(max=priors_summary["maximum"])
    violent_priors = rng.binomial(priors, rng.beta(np.where(is_nonwhite, 0.85, 0.6), 5))
    jail_terms = rng.binomial(priors, rng.beta(1.2, 7, row_count)).clip(max=PAPER["data"]["jail_terms"]["maximum"])
    # With no earlier arrest, recency is the time spent as an adult without one.
    years_since_arrest = np.minimum(rng.gamma(1.1, 2.7, row_count), career_years + rng.random(row_count))
    return pd.DataFrame(
        {
            "age": age.astype(int),
            "sex": np.where(is_male, "Male", "Female"),
            "recency": np.where(is_first_arrest, adult_years.clip(max=20), years_since_arrest).round(1),
            "jail_terms": jail_terms,
            "first_arrest_age": first_arrest_age.astype(int),
            "prison_terms": rng.binomial(np.minimum(priors, career_years.astype(int) // 3), 0.12),
            "violent_priors": violent_priors,
            "drug_sale_priors": rng.binomial(priors - violent_priors, rng.beta(0.5, 4, row_count)),
            "priors": priors,
            "serious_priors": rng.binomial(violent_priors, 0.25) + rng.binomial(priors - violent_priors, 0.02),
            "drug_charges": rng.poisson(rng.gamma(0.6, 1.2, row_count)),
            "violent_charges": rng.poisson(rng.gamma(0.4, 1.2, row_count)),
            "gun_charges": rng.poisson(rng.gamma(0.15, 1.5, row_count)),
            "sex_charges": rng.poisson(rng.gamma(0.03, 1.5, row_count)),
            "race": np.where(is_nonwhite, "Nonwhite", "White"),
        }
    )


def _compute_log_odds(cases: pd.DataFrame) -> NDArray:
    """Return the log-odds of High, Moderate and Low, up to a constant each. Race has no direct effect."""

    def compute_saturation(name: str, scale: float) -> pd.Series:
        return 1 - np.exp(-cases[name] / scale)

    effects = [  # Each transformed predictor, then its coefficients for High and for Moderate.
        (expit((31 - cases["age"]) / 7), 5.2, 0.6),
        (compute_saturation("violent_priors", 5), 2.7, -0.9),
        (compute_saturation("jail_terms", 4), 3.9, 2.6),
        (np.exp(-(cases["first_arrest_age"] - 18).clip(lower=0) / 6), 2.0, 0.2),
        (expit(3 - cases["recency"]), 3.3, 1.2),
        (compute_saturation("priors", 8), 0.6, 0.8),
        (compute_saturation("gun_charges", 1), 0.3, 0.0),
        (compute_saturation("drug_sale_priors", 4), 0.0, 2.6),
        (compute_saturation("drug_charges", 1), 0.0, 1.7),
    ]
    return np.sum([np.outer(feature, [high, moderate, 0]) for feature, high, moderate in effects], axis=0)


def _match_class_proportions(log_odds: NDArray, proportions: NDArray) -> NDArray:
    """Convert `log_odds` to probabilities, with intercepts such that their means equal `proportions`."""
    probabilities = softmax(log_odds, axis=1)
    while np.abs((means := probabilities.mean(axis=0)) - proportions).max() > 1e-6:
        probabilities *= proportions / means
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities
