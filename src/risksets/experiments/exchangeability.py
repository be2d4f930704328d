"""Simulates the distribution shifts that do and do not break the guarantee, and the test that detects them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.estimators.conformal.calibration import Alpha
from risksets.evaluation.drift import compute_shift_p_values
from risksets.evaluation.intervals import compute_defined_mean
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.evaluation.set_counts import measure_sets
from risksets.evaluation.trials import Trial, iter_resplits, run_trials

NO_SHIFT = "None"
LABEL_SHIFT = "In class shares"
CONDITIONAL_SHIFT = "Within classes"
RESPLIT_SHIFT = "Within classes, split at random"
SIGNIFICANCE_LEVEL = 0.05


def find_upper_half(predictors: pd.DataFrame, scored: ScoredSamples) -> pd.Series:
    """A mask of the upper half of the predictor most correlated with the first score, named after that predictor."""
    codes = {name: column.cat.codes for name, column in predictors.select_dtypes("category").items()}
    columns = pd.get_dummies(predictors.assign(**codes), prefix_sep=": ").astype(float)
    columns = columns.loc[:, columns.nunique() > 1]
    correlations = columns.rank().corrwith(pd.Series(scored.scores[:, 0], columns.index).rank())
    values = columns[correlations.abs().round(6).idxmax()]
    is_above = values > values.median()
    return is_above if is_above.any() else values == values.median()


def simulate_shifts(
    holdout: ScoredSamples, is_retained: pd.Series, classes: list[str], alpha: Alpha, repeats: int, seed: int
) -> pd.DataFrame:
    """Mean coverage, and the shift test's rejection rate, under each way of subsampling the test cases.

    `is_retained` is a mask, by cohort row, of the cases that CONDITIONAL_SHIFT always keeps.
    """
    retained_mask = np.zeros(is_retained.index.max() + 1, bool)
    retained_mask[is_retained.index] = is_retained

    def subsample_cases(cases: ScoredSamples, always_included: NDArray, rng: np.random.Generator) -> ScoredSamples:
        return cases[always_included | (rng.random(len(cases)) < 0.25)]

    def measure_trial(seeded_trial: tuple[Trial, np.random.Generator]) -> dict[tuple[str, str], NDArray | np.bool_]:
        trial, rng = seeded_trial
        calibration, test = trial.calibration, trial.test
        shifted = subsample_cases(test, retained_mask[test.row_indices], rng)
        label_shifted = subsample_cases(test, test.labels == 0, rng)
        mixed = holdout[np.isin(holdout.row_indices, np.concatenate([calibration.row_indices, shifted.row_indices]))]
        (resplit,) = iter_resplits(mixed, 1, int(rng.integers(2**31)))
        scenarios = {
            NO_SHIFT: (calibration, test),
            LABEL_SHIFT: (calibration, label_shifted),
            CONDITIONAL_SHIFT: (calibration, shifted),
            RESPLIT_SHIFT: (resplit.calibration, resplit.test),
        }
        metrics: dict[tuple[str, str], NDArray | np.bool_] = {}
        for name, (earlier, later) in scenarios.items():
            metrics[name, "coverage"] = measure_sets(later.predict_sets(earlier, alpha), later.labels).class_coverage
            metrics[name, "is_rejected"] = (compute_shift_p_values(earlier, later) < SIGNIFICANCE_LEVEL).any()
        return metrics

    generators = np.random.default_rng([seed, 1]).spawn(repeats)
    seeded_trials = zip(iter_resplits(holdout, repeats, seed), generators, strict=True)
    results = run_trials(seeded_trials, measure_trial, len(holdout))

    def summarize_shift(name: str) -> pd.DataFrame:
        return pd.DataFrame({"shift": name, "class": classes, "target": 1 - np.asarray(alpha)}).assign(
            mean_coverage=compute_defined_mean(results[name, "coverage"]),
            rejection_rate=results[name, "is_rejected"].mean(),
        )

    return pd.concat(map(summarize_shift, [NO_SHIFT, LABEL_SHIFT, CONDITIONAL_SHIFT, RESPLIT_SHIFT]), ignore_index=True)


def tabulate_rejections_by_shift(shifts: pd.DataFrame) -> pd.DataFrame:
    by_shift = shifts.groupby("shift", sort=False)
    return by_shift.agg(min_coverage=("mean_coverage", "min"), rejection_rate=("rejection_rate", "first"))
