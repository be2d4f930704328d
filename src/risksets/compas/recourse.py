"""The smallest changes that lower a high scorer's surrogate score, from an exact search over valid inputs."""

import numpy as np
import pandas as pd

from risksets.compas.published import list_example_searches
from risksets.compas.rows import BLACK, COMPARED, INPUTS, JUVENILE, LABELS, SCORE, WHITE, order_races
from risksets.compas.searches import TOLERANCE, compute_lower_target
from risksets.compas.summaries import mask_small_groups
from risksets.compas.surrogates import Surrogate, estimate_with_refits, measure_on_holdout, split_rows
from risksets.estimators.counterfactuals.nearest import counterfactuals
from risksets.evaluation.estimates import (
    as_table,
    estimate_by_group,
    estimate_mean,
    estimate_median,
    estimate_true_proportion,
)

#: COMPAS's high band starts at 8, so a surrogate score of at most this is outside it.
HIGH_BAND_THRESHOLD = 7.5
ONE_POINT_GOAL = "Lose a point"
HIGH_BAND_GOAL = "Leave the high band"
ANY_RECORD = "Any record"
AGE_ONLY = "Waiting only"
#: The locked inputs under each set of search rules.
LOCKED_INPUTS = {ANY_RECORD: ["race", "sex"], AGE_ONLY: [name for name in INPUTS if name != "age"]}


def measure_surrogate_fit(rows: pd.DataFrame, predictions: pd.Series) -> pd.DataFrame:
    """By race: the mean absolute error of `predictions`, the mean COMPAS score and the mean prediction."""
    subjects = order_races(rows).assign(prediction=predictions, mean_absolute_error=(predictions - rows[SCORE]).abs())
    means = subjects.groupby("race").agg(mean_compas_score=(SCORE, "mean"), mean_surrogate_score=("prediction", "mean"))
    return estimate_by_group(estimate_mean, subjects, "mean_absolute_error", "race").join(means)


def compute_variance_explained(rows: pd.DataFrame, predictions: pd.Series) -> float:
    return 1 - ((predictions - rows[SCORE]) ** 2).mean() / rows[SCORE].var(ddof=0)


def find_example_counterfactuals(forest_b: Surrogate, published_rows: pd.DataFrame) -> pd.DataFrame:
    """Exact counterfactuals for the post's four searches. Age cannot decrease, nor the degree become O (no case)."""
    charged_rows = forest_b.train[forest_b.train["c_charge_degree"] != "O"]
    _, test = split_rows(published_rows, stratified=True)
    rows = {}
    for name, (subject, locked) in list_example_searches(test).items():
        start_score = forest_b.score(subject).item()
        target = compute_lower_target(start_score)
        solution = counterfactuals(
            forest_b.pipeline, subject, target, reference=charged_rows, locked=locked, increasing=["age"]
        ).squeeze()
        rows[name] = {
            "changes": format_changes(subject.squeeze(), solution),
            "start": start_score,
            "target": target,
            "end": solution["prediction"],
            "distance": solution["distance"],
            "status": solution["status"],
            "priors_change": int(solution["priors_count"] - subject["priors_count"].item()),
        }
    return as_table(rows, "search")


def format_changes(before: pd.Series, after: pd.Series) -> str:
    """As in "Age 24 → 26; Priors 3 → 1"."""
    changed_inputs = [name for name in INPUTS if before[name] != after[name]]
    return "; ".join(f"{LABELS[name]} {before[name]} → {after[name]}" for name in changed_inputs) or "none"


def select_high_scorers(surrogate: Surrogate) -> pd.DataFrame:
    """The test rows in COMPAS's high band, once for each goal that applies to them."""
    high_scorers = surrogate.test.loc[surrogate.test[SCORE] > HIGH_BAND_THRESHOLD, INPUTS]
    is_predicted_high = surrogate.score(high_scorers) > HIGH_BAND_THRESHOLD
    cases_by_goal = {ONE_POINT_GOAL: high_scorers, HIGH_BAND_GOAL: high_scorers[is_predicted_high]}
    return pd.concat(cases_by_goal, names=["goal", "subject_id"])


def find_nearest_counterfactuals(
    surrogate: Surrogate, cases: pd.DataFrame, search_rules: str, penalty: float | None = None
) -> pd.DataFrame:
    """Each case's counterfactual, with its changes from the case. The index of `cases` has a "goal" level."""
    start_scores = surrogate.score(cases)
    is_one_point_goal = cases.index.get_level_values("goal") == ONE_POINT_GOAL
    targets = start_scores.map(compute_lower_target).where(is_one_point_goal, HIGH_BAND_THRESHOLD)
    solutions = counterfactuals(
        surrogate.pipeline,
        cases,
        targets,
        reference=surrogate.train,
        locked=LOCKED_INPUTS[search_rules],
        increasing=["age"],
        penalty=penalty,
    )
    is_infeasible = solutions["status"] == "infeasible"
    return order_races(solutions[INPUTS]).assign(
        infeasible_proportion=is_infeasible,  # A flag, under the key of its mean.
        distance=solutions["distance"],
        years=(solutions["age"] - cases["age"]).mask(is_infeasible, np.inf),
        priors_change=solutions["priors_count"] - cases["priors_count"],
        juvenile_change=(solutions[JUVENILE] - cases[JUVENILE]).sum(axis=1),
        is_degree_changed=solutions["c_charge_degree"] != cases["c_charge_degree"],
        start=start_scores,
        score_decrease=start_scores - solutions["prediction"],
        target_residual=solutions["prediction"] - targets,
    )


