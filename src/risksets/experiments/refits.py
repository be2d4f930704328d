"""Stability on the cohort's own split, by source of variation and by the number of trees."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.estimators.forest.estimator import StratifiedForest
from risksets.evaluation.analysis import Analysis
from risksets.evaluation.intervals import iter_bootstrap_samples
from risksets.evaluation.models import refit_model, score_holdout
from risksets.evaluation.run_cache import load_or_compute
from risksets.evaluation.stability import measure_stability
from risksets.evaluation.trials import SEED, TRAINING_SAMPLE, Trial
from risksets.reporting import plots

RETUNED = "The seed, with the draw tuned again"
CALIBRATION_SAMPLE = "The calibration sample"
MEASURES = ["top_class_changes", "set_changes"]
#: From this many training cases, fits are slow and one pair of runs is precise, so there are fewer.
LARGE_TRAINING_COUNT = 10_000


def refit_and_score(
    forest: StratifiedForest, cohort: Cohort, seeds: Iterable[int], *, retune: bool = False, resample: bool = False
) -> NDArray[np.float64]:
    """Holdout scores of shape (seeds, cases, classes), from `refit_model` with each seed."""

    def compute_scores(seed: int) -> NDArray:
        return score_holdout(
            refit_model(forest, cohort, seed, resample=resample, retune=retune, n_jobs=1), cohort
        ).scores

    return np.array(Parallel(n_jobs=-1, prefer="threads")(delayed(compute_scores)(seed) for seed in seeds))


class Refits:
    """The analysis's forest, refitted from other seeds."""

    def __init__(self, analysis: Analysis, refit_count: int) -> None:
        self.analysis = analysis
        is_large = len(analysis.cohort.select_rows("training")) >= LARGE_TRAINING_COUNT
        self.refit_count = max(refit_count // 2, 2) if is_large else refit_count
        #: The forest sizes that are compared, as multiples of `n_trees`.
        self.multiples = [1, 2, 4, 8] if is_large else [1, 2, 4, 8, 16]
        self.seeds = range(analysis.seed + 1, analysis.seed + 1 + self.refit_count * max(self.multiples))
        self.reseeded_scores = self._load_scores(self.seeds)

    def tabulate_by_source(self) -> pd.DataFrame:
        """The disagreement between two runs on the test cases, for one source of variation at a time."""
        seeds = self.seeds[: self.refit_count]
        rows = {
            SEED: self._measure_scores(self.reseeded_scores),
            RETUNED: self._measure_scores(self._load_scores(seeds, retune=True)),
            TRAINING_SAMPLE: self._measure_scores(self._load_scores(seeds, resample=True)),
            CALIBRATION_SAMPLE: self._measure_recalibrations(),
        }
        return pd.DataFrame(rows).T[MEASURES].rename_axis("variation_source")

    def tabulate_by_tree_count(self) -> pd.DataFrame:
        """The seed's effect on larger forests. Trees are independent, so the mean of some forests is a larger one."""
        rows = []
        for multiple in self.multiples:
            merged = self.reseeded_scores.reshape(-1, multiple, *self.reseeded_scores.shape[1:]).mean(axis=1).round(9)
            size = {"tree_count": multiple * self.analysis.n_trees, "cost_multiple": multiple}
            rows.append(size | self._measure_scores(merged))
        return pd.DataFrame(rows)[["tree_count", "cost_multiple", *MEASURES]]

    def _load_scores(self, seeds: range, **options: bool) -> NDArray[np.float64]:
        return load_or_compute(
            "refit-scores",
            self.analysis.cache_parameters | {"seeds": seeds, "forest": self.analysis.forest.get_params(), **options},
            lambda: refit_and_score(self.analysis.forest, self.analysis.cohort, seeds, **options),
        )

    def _measure_scores(self, scores_by_run: NDArray) -> dict[str, float]:
        original = self.analysis.trial
        trials = (Trial(replace(original.holdout, scores=scores), original.is_test) for scores in scores_by_run)
        return measure_stability([(trial.test, trial.predict_test_sets(self.analysis.alpha)) for trial in trials])

    def _measure_recalibrations(self) -> dict[str, float]:
        calibration, test = self.analysis.trial.calibration, self.analysis.trial.test
        samples = iter_bootstrap_samples(calibration.subject_ids, len(self.seeds), self.analysis.seed)
        return measure_stability(
            [(test, test.predict_sets(calibration[indices], self.analysis.alpha)) for indices in samples]
        )


def plot_by_tree_count(table: pd.DataFrame) -> Figure:
    lines = table.melt("tree_count", MEASURES, "measure", "subject_proportion")
    return plots.plot_lines(lines, "tree_count", "subject_proportion", hue="measure", log_x=True)
