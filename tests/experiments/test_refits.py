import numpy as np
import pytest

from risksets.data.catalogue import load_cohort
from risksets.evaluation.analysis import Analysis
from risksets.experiments import refits


@pytest.fixture(scope="module")
def analysis():
    return Analysis(load_cohort("simulated", simulated_rows=6000), np.full(3, 0.25), seed=4, n_trees=20)


def test_refit_with_the_same_seed_gives_the_same_scores(analysis):
    same, other = refits.refit_and_score(analysis.forest, analysis.cohort, [4, 5])
    assert np.array_equal(same, analysis.holdout.scores)
    assert not np.array_equal(same, other)
    assert not np.array_equal(same, refits.refit_and_score(analysis.forest, analysis.cohort, [4], resample=True)[0])


def test_disagreement_falls_with_the_square_root_of_the_tree_count(analysis):
    changes = refits.Refits(analysis, 3).tabulate_by_tree_count().set_index("tree_count")["top_class_changes"]
    assert changes[320] / changes[20] == pytest.approx(1 / 4, abs=0.07)