def find_high_scorer_counterfactuals(surrogates: list[Surrogate], search_rules: str) -> pd.DataFrame:
    """A row for each high scorer and goal."""

    def find_solutions(surrogate: Surrogate) -> pd.DataFrame:
        return find_nearest_counterfactuals(surrogate, select_high_scorers(surrogate), search_rules)

    return measure_on_holdout(surrogates, find_solutions).reset_index().assign(search_rules=search_rules)


def estimate_infeasible_proportions(solutions: pd.DataFrame, *by: str) -> pd.DataFrame:
    return mask_small_groups(
        estimate_by_group(estimate_true_proportion, solutions, "infeasible_proportion", "search_rules", "goal", *by)
    )


def estimate_medians(solutions: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The median of `measure`, "distance" or "years", by goal and race. It is infinite for an infeasible case."""
    table = mask_small_groups(estimate_by_group(estimate_median, solutions, measure, "goal", "race"))
    return table.rename(columns={measure: f"median_{measure}"})


def tabulate_goals_met_by_ageing(ageing_solutions: pd.DataFrame) -> pd.DataFrame:
    """The proportion of each of the two largest groups that has met each goal after 0, 2, ... 40 years."""
    compared_rows = ageing_solutions[ageing_solutions["race"].isin(COMPARED)]
    grid = compared_rows.merge(pd.DataFrame({"years_older": range(0, 41, 2)}), how="cross")
    grid["proportion"] = grid["years"] <= grid["years_older"]
    return estimate_by_group(estimate_true_proportion, grid, "proportion", "goal", "race", "years_older")


def tabulate_required_changes(solutions: pd.DataFrame) -> pd.DataFrame:
    """The proportion of feasible counterfactuals that require each kind of change, with a column for each goal."""
    feasible = solutions[~solutions["infeasible_proportion"]]
    record_changes = {
        ("Have fewer priors", "No"): feasible["priors_change"] < 0,
        ("Have more priors", "Only by being charged again"): feasible["priors_change"] > 0,
        ("Have another juvenile record", "No"): feasible["juvenile_change"] != 0,
        ("Face another degree of charge", "No"): feasible["is_degree_changed"],
    }
    all_changes = {
        ("Be older", "Only by waiting"): feasible["years"] > 0,
        **record_changes,
        ("Be older, and nothing else", "Only by waiting"): ~pd.DataFrame(record_changes).any(axis=1),
    }
    proportions = {change: flags.groupby(feasible["goal"]).mean() for change, flags in all_changes.items()}
    return as_table(proportions, "change", "feasibility")


def compare_twins(
    surrogates: list[Surrogate], refits: list[Surrogate], search_rules: str, measures: list[str]
) -> pd.DataFrame:
    """Each of `measures` for high scorers as African-American and as Caucasian, and the difference with its interval.

    `measures` are columns of the result of `find_nearest_counterfactuals`.
    """

    def measure_twins(surrogate: Surrogate) -> pd.DataFrame:
        high_scorers = select_high_scorers(surrogate)
        high_scorers = high_scorers[high_scorers["race"].isin(COMPARED)]
        twins = pd.concat({race: high_scorers.assign(race=race) for race in COMPARED}, names=["twin"])
        solutions = find_nearest_counterfactuals(surrogate, twins, search_rules)
        values = solutions[measures].astype(float).replace(np.inf, np.nan)
        values_by_race = {race: values.loc[race].unstack("goal") for race in COMPARED}
        difference = values_by_race[BLACK] - values_by_race[WHITE]
        columns = {f"as_race:{race}": values_by_race[race].where(difference.notna()) for race in COMPARED}
        return pd.concat(columns | {"difference": difference}, axis=1, names=["twin", "measure", "goal"])

    table = estimate_with_refits(measure_twins, surrogates, refits)
    twin_means = table["estimate"].drop("difference").unstack("twin")
    differences = table.loc["difference"].rename(columns={"estimate": "difference"})
    return twin_means.join(differences).swaplevel().sort_index()


def minimize_penalised_objective(surrogates: list[Surrogate], penalty: float) -> pd.DataFrame:
    """By race, the exact minimum of the post's objective for high scorers whose target is one point lower."""

    def find_solutions(surrogate: Surrogate) -> pd.DataFrame:
        cases = select_high_scorers(surrogate).loc[[ONE_POINT_GOAL]]
        return find_nearest_counterfactuals(surrogate, cases, ANY_RECORD, penalty)

    solutions = measure_on_holdout(surrogates, find_solutions).rename(columns={"score_decrease": "mean_decrease"})
    measures = {
        "mean_distance": solutions["distance"],
        "unchanged_proportion": solutions["distance"] == 0,
        f"within_tolerance:{TOLERANCE}": solutions["target_residual"].abs() < TOLERANCE,
    }
    decreases = estimate_by_group(estimate_mean, solutions, "mean_decrease", "race")
    return mask_small_groups(decreases.join(pd.DataFrame(measures).groupby(solutions["race"]).mean()))
