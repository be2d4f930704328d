import gc
import sys

import pandas as pd
import pytest

from risksets.agency.fitting import build_model
from risksets.agency.model import save_model
from risksets.cli import main
from risksets.data.loading import load_study
from risksets.paths import PACKAGE


@pytest.fixture(scope="session")
def example_directory():
    return PACKAGE / "example"


@pytest.fixture(scope="session")
def cohort(example_directory):
    return load_study(example_directory / "study.toml", 0)


@pytest.fixture(scope="session")
def model(cohort):
    return build_model(cohort, 40, 0)[0]


@pytest.fixture(scope="session")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "example.model"
    save_model(model, path)
    return path


@pytest.fixture
def new_cases(example_directory):
    return pd.read_csv(example_directory / "new_cases.csv", dtype=str, keep_default_na=False)


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    """Run a command in an empty directory and return its stdout. A failure raises SystemExit with the message."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["risksets", *map(str, arguments)])
        try:
            main()
        except SystemExit as error:
            if error.code:
                raise
        finally:
            gc.unfreeze()  # `main` freezes the heap because a real process is about to exit.
        return capsys.readouterr().out

    return run_command


@pytest.fixture
def run_forecast(run_cli, model_path):
    """Forecast a frame of cases, and return the output file's cells as text, with the summary."""

    def forecast_cases(cases, *options, model=model_path):
        cases.to_csv("cases.csv", index=False)
        summary = run_cli("forecast", model, "cases.csv", "--out", "out.csv", *options)
        return pd.read_csv("out.csv", dtype=str, keep_default_na=False), summary

    return forecast_cases
