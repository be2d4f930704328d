"""Time the agency commands end to end, against a baseline script that an analyst would otherwise write.

The baseline uses pandas, scikit-learn and crepes, with the same tree count and total bootstrap sample size. It is given
that size, which `fit` must tune, and it does no validation. At the largest row count it grows a tenth of the trees: the
part of its time that is proportional to the tree count is scaled up, and its memory is reported as measured.
"""

import json
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measuring import run_in_subprocess, save_results

from risksets.data.builtin.simulate import CLASSES, PREDICTORS, simulate_cases

TREE_COUNT = 500
#: The training row count, the peer's tree count, and the batch sizes to forecast.
CONFIGURATIONS = [
    (2_000, TREE_COUNT, [1, 1_000]),
    (23_500, TREE_COUNT, [1, 10_000]),
    (680_000, TREE_COUNT // 10, [1, 1_000_000]),
]
#: At this row count the other commands are also timed, on the last batch. Each has risksets and peer arguments.
DEPLOYMENT_ROW_COUNT = 23_500
DEPLOYMENT_COMMANDS = {
    "evaluate": ("evaluate risksets.model new.csv --out evaluation.html", "evaluate"),
    "calibrate": ("calibrate risksets.model new.csv --model renewed.model", "calibrate"),
    "explain": ("explain risksets.model new.csv --id 20000007 --out notice.html", "explain"),
    "fit, additive": ("fit additive.toml --model additive.model", "additive"),
    "fit, with derive": ("fit derived.toml --model derived.model", "fit {trees} {sample_size} derived"),
}
RISKSETS_COMMAND = [sys.executable, "-m", "risksets"]
PEER_COMMAND = [sys.executable, str(Path(__file__).resolve())]
STUDY = f"""
data = "past.csv"
id = "case_id"
outcome = "rearrest"
classes = {json.dumps(CLASSES)}
predictors = {json.dumps(list(PREDICTORS))}
audit = ["race"]
"""
DERIVED_STUDY = (
    STUDY.replace('outcome = "rearrest"', 'outcome = "derived"')
    + "[derive.derived]\n"
    + "".join(f'{label} = {{ rearrest = ["{label}"] }}\n' for label in CLASSES)
)


def main() -> None:
    results = []
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / "study.toml").write_text(STUDY)
        (directory / "additive.toml").write_text(STUDY + 'model = "additive"')
        (directory / "derived.toml").write_text(DERIVED_STUDY)
        fit_command = [*RISKSETS_COMMAND, "fit", "study.toml", "--model", "risksets.model"]
        write_cases(directory / "past.csv", 500, seed=0)
        measure_command(fit_command, directory)  # Compiles the kernels, if they are not cached.
        for row_count, peer_tree_count, batch_sizes in CONFIGURATIONS:
            write_cases(directory / "past.csv", row_count, seed=0)
            runs = [("fit", row_count, measure_command(fit_command, directory))]
            with zipfile.ZipFile(directory / "risksets.model") as archive:
                sample_size = sum(json.loads(archive.read("model.json"))["sample_sizes"])
            peer_runs = [
                measure_command(
                    [*PEER_COMMAND, "fit", str(peer_tree_count), str(sample_size)],
                    directory,
                    TREE_COUNT / peer_tree_count,
                )
            ]
            for batch_size in batch_sizes:
                write_cases(directory / "new.csv", batch_size, seed=1)
                forecast_command = [*RISKSETS_COMMAND, "forecast", "risksets.model", "new.csv", "--out", "risksets.csv"]
                runs.append(("forecast", batch_size, measure_command(forecast_command, directory)))
                peer_runs.append(measure_command([*PEER_COMMAND, "forecast"], directory, TREE_COUNT / peer_tree_count))
            if row_count == DEPLOYMENT_ROW_COUNT:
                for command, (risksets_arguments, peer_arguments) in DEPLOYMENT_COMMANDS.items():
                    case_count = row_count if command.startswith("fit") else max(batch_sizes)
                    metrics = measure_command([*RISKSETS_COMMAND, *risksets_arguments.split()], directory)
                    runs.append((command, case_count, metrics))
                    peer_runs.append(
                        measure_command(
                            [*PEER_COMMAND, *peer_arguments.format(trees=TREE_COUNT, sample_size=sample_size).split()],
                            directory,
                        )
                    )
            for (command, case_count, risksets_metrics), peer_metrics in zip(runs, peer_runs, strict=True):
                results.append(
                    {
                        "command": command,
                        "rows": case_count,
                        "model_rows": row_count,
                        "model_mb": (directory / "risksets.model").stat().st_size / 1e6,
                        **risksets_metrics,
                        **{f"peer_{metric}": value for metric, value in peer_metrics.items()},
                        "peer_trees": peer_tree_count,
                        "peer_time_scaled": peer_tree_count != TREE_COUNT,
                        "speed_up": peer_metrics["seconds"] / risksets_metrics["seconds"],
                    }
                )
    save_results("agency", pd.DataFrame(results))


