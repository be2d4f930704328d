"""Sentences about a cohort, for the notebooks and the commands."""

import math
from collections.abc import Iterator

import pandas as pd

from risksets.data import periods
from risksets.data.cohort import Cohort
from risksets.data.messages import format_list
from risksets.data.splits import LABELLED_SPLITS
from risksets.estimators.conformal.calibration import Alpha, get_min_calibration_size


def format_classes(cohort: Cohort) -> str:
    meanings = [f"{label} means {meaning}." for label, meaning in cohort.study.meanings.items()]
    return " ".join([f"From most to least serious, the classes are {format_list(cohort.classes)}.", *meanings])


def format_span(cohort: Cohort) -> str:
    """The period of the labelled cases; "" if they have no dates."""
    if not cohort.study.date or (dates := cohort.select_rows(*LABELLED_SPLITS)[cohort.study.date].dropna()).empty:
        return ""
    return periods.format_span(dates, periods.infer_unit(dates))


def format_period(cohort: Cohort) -> str:
    """A sentence that dates a report by its labelled cases."""
    study = cohort.study
    if not (span := format_span(cohort)):
        return "The cases have no dates."
    data_end = f", with outcomes up to {study.data_end.day} {study.data_end:%B %Y}" if study.data_end else ""
    return f"The cases are from {span}{data_end}."


def format_calibration_notes(cohort: Cohort, alphas: Alpha) -> Iterator[str]:
    """A sentence for each class that has few calibration cases, with the consequence."""
    counts = cohort.y("calibration").value_counts()
    for label, alpha in pd.Series(alphas, cohort.classes).items():
        count = counts.get(label, 0)
        if count < get_min_calibration_size(alpha, cohort.confidence):
            yield (
                f"Class {label!r} has too few calibration cases: {count}, where a threshold needs "
                f"{get_min_calibration_size(alpha, cohort.confidence)}. It is therefore in every set, and is "
                "never ruled out for anyone."
            )
        elif count < 100 and not cohort.confidence:
            spread = 2 * math.sqrt(alpha * (1 - alpha) / (count + 2))
            yield (
                f"Class {label!r} has few calibration cases ({count}). Its coverage is right on average, but for "
                f"this one calibration sample it may be off by about {spread:.2f} either way."
            )
