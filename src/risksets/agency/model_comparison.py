"""Compares the forest with the additive model on a study's holdout, so that an analyst can choose one."""

import pandas as pd

from risksets.evaluation.analysis import Analysis
from risksets.evaluation.intervals import bootstrap_scalar
from risksets.evaluation.models import freeze_tuning, refit_model
from risksets.evaluation.ranking import build_mean_auc
from risksets.evaluation.set_counts import measure_sets
from risksets.evaluation.stability import measure_holdout_stability
from risksets.evaluation.trials import Trial


def compare_models(analysis: Analysis, resample_count: int) -> pd.DataFrame:
    rows = {model_kind: _measure_model(analysis, model_kind, resample_count) for model_kind in ("forest", "additive")}
    return pd.DataFrame(rows).T.rename_axis("model")


def _measure_model(analysis: Analysis, model_kind: str, resample_count: int) -> dict[str, float]:
    cohort = analysis.cohort
    seed = analysis.seed
    holdout = analysis.load_holdout(model_kind)
    trial = Trial.from_holdout(holdout, cohort)
    sets = trial.predict_holdout_sets(analysis.alpha)
    # A template without trees, so that only one forest is in memory at a time.
    template = freeze_tuning(analysis.load_model(model_kind))
    analysis.release_models()
    refits = (
        Trial.from_model(refit_model(template, cohort, seed + offset, resample=True), cohort) for offset in (1, 2)
    )
    reseeded = Trial.from_model(refit_model(template, cohort, seed + 1), cohort)
    return {
        **bootstrap_scalar(build_mean_auc(holdout), holdout.subject_ids, resample_count, seed, "mean_auc"),
        "mean_set_size": float(measure_sets(sets, holdout.labels).mean_set_size),
        "reseeded_set_changes": measure_holdout_stability([trial, reseeded], analysis.alpha)["set_changes"],
        "resampled_set_changes": measure_holdout_stability(refits, analysis.alpha)["set_changes"],
    }
