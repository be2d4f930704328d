"""Time a binned fit with no out-of-bag votes, which is the work that oneDAL does, and measure its loss in AUC."""

import json
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from forest import BENCHMARK_DIRECTORY, PEER_PYTHON, TREE_COUNT, generate_data
from measuring import run_in_subprocess, save_results, time_best_run
from sklearn.metrics import roc_auc_score

from risksets import StratifiedForest

ROW_COUNTS = [1_000, 54_338, 540_000]
TEST_ROW_COUNT = 20_000
#: A test of accuracy needs no timing, so at the largest size both forests have this many trees.
MAX_ACCURACY_TREES = 100


def compare_fits(kind: str, row_count: int) -> dict:
    data = generate_data(kind, row_count + TEST_ROW_COUNT)
    training, test = data[:row_count], data[row_count:]
    X, y = training.drop(columns="y"), training["y"]
    binned = StratifiedForest(TREE_COUNT, max_bins=256, oob_score=False, random_state=0)
    binned.set_params(n_estimators=2).fit(X, y).set_params(n_estimators=TREE_COUNT)  # Compiles the kernels.
    seconds, _ = time_best_run(lambda: binned.fit(X, y))
    with TemporaryDirectory() as directory:
        training.to_parquet(Path(directory, "data.parquet"))
        command = [PEER_PYTHON, BENCHMARK_DIRECTORY / "forest_stages.py", "oneDAL", directory, str(TREE_COUNT), "fit"]
        peer_seconds = json.loads(run_in_subprocess(command, directory)[0][-1])["fit"]

    def compute_auc(max_bins: int | None) -> float:
        tree_count = MAX_ACCURACY_TREES if row_count == max(ROW_COUNTS) else TREE_COUNT
        forest = StratifiedForest(tree_count, max_bins=max_bins, oob_score=False, random_state=0).fit(X, y)
        return roc_auc_score(test["y"], forest.predict_proba(test[X.columns]), multi_class="ovr")

    timings = {"ours": seconds, "oneDAL": peer_seconds, "ratio": peer_seconds / seconds}
    return (
        {"data": kind, "rows": row_count} | timings | {"exact AUC": compute_auc(None), "binned AUC": compute_auc(256)}
    )


def main() -> None:
    results = [compare_fits(*configuration) for configuration in product(["sparse", "dense"], ROW_COUNTS)]
    save_results("binned_fits", pd.DataFrame(results))