def write_cases(path: Path, row_count: int, seed: int) -> None:
    cases = simulate_cases(max(row_count, 500), seed=seed).head(row_count)[[*PREDICTORS, "race", "rearrest"]]
    cases.insert(0, "case_id", [f"{seed + 1}{row:07d}" for row in range(row_count)])
    cases.to_csv(path, index=False)


def measure_command(command: list[str], directory: Path, scale: float = 1) -> dict[str, float]:
    """Measure a new process's time and peak memory. The tree-dependent time that it prints is multiplied by `scale`.

    A command that takes under 5 seconds is run three times, and the fastest run is used.
    """
    runs = [run_in_subprocess(command, directory)]
    while len(runs) < 3 and runs[0][1] < 5:
        runs.append(run_in_subprocess(command, directory))
    output_lines, seconds, peak_mb = min(runs, key=lambda run: run[1])
    tree_seconds = sum(map(float, output_lines)) if scale != 1 else 0
    return {"seconds": seconds + (scale - 1) * tree_seconds, "peak_mb": peak_mb}


@contextmanager
def time_tree_dependent_stage() -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(time.perf_counter() - start)


def encode_peer_inputs(cases: pd.DataFrame) -> pd.DataFrame:
    return cases[list(PREDICTORS)].assign(sex=cases["sex"] == "Male")


def run_peer_fit(tree_count: int, sample_size: int, derived: bool) -> None:
    import joblib
    from crepes import ConformalClassifier
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import train_test_split

    cases = pd.read_csv("past.csv", dtype={"case_id": str}).dropna(subset="rearrest")
    if derived:
        cases["rearrest"] = np.select([cases["rearrest"] == label for label in CLASSES], CLASSES, "")
    X, y = encode_peer_inputs(cases), pd.Index(CLASSES).get_indexer(cases["rearrest"])
    X_train, X_rest, y_train, y_rest = train_test_split(X, y, train_size=0.6, random_state=0)
    X_calibration, X_holdout, y_calibration, y_holdout = train_test_split(
        X_rest, y_rest, train_size=0.5, random_state=0
    )
    forest = RandomForestClassifier(
        tree_count, max_samples=sample_size, class_weight="balanced", n_jobs=-1, random_state=0
    )
    with time_tree_dependent_stage():
        forest.fit(X_train, y_train)
        calibration = forest.predict_proba(X_calibration)
        holdout = forest.predict_proba(X_holdout)
        joblib.dump(forest, "peer_forest.joblib")
    conformal = ConformalClassifier().fit(1 - calibration[range(len(y_calibration)), y_calibration], bins=y_calibration)
    sets = predict_peer_sets(conformal, holdout)
    accuracy = (
        pd.Series(sets.to_numpy()[range(len(y_holdout)), y_holdout]).groupby([sets[label] for label in sets]).mean()
    )
    joblib.dump((conformal, accuracy), "peer_conformal.joblib")


