"""Parses the columns that a study names into their types."""

from contextlib import suppress

import pandas as pd

from risksets.data.groups import NOT_RECORDED
from risksets.data.limits import MAX_LEVELS
from risksets.data.messages import format_quoted, format_setting
from risksets.data.normalization import normalize_label
from risksets.data.readers import dates, values
from risksets.data.readers.computed import check_interval
from risksets.data.readers.notation import NumberFormat, infer_notation
from risksets.data.readers.text_table import TextTable
from risksets.data.readers.value_labels import (
    check_labelled_codes,
    is_partly_labelled_number,
    remove_numeric_value_labels,
)
from risksets.data.study import Study
from risksets.data.validation.value_ranges import MAX_MAGNITUDE
from risksets.errors import ErrorCollector, InputError


def read_cases(table: TextTable, study: Study, errors: ErrorCollector) -> tuple[pd.DataFrame, dict[str, NumberFormat]]:
    """Return all rows, indexed by row number in the file, and the notation of each numeric predictor.

    A column that cannot be parsed is omitted, and its error is appended to `errors`.
    """
    numeric_columns = []
    for name in study.predictors:
        with suppress(InputError):  # The loop below reports the error.
            if name not in [*study.categories, *study.order] and _is_numeric_predictor(table, name, study):
                numeric_columns.append(name)
    labelled_table = table
    for name in table.value_labels.keys() & set(numeric_columns):
        table = remove_numeric_value_labels(table, name)
    columns = {}
    notations = {}
    for name in study.columns:
        with errors.collect_errors():
            text = table[name]
            if name in study.derive:  # Unmatched rows have already been reported.
                text = text.mask(text.index.isin(table.unmatched_inputs[name].index), "")
            if name in study.predictors and name not in [*study.categories, *study.order]:
                _check_not_dates(text)
            if name in study.compute:
                check_interval(text)
            if name in numeric_columns:
                numbers = _validate_numbers(text, values.read_numbers(table, name, numeric_columns, study.decimal))
                if name in table.value_labels and name not in study.ranges:
                    check_labelled_codes(numbers, labelled_table[name], labelled_table[name] != text)
                notations[name] = infer_notation(text, numbers)
                columns[name] = numbers
            elif name in study.predictors:
                columns[name] = _read_categories(text, study)
            elif name == study.baseline:
                columns[name] = read_baseline(table, name, study)
            else:
                columns[name] = read_non_predictor_column(text, study, errors)
    return pd.DataFrame(columns, table.rows), notations


def _is_numeric_predictor(table: TextTable, name: str, study: Study) -> bool:
    """Test the column's text, or its codes if it is a partly labelled number or has labels and a cap or range."""
    text = table[name]
    if name in table.value_labels and (name in study.caps | study.ranges or is_partly_labelled_number(table, name)):
        text = remove_numeric_value_labels(table, name)[name]
    return values.is_numeric_text(text) and not values.is_boolean_text(text)


def _check_not_dates(text: pd.Series) -> None:
    """Raise for a date column. A bare year is a number. The message quotes no value, since it may be a birth date."""
    if dates.is_date_column(text.mask(text.str.fullmatch(r"\d{4}(\.0)?"), "0")):
        example = {"years_between": [text.name, "DATE_COLUMN"]}
        raise InputError(
            f"Predictor {text.name!r} holds dates, which a new case would not share with the past ones. Predict from "
            f"an interval instead: under [compute], add a line such as {format_setting('age', example)}. If the values "
            f"are codes and not dates, add {format_setting('categories', [text.name])}."
        )


