"""The first call of each notebook about a cohort."""

from dataclasses import replace
from typing import Any

import numpy as np

from risksets.data.cohort import Cohort
from risksets.data.disclosure import MIN_GROUP_SIZE
from risksets.errors import InputError
from risksets.evaluation.analysis import Analysis, load_cached_cohort
from risksets.reporting.fonts import apply_fonts, collect_characters, describe_missing_glyphs, select_fonts
from risksets.reporting.parameters import read_parameters
from risksets.reporting.report import Report


def start_notebook(namespace: dict[str, Any], *, use_paper_method: bool = True) -> tuple[Report, Analysis]:
    """Check the parameters among a notebook's `globals()`, load its cohort and open its report.

    With `use_paper_method`, the study's `model` and `cover` are replaced by the paper's.
    """
    parameters = read_parameters(namespace)
    cohort_arguments = {name: parameters[name] for name in ("cohort", "seed", "simulated_rows")}
    cohort = load_cached_cohort(cohort_arguments)
    check_reportable(cohort)
    if use_paper_method:
        cohort = replace(cohort, study=cohort.study.to_paper_method())
    forest_settings = {name: parameters[name] for name in ("seed", "n_trees") if name in parameters}
    alpha = np.full(len(cohort.classes), parameters.get("alpha") or cohort.study.alphas)
    analysis = Analysis(cohort, alpha, **forest_settings)
    report = Report(cohort.name, parameters["out"], simulated=cohort.is_simulated, titles=cohort.study.labels)
    apply_fonts(fonts := select_fonts(collect_characters(cohort)))
    if fonts.missing:
        report.show_text(describe_missing_glyphs(fonts.missing))
    return report, analysis


def check_reportable(cohort: Cohort) -> None:
    """Raise InputError if a table of a whole split would describe too few subjects."""
    labelled = cohort.split[cohort.split != "unlabelled"]
    if small_splits := cohort.find_suppressed(labelled, labelled.index):
        raise InputError(
            f"A report needs {MIN_GROUP_SIZE} people in each split, so about {5 * MIN_GROUP_SIZE} with a known "
            f"outcome. With fewer, its tables would reveal their outcomes. These have too few: "
            f"{', '.join(sorted(small_splits))}."
        )