def predict_peer_sets(conformal: Any, scores: np.ndarray) -> pd.DataFrame:
    """Return class-conditional sets. crepes compares all pairs of scores, so only distinct scores are passed to it."""
    sets = {}
    for class_index, label in enumerate(CLASSES):
        unique_scores, inverse_indices = np.unique(1 - scores[:, class_index], return_inverse=True)
        in_set = conformal.predict_set(
            unique_scores[:, None], np.full(len(unique_scores), class_index), confidence=0.75, smoothing=False
        )
        sets[label] = in_set[inverse_indices, 0] > 0
    return pd.DataFrame(sets)


def run_peer_forecast() -> None:
    import joblib
    import sklearn.ensemble  # noqa: F401  Imported here, so that its time is not scaled.

    cases = pd.read_csv("new.csv", dtype={"case_id": str})
    conformal, _ = joblib.load("peer_conformal.joblib")
    X = encode_peer_inputs(cases)
    with time_tree_dependent_stage():
        scores = joblib.load("peer_forest.joblib").predict_proba(X)
    sets = predict_peer_sets(conformal, scores)
    table = cases[["case_id"]].assign(
        set=sets.dot(sets.columns.astype(object) + "|").str.rstrip("|"),
        assigned=sets.idxmax(axis=1).where(sets.any(axis=1), "Review"),
    )
    table[CLASSES] = scores
    table.to_csv("peer.csv", index=False)


def run_peer_with_outcomes(command: str) -> None:
    import joblib
    from crepes import ConformalClassifier

    cases = pd.read_csv("new.csv", dtype={"case_id": str}).dropna(subset="rearrest")
    scores = joblib.load("peer_forest.joblib").predict_proba(encode_peer_inputs(cases))
    y = pd.Index(CLASSES).get_indexer(cases["rearrest"])
    if command == "calibrate":
        joblib.dump(ConformalClassifier().fit(1 - scores[range(len(y)), y], bins=y), "peer_renewed.joblib")
        return
    conformal, _ = joblib.load("peer_conformal.joblib")
    cases["covered"] = predict_peer_sets(conformal, scores).to_numpy()[range(len(y)), y]
    cases.groupby(["race", "rearrest"])["covered"].agg(["size", "mean"]).to_html("peer.html")


def run_peer_explain() -> None:
    """Compute one case's set, and the change in its scores when each predictor in turn is set to its median."""
    import joblib

    X = encode_peer_inputs(pd.read_csv("new.csv", dtype={"case_id": str}).set_index("case_id"))
    case = X.loc[["20000007"]]
    variants = pd.concat([case, *(case.assign(**{name: median}) for name, median in X.median().items())])
    scores = joblib.load("peer_forest.joblib").predict_proba(variants)
    sets = predict_peer_sets(joblib.load("peer_conformal.joblib")[0], scores[:1])
    Path("peer.html").write_text(sets.to_html() + pd.DataFrame(scores[0] - scores[1:], X.columns, CLASSES).to_html())


def run_peer_additive() -> None:
    import joblib
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import SplineTransformer

    cases = pd.read_csv("past.csv", dtype={"case_id": str}).dropna(subset="rearrest").sample(frac=0.6, random_state=0)
    penalties = {"alpha": np.logspace(4, 0, 8)}
    search = GridSearchCV(LogisticRegression(max_iter=1000), penalties, scoring="neg_log_loss", cv=3)
    model = make_pipeline(SplineTransformer(4, 2), search).fit(encode_peer_inputs(cases), cases["rearrest"])
    joblib.dump(model, "peer_additive.joblib")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["fit", tree_count, sample_size, *derived]:
            run_peer_fit(int(tree_count), int(sample_size), bool(derived))
        case ["explain"]:
            run_peer_explain()
        case ["forecast"]:
            run_peer_forecast()
        case ["additive"]:
            run_peer_additive()
        case [command]:
            run_peer_with_outcomes(command)
