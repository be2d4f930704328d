import numpy as np
import pandas as pd
import pytest

from risksets.evaluation.drift import compute_shift_p_values
from risksets.experiments import exchangeability


def test_shift_test_ignores_label_shift_and_detects_conditional_shift(draw_scored_samples):
    def compute_rejection_rate(later):
        p_values = [compute_shift_p_values(draw_scored_samples(900, seed), later(seed + 500)) for seed in range(100)]
        return np.mean(np.min(p_values, axis=1) < 0.05)

    def draw_label_shifted(seed):
        cases = draw_scored_samples(900, seed)
        return cases[(cases.labels != 2) | (cases.row_indices % 5 == 0)]

    assert compute_rejection_rate(draw_label_shifted) <= 0.08
    assert compute_rejection_rate(lambda seed: draw_scored_samples(900, seed, concentration=(2, 2, 2))) >= 0.95


def test_only_conditional_shift_lowers_coverage_and_a_random_split_conceals_it(make_scored_samples):
    rng = np.random.default_rng(0)
    score = rng.random(4000)
    holdout = make_scored_samples(np.column_stack([score, 1 - score]), rng.integers(2, size=4000))
    is_retained = exchangeability.find_upper_half(pd.DataFrame({"noise": rng.random(4000), "x": score}), holdout)
    shifts = exchangeability.simulate_shifts(holdout, is_retained, ["a", "b"], 0.25, 60, 0)
    rejections = exchangeability.tabulate_rejections_by_shift(shifts)
    # Class b loses its top quarter of x, all of which is kept: 0.25 of the 0.625 that remain.
    assert is_retained.name == "x"
    assert rejections["min_coverage"].tolist() == pytest.approx([0.75, 0.75, 0.6, 0.75], abs=0.02)
    assert rejections["rejection_rate"].tolist() == pytest.approx([0.05, 0.05, 1, 0.05], abs=0.08)
