"""Forecasts a batch: one output row per input row, with a prediction set or the reason why it was not scored."""

from dataclasses import dataclass
from threading import RLock

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tqdm import tqdm

from risksets.agency.manifest import Manifest
from risksets.agency.model import Model
from risksets.agency.new_cases import BLOCK_ROW_COUNT, STATUS_OK, Batch
from risksets.data.preparation import apply_caps
from risksets.data.splits import HOLDOUT_SPLITS, LABELLED_SPLITS
from risksets.data.study import REVIEW_LABEL, DecisionRule
from risksets.estimators.conformal.sets import encode_sets, map_set_names
from risksets.estimators.encoding import encode_frame
lazy from risksets.data.cohort import Cohort


class _ProgressBar(tqdm):
    """A progress bar with a thread lock. tqdm's default lock starts a resource-tracker process."""


_ProgressBar.set_lock(RLock())


@dataclass(frozen=True)
class Forecasts:
    table: pd.DataFrame
    #: For each predictor, the number of scored cases in each bin.
    input_counts: dict[str, NDArray]


def encode_predictors(predictors: pd.DataFrame, manifest: Manifest) -> NDArray[np.float64]:
    caps = manifest.study.caps
    return encode_frame(apply_caps(predictors.astype(dict.fromkeys(caps, float)), caps), manifest.levels)


def get_set_names(sets: NDArray[np.bool_], classes: list[str]) -> pd.Categorical:
    names = map_set_names(classes)
    return pd.Categorical.from_codes(encode_sets(sets), [names[code] for code in range(len(names))])


def get_class_names(class_indices: NDArray[np.intp], classes: list[str]) -> pd.Categorical:
    return pd.Categorical([*classes, REVIEW_LABEL], [*classes, REVIEW_LABEL])[class_indices]


def forecast_batch(model: Model, batch: Batch, rule: DecisionRule) -> Forecasts:
    manifest = model.manifest
    classes = manifest.study.classes
    is_scorable = (batch.status == STATUS_OK).to_numpy()
    scores = np.full((len(is_scorable), len(classes)), np.nan)
    input_counts = {name: np.zeros(len(predictor.bin_labels), int) for name, predictor in manifest.predictors.items()}
    with _ProgressBar(total=len(is_scorable), desc="Forecasting", unit=" cases", unit_scale=True, delay=1) as progress:
        for start in range(0, len(is_scorable), BLOCK_ROW_COUNT):
            block = slice(start, start + BLOCK_ROW_COUNT)
            cases = encode_predictors(batch.predictors.iloc[block][is_scorable[block]], manifest)
            scores[block][is_scorable[block]] = model.compute_scores(cases)
            for (name, predictor), column in zip(manifest.predictors.items(), cases.T, strict=True):
                input_counts[name] += predictor.count_by_bin(column)
            progress.update(len(is_scorable[block]))
    return Forecasts(tabulate_forecasts(model, batch.ids, scores, batch.status, rule), input_counts)


def tabulate_forecasts(
    model: Model, ids: pd.Series, scores: NDArray[np.float64], status: pd.Series, rule: DecisionRule
) -> pd.DataFrame:
    """The columns of a forecast file. A case whose `status` is not OK has no set or class."""
    classes = model.manifest.study.classes
    set_names = get_set_names(model.predict_sets(scores), classes)
    table = pd.DataFrame({"set": set_names, "assigned": get_class_names(model.assign_classes(scores, rule), classes)})
    table.loc[(status != STATUS_OK).to_numpy()] = None
    table[[f"score_{label}" for label in classes]] = scores
    table["status"] = status.array
    for name, value in {"rule": rule, "model": model.identity.fingerprint}.items():
        table[name] = pd.Categorical.from_codes(np.zeros(len(table), np.int8), [value])
    table.insert(0, "id" if ids.name in table else ids.name, ids.array)
    return table


def tabulate_scores(model: Model, cohort: Cohort) -> pd.DataFrame:
    """A forecast for each labelled case of the model's own `cohort`, with its split and outcome.

    A training case has no scores, since the model has seen its outcome.
    """
    study = cohort.study
    cases = cohort.select_rows(*LABELLED_SPLITS)
    split = cohort.split[cases.index]
    scores = np.full((len(cases), len(study.classes)), np.nan)
    scores[split != "training"] = model.compute_scores(encode_predictors(cohort.X(*HOLDOUT_SPLITS), model.manifest))
    assert cohort.source_indices is not None
    ids = cases[study.id] if study.id else pd.Series(cohort.source_indices[cases.index] + 1, dtype="str", name="row")
    status = pd.Series(np.where(split == "training", "training case", STATUS_OK))
    table = tabulate_forecasts(model, ids, scores, status, model.get_rule())
    table = table.rename(columns={"split": "id"}).assign(split=split.array)
    table[f"{study.outcome}_outcome" if study.outcome in table else study.outcome] = cases[study.outcome].array
    return table
