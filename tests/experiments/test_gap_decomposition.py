"""The parts of a gap, on data in which each block's part is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from risksets.evaluation.trials import Trial
from risksets.experiments.gap_decomposition import (
    AGE,
    RAW_GAP,
    RECORD,
    REMAINING,
    SEX,
    decompose_gap,
    encode_blocks,
    tabulate_gap_parts,
)


def draw_cases(row_count, seed=0):
    """The group is younger by 30 points and has priors 20 points more often. Given the group, all are independent."""
    rng = np.random.default_rng(seed)
    in_group = rng.random(row_count) < 0.5
    rates = {"age": 0.6 - 0.3 * in_group, "sex": 0.5, "priors": 0.3 + 0.2 * in_group}
    return in_group, pd.DataFrame({name: (rng.random(row_count) < rate).astype(int) for name, rate in rates.items()})


def test_each_part_is_the_effect_times_the_difference_in_prevalence():
    in_group, X = draw_cases(200_000)
    outcomes = (0.4 * X["age"] + 0.3 * X["sex"] - 0.25 * X["priors"] - 0.02 * in_group).to_numpy()
    parts = decompose_gap(outcomes, in_group, encode_blocks(X))
    assert parts == pytest.approx({RAW_GAP: -0.19, AGE: -0.12, SEX: 0, RECORD: -0.05, REMAINING: -0.02}, abs=0.003)


def test_identical_blocks_share_their_part_equally():
    in_group, X = draw_cases(2000)
    parts = decompose_gap(X["age"].to_numpy(), in_group, encode_blocks(X.assign(priors=X["age"]).drop(columns="sex")))
    assert [parts[AGE], parts[RECORD], parts[REMAINING]] == pytest.approx([parts[RAW_GAP] / 2] * 2 + [0])


@given(st.integers(0, 1000))
def test_parts_sum_to_the_difference_of_means(seed):
    in_group, X = draw_cases(200, seed)
    outcomes = np.random.default_rng(seed + 1).random(200)
    parts = decompose_gap(outcomes, in_group, encode_blocks(X))
    expected = outcomes[in_group].mean() - outcomes[~in_group].mean()
    assert [parts.pop(RAW_GAP), sum(parts.values())] == pytest.approx([expected, expected])


def test_coverage_that_depends_only_on_age_gives_age_the_whole_gap(make_cohort, make_scored_samples):
    in_group, X = draw_cases(20_000)
    cohort = make_cohort("c" * len(X), **X)
    races = pd.DataFrame({"race": np.where(in_group, "Nonwhite", "White")})
    cohort = replace(cohort, membership=races, cases=cohort.cases.join(races))
    holdout = make_scored_samples(np.tile(X[["age"]], 3), np.full(len(X), 2))
    trials = [Trial(holdout, np.arange(len(X)) % 2 == parity) for parity in (0, 1)]
    parts = tabulate_gap_parts(trials, cohort, 0.7)["estimate"]
    assert parts[[RAW_GAP, AGE, REMAINING]].tolist() == pytest.approx([-0.3, -0.3, 0], abs=0.015)
