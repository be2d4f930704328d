"""The post's descriptive statistics: scores, ages and priors by race. `subjects` comes from `rows.order_races`."""

import pandas as pd
from scipy.stats import ttest_ind

from risksets.compas.rows import AGE_GROUPS, BLACK, SCORE, WHITE
from risksets.compas.summaries import compare_with_published, tabulate_quantiles
from risksets.evaluation.estimates import (
    as_table,
    estimate_by_group,
    estimate_difference,
    estimate_mean,
    estimate_true_proportion,
)
from risksets.reporting.columns import quote_heading

SCORE_GAP = f"Score: {BLACK} minus {WHITE}"
NATIVE_SCORE_GAP = f"Score: Native American minus {WHITE}"
PRIORS_GAP = f"Priors: {BLACK} minus {WHITE}"
BLACK_PROPORTION_OF_YOUNGEST = f"{BLACK} share of those aged 18-25"


def tabulate_score_by_race(subjects: pd.DataFrame) -> pd.DataFrame:
    return estimate_by_group(estimate_mean, subjects.assign(mean_score=subjects[SCORE]), "mean_score", "race")


def compare_means_with_published(table: pd.DataFrame, published: dict[str, list[float]], digits: int) -> pd.DataFrame:
    """Compare the means of `table`, by age group and race, with `published`: a list per race, youngest first."""
    return compare_with_published(table["mean"], pd.DataFrame(published, AGE_GROUPS).stack(), digits)


def _select_compared_groups(subjects: pd.DataFrame, column: str, race: str = BLACK) -> tuple[pd.Series, pd.Series]:
    return subjects.loc[subjects["race"] == race, column], subjects.loc[subjects["race"] == WHITE, column]


def compute_welch_tests(subjects: pd.DataFrame) -> pd.DataFrame:
    """In each age group, the African-American mean score minus the Caucasian one."""
    rows = {}
    for age_group, group_rows in subjects.groupby("age_group"):
        black_scores, white_scores = _select_compared_groups(group_rows, SCORE)
        test = ttest_ind(black_scores, white_scores, equal_var=False)
        rows[age_group] = estimate_difference(black_scores, white_scores, "difference") | {
            "welch_t": test.statistic,
            "p_value_text": "below 0.001" if test.pvalue < 0.001 else f"{test.pvalue:.3f}",
        }
    return as_table(rows, "age_group")


def tabulate_ages_by_race(subjects: pd.DataFrame) -> pd.DataFrame:
    """By race: the subject count under each age group's quoted heading, and the median age."""
    counts = pd.crosstab(subjects["race"], subjects["age_group"]).rename(columns=quote_heading)
    return counts.assign(median_age=subjects.groupby("race")["age"].median())


def tabulate_felony_scores(subjects: pd.DataFrame) -> pd.DataFrame:
    """Score quantiles of subjects charged with a felony: overall, then for each priors count from 0 to 7."""
    felonies = subjects[subjects["c_charge_degree"] == "F"]
    subsets = {"Any": felonies} | {str(count): felonies[felonies["priors_count"] == count] for count in range(8)}
    tables = {name: tabulate_quantiles(subset, SCORE, "age_group", "race") for name, subset in subsets.items()}
    return pd.concat(tables, names=["priors_count"])


def compute_raw_differences(subjects: pd.DataFrame) -> pd.DataFrame:
    """Estimates for the comparisons that the post makes only graphically."""
    is_black = subjects["race"] == BLACK
    rows = {
        SCORE_GAP: estimate_difference(*_select_compared_groups(subjects, SCORE)),
        NATIVE_SCORE_GAP: estimate_difference(*_select_compared_groups(subjects, SCORE, "Native American")),
        PRIORS_GAP: estimate_difference(*_select_compared_groups(subjects, "priors_count")),
        BLACK_PROPORTION_OF_YOUNGEST: estimate_true_proportion(is_black[subjects["age_group"] == "18-25"]),
        f"{BLACK} share of everyone": estimate_true_proportion(is_black),
    }
    return as_table(rows, "quantity")
