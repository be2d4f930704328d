"""Detects predictors that leak the outcome, or that copy an audit, id, person or baseline column."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import betaincinv

from risksets.data.messages import format_quoted, format_setting
from risksets.data.study import Study

#: Thresholds on one predictor's one-versus-rest balanced accuracy. Real risk factors reach about 0.7.
LEAKAGE_THRESHOLD = 0.95
WARNING_THRESHOLD = 0.85
#: A value is deterministic only if at least this proportion of its cases have the same outcome.
MIN_AGREEMENT = 0.98
#: The lower confidence bound of their odds must also be at least this multiple of the other cases' odds.
MIN_ODDS_RATIO = 10
#: With fewer cases than this, any pattern can occur by chance.
MIN_CASES = 20
#: A copy may differ from its original in this proportion of cases.
MAX_COPY_ERROR_RATE = 0.1
#: A numeric column with more unique values than this is a measurement, such as age, and not a set of codes.
MAX_CODES = 20


def find_outcome_leaks(cases: pd.DataFrame, study: Study) -> Iterator[str]:
    """Detect predictors probably recorded after the outcome. Missing counts as a value, since it can leak too."""
    for name, counts in _count_by_value(cases, study):
        accuracy = _compute_univariate_accuracy(counts)
        if accuracy.max() >= LEAKAGE_THRESHOLD:
            yield (
                f"Predictor {name!r} gives the outcome away: {_format_accuracy(accuracy)}. It was probably recorded "
                "after the outcome, so a new case will not have it. Remove it from predictors."
            )
        elif name not in study.confirmed and (finding := _describe_deterministic_value(counts)):
            yield (
                f"Predictor {name!r} may give the outcome away: {finding}. If it is recorded after a case is forecast, "
                f"remove it from predictors. If it is known beforehand, add {format_setting('confirmed', [name])}."
            )


def find_strong_predictors(cases: pd.DataFrame, study: Study) -> Iterator[str]:
    """Yield notes on predictors that reach `WARNING_THRESHOLD`, which is stronger than real risk factors are."""
    for name, counts in _count_by_value(cases, study):
        accuracy = _compute_univariate_accuracy(counts)
        if accuracy.max() >= WARNING_THRESHOLD and name not in study.confirmed:
            yield (
                f"Make sure that {name!r} is known before the outcome: {_format_accuracy(accuracy)}, which is unusual."
            )


def _count_by_value(cases: pd.DataFrame, study: Study) -> Iterator[tuple[str, pd.DataFrame]]:
    labels = pd.Index(study.classes).get_indexer(cases[study.outcome])
    for name in cases.columns.intersection(study.predictors):
        yield name, _tabulate_counts(cases[name][labels >= 0], labels[labels >= 0], study.classes)


def _tabulate_counts(values: pd.Series, labels: NDArray, label_names: list) -> pd.DataFrame:
    """Cross-tabulate `values`, in ascending order with missing last, against `labels`."""
    codes, levels = pd.factorize(values, sort=True, use_na_sentinel=False)
    counts = np.bincount(codes * len(label_names) + labels, minlength=len(levels) * len(label_names))
    return pd.DataFrame(counts.reshape(-1, len(label_names)), levels, label_names)


def _format_accuracy(accuracy: pd.Series) -> str:
    return (
        f"alone it tells {accuracy.idxmax()!r} from the other classes with a balanced accuracy of {accuracy.max():.2f}"
    )


def _compute_univariate_accuracy(counts: pd.DataFrame) -> pd.Series:
    """Return each class's balanced accuracy: the better of a leave-one-out rule by value and a numeric threshold."""
    in_counts = counts.to_numpy()
    out_counts = in_counts.sum(axis=1, keepdims=True) - in_counts
    in_totals = in_counts.sum(axis=0).clip(min=1)
    out_totals = out_counts.sum(axis=0).clip(min=1)
    true_positive_rate = (in_counts * ((in_counts - 1) / in_totals > out_counts / out_totals)).sum(axis=0) / in_totals
    false_positive_rate = (out_counts * (in_counts / in_totals > (out_counts - 1) / out_totals)).sum(
        axis=0
    ) / out_totals
    youden_index = true_positive_rate - false_positive_rate
    if pd.api.types.is_numeric_dtype(counts.index):
        youden_index = np.maximum(
            youden_index,
            np.abs((in_counts / in_totals - out_counts / out_totals).cumsum(axis=0)).max(axis=0, initial=0),
        )
    is_testable = np.minimum(in_totals, out_totals) >= 10  # Fewer cases can be separated by chance.
    return pd.Series(np.where(is_testable, (1 + youden_index) / 2, 0.5), counts.columns)


