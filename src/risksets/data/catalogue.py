"""Lists the built-in cohorts, and loads a cohort by name or by study file."""

from pathlib import Path
from typing import NamedTuple

from risksets.data.builtin import cohorts, sources
from risksets.data.builtin.simulate import PAPER_ROW_COUNT
from risksets.data.cohort import Cohort
from risksets.data.loading import load_study
from risksets.errors import InputError
from risksets.paths import BUILT_IN_STUDIES


class BuiltInCohort(NamedTuple):
    title: str
    #: The public file that it needs, if any.
    source: sources.Source | None


BUILT_IN_COHORTS = {
    "broward": BuiltInCohort("Broward County", sources.COMPAS_SCORES),
    "broward_history": BuiltInCohort("Broward with histories", sources.BROWARD_HISTORY),
    "iowa": BuiltInCohort("Iowa", sources.IOWA),
    "georgia": BuiltInCohort("Georgia", sources.GEORGIA),
    "simulated": BuiltInCohort("Simulated", None),
}
COHORTS = list(BUILT_IN_COHORTS)
REAL_COHORTS = [name for name, cohort in BUILT_IN_COHORTS.items() if cohort.source]


def load_cohort(cohort: str, seed: int = 0, simulated_rows: int = PAPER_ROW_COUNT) -> Cohort:
    """A built-in cohort by name, or an analyst's by the path of its study file. `seed` decides the split."""
    if cohort not in BUILT_IN_COHORTS:
        if not Path(cohort).is_file():
            raise InputError(f"{cohort!r} is neither a study file nor one of {', '.join(COHORTS)}.")
        return load_study(Path(cohort), seed)
    source = BUILT_IN_COHORTS[cohort].source
    study_path = BUILT_IN_STUDIES / f"{cohort}.toml"
    if source is None:
        return cohorts.build_simulated(seed, simulated_rows)
    if study_path.is_file():
        return load_study(study_path, seed, public_data=source.fetch())
    return {"broward": cohorts.build_broward, "broward_history": cohorts.build_broward_history}[cohort](seed)
