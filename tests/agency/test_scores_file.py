import re
import stat
from pathlib import Path

import pandas as pd


def test_scores_file_reproduces_the_printed_coverage_and_the_forecasts(run_cli, example_directory):
    summary = run_cli("fit", example_directory / "study.toml", "--model", "m", "--trees", 50, "--scores", "scores.csv")
    run_cli("forecast", "m", example_directory / "intakes.csv", "--out", "out.csv")
    scores, forecasts = (pd.read_csv(name, dtype=str, index_col="case_id") for name in ("scores.csv", "out.csv"))
    assert list(scores) == [*forecasts, "split", "rearrest"]
    held_out = scores[scores["split"] != "training"]
    pd.testing.assert_frame_equal(held_out[forecasts.columns], forecasts.loc[held_out.index])
    for label, sets in scores[scores["split"] == "forecast"].groupby("rearrest")["set"]:
        assert re.search(rf"{label} \(75%\).* covered {sets.str.contains(label).sum()} of {len(sets)} ", summary)
    assert stat.S_IMODE(Path("scores.csv").stat().st_mode) == 0o600


def test_recalibration_changes_the_fingerprint(run_cli, run_forecast, model_path, example_directory, new_cases):
    later_cases = example_directory / "later_cases.csv"
    run_cli("calibrate", model_path, later_cases, "--data-end", "2026-12-31", "--model", "renewed")
    original, renewed = (set(run_forecast(new_cases, model=path)[0]["model"]) for path in (model_path, "renewed"))
    assert len(original) == len(renewed) == 1
    assert original != renewed
