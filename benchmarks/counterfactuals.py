"""Compare `counterfactuals` with treecf's exact search and DiCE, on the post's forests. Needs the `peers` extra.

All methods have the same task: lower the score of each of forest A's test rows by one point, with race and sex locked
and age non-decreasing. risksets solves every case. The peers are slower, so they solve the first `PEER_CASE_COUNT`, on
which quality is compared. Times include set-up, but not Numba's one-time compilation, which has a separate row.

treecf minimises absolute changes and risksets minimises squared ones, so both distances are reported, as ratios of
means over a method's valid solutions. treecf 0.3.2 runs twice: its default warm start is slower here, and often returns
fractional ages despite the integer policy, which count as invalid.
"""

import contextlib
import io
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from measuring import run_in_subprocess, save_results

from risksets import counterfactuals
from risksets.compas.rows import CATEGORIES, INPUTS, LABELS, NUMBERS, SCORE, load_published_rows
from risksets.compas.searches import compute_lower_target
from risksets.compas.surrogates import Surrogate, decode_rows, fit_forest_a, fit_forest_b

LOCKED = ["race", "sex"]
PEER_CASE_COUNT = 40


def search_with_risksets(model: Surrogate, cases: pd.DataFrame, targets: pd.Series) -> pd.DataFrame:
    solutions = counterfactuals(
        model.pipeline, cases, targets, reference=model.train, locked=LOCKED, increasing=["age"]
    )
    return solutions.loc[solutions["status"] == "optimal", INPUTS]


def search_with_treecf(
    model: Surrogate, cases: pd.DataFrame, targets: pd.Series, warm_start: bool = True
) -> pd.DataFrame:
    import treecf

    encoding = model.pipeline[0]
    encoded_training = model.encode(model.train)
    scaler = encoding["numbers"]
    one_hot = encoding["categories"]
    names = pd.Series([f"f{index}" for index in range(encoded_training.shape[1])], encoded_training.columns)
    levels = {name: names.filter(like=f"{LABELS[name]}:") for name in CATEGORIES}
    constraints = [
        treecf.Range(names[column], encoded_training[column].min(), encoded_training[column].max())
        for column in encoded_training
    ]
    constraints += [treecf.Freeze(column) for name in LOCKED for column in levels[name]]
    constraints += [treecf.Monotone(names["Age"], "increase")]
    degrees = levels["c_charge_degree"].tolist()
    mutual_exclusion = treecf.Implies(treecf.Equals(degrees[0], 1), treecf.Equals(degrees[1], 0))
    constraints += [mutual_exclusion if one_hot.drop else treecf.OneHot(tuple(degrees))]
    policy = dict.fromkeys(degrees, "integer")
    for name, mean, scale in zip(NUMBERS, scaler.mean_, scaler.scale_, strict=True):
        policy[names[LABELS[name]]] = treecf.Grid(1 / scale, -mean / scale)
    explainer = treecf.Explainer(
        model.forest,
        normalizers=np.ones(len(names)),
        weights=dict.fromkeys(degrees, 1.0 if one_hot.drop else 0.5),  # A level change alters two one-hot columns.
        constraints=constraints,
        value_policy=policy,
    )
    settings = {"backend": "exact", "warm_start": warm_start, "seed": 0}
    results = {
        case: explainer.explain(row.to_numpy(), treecf.Target.raw(op="<=", value=targets[case]), **settings)
        for case, row in model.encode(cases).iterrows()
    }
    encoded_solutions = {
        case: result.x_cf for case, result in results.items() if isinstance(result, treecf.Counterfactual)
    }
    solutions = decode_rows(
        pd.DataFrame.from_dict(encoded_solutions, orient="index", columns=encoded_training.columns), encoding
    ).round(6)
    numbers, categories = np.split(solutions.to_numpy(), [len(NUMBERS)], axis=1)
    numeric_solutions = pd.DataFrame(numbers, solutions.index, NUMBERS)
    return numeric_solutions.join(pd.DataFrame(one_hot.inverse_transform(categories), solutions.index, CATEGORIES))


def search_with_dice(model: Surrogate, cases: pd.DataFrame, targets: pd.Series) -> pd.DataFrame:
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    object_dtypes = dict.fromkeys(CATEGORIES, object)
    train = model.train[[*INPUTS, SCORE]].astype(object_dtypes)
    data = dice_ml.Data(dataframe=train, continuous_features=NUMBERS, outcome_name=SCORE)
    explainer = dice_ml.Dice(data, dice_ml.Model(model.pipeline, backend="sklearn", model_type="regressor"), "random")
    solutions = {}
    for case in cases.index:
        discarded_output = io.StringIO()
        suppress_no_solution = contextlib.suppress(UserConfigValidationException)
        with (
            contextlib.redirect_stdout(discarded_output),
            contextlib.redirect_stderr(discarded_output),
            suppress_no_solution,
        ):
            result = explainer.generate_counterfactuals(
                cases.loc[[case]].astype(object_dtypes),
                total_CFs=1,
                desired_range=[-1, targets[case]],
                features_to_vary=[name for name in INPUTS if name not in LOCKED],
                permitted_range={"age": [cases["age"][case], train["age"].max()]},
                random_seed=0,
            )
            solutions[case] = result.cf_examples_list[0].final_cfs_df_sparse[INPUTS].iloc[0]
    return pd.DataFrame(solutions).T.astype(dict.fromkeys(NUMBERS, float))


