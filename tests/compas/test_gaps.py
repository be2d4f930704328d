import numpy as np
import pandas as pd
import pytest

from risksets.compas.gaps import (
    RAW_GAP,
    RESIDUAL_GAP,
    build_decomposition_statistic,
    build_matched_gap_statistic,
    compute_explained_proportion,
)
from risksets.compas.rows import SCORE
from risksets.compas.surrogates import cross_fit_surrogates, estimate_with_refits, fit_on_resamples, measure_on_holdout


def test_decomposition_recovers_known_parts(synthetic_rows):
    is_black = synthetic_rows["race"] == "African-American"
    all_indices = np.arange(len(synthetic_rows))
    for row_indices in all_indices, np.random.default_rng(0).choice(all_indices, len(all_indices)):
        parts = build_decomposition_statistic(synthetic_rows, is_black)(row_indices)
        means = synthetic_rows.iloc[row_indices].groupby("race")[["age", "priors_count", SCORE]].mean()
        age_gap, priors_gap, score_gap = means.iloc[0] - means.iloc[1]
        expected = {RAW_GAP: score_gap, "Age": -age_gap / 10, "Priors": priors_gap / 2, "Sex": 0, "Remaining": 1}
        assert parts[list(expected)].to_dict() == pytest.approx(expected, abs=1e-6)


def test_explained_proportion_is_complement_of_residual_proportion():
    parts = pd.DataFrame({"estimate": {RAW_GAP: 2.0, RESIDUAL_GAP: 0.5}})
    assert compute_explained_proportion(parts) == 0.75


def test_matching_weights_cells_by_group_size_and_drops_unmatched_rows():
    rows = pd.DataFrame({"cell": list("aaaabbc"), "in_group": [1, 1, 1, 0, 1, 0, 1], "score": [3, 4, 5, 2, 9, 3, 10]})
    gap = build_matched_gap_statistic(rows["score"], rows["in_group"] == 1, rows[["cell"]])(np.arange(7))
    assert gap.to_dict() == {"gap": (3 * 2 + 6) / 4, "matched_count": 6}


def test_cross_fitting_holds_out_each_row_once_and_recovers_known_effect(synthetic_rows):
    rows = synthetic_rows.assign(**{SCORE: synthetic_rows[SCORE].round().clip(4, 8)})
    expected = ((synthetic_rows[SCORE] - 1).round().clip(4, 8) - rows[SCORE])[rows["race"] == "African-American"].mean()
    surrogates = cross_fit_surrogates(rows)
    refits = fit_on_resamples(rows, resample_count=250, seed=0)
    assert measure_on_holdout(surrogates, lambda surrogate: surrogate.test).index.equals(rows.index.sort_values())
    assert all(surrogate.train.index.intersection(surrogate.test.index).empty for surrogate in surrogates + refits)

    def compute_swap_effect(surrogate):
        subjects = surrogate.test.query("race == 'African-American'")
        return (surrogate.score(subjects.assign(race="Caucasian")) - surrogate.score(subjects)).to_frame("swap_effect")

    row = estimate_with_refits(compute_swap_effect, surrogates, refits).loc["swap_effect"]
    assert row["lower"] < expected < row["upper"] < -0.5
