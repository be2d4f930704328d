"""The change in the surrogate's score when one input changes and the other inputs are held constant."""

import pandas as pd

from risksets.compas.rows import BLACK, COMPARED, INPUTS, JUVENILE, RACES, WHITE
from risksets.compas.summaries import tabulate_quantiles
from risksets.compas.surrogates import Surrogate, measure_on_holdout

BLACK_TO_WHITE = f"{BLACK} to {WHITE}"
JUVENILE_ERASED = "Juvenile record erased, if it has a felony"
TEN_YEARS_OLDER = {race: f"Ten years older, {race}" for race in COMPARED}


def apply_changes(subjects: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """For each change, the `subjects` to which it applies, with the change applied."""
    by_race = {race: subjects[subjects["race"] == race] for race in RACES}
    return {
        **{f"{race} to {WHITE}": by_race[race].assign(race=WHITE) for race in RACES if race != WHITE},
        f"{WHITE} to {BLACK}": by_race[WHITE].assign(race=BLACK),
        "Male to female": subjects[subjects["sex"] == "Male"].assign(sex="Female"),
        "Felony to misdemeanour": subjects[subjects["c_charge_degree"] == "F"].assign(c_charge_degree="M"),
        JUVENILE_ERASED: subjects[subjects["juv_fel_count"] > 0].assign(**dict.fromkeys(JUVENILE, 0)),
        **{name: by_race[race].assign(age=by_race[race]["age"] + 10) for race, name in TEN_YEARS_OLDER.items()},
    }


def compute_score_changes(surrogate: Surrogate) -> pd.DataFrame:
    """A row for each test row and a column for each change. The value is NaN where the change does not apply."""
    subjects = surrogate.test[INPUTS]
    subjects_by_change = apply_changes(subjects)
    changed_scores = (
        surrogate.score(pd.concat(subjects_by_change, names=["change"]))
        .unstack("change")
        .reindex(columns=pd.Index(list(subjects_by_change), name="change"))
    )
    return changed_scores.sub(surrogate.score(subjects), axis=0)


def compute_race_swap_effect(surrogates: list[Surrogate]) -> pd.Series:
    """Each African-American subject's change in score when recorded as Caucasian."""
    return measure_on_holdout(surrogates, compute_score_changes)[BLACK_TO_WHITE].dropna()


def summarize_changes_by_age(score_changes: pd.Series, rows: pd.DataFrame) -> pd.DataFrame:
    subjects = rows.loc[score_changes.index].assign(score_change=score_changes)
    return tabulate_quantiles(subjects, "score_change", "age_group")