def compute_valid_distances(
    model: Surrogate, cases: pd.DataFrame, targets: pd.Series, solutions: pd.DataFrame
) -> pd.DataFrame:
    """Return both distances of each solution that satisfies the constraints and, when rescored, meets its target."""
    solutions = solutions[solutions.index.isin(cases.index)]
    original_cases = cases.loc[solutions.index]
    is_valid = (
        (model.score(solutions) <= targets[solutions.index])
        & ((solutions[NUMBERS] % 1 == 0) & (solutions[NUMBERS] >= 0)).all(axis=1)
        & (solutions[LOCKED] == original_cases[LOCKED]).all(axis=1)
        & (solutions["age"] >= original_cases["age"])
    )
    standardized_changes = (solutions[NUMBERS] - original_cases[NUMBERS]).abs() / model.train[NUMBERS].std()
    category_change_counts = (solutions[CATEGORIES] != original_cases[CATEGORIES]).sum(axis=1)
    return pd.DataFrame(
        {
            "squared": (standardized_changes**2).sum(axis=1) + category_change_counts,
            "absolute": standardized_changes.sum(axis=1) + category_change_counts,
        }
    )[is_valid]


def compare_methods(forest: str, model: Surrogate, cases: pd.DataFrame) -> list[dict]:
    targets = compute_lower_target(model.score(cases))
    peer_cases = cases.head(PEER_CASE_COUNT)
    methods = {
        "risksets": (search_with_risksets, cases),
        "treecf, exact": (search_with_treecf, peer_cases),
        "treecf, exact, no warm start": (partial(search_with_treecf, warm_start=False), peer_cases),
        "DiCE, random": (search_with_dice, peer_cases),
    }
    seconds = {}
    solutions = {}
    distances = {}
    for name, (method, timed_cases) in methods.items():
        start_time = perf_counter()
        solutions[name] = method(model, timed_cases, targets[timed_cases.index])
        seconds[name] = perf_counter() - start_time
        distances[name] = compute_valid_distances(model, peer_cases, targets, solutions[name])
    risksets_distances = distances["risksets"]
    return [
        {
            "forest": forest,
            "method": name,
            "cases timed": len(timed_cases),
            "seconds": seconds[name],
            "ms a case": 1000 * seconds[name] / len(timed_cases),
            "times our time a case": seconds[name] / len(timed_cases) / (seconds["risksets"] / len(cases)),
            "cases compared": len(peer_cases),
            "answered": solutions[name].index.isin(peer_cases.index).sum(),
            "valid": len(distances[name]),
            "nearer than ours": (
                distances[name]["squared"].sub(risksets_distances["squared"], fill_value=np.inf) < -1e-9
            ).sum(),
            **(distances[name].mean() / risksets_distances.reindex(distances[name].index).mean()).add_suffix(
                " distance over ours"
            ),
        }
        for name, (_, timed_cases) in methods.items()
    ]


def time_first_call() -> float:
    """Return the seconds to solve forest A's test rows in this process, including compilation if it is not cached."""
    model = fit_forest_a(load_published_rows())
    targets = compute_lower_target(model.score(model.test))
    start_time = perf_counter()
    search_with_risksets(model, model.test[INPUTS], targets)
    return perf_counter() - start_time


def time_first_call_uncached() -> float:
    command = [sys.executable, "-c", "import counterfactuals; print(counterfactuals.time_first_call())"]
    with tempfile.TemporaryDirectory() as cache_directory:
        output_lines, *_ = run_in_subprocess(command, Path(__file__).parent, NUMBA_CACHE_DIR=cache_directory)
    return float(output_lines[-1])


def main() -> None:
    rows = load_published_rows()
    forest_a = fit_forest_a(rows)
    forest_b = fit_forest_b(rows)
    cases = forest_a.test[INPUTS]
    time_first_call()
    with warnings.catch_warnings(action="ignore"):
        import dice_ml  # noqa: F401  Import time is excluded from the timings.
        import treecf  # noqa: F401

        results = compare_methods("A", forest_a, cases) + compare_methods("B", forest_b, cases)
    uncached_seconds = time_first_call_uncached()
    uncached_result = {
        "forest": "A",
        "method": "risksets, compiling",
        "cases timed": len(cases),
        "seconds": uncached_seconds,
    }
    uncached_result |= {
        "ms a case": 1000 * uncached_seconds / len(cases),
        "times our time a case": uncached_seconds / results[0]["seconds"],
    }
    save_results("counterfactuals", pd.DataFrame([*results, uncached_result]))