def _validate_numbers(text: pd.Series, numbers: pd.Series) -> pd.Series:
    unparsed = text[numbers.isna()]
    if (is_invalid := ~values.is_missing_token(unparsed)).any():
        raise InputError(
            f"{values.describe_first_cell(unparsed, is_invalid)}, but is otherwise numbers. Correct it, or list it "
            f"under missing. If the column holds categories, add {format_setting('categories', [text.name])}."
        )
    if (is_too_large := numbers.abs() > MAX_MAGNITUDE).any():
        raise InputError(
            f"{values.describe_first_cell(text, is_too_large)}, and a number's magnitude may be at most "
            f"{MAX_MAGNITUDE:g}. Rescale the column, or list the value under missing."
        )
    return numbers


def _read_categories(text: pd.Series, study: Study) -> pd.Series:
    name = text.name
    if name in study.caps | study.ranges:
        raise InputError(f"Predictor {name!r} holds categories, so it can have neither a cap nor a range.")
    if name in study.order:
        return _read_ordered_levels(text, study.order[name]).astype(
            pd.CategoricalDtype(study.order[name], ordered=True)
        )
    if name not in study.categories and values.is_boolean_text(text):
        return values.read_labels(text, values.YES_NO)
    levels = values.infer_categories(text)
    if len(levels) > MAX_LEVELS:
        raise InputError(f"Predictor {name!r} has {len(levels):,} categories, and the limit is {MAX_LEVELS:,}.")
    if len(levels) > max(len(text) / 2, 50):
        raise InputError(
            f"Predictor {name!r} has different text in most rows, as an id does: {len(levels):,} categories in "
            f"{len(text):,} rows. Remove it from predictors."
        )
    return values.read_labels(text, levels)


def _read_ordered_levels(text: pd.Series, levels: list[str]) -> pd.Series:
    column = values.read_labels(text, levels)
    if (is_unlisted := column.isna() & ~values.is_missing_token(text)).any():
        raise InputError(
            f"{values.describe_first_cell(text, is_unlisted)}, which order does not list. Add it there, or under "
            "missing."
        )
    return column


def read_baseline(table: TextTable, name: str, study: Study) -> pd.Series:
    """Parse the baseline as a number that is higher for riskier cases. An ordered level is its index."""
    text = table[name]
    if name in study.order:
        levels = _read_ordered_levels(text, study.order[name])
        return levels.map({level: index for index, level in enumerate(study.order[name])}).astype(float)
    if name in table.value_labels:
        table = remove_numeric_value_labels(table, name)
    numbers = values.read_numbers(table, name, [name], study.decimal)
    if (is_invalid := numbers.isna() & ~values.is_missing_token(text)).any():
        raise InputError(
            f"{values.describe_first_cell(text, is_invalid)}, but the baseline must be a number. Correct it, list it "
            "under missing, or give its levels from the least risky, as in "
            f"{format_setting('order', {name: ['Low', 'High']})}."
        )
    return numbers


def read_non_predictor_column(text: pd.Series, study: Study, errors: ErrorCollector) -> pd.Series:
    """Parse a non-predictor column: the id, person, date or outcome, or an audit column."""
    if text.name in study.order:
        return _read_ordered_levels(text, study.order[text.name]).fillna(NOT_RECORDED)
    if text.name in study.audit:
        return values.read_labels(text, values.infer_categories(text)).fillna(NOT_RECORDED)
    if text.name == study.person:
        codes, unique_strings = values.factorize_text(text)
        canonical_ids = unique_strings.groupby(unique_strings.map(normalize_label), sort=False).transform("first")
        return canonical_ids.mask(values.is_missing_token(unique_strings), "").take(codes).set_axis(text.index)
    if text.name == study.date:
        return dates.read_dates(text, study.date_order)
    if text.name == study.outcome:
        outcome = values.read_labels(text, study.classes)
        if (is_invalid := outcome.isna() & ~values.is_missing_token(text)).any():
            errors.append(
                f"{values.describe_first_cell(text, is_invalid)}, which is not one of the classes "
                f"{format_quoted(study.classes)}. Correct it, add it to classes, or list it under missing if it means "
                "that the outcome is not known."
            )
        return outcome
    return text
