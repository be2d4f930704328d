"""Replicates the post's results: its forests' errors, its example subjects and its four counterfactual tables."""

import pandas as pd
from numpy.typing import ArrayLike

from risksets.compas import searches
from risksets.compas.rows import AGE, BLACK, INPUTS, LABELS, PRIORS, SCORE, WHITE
from risksets.compas.summaries import compare_with_published, is_within_rounding
from risksets.compas.surrogates import Surrogate, decode_rows, format_level_name
from risksets.data.published import POST
from risksets.estimators.counterfactuals.flat_forest import flatten_forest
from risksets.evaluation.estimates import as_table
from risksets.reporting.columns import get_label

FOREST_A = "Forest A"
FOREST_B = "Forest B"
FOREST_A_TEST_ROWS = f"{FOREST_A}, its test rows"
PERSON_1 = "Person 1"
PERSON_2 = "Person 2"
AGE_LOCKED_SEARCH = f"{PERSON_1}, age locked"
#: The name of each twin's search, by race.
TWIN_SEARCHES = {race: f"{PERSON_2}, {race}" for race in (BLACK, WHITE)}


def compute_errors(predictions: ArrayLike, rows: pd.DataFrame) -> dict[str, float]:
    """The errors of `predictions` against the COMPAS scores of `rows`, in score points."""
    residuals = predictions - rows[SCORE]
    return {
        "subject_count": len(residuals),
        "mean_absolute_error": residuals.abs().mean(),
        "root_mean_square_error": (residuals**2).mean() ** 0.5,
    }


def compute_forest_errors(forest_a: Surrogate, forest_b: Surrogate) -> pd.DataFrame:
    """Both forests' errors on forest A's test rows, most of which are in forest B's training rows."""
    test = forest_a.test
    is_training_row = test.index.isin(forest_b.train.index)
    evaluations = {
        FOREST_A_TEST_ROWS: (forest_a, test),
        f"{FOREST_B}, those of them that it trained on": (forest_b, test[is_training_row]),
        f"{FOREST_B}, those of them that it never saw": (forest_b, test[~is_training_row]),
    }
    errors = {name: compute_errors(forest.score(rows), rows) for name, (forest, rows) in evaluations.items()}
    return as_table(errors, "forest_and_rows")


def compare_errors_with_published(errors: pd.DataFrame) -> pd.DataFrame:
    published = {f"{name}_error": value for name, value in POST["forest_a_error"].items()}
    return compare_with_published(errors.loc[FOREST_A_TEST_ROWS], published, digits=2)


def select_examples(test: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Among forest A's test rows, the first with a score above 7 and the first that is African-American."""
    return {PERSON_1: test[test[SCORE] > 7].head(1), PERSON_2: test[test["race"] == BLACK].head(1)}


def tabulate_example_profiles(forest_a: Surrogate, forest_b: Surrogate) -> pd.DataFrame:
    """A column for each example subject, with its inputs, its COMPAS score and both forests' predictions."""
    examples = pd.concat(select_examples(forest_a.test)).droplevel(1)
    profiles = examples[[*INPUTS, SCORE]].rename(columns={**LABELS, SCORE: get_label(SCORE)})
    predictions = {FOREST_A: forest_a.score(examples), FOREST_B: forest_b.score(examples)}
    return profiles.assign(**predictions).T.rename_axis("input")


def list_example_searches(test: pd.DataFrame) -> dict[str, tuple[pd.DataFrame, list[str]]]:
    """Each search's subject and locked inputs."""
    examples = select_examples(test)
    return {
        AGE_LOCKED_SEARCH: (examples[PERSON_1], ["age"]),
        # The post intends to unlock only race, but also leaves the juvenile counts unlocked.
        f"{PERSON_1}, race free": (examples[PERSON_1], ["age", "priors_count", "c_charge_degree", "sex"]),
        **{name: (examples[PERSON_2].assign(race=race), ["race"]) for race, name in TWIN_SEARCHES.items()},
    }


def run_published_searches(forest_b: Surrogate, test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Run the four searches. Return the columns that changed, here or in the post, and each search's final state."""
    predict = flatten_forest(forest_b.forest).predict
    changes = {}
    final_states = {}
    for name, (subject, locked) in list_example_searches(test).items():
        start = forest_b.encode(subject).to_numpy().ravel()
        target = searches.compute_lower_target(forest_b.score(subject).item())
        unlocked_mask = searches.find_unlocked_columns(forest_b.columns, locked)
        end, step_count = searches.run_unit_step_search(predict, start, float(target), unlocked_mask)

        encoded = pd.DataFrame([start, end], ["start", "end"], forest_b.columns)
        decoded = decode_rows(encoded, forest_b.encoder).rename({"start": "decoded_start", "end": "decoded_end"})
        published = pd.DataFrame(POST["searches"][name], ["published_start", "published_end"])
        table = pd.concat([published, encoded, decoded]).T
        changes[name] = table[(table["start"] != table["end"]) | table["published_end"].notna()]
        final_states[name] = {
            "start": predict([start]).item(),
            "target": target,
            "end": predict([end]).item(),
            "step_count": step_count,
            "reached_count": step_count < searches.MAX_STEPS,
            "is_possible": searches.is_possible(encoded, forest_b.encoder)["end"],
        }
    return pd.concat(changes, names=["search", "encoded_column"]), as_table(final_states, "search")


def compare_searches_with_published(changes: pd.DataFrame) -> dict[str, pd.Series]:
    """Whether each published start and end value is reproduced. Starts of 0 agree trivially, so they are excluded."""
    nonzero_starts = changes[changes["published_start"] != 0]
    return {
        "Counterfactual starts other than 0, 3 decimals": is_within_rounding(
            nonzero_starts["start"], nonzero_starts["published_start"], digits=3
        ),
        "Counterfactual ends, 3 decimals": is_within_rounding(changes["end"], changes["published_end"], digits=3),
    }


def compute_twin_changes(changes: pd.DataFrame) -> pd.DataFrame:
    """For each twin's search, the change in the three encoded columns that the post plots."""
    differences = changes["end"] - changes["start"]
    plotted_columns = [AGE, PRIORS, format_level_name("c_charge_degree", "M")]
    return pd.DataFrame({race: differences[name] for race, name in TWIN_SEARCHES.items()}).loc[plotted_columns]
