"""Attributes a forest's output to its inputs: SHAP values per prediction, and permutation importance overall."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.compas.rows import AGE, BLACK, DEGREE, INPUTS, JUVENILE_FELONIES, LABELS, PRIORS, RACE, SCORE
from risksets.compas.surrogates import POST_SEED, Surrogate, fit_forest_a, format_level_name
from risksets.evaluation.estimates import as_table

AGE_OVER_PRIORS = "Age over Priors"
RACE_OVER_JUVENILE = "Race over Juvenile felonies"
RACE_OVER_DEGREE = "Race over Charge degree"
#: The post's ranking claims, as (more important input, less important input).
LEADS = {
    AGE_OVER_PRIORS: (AGE, PRIORS),
    RACE_OVER_JUVENILE: (RACE, JUVENILE_FELONIES),
    RACE_OVER_DEGREE: (RACE, DEGREE),
}


def summarize_shap(shap_values: pd.DataFrame, encoded: pd.DataFrame) -> pd.DataFrame:
    """A row for each encoded column, in descending order of mean absolute SHAP value."""
    summary = {
        "mean_absolute_value": shap_values.abs().mean(),
        "percentile:1": shap_values.quantile(0.01),
        "median": shap_values.median(),
        "percentile:99": shap_values.quantile(0.99),
        "rank_correlation": shap_values.rank().corrwith(encoded.rank()),
    }
    return pd.DataFrame(summary).sort_values("mean_absolute_value", ascending=False).rename_axis("encoded_column")


def compute_permutation_losses(surrogate: Surrogate, seed: int, permutation_count: int = 3) -> pd.DataFrame:
    """The increase in each test row's squared error when one input is permuted across the test rows.

    The raw input is permuted, so a category's one-hot columns move together.
    """
    rng = np.random.default_rng(seed)
    subjects = surrogate.test
    repeated_subjects = pd.concat([subjects] * permutation_count)

    def compute_squared_errors(rows: pd.DataFrame) -> NDArray:
        return ((surrogate.score(rows) - rows[SCORE]) ** 2).to_numpy().reshape(-1, len(subjects)).mean(axis=0)

    def permute_column(name: str) -> pd.DataFrame:
        permutations = [rng.permutation(subjects[name]) for _ in range(permutation_count)]
        return repeated_subjects.assign(**{name: np.concatenate(permutations)})

    errors = pd.DataFrame(
        {LABELS[name]: compute_squared_errors(permute_column(name)) for name in INPUTS}, index=subjects.index
    )
    return errors.sub(compute_squared_errors(subjects), axis=0)


def compute_losses_and_leads(surrogate: Surrogate, seed: int) -> pd.DataFrame:
    """The result of `compute_permutation_losses`, and a column for each difference in `LEADS`."""
    losses = compute_permutation_losses(surrogate, seed)
    return losses.assign(**{name: losses[higher] - losses[lower] for name, (higher, lower) in LEADS.items()})


def compute_leads_by_seed(rows: pd.DataFrame, extra_seed_count: int, seed: int) -> pd.DataFrame:
    """The post's two main leads in forest A, for `POST_SEED` and then for `extra_seed_count` other seeds."""
    candidates = range(seed, seed + extra_seed_count + 1)
    extra_seeds = [candidate for candidate in candidates if candidate != POST_SEED][:extra_seed_count]
    black_column = format_level_name("race", BLACK)
    leads = {}
    for forest_seed in [POST_SEED, *extra_seeds]:
        forest = fit_forest_a(rows, forest_seed)
        impurity = forest.impurity_importance
        mean_losses = compute_losses_and_leads(forest, seed).mean()
        leads[forest_seed] = {
            "impurity_lead:age over priors": impurity[AGE] - impurity[PRIORS],
            f"impurity_lead:{BLACK} over juvenile felonies": impurity[black_column] - impurity[JUVENILE_FELONIES],
            "permutation_lead:age over priors": mean_losses[AGE_OVER_PRIORS],
            "permutation_lead:race over juvenile felonies": mean_losses[RACE_OVER_JUVENILE],
        }
    return as_table(leads, "seed")
