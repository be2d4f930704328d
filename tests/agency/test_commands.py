import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from risksets import MondrianClassifier
from risksets.agency import saved_forest
from risksets.agency.model import load_model
from risksets.agency.output import write_atomically
from risksets.data.loading import load_study
from risksets.data.splits import SPLITS
from risksets.evaluation.models import fit_model

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def test_documented_walkthrough_runs(run_cli, monkeypatch):
    for line in re.search(r"```sh\n(.*?)```", (DOCS_DIRECTORY / "your-data.md").read_text(), re.S)[1].splitlines():
        command, _, redirect = line.partition(" > ")
        match shlex.split(command):
            case ["cd", directory]:
                monkeypatch.chdir(directory)
            case ["risksets", "run", *_]:
                pass  # The runner's tests build this report.
            case ["risksets", *arguments]:
                Path(redirect or "stdout.txt").write_text(run_cli(*arguments))
            case _:
                pytest.fail(line)
    template = tomllib.loads(Path("draft.toml").read_text())
    study = tomllib.loads(Path("study.toml").read_text())
    assert template == {"data": study["data"]}
    forecasts = pd.read_csv("forecasts.csv", dtype=str, index_col="case_id")
    assert (len(forecasts), (forecasts["status"] != "ok").sum()) == (40, 3)
    assert f'id="assigned">{forecasts.loc["002114", "assigned"]}<' in Path("notice.html").read_text()


def test_saved_model_matches_python_interface_sets_and_accuracy(run_cli, run_forecast, example_directory, cohort):
    run_cli("fit", example_directory / "study.toml", "--model", "m", "--trees", 30, "--seed", 0)
    forest = fit_model(cohort, 30, 0)
    conformal = MondrianClassifier(forest, 0.25).calibrate(cohort.X("calibration"), cohort.y("calibration"))
    sets = conformal.predict_set(cohort.X("forecast"))[cohort.classes]
    set_names = sets.apply(lambda row: "|".join(row.index[row]) or "Can't tell", axis=1)

    table, _ = run_forecast(cohort.select_rows("forecast"), model="m")
    assert table["set"].tolist() == set_names.tolist()
    scores = table[[f"score_{label}" for label in forest.classes_]].astype(float)
    np.testing.assert_array_equal(scores, forest.predict_proba(cohort.X("forecast")))
    manifest = load_model(Path("m")).manifest
    for name, outcomes in cohort.y("forecast").groupby(set_names):
        counts = [(outcomes == label).sum() for label in cohort.classes]
        is_disclosable = cohort.cases["client_id"][outcomes.index].nunique() >= 30
        assert manifest.holdout_sets.get(name) in ([counts, None] if is_disclosable else [None])
    assert len(manifest.holdout_sets) >= 3


def test_fit_and_forecast_support_classes_named_na_and_none_with_many_levels_and_no_id(run_cli, run_forecast):
    rng = np.random.default_rng(0)
    cases = pd.DataFrame(
        {"charge": rng.choice([f"c{n}" for n in range(40)], 900), "flag": rng.integers(2, size=900)}
    ).assign(result=rng.choice(["NA", "None"], 900))
    cases.to_csv("past.csv", index=False)
    Path("s.toml").write_text('data="past.csv"\noutcome="result"\nclasses=["NA","None"]\npredictors=["charge","flag"]')
    assert "0 unlabelled" in run_cli("fit", "s.toml", "--model", "m", "--trees", 10)
    table, _ = run_forecast(pd.DataFrame({"charge": "C39", "flag": ["1", "Yes", "TRUE", "2"]}), model="m")
    assert list(table) == ["row", "set", "assigned", "score_NA", "score_None", "status", "rule", "model"]
    assert table["row"].tolist() == ["1", "2", "3", "4"]
    assert table["status"].tolist() == ["ok", "ok", "ok", "impossible number: flag"]
    assert table["score_NA"][:3].nunique() == 1


def test_class_without_threshold_is_in_every_set(run_cli, run_forecast, example_directory, new_cases):
    run_cli("example", ".")
    alpha = "alpha = { High = 0.25, Moderate = 0.005, Low = 0.25 }"
    Path("study.toml").write_text((example_directory / "study.toml").read_text().replace("alpha = 0.25", alpha))
    assert "Class 'Moderate' has too few calibration cases" in run_cli(
        "fit", "study.toml", "--model", "m", "--trees", 10
    )
    table, _ = run_forecast(new_cases, model="m")
    assert table["set"][table["status"] == "ok"].str.contains("Moderate").all()
    case_id = table["case_id"][table["assigned"] == "Moderate"].iloc[0]
    run_cli("explain", "m", "cases.csv", "--id", case_id, "--out", "n.html")
    assert "cannot rule out Moderate for anyone" in Path("n.html").read_text()


