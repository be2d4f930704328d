"""Describes a cohort's rows, outcomes and predictors, as in the paper's section 4."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.data.published import PAPER
from risksets.data.splits import LABELLED_SPLITS, SPLITS
from risksets.evaluation.intervals import estimate_proportion
from risksets.reporting.formatting import format_as_published
from risksets.reporting.style import GREY, create_panels

RARE_LEVELS = "(rarer categories)"
QUARTILES = {"minimum": 0, "lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75, "maximum": 1}


def count_rows_by_split(cohort: Cohort) -> pd.DataFrame:
    """Every row of the source, by its reason for exclusion or by its split."""
    row_counts = {f"Left out: {reason}": count for reason, count in cohort.excluded_counts.items()}
    row_counts |= {split.capitalize(): len(cohort.select_rows(split)) for split in SPLITS}
    return pd.DataFrame({"disposition": list(row_counts), "rows": list(row_counts.values())})


def tabulate_missing_values(cohort: Cohort) -> pd.DataFrame:
    """The predictors with missing values in training, and whether a new case with one is scored."""
    is_missing = cohort.X("training").isna()
    table = pd.DataFrame(
        {
            "sample_count": is_missing.sum(),
            "proportion": is_missing.mean(),
            "is_scored": is_missing.columns.isin(cohort.nullable_predictors),
        }
    )
    return table[table["sample_count"] > 0].rename_axis("predictor")


def tabulate_class_proportions(cohort: Cohort) -> pd.DataFrame:
    """The labelled cases by class, with the paper's proportions if the classes are the paper's."""
    proportions = _estimate_class_proportions(cohort.get_labels(*LABELLED_SPLITS), cohort)
    if cohort.classes == PAPER["classes"]:
        proportions["published"] = [format_as_published(value) for value in PAPER["class_shares"]]
    return proportions.set_index("class")


def tabulate_base_rates(cohort: Cohort) -> pd.DataFrame:
    """The proportion of each group that is in each class."""
    labels = cohort.get_labels(*LABELLED_SPLITS)
    groups = cohort.groupings.iter_masks(cohort.select_rows(*LABELLED_SPLITS).index)
    rates = {
        (grouping, group): _estimate_class_proportions(labels[group_mask], cohort).set_index("class")
        for grouping, group, group_mask in groups
    }
    return pd.concat(rates, names=["grouping", "group"])


def _estimate_class_proportions(labels: NDArray, cohort: Cohort) -> pd.DataFrame:
    counts = np.bincount(labels, minlength=len(cohort.classes))
    return pd.DataFrame(
        {"class": cohort.classes, "sample_count": counts}
        | estimate_proportion(counts, len(labels), "proportion", cohort.design_effect)
    )


def _find_disclosable_range(cohort: Cohort, predictor: str) -> tuple[float, float]:
    """The lowest and highest value of a numeric predictor that may be shown."""
    if not cohort.is_confidential:
        return -np.inf, np.inf
    values = pd.Series(cohort.find_disclosable_values(predictor))
    return values.min(), values.max()


def clip_to_disclosable_range(cohort: Cohort) -> pd.DataFrame:
    """The numeric training predictors, with confidential extremes counted at the nearest value that may be shown."""
    numbers = cohort.X("training").select_dtypes("number")
    ranges = {name: _find_disclosable_range(cohort, name) for name in numbers}
    return pd.DataFrame({name: numbers[name].clip(*limits) for name, limits in ranges.items() if pd.notna(limits[0])})


def summarize_numeric_predictors(cohort: Cohort) -> pd.DataFrame:
    """Quartiles and means in the training split. A confidential extreme is NaN."""
    numbers = cohort.X("training").select_dtypes("number")
    summary = {}
    for name, column in numbers.items():
        quartiles = column.quantile(list(QUARTILES.values()))
        summary[cohort.get_title(name)] = [
            *quartiles.where(quartiles.between(*_find_disclosable_range(cohort, name))),
            column.mean(),
        ]
    return pd.DataFrame(summary, [*QUARTILES, "mean"]).T.rename_axis("predictor")


def summarize_published_predictors() -> pd.DataFrame:
    """What the paper reports of its own predictors."""
    rows = [PAPER["data"]["age"], PAPER["data"]["priors"]]
    return pd.DataFrame(rows, pd.Index(["Age (years)", "Prior charges"], name="predictor"), dtype=object)


def summarize_categorical_predictors(cohort: Cohort) -> pd.DataFrame:
    """The cases at each level of each categorical predictor in the training split."""
    categories = cohort.X("training").select_dtypes(exclude="number")
    rows = [
        (cohort.get_title(name), "(blank)" if pd.isna(level) else level, count, count / len(column))
        for name, column in categories.items()
        for level, count in _pool_rare_levels(cohort, column).value_counts(dropna=False).sort_index().items()
    ]
    return pd.DataFrame(rows, columns=["predictor", "level", "sample_count", "proportion"])


def _pool_rare_levels(cohort: Cohort, column: pd.Series) -> pd.Series:
    recorded = column.dropna()
    if not (rare := cohort.find_suppressed(recorded, recorded.index)):
        return column
    levels = column.astype("category").cat.add_categories([RARE_LEVELS])
    return levels.mask(column.isin(rare), RARE_LEVELS).cat.remove_unused_categories()


def compute_histogram_bins(numbers: pd.DataFrame) -> pd.DataFrame:
    """About 25 bins for each of the six columns with most values. Integers get bins of integer width."""
    unique_counts = numbers.nunique()
    parts = []
    for name in unique_counts[unique_counts > 5].nlargest(6).index:
        values = numbers[name].dropna()
        width = np.ptp(values) / 25
        if (values % 1 == 0).all():
            width = np.ceil(width)
        edges = values.min() + width * np.arange(np.ptp(values) // width + 2)
        counts, _ = np.histogram(values, edges)
        parts.append(
            pd.DataFrame({"predictor": name, "bin_start": edges[:-1], "bin_end": edges[1:], "sample_count": counts})
        )
    return pd.concat(parts) if parts else pd.DataFrame()


def plot_histograms(bins: pd.DataFrame, cohort: Cohort) -> Figure:
    figure, all_axes = create_panels(bins["predictor"].nunique(), height=2.6)
    for axes, (name, rows) in zip(all_axes, bins.groupby("predictor", sort=False), strict=True):
        axes.hist(
            rows["bin_start"], [*rows["bin_start"], rows["bin_end"].max()], weights=rows["sample_count"], color=GREY
        )
        axes.set(xlabel=cohort.get_title(name), ylabel="Cases")
    return figure
