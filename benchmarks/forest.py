"""Time each stage of the paper's analysis against oneDAL, R, scikit-learn, imbalanced-learn, crepes and MAPIE."""

import json
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from crepes import WrapClassifier
from forest_stages import MAX_EXPLAINED_ROWS
from mapie.classification import SplitConformalClassifier
from measuring import run_in_subprocess, save_results, time_best_run
from sklearn.base import BaseEstimator, ClassifierMixin

from risksets import MondrianClassifier, StratifiedForest
from risksets.data.builtin.simulate import PREDICTORS, simulate_cases

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
#: oneDAL has no build for Python 3.15, and imbalanced-learn does not support scikit-learn 1.10.
PEER_PYTHON = BENCHMARK_DIRECTORY.parent / ".venv-peers" / "bin" / "python"
TREE_COUNT = 500
NEW_ROW_COUNT = 1000
TOOLS = ["risksets", "oneDAL", "scikit-learn", "imbalanced-learn", "ranger", "randomForest"]
#: Each tool's tree count at each row count. Times for fewer than 500 trees are scaled up and flagged.
TREE_COUNTS_BY_ROW_COUNT = {1_000: [500] * 6, 54_338: [500, 500, 50, 50, 50, 50], 540_000: [500, 500, 10, 10, 10, 4]}
#: With missing values only the fastest peers are run. Neither accepts them, so their input is median-imputed.
MISSING_VALUE_TOOLS = ["risksets", "oneDAL", "ranger"]
MISSING_PROPORTION = 0.1


def generate_data(kind: str, row_count: int) -> pd.DataFrame:
    """Generate 14 predictors: sparse counts resembling criminal records, or dense values that are all distinct."""
    rng = np.random.default_rng(1)
    if kind == "sparse":
        cases = simulate_cases(2 * row_count, seed=1).iloc[:row_count]
        return cases[list(PREDICTORS)].assign(sex=(cases["sex"] == "Male").astype(int), y=cases["rearrest"])
    X = rng.normal(size=(row_count, 14))
    risk = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + rng.normal(size=row_count)
    y = np.array(["Low", "Moderate", "High"])[np.digitize(risk, np.quantile(risk, [0.63, 0.91]))]
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def time_stages(tool: str, directory: str, tree_count: int, **environment: str) -> dict[str, float]:
    is_r_tool = tool in ("ranger", "randomForest")
    python = PEER_PYTHON if tool in ("oneDAL", "imbalanced-learn") else sys.executable
    program = (
        ["Rscript", BENCHMARK_DIRECTORY / "forest_stages.R"]
        if is_r_tool
        else [python, BENCHMARK_DIRECTORY / "forest_stages.py"]
    )
    output_lines, _, peak_mb = run_in_subprocess([*program, tool, directory, str(tree_count)], directory, **environment)
    return json.loads(output_lines[-1]) | {"peak MB": peak_mb}


class IdentityClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that returns its input as the scores, so that only the conformal step is timed."""

    def fit(self, X, y):
        self.classes_ = np.arange(3)
        return self

    def predict_proba(self, X):
        return np.asarray(X)

    def predict(self, X):
        return np.asarray(X).argmax(axis=1)


def time_prediction_sets(row_count: int) -> dict[str, float]:
    """Time calibration on `row_count // 10` cases plus prediction. MAPIE has no per-class thresholds, so it pools."""
    rng = np.random.default_rng(0)
    new_scores = rng.dirichlet([1, 2, 3], row_count)
    calibration_scores = rng.dirichlet([1, 2, 3], row_count // 10)
    labels = rng.integers(3, size=row_count // 10)
    model = IdentityClassifier().fit(calibration_scores, labels)

    def predict_with_crepes() -> object:
        wrapped = WrapClassifier(model)
        wrapped.calibrate(calibration_scores, labels, class_cond=True)
        return wrapped.predict_set(new_scores, confidence=0.75, smoothing=False, labels=False)

    tools = {
        "risksets": lambda: MondrianClassifier(model).calibrate(calibration_scores, labels).predict_set(new_scores),
        "crepes": predict_with_crepes,
        "MAPIE": lambda: (
            SplitConformalClassifier(model, 0.75).conformalize(calibration_scores, labels).predict_set(new_scores)
        ),
    }
    return {name: time_best_run(function)[0] for name, function in tools.items()}


def compare_tools(kind: str, row_count: int, has_missing: bool) -> tuple[list[dict], dict]:
    """Return the timings in long form, and the accuracy checks of the risksets results."""
    all_data = generate_data(kind, row_count + NEW_ROW_COUNT)
    data = all_data[:row_count]
    X_new = all_data[row_count:].drop(columns="y")
    tree_counts = {
        tool: tree_count
        for tool, tree_count in zip(TOOLS, TREE_COUNTS_BY_ROW_COUNT[row_count], strict=True)
        if tool in MISSING_VALUE_TOOLS or not has_missing
    }
    X = data.drop(columns="y")
    if has_missing:
        X = X.mask(np.random.default_rng(2).random(X.shape) < MISSING_PROPORTION)
    with TemporaryDirectory() as directory:
        X.assign(y=data["y"]).to_parquet(f"{directory}/data.parquet")
        X.fillna(X.median()).assign(y=data["y"]).to_csv(f"{directory}/data.csv", index=False)
        X_new.to_csv(f"{directory}/new.csv", index=False)
        results = {tool: time_stages(tool, directory, tree_count) for tool, tree_count in tree_counts.items()}
        checks = {"dependence error": results["risksets"]["dependence error"]}
        if not has_missing:
            checks |= compute_differences_from_r(
                data, X_new, tree_counts["randomForest"], pd.read_csv(f"{directory}/votes.csv")
            )
        if (kind, row_count, has_missing) == ("sparse", min(TREE_COUNTS_BY_ROW_COUNT), False):
            uncached_timings = time_stages("risksets", directory, 2, NUMBA_CACHE_DIR=directory)
            checks["first-run compile seconds"] = uncached_timings["warm-up"]
    if checks["dependence error"] > 1e-12 or (
        not has_missing and checks["gap to R"] > 1.25 * checks["gap between R seeds"]
    ):
        raise AssertionError(f"risksets failed the accuracy checks on {kind} data with {row_count} rows: {checks}")

    timings = []
    for tool, result in results.items():
        for stage in ("fit", "predict", "importance", "dependence"):
            # A peer's curve needs one prediction per grid point, of which one is timed.
            scaled = tree_counts[tool] < TREE_COUNT or (stage == "dependence" and tool != "risksets")
            scaled |= stage == "importance" and tool != "risksets" and row_count > MAX_EXPLAINED_ROWS
            timing = {
                "stage": stage,
                "tool": tool,
                "seconds": result[stage] * TREE_COUNT / tree_counts[tool],
                "scaled": scaled,
            }
            timings.append(timing | {"trees grown": tree_counts[tool], "peak MB": result["peak MB"]})
    for tool, seconds in time_prediction_sets(row_count).items():
        timings.append({"stage": "sets", "tool": tool, "seconds": seconds, "scaled": False})
    configuration = {"data": f"{kind} with blanks" if has_missing else kind, "rows": row_count}
    return [configuration | row for row in timings], configuration | checks


def compute_differences_from_r(
    data: pd.DataFrame, X_new: pd.DataFrame, tree_count: int, r_votes: pd.DataFrame
) -> dict[str, float]:
    first_seed_votes, second_seed_votes = np.split(r_votes.to_numpy(), 2)
    risksets_votes = (
        StratifiedForest(tree_count, random_state=0).fit(data.drop(columns="y"), data["y"]).predict_proba(X_new)
    )
    return {
        "gap to R": np.abs(risksets_votes - [first_seed_votes, second_seed_votes]).mean(),
        "gap between R seeds": np.abs(first_seed_votes - second_seed_votes).mean(),
    }


def compute_ratios(timings: pd.DataFrame) -> pd.DataFrame:
    """Compare risksets with the fastest peer at each stage. The total may use a different peer for each stage."""
    key_columns = ["data", "rows", "stage"]
    risksets_timings = timings[timings["tool"] == "risksets"].set_index(key_columns)
    fastest_peers = (
        timings[timings["tool"] != "risksets"]
        .sort_values("seconds")
        .drop_duplicates(key_columns)
        .set_index(key_columns)
    )
    table = fastest_peers[["tool", "scaled"]].assign(ours=risksets_timings["seconds"], peer=fastest_peers["seconds"])
    calls_per_stage = {"fit": 1, "importance": 1, "dependence": 5, "predict": 1, "sets": 1}
    totals = table[["ours", "peer"]].mul(pd.Series(calls_per_stage), level="stage", axis=0)
    totals = totals.groupby(key_columns[:2]).sum().assign(stage="whole analysis").set_index("stage", append=True)
    return (
        pd.concat([table, totals]).sort_index().assign(ratio=lambda frame: frame["peer"] / frame["ours"]).reset_index()
    )


def main() -> None:
    results = [
        compare_tools(*configuration)
        for configuration in product(["sparse", "dense"], TREE_COUNTS_BY_ROW_COUNT, [False, True])
    ]
    timings = pd.DataFrame([row for timing_rows, _ in results for row in timing_rows])
    save_results("forest_timings", timings)
    save_results("forest_checks", pd.DataFrame([checks for _, checks in results]))
    save_results("forest_ratios", compute_ratios(timings))
