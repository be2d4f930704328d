import json
import pickle
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import risksets
from risksets.agency import saved_forest
from risksets.agency.forecasts import encode_predictors
from risksets.agency.model import load_model, save_model
from risksets.errors import InputError

#: Written by release 0.1.0. Never regenerate these files: they represent the models that users have stored.
VERSION_1_DIRECTORY = Path(__file__).parent / "version1"
#: Written by release 0.2.0. Never regenerate these either.
VERSION_2_DIRECTORY = Path(__file__).parent / "version2"
VERSION_3_DIRECTORY = Path(__file__).parent / "version3"


def test_version_1_forecasts_are_unchanged(run_cli):
    run_cli("forecast", VERSION_1_DIRECTORY / "example.model", VERSION_1_DIRECTORY / "cases.csv", "--out", "out.csv")
    expected = pd.read_csv(VERSION_1_DIRECTORY / "forecasts.csv").assign(rule="most-serious")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv").drop(columns="model"), expected)
    run_cli(
        "explain",
        VERSION_1_DIRECTORY / "example.model",
        VERSION_1_DIRECTORY / "cases.csv",
        "--id",
        "002101",
        "--out",
        "n.html",
    )
    assert "got the same result as you" in Path("n.html").read_text()


@pytest.mark.parametrize("kind", ["forest", "additive"])
@pytest.mark.parametrize("rule", ["most-serious", "least-serious", "capacity"])
def test_version_2_forecasts_are_unchanged(run_cli, kind, rule):
    run_cli(
        "forecast",
        VERSION_2_DIRECTORY / f"{kind}.model",
        VERSION_2_DIRECTORY / "cases.csv",
        "--out",
        "out.csv",
        "--resolve",
        rule,
    )
    expected = pd.read_csv(VERSION_2_DIRECTORY / f"{kind}_{rule}.csv", dtype=str).assign(rule=rule)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv", dtype=str).drop(columns="model"), expected)


@pytest.mark.parametrize("kind", ["forest", "additive"])
def test_version_3_forecasts_are_unchanged(run_cli, kind):
    model_path, cases_path = VERSION_3_DIRECTORY / f"{kind}.model", VERSION_2_DIRECTORY / "cases.csv"
    run_cli("forecast", model_path, cases_path, "--out", "out.csv")
    expected = pd.read_csv(VERSION_3_DIRECTORY / f"{kind}.csv", dtype=str)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv", dtype=str).drop(columns="model"), expected)
    run_cli("explain", model_path, cases_path, "--id", "002101", "--out", "n.html")
    assert pd.read_csv("out.csv")["model"][0] in Path("n.html").read_text()


@pytest.mark.parametrize("kind", ["forest", "additive"])
def test_saving_version_2_model_keeps_default_rule_and_drops_record_hashes(tmp_path, kind):
    save_model(load_model(VERSION_2_DIRECTORY / f"{kind}.model"), tmp_path / "saved")
    forecasts = risksets.load_model(tmp_path / "saved").forecast(VERSION_2_DIRECTORY / "cases.csv")
    assert (
        forecasts["assigned"]
        .astype("str")
        .equals(pd.read_csv(VERSION_2_DIRECTORY / f"{kind}_most-serious.csv")["assigned"])
    )
    assert "training.npy" in zipfile.ZipFile(VERSION_2_DIRECTORY / f"{kind}.model").namelist()
    assert not [name for name in zipfile.ZipFile(tmp_path / "saved").namelist() if "training" in name]
    assert min(map(sum, load_model(tmp_path / "saved").manifest.holdout_sets.values())) >= 30


def test_documented_reader_matches_numpy_and_numba_scores(model, model_path, cohort, monkeypatch):
    namespace = {}
    page = (Path(__file__).parents[2] / "docs" / "model-format.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], namespace)
    cases = cohort.X("forecast").head(30).assign(priors=range(30, 60))
    expected = [namespace["scores"](model_path, case) for case in cases.to_dict("records")]
    loaded = load_model(model_path)
    np.testing.assert_array_equal(loaded.compute_scores(encode_predictors(cases, model.manifest)), expected)
    monkeypatch.setattr(saved_forest, "MAX_NUMPY_VOTES", 0)
    np.testing.assert_array_equal(loaded.compute_scores(encode_predictors(cases, model.manifest)), expected)


def test_model_round_trips_and_contains_no_subject_ids(model, model_path, cohort, tmp_path):
    save_model(load_model(model_path), tmp_path / "again")
    content = model_path.read_bytes()
    assert (tmp_path / "again").read_bytes() == content
    assert load_model(model_path).manifest.thresholds == model.manifest.thresholds
    assert not any(subject_id.encode() in content for subject_id in cohort.cases["client_id"][:100])


@given(st.data())
def test_truncated_or_corrupt_file_is_rejected_unless_its_content_is_intact(tmp_path_factory, data):
    original_path = VERSION_1_DIRECTORY / "example.model"
    content = bytearray(original_path.read_bytes())
    path = tmp_path_factory.getbasetemp() / "damaged.model"
    offset = data.draw(st.integers(40, len(content) - 1) | st.integers(len(content) - 500, len(content) - 1))
    path.write_bytes(content[:offset])
    with pytest.raises(InputError, match="truncated or damaged"):
        load_model(path)
    content[offset] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        save_model(load_model(path), path)
    except InputError:
        return
    save_model(load_model(original_path), expected_path := path.with_name("clean.model"))
    assert path.read_bytes() == expected_path.read_bytes()


@pytest.mark.parametrize(
    ("array_name", "corrupt_array"),
    [
        ("roots", lambda roots: roots + 10**6),
        ("roots", lambda roots: roots[:0]),
        ("roots", lambda roots: roots[::-1]),
        ("children", np.zeros_like),
        ("children", lambda children: np.where(children == 1, len(children) - 1, children)),
        ("children", lambda children: np.where(children < 0, -4, children)),
        ("children", lambda children: children[:-1]),
        ("predictor", lambda predictor: predictor + 1),
        ("predictor", lambda predictor: predictor - 1),
        ("cut", lambda cut: cut * np.nan),
        ("level_sets", lambda sets: sets[:-1]),
        ("level_sets", lambda sets: sets[:, :0]),
    ],
)
def test_trees_with_invalid_indices_or_shapes_are_rejected(model, tmp_path, array_name, corrupt_array):
    forest = model.forest._replace(**{array_name: corrupt_array(getattr(model.forest, array_name))})
    save_model(replace(model, forest=forest), tmp_path / "m")
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "m")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99, which is newer"),
        ({"format": "other"}, "not a risksets"),
        ({"thresholds": [0]}, "damaged"),
    ],
)
def test_manifest_with_newer_version_other_format_or_inconsistent_fields_is_rejected(
    model_path, tmp_path, change, message
):
    with zipfile.ZipFile(model_path) as source, zipfile.ZipFile(tmp_path / "m", "w") as destination:
        destination.writestr("model.json", json.dumps(json.loads(source.read("model.json")) | change))
        for name in source.namelist()[1:]:
            destination.writestr(name, source.read(name))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "m")


def test_other_file_types_are_rejected(tmp_path):
    np.savez(tmp_path / "arrays.npz", roots=[1])
    for content in (b"", b"a,b\n1,2\n", pickle.dumps({}), (tmp_path / "arrays.npz").read_bytes()):
        (tmp_path / "m").write_bytes(content)
        with pytest.raises(InputError, match="not a risksets model"):
            load_model(tmp_path / "m")
