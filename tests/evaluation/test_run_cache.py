import json
from dataclasses import replace

import joblib
import numpy as np

from risksets.data.catalogue import load_cohort
from risksets.evaluation.analysis import Analysis
from risksets.evaluation.run_cache import SETTINGS_FILENAME, load_or_compute
from risksets.paths import CACHE_ENVIRONMENT_VARIABLE
from risksets.runner.cache import CACHE_NAME, prepare_run_cache, save_entries
from risksets.runner.source_tree import SourceTree


def test_result_is_reused_only_for_the_same_name_and_parameters(monkeypatch, tmp_path):
    prepare_run_cache(tmp_path / "run", None, SourceTree())
    monkeypatch.setenv(CACHE_ENVIRONMENT_VARIABLE, str(tmp_path / "run"))
    assert load_or_compute("forest", {"seed": 0, "n_trees": 5}, lambda: "first") == "first"
    assert load_or_compute("forest", {"n_trees": 5, "seed": 0}, lambda: "second") == "first"
    assert load_or_compute("forest", {"seed": 1, "n_trees": 5}, lambda: "third") == "third"
    assert load_or_compute("scores", {"seed": 0, "n_trees": 5}, lambda: "fourth") == "fourth"


def test_changed_cohort_or_model_does_not_share_an_entry(monkeypatch, tmp_path):
    cohort = load_cohort("simulated", simulated_rows=2000)
    changed = replace(cohort, cases=cohort.cases.assign(age=30))

    def compute_scores(cohort):
        return Analysis(cohort, np.full(3, 0.25), n_trees=10).holdout.scores.tolist()

    expected = [compute_scores(changed), compute_scores(cohort)]
    prepare_run_cache(tmp_path / "run", None, SourceTree())
    monkeypatch.setenv(CACHE_ENVIRONMENT_VARIABLE, str(tmp_path / "run"))
    analysis = Analysis(cohort, np.full(3, 0.25), n_trees=10)
    analysis.forest.set_params(random_state=1).fit(cohort.X("training"), cohort.y("training"))
    assert analysis.holdout.scores.tolist() == expected[1]
    assert [compute_scores(changed), compute_scores(cohort)] == expected


def test_saved_entry_replaces_an_earlier_one_with_its_key(monkeypatch, tmp_path):
    cache_directory = tmp_path / CACHE_NAME / "built-in"
    for value in ("first", "second"):
        (run_directory := tmp_path / value).mkdir()
        (run_directory / SETTINGS_FILENAME).write_text(json.dumps({"directory": None, "fingerprints": {__name__: "0"}}))
        monkeypatch.setenv(CACHE_ENVIRONMENT_VARIABLE, str(run_directory))
        load_or_compute("forest", {}, lambda value=value: value)
        save_entries(run_directory, cache_directory)
    assert [joblib.load(path) for path in cache_directory.iterdir()] == ["second"]
