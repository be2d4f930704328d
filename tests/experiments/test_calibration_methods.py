from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from risksets.data.catalogue import load_cohort
from risksets.estimators.conformal.calibration import Confidence, compute_rank
from risksets.evaluation.analysis import Analysis
from risksets.experiments import calibration_methods


def test_linearized_ratio_has_the_ratio_of_means_and_no_variance_for_proportional_pairs():
    denominators = pd.Series([0.2, 0.4, 0.9])
    assert calibration_methods.linearize_ratio(denominators / 4, denominators).tolist() == pytest.approx([0.25] * 3)
    assert calibration_methods.linearize_ratio(pd.Series([0.3, 0.1, 0.2]), denominators).mean() == pytest.approx(0.4)


def test_confidence_price_follows_the_beta_law():
    cohort = load_cohort("simulated", simulated_rows=8000)
    untied_cohort = replace(cohort, study=cohort.study.model_copy(update={"model": "additive"}))
    analysis = Analysis(untied_cohort, np.full(3, 0.25))
    table = calibration_methods.tabulate_confidence_price(analysis, 400)
    counts = np.arange(300)
    weights = stats.binom.pmf(counts, len(analysis.trial.calibration), np.mean(analysis.holdout.labels == 0))
    for name, confidence in {"On average": None, "90% confidence": Confidence(0.9)}.items():
        ranks = np.array([compute_rank(count, 0.25, confidence) for count in counts])
        assert table.loc[name, "mean_coverage"] == pytest.approx(weights @ (1 - ranks / (counts + 1)), abs=0.01)
    assert table["on_target_proportion"].tolist() == sorted(table["on_target_proportion"])
    assert table["caseload"].is_monotonic_increasing