def _describe_deterministic_value(counts: pd.DataFrame) -> str:
    """Describe a value whose cases are nearly all of one class, or nearly never of the least serious, or return ""."""
    class_totals = counts.sum()
    sizes = counts.sum(axis=1)
    if not sizes.any():
        return ""
    is_common = sizes >= MIN_CASES
    if pd.api.types.is_numeric_dtype(counts.index) and len(counts) > MAX_CODES:
        # The tails of a strong measurement are nearly deterministic too, so test only missing values and spikes.
        is_common &= counts.index.isna() | (sizes >= 0.1 * sizes.sum())
    candidates = {
        f"where it is {_format_value(value)}": class_counts for value, class_counts in counts[is_common].iterrows()
    }
    # The mode's complement detects, for example, days until revocation: varied, but 0 or missing for all other cases.
    candidates[f"where it is not {_format_value(sizes.idxmax())}"] = class_totals - counts.iloc[sizes.argmax()]
    least_serious = counts.columns[-1]
    outcomes = {repr(label): [label] for label in counts} | {f"not {least_serious!r}": list(counts.columns[:-1])}
    for condition, class_counts in candidates.items():
        case_count = class_counts.sum()
        for outcome, labels in outcomes.items():
            agreement_count = class_counts[labels].sum()
            if case_count < MIN_CASES or agreement_count < MIN_AGREEMENT * case_count:
                continue
            lower_bound = betaincinv(
                agreement_count, case_count - agreement_count + 1, 0.01
            )  # Clopper and Pearson's lower bound.
            other_rate = (class_totals[labels].sum() - agreement_count) / max(class_totals.sum() - case_count, 1)
            if (
                case_count < class_totals.sum()
                and lower_bound * (1 - other_rate) >= MIN_ODDS_RATIO * (1 - lower_bound) * other_rate
            ):
                return (
                    f"{condition}, {agreement_count:,} of {case_count:,} cases are {outcome}, against {other_rate:.0%} "
                    "of the rest"
                )
    return ""


def _format_value(value: str | float) -> str:
    if pd.isna(value):
        return "blank"
    return format_quoted([value]) if isinstance(value, str) else f"{value:g}"


def find_copied_columns(cases: pd.DataFrame, study: Study) -> Iterator[str]:
    """Detect predictors that are exact or near copies of an audit, id or person column."""
    for name in cases.columns.intersection(study.predictors):
        values = cases[name].dropna()
        if values.empty:  # Another check reports that.
            continue
        values = values.astype(str) if isinstance(values.dtype, pd.CategoricalDtype) else values
        is_measurement = pd.api.types.is_numeric_dtype(values) and values.nunique() > MAX_CODES
        for protected_name in cases.columns.intersection([study.id, study.person, study.baseline, *study.audit]):
            original = cases[protected_name][values.index]
            if _has_same_values(values, original):
                finding = "it has the same values"
            elif (
                protected_name in study.audit
                and not is_measurement
                and (group := _find_identified_group(values, original))
            ):
                finding = f"it shows who is {format_quoted([group])}"
            else:
                continue
            yield (
                f"Predictor {name!r} is a copy of {protected_name!r}, or nearly: {finding}. That column is never "
                f"predicted from, so remove {name!r} from predictors."
            )


def _has_same_values(predictor: pd.Series, text: pd.Series) -> bool:
    predictor = predictor.head(10_000)
    text = text.head(10_000)
    original = pd.to_numeric(text, errors="coerce") if pd.api.types.is_numeric_dtype(predictor) else text
    mode_proportion = predictor.value_counts(normalize=True).max()  # Two mostly-0 columns agree this often by chance.
    return bool((predictor != original).mean() < MAX_COPY_ERROR_RATE * (1 - mode_proportion))


def _find_identified_group(values: pd.Series, groups: pd.Series) -> str | None:
    """Return a group whose membership `values` predicts in leave-one-out validation, or None."""
    codes, group_names = pd.factorize(groups)
    in_counts = _tabulate_counts(values, codes, list(group_names)).to_numpy()
    out_counts = in_counts.sum(axis=1, keepdims=True) - in_counts
    error_counts = (in_counts * (in_counts - 1 <= out_counts) + out_counts * (in_counts > out_counts - 1)).sum(axis=0)
    minority_counts = np.minimum(in_counts.sum(axis=0), out_counts.sum(axis=0))
    return next(
        iter(group_names[(minority_counts >= MIN_CASES) & (error_counts <= MAX_COPY_ERROR_RATE * minority_counts)]),
        None,
    )
