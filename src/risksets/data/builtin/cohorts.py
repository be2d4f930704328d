"""The built-in cohorts that are defined in code. The others are study files in this directory."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from risksets.data.assembly import build_cohort
from risksets.data.builtin import simulate
from risksets.data.builtin.charges import derive_charge_flags
from risksets.data.builtin.screenings import RECORDS_END, is_in_two_year_file, load_screenings
from risksets.data.builtin.sources import BROWARD_HISTORY
from risksets.data.cohort import Cohort
from risksets.data.preparation import prepare_cases
from risksets.data.published import PAPER
from risksets.data.splits import SPLITS, partition_subjects, split_cases
from risksets.data.study import Study

CLASSES = PAPER["classes"]
FOLLOW_UP_DAYS = 730
#: The paper's White and Nonwhite, and the source's own groups. Georgia records only White and Black.
RACE_TITLES = {"race": "Race", "recorded_race": "Race as recorded"}
RACE, RECORDED_RACE = RACE_COLUMNS = list(RACE_TITLES)
RECENCY = ["Under 0.5", "0.5 to 1", "1 to 3", "3 to 5", "Over 5"]
FELONY_HIGH, CUSTODY_FILTER, THIRTY_DAYS = "Felony-only High", "Custody filter", "30-day filter"
#: Defensible choices that `broward` does not make by default.
BROWARD_CHOICES = [FELONY_HIGH, CUSTODY_FILTER, THIRTY_DAYS]


def build_broward(seed: int, choices: Collection[str] = ()) -> Cohort:
    titles = {
        "age": "Age (years)",
        "sex": "Sex",
        "priors": "Prior charges",
        "charge_degree": "Degree of charge",
        "violent_charge": "Violent charge (0 or 1)",
        "drug_charge": "Drug charge (0 or 1)",
        "gun_charge": "Gun charge (0 or 1)",
        "sex_charge": "Sex-crime charge (0 or 1)",
    }
    study = _build_study(
        titles,
        audit=RACE_COLUMNS,
        baseline="violence_decile",
        date="screened",
        follow_up_days=FOLLOW_UP_DAYS,
        data_end=RECORDS_END.date(),
    )
    source = load_screenings()
    rows = source[source["is_recid"] != -1]
    if CUSTODY_FILTER in choices:
        rows = rows[is_in_two_year_file()[rows.index]]
    if THIRTY_DAYS in choices:
        rows = rows[rows["days_b_screening_arrest"].between(-30, 30)]
    is_violent = rows["days_to_violent_rearrest"] <= FOLLOW_UP_DAYS
    is_high = is_violent & rows["vr_charge_degree"].str.startswith("(F") if FELONY_HIGH in choices else is_violent
    juvenile = ["juv_fel_count", "juv_misd_count", "juv_other_count"]
    general, violent = (rows[name].where(rows[name] > 0) / 10 for name in ("decile_score", "v_decile_score"))
    cases = rows[["sex", "screened", *juvenile]].assign(
        age=rows["age_at_screening"],
        priors=rows["priors_count"],
        charge_degree=rows["c_charge_degree"].map({"F": "Felony", "M": "Misdemeanour", "O": "Other"}),
        **derive_charge_flags(rows["c_charge_desc"]),
        race=_binarize_race(rows["race"]),
        recorded_race=_rename_races(rows["race"]),
        rearrest=_classify_outcome(is_high, is_violent | (rows["days_to_rearrest"] <= FOLLOW_UP_DAYS)),
        violence_decile=10 * violent,
        # Thresholds are by class, so any score that rises with the class will do. Unscored people get the median.
        compas_violent=violent.fillna(violent.median()),
        compas_general=general.fillna(general.median()),
        compas_reversed=1.1 - general.fillna(general.median()),
    )
    cases = prepare_cases(cases, study)
    return build_cohort(
        "broward",
        study,
        cases,
        split_cases(cases, study, seed),
        description="People screened before trial in Broward County, Florida, in 2013 and 2014, from ProPublica's "
        "public records. High is a violent re-arrest within two years and Moderate any other. Unlike the paper's, "
        "this High includes misdemeanours. They are defendants, not probationers, and time in custody is not netted "
        "out.",
        prior_exclusions={"no case was found for the screening": len(source) - len(rows)},
        delay_days=FOLLOW_UP_DAYS,
        withheld_columns=["recorded_race", *juvenile],
        external_scores={"COMPAS deciles": ["compas_violent", "compas_general", "compas_reversed"]},
    )


def build_broward_history(seed: int) -> Cohort:
    titles = {
        "age": "Age (years)",
        "sex": "Sex",
        "recency": "Time since last charge (years)",
        "incarcerated": "Ever incarcerated (0 or 1)",
        "first_arrest_age": "Age at first adult charge (years)",
        "violent_priors": "Violent priors",
        "drug_priors": "Drug charges to date",
        "priors": "Charges to date",
        "serious_priors": "Prior felony convictions",
        "weapon_priors": "Weapon charges to date",
        "sex_priors": "Sex-crime charges to date",
        "violent_charge": "Violent charge (0 or 1)",
    }
    caps = {"priors": PAPER["data"]["priors"]["maximum"]}
    study = _build_study(titles, audit=RACE_COLUMNS, date="screened", caps=caps, order={"recency": RECENCY})
    source = pd.read_csv(BROWARD_HISTORY.fetch(), parse_dates=["screening_date"])
    rows = source.sort_values("screening_date", kind="stable").drop_duplicates("person_id").sort_index()
    charged_window_count = rows[["six_month", "one_year", "three_year", "five_year"]].sum(axis=1)
    columns = {
        "age": rows["age_at_current_charge"],
        "sex": rows["sex"].map({1: "Male", 0: "Female"}),
        "recency": pd.Categorical.from_codes(4 - charged_window_count, RECENCY, ordered=True),
        "incarcerated": rows["p_incarceration"],
        "first_arrest_age": rows["age_at_first_charge"].clip(lower=18),
        "violent_priors": rows["p_violence"],
        "drug_priors": rows["p_drug"],
        "priors": rows["p_charges"],
        "serious_priors": rows["p_felony"],
        "weapon_priors": rows["p_weapon"],
        "sex_priors": rows["p_sex_offense"],
        "violent_charge": rows["current_violence"],
        "race": _binarize_race(rows["race"]),
        "recorded_race": _rename_races(rows["race"]),
        "juvenile_felonies": rows["p_juv_fel_count"],
        "screened": rows["screening_date"],
        "rearrest": _classify_outcome(rows["violent_two_year"] == 1, rows["general_two_year"] == 1),
    }
    cases = prepare_cases(pd.DataFrame(columns), study)
    return build_cohort(
        "broward_history",
        study,
        cases,
        split_cases(cases, study, seed),
        description="People screened in Broward County whose criminal histories Wang, Han, Patel and Rudin "
        "reconstructed. High is a new violent charge within two years, which here includes Florida's theft chapter, "
        "and Moderate any other new charge. Nobody in it is a first offender.",
        prior_exclusions={"a later screening of the same person": len(source) - len(rows)},
        delay_days=FOLLOW_UP_DAYS,
        withheld_columns=["recorded_race", "juvenile_felonies"],
    )


def build_simulated(seed: int, row_count: int = simulate.PAPER_ROW_COUNT, signal: float = 1.0) -> Cohort:
    study = _build_study(simulate.PREDICTORS, audit=[RACE], date="intake_date", confirmed=["rearrest"])
    cases = simulate.simulate_cases(row_count, signal=signal, seed=seed)
    # As in the paper, the split comes first and the unlabelled are dropped from it afterwards.
    parts = partition_subjects(np.arange(row_count), PAPER["data"]["split"], np.random.default_rng([seed, 1]))
    return build_cohort(
        "simulated",
        study,
        cases,
        pd.Series(pd.Categorical.from_codes(parts, SPLITS)).where(cases[study.outcome].notna(), "unlabelled"),
        description="Made-up probationers with the paper's 14 predictors, its published margins and a signal tuned "
        "to give about its class errors. Agreement with the paper is built in, so it confirms nothing.",
        delay_days=FOLLOW_UP_DAYS,
        withheld_columns=study.audit,
        external_scores={"True probabilities": simulate.TRUE_PROBABILITIES},
        is_simulated=True,
    )


def _build_study(titles: dict[str, str], audit: list[str], **settings: object) -> Study:
    shared = {"outcome": "rearrest", "classes": CLASSES, "alpha": PAPER["alpha"]}
    shared |= {"audit": audit, "audit_predictors": ["age"]}
    labels = titles | {name: RACE_TITLES[name] for name in audit}
    labels |= {"violence_decile": "the COMPAS violence decile"} if "baseline" in settings else {}
    return Study.model_validate({"predictors": list(titles), "labels": labels, **shared, **settings})


def _classify_outcome(is_serious: pd.Series, is_rearrested: pd.Series) -> pd.Series:
    return pd.Series(np.select([is_serious, is_rearrested], CLASSES[:2], CLASSES[2]), is_serious.index)


def _binarize_race(race: pd.Series) -> pd.Series:
    return (race == "Caucasian").map({True: "White", False: "Nonwhite"})


def _rename_races(race: pd.Series) -> pd.Series:
    """Asian and Native American people are too few to calibrate on, so they join the source's "Other"."""
    return race.map({"Caucasian": "White", "African-American": "Black", "Hispanic": "Hispanic"}).fillna("Other")
