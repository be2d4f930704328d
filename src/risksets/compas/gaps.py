"""Attributes the gap in COMPAS scores between two groups to the other inputs. No surrogate is involved."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.preprocessing import SplineTransformer

from risksets.compas.rows import AGE, BLACK, COMPARED, DEGREE, INPUTS, JUVENILE, PRIORS, SCORE, SEX
from risksets.evaluation.estimates import as_table
from risksets.evaluation.intervals import Statistic, bootstrap_statistic

RAW_GAP = "Raw gap"
JUVENILE_RECORD = "Juvenile record"
OTHER_PARTS = [JUVENILE_RECORD, SEX, DEGREE]
REMAINING = "Remaining"
RESIDUAL_GAP = "Not accounted for by age and priors"
MATCH_COLUMNS = {
    AGE: ["age"],
    PRIORS: ["priors_count"],
    "Age and priors": ["age", "priors_count"],
    "All six other inputs": [name for name in INPUTS if name != "race"],
}


def decompose_racial_gap(rows: pd.DataFrame, resample_count: int, seed: int) -> pd.DataFrame:
    """The parts of the African-American mean score minus the Caucasian one, with bootstrap intervals."""
    compared_rows = rows[rows["race"].isin(COMPARED)]
    statistic = build_decomposition_statistic(compared_rows, compared_rows["race"] == BLACK)
    parts = bootstrap_statistic(statistic, np.arange(len(compared_rows)), resample_count, seed)
    parts["gap_proportion"] = parts["estimate"] / parts.loc[RAW_GAP, "estimate"]
    return parts.rename_axis("part")


def compute_explained_proportion(parts: pd.DataFrame) -> float:
    """The proportion of the raw gap that age and priors account for. `parts` comes from `decompose_racial_gap`."""
    return 1 - parts.loc[RESIDUAL_GAP, "estimate"] / parts.loc[RAW_GAP, "estimate"]


def compute_matched_racial_gaps(
    rows: pd.DataFrame, outcome: str, match_columns: dict[str, list[str]], resample_count: int, seed: int
) -> pd.DataFrame:
    """The African-American minus Caucasian gap in `outcome`, exactly matched on each entry of `match_columns`."""
    compared_rows = rows[rows["race"].isin(COMPARED)]
    is_black = compared_rows["race"] == BLACK
    gaps = {}
    for name, columns in match_columns.items():
        statistic = build_matched_gap_statistic(compared_rows[outcome], is_black, compared_rows[columns])
        result = bootstrap_statistic(statistic, np.arange(len(compared_rows)), resample_count, seed)
        gaps[name] = {"matched_count": int(result.loc["matched_count", "estimate"]), **result.loc["gap"]}
    return as_table(gaps, "matched_on")


def build_decomposition_statistic(rows: pd.DataFrame, in_group: pd.Series) -> Statistic:
    """Decompose the gap between the rows `in_group` and the rest, by one regression on the group and all other inputs.

    An input's part is the difference between the groups in its fitted term, and `REMAINING` is the coefficient of
    `in_group`. The parts sum to the gap exactly, and do not depend on the order of the inputs.
    """

    def build_spline_basis(name: str, knots: list[int]) -> NDArray:
        return SplineTransformer(knots=np.c_[knots], degree=1, include_bias=False).fit_transform(rows[[name]])

    terms = {
        AGE: build_spline_basis("age", [18, 21, 25, 30, 35, 45, 55, 70]),
        PRIORS: build_spline_basis("priors_count", [0, 1, 2, 3, 5, 8, 12, 20]),
        JUVENILE_RECORD: np.hstack([build_spline_basis(name, [0, 1, 3]) for name in JUVENILE]),
        SEX: np.c_[rows["sex"] == "Male"],
        DEGREE: np.c_[rows["c_charge_degree"] == "F"],
    }
    design = np.column_stack([np.ones(len(rows)), in_group, *terms.values()])
    part_by_column = np.repeat(["", REMAINING, *terms], [1, 1, *(term.shape[1] for term in terms.values())])
    scores = rows[SCORE].to_numpy(float)
    group_mask = in_group.to_numpy()

    def compute_parts(row_indices: NDArray[np.intp]) -> pd.Series:
        weights = np.bincount(row_indices, minlength=len(rows))
        weighted_design = design.T * weights
        coefficients = np.linalg.lstsq(weighted_design @ design, weighted_design @ scores)[0]
        contrast = weights * np.where(group_mask, 1 / weights[group_mask].sum(), -1 / weights[~group_mask].sum())
        effects = coefficients * (contrast @ design)
        raw_gap = contrast @ scores
        parts = {name: effects[part_by_column == name].sum() for name in [*terms, REMAINING]}
        return pd.Series({RAW_GAP: raw_gap, **parts, RESIDUAL_GAP: raw_gap - parts[AGE] - parts[PRIORS]})

    return compute_parts


def build_matched_gap_statistic(outcome: pd.Series, in_group: pd.Series, match_on: pd.DataFrame) -> Statistic:
    """The mean gap in `outcome` between each row `in_group` and the rows outside it that are equal on `match_on`."""
    cell_indices = 2 * match_on.groupby(list(match_on)).ngroup().to_numpy() + in_group.to_numpy()
    cell_count = 2 * (cell_indices.max() // 2 + 1)
    values = outcome.to_numpy(float)

    def compute_gap(row_indices: NDArray[np.intp]) -> pd.Series:
        counts = np.bincount(cell_indices[row_indices], minlength=cell_count).reshape(-1, 2)
        totals = np.bincount(cell_indices[row_indices], values[row_indices], minlength=cell_count).reshape(-1, 2)
        is_matched = counts.all(axis=1)
        reference_means, group_means = (totals[is_matched] / counts[is_matched]).T
        gap = np.average(group_means - reference_means, weights=counts[is_matched, 1])
        return pd.Series({"gap": gap, "matched_count": counts[is_matched].sum()})

    return compute_gap