@pytest.mark.parametrize(
    "command",
    [
        "fit study.toml --model study.toml",
        "fit study.toml --model intakes.csv",
        "fit study.toml --model new_cases.csv",
        "forecast m new_cases.csv --out new_cases.csv",
        "forecast m new_cases.csv --out link.csv",
        "forecast m new_cases.csv --out intakes.csv",
        "forecast m new_cases.csv --out m",
        "forecast m new_cases.csv --out study.toml",
        "explain m new_cases.csv --id 002101 --out m",
        "explain m new_cases.csv --id 002101 --out intakes.csv",
        "example .",
    ],
)
def test_no_command_overwrites_an_input(run_cli, model_path, command):
    run_cli("example", ".")
    Path("m").write_bytes(model_path.read_bytes())
    Path("link.csv").symlink_to("new_cases.csv")
    original_contents = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(SystemExit, match="Error: "):
        run_cli(*command.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == original_contents


def test_atomic_write_preserves_file_on_interrupt_and_sets_owner_only_mode(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    path.chmod(0o644)
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_single_case_commands_import_no_compiler_plotting_or_notebook_library(model_path, new_cases, tmp_path):
    new_cases.head(1).to_csv(tmp_path / "one.csv", index=False)
    script = "import sys; from risksets.cli import app\n"
    for arguments in (["forecast", "--out", "f.csv"], ["explain", "--id", "002101", "--out", "n.html"]):
        script += f"app({[*arguments, str(model_path), 'one.csv']}, standalone_mode=False)\n"
    result = subprocess.run(
        [sys.executable, "-c", script + "print(*sys.modules)"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    imported_modules = set(result.stdout.splitlines()[-1].split())
    assert "pandas" in imported_modules
    assert not imported_modules & {"numba", "sklearn", "matplotlib", "IPython", "papermill", "nbconvert"}


def test_init_describes_columns_without_rare_values_and_omits_required_settings(run_cli):
    row_indices = np.arange(120)
    columns = {
        "Name": [f"Name {row}" for row in row_indices],
        "Booked": "30/01/2020",
        'Age "at"\nintake': np.where(row_indices < 7, "", (20 + row_indices % 2).astype(str)),
        "Result": np.where(row_indices % 3, "Failure", "Success"),
    }
    pd.DataFrame(columns).to_csv("past.csv", index=False, sep=";")
    Path("template.toml").write_text(template := run_cli("init", "past.csv"))
    assert tomllib.loads(template) == {"data": "past.csv"}
    assert '"Result": text; 2 different; 0 blank. Commonest: "Failure" (80), "Success" (40).' in template
    assert "numbers; 2 different; 7 blank" in template
    assert '"Booked": dates' in template
    assert "Name 1" not in template
    with pytest.raises(SystemExit, match=r"outcome is missing.*classes is missing.*predictors is missing"):
        run_cli("fit", "template.toml", "--model", "m")


@pytest.mark.parametrize(
    ("command", "name"),
    [("forecast", "f.csv"), ("forecast", "f.xlsx"), ("forecast", "f.parquet"), ("explain", "n.html"), ("fit", "m.sav")],
)
def test_command_overwrites_only_same_output_type_and_sets_owner_only_mode(run_cli, model_path, command, name):
    run_cli("example", ".")
    arguments = {
        "forecast": [model_path, "new_cases.csv", "--out"],
        "explain": [model_path, "new_cases.csv", "--id", "002101", "--out"],
        "fit": ["study.toml", "--trees", 5, "--model"],
    }[command]
    for _ in range(2):
        run_cli(command, *arguments, name)
    assert Path(name).stat().st_mode & 0o777 == 0o600
    Path(name).write_bytes(b"\xff unreadable user file")
    with pytest.raises(SystemExit, match="Error"):
        run_cli(command, *arguments, name)
    assert b"user file" in Path(name).read_bytes()


def test_forecast_workbook_with_added_sheet_is_not_overwritten(run_cli, model_path, example_directory):
    command = ["forecast", model_path, example_directory / "new_cases.csv", "--out", "f.xlsx"]
    run_cli(*command)
    with pd.ExcelWriter("f.xlsx", mode="a") as workbook:
        pd.DataFrame({"officer": ["A"]}).to_excel(workbook, sheet_name="Notes")
    with pytest.raises(SystemExit, match="not overwritten"):
        run_cli(*command)


def test_saved_model_applies_missing_value_codes(run_cli, run_forecast, new_cases):
    run_cli("example", ".")
    Path("study.toml").write_text(Path("study.toml").read_text() + "missing = { priors = [99] }")
    run_cli("fit", "study.toml", "--model", "m", "--trees", 5)
    table, _ = run_forecast(new_cases.head(3).assign(priors=["98", "99", "99.000"]), model="m")
    assert table["status"].tolist() == ["ok", "missing value: priors", "missing value: priors"]


FULL_FEATURED_STUDY = """
data = "past.csv"
outcome = "result"
classes = ["Bad", "Good"]
predictors = ["band", "count", "percentage", "kind"]
alpha = { Bad = 0.1, Good = 0.4 }
order.band = ["young", "middle", "old"]
labels.count = "Earlier arrests"
meanings = { Bad = "arrested again", Good = "not arrested again" }
derive.band = { young = { code = [3] }, middle = { code = [2] }, old = { code = [1] } }
"""


def test_saved_model_parses_raw_columns_and_missing_values_as_fit_does(run_cli, run_forecast, monkeypatch):
    rng = np.random.default_rng(0)
    past_cases = pd.DataFrame(
        {
            "code": rng.choice(["1", "2", "3", ""], 2000),
            "count": rng.choice(["0", "1", "2", "3+", ""], 2000),
            "percentage": [f"{percentage}%" for percentage in rng.integers(90, size=2000)],
            "kind": rng.choice(["a", "b", ""], 2000),
        }
    )
    past_cases["result"] = np.where(rng.random(2000) < 0.2 + 0.4 * (past_cases["count"] == ""), "Bad", "Good")
    past_cases.to_csv("past.csv", index=False)
    Path("s.toml").write_text(FULL_FEATURED_STUDY)
    run_cli("fit", "s.toml", "--model", "m", "--trees", 30)

    cohort = load_study(Path("s.toml"), 0)
    conformal = MondrianClassifier(fit_model(cohort, 30, 0), {"Bad": 0.1, "Good": 0.4})
    sets = conformal.calibrate(cohort.X("calibration"), cohort.y("calibration")).predict_set(cohort.X(*SPLITS))
    expected = sets.apply(lambda row: "|".join(row.index[row]) or "Can't tell", axis=1).tolist()
    assert run_forecast(past_cases, model="m")[0]["set"].tolist() == expected
    monkeypatch.setattr(saved_forest, "MAX_NUMPY_VOTES", 0)
    assert run_forecast(past_cases, model="m")[0]["set"].tolist() == expected

    edge_cases = pd.DataFrame(
        {"code": ["1", "1", "7", "1", "1", "1"], "count": ["3+", "8", "0", "2+", "0", "0"], "kind": ""}
    )
    table, _ = run_forecast(edge_cases.assign(percentage=["5%"] * 4 + ["0.05", ""]), model="m")
    faults = ["unseen category: band", "not a number: count", "not a number: percentage", "missing value: percentage"]
    assert table["status"].tolist() == ["ok", "ok", *faults]
    assert table.loc[0, "score_Bad"] == table.loc[1, "score_Bad"]
    run_cli("explain", "m", "cases.csv", "--id", 1, "--out", "n.html")
    assert all(text in Path("n.html").read_text() for text in ["Earlier arrests", "3+", "blank", "arrested again"])


def test_fit_error_names_predictor_with_only_missing_values(run_cli):
    run_cli("example", ".")
    pd.read_csv("intakes.csv", dtype=str).assign(offence="").to_csv("intakes.csv", index=False)
    with pytest.raises(SystemExit, match="'offence'"):
        run_cli("fit", "study.toml", "--model", "m")


def test_shared_options_keep_their_help_and_date_format(run_cli, capsys, model_path, example_directory):
    assert "A model saved by fit." in run_cli("evaluate", "--help")
    with pytest.raises(SystemExit, match="2"):
        run_cli(
            "evaluate", model_path, example_directory / "later_cases.csv", "--out", "e.csv", "--data-end", "20261231"
        )
    assert "%Y-%m-%d" in capsys.readouterr().err
