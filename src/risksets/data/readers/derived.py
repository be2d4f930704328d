"""Reads a study's columns from a file, and creates those that its `derive` tables define."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from risksets.data.messages import format_count, format_quoted, format_setting
from risksets.data.normalization import normalize_label
from risksets.data.readers import dates, values
from risksets.data.readers.cell_text import UNCALCULATED
from risksets.data.readers.computed import compute_interval
from risksets.data.readers.conditions import match_condition, match_values
from risksets.data.readers.text_table import TextTable, convert_frame, read_table
from risksets.data.study import Bounds, DecimalMark, DerivationRules, Study
from risksets.errors import InputError


class DerivedColumn(NamedTuple):
    #: An unmatched row has a description of its inputs, which is not a label of any study.
    labels: pd.Categorical
    #: The quoted inputs of each unmatched row, indexed by row number.
    unmatched_inputs: pd.Series


def read_columns(
    source: Path | pd.DataFrame,
    study: Study,
    names: list[str],
    two_valued_columns: Collection[str] = (),
    *,
    apply_exclude: bool = False,
) -> tuple[TextTable, TextTable]:
    """Return a table with the columns `names`, and a table with their source and computed columns.

    The derived columns in `two_valued_columns` treat an unknown input as a mismatch, as in models first fitted before
    format version 3. With `apply_exclude`, both tables lack the rows that the study excludes.
    """
    filter_names = list(study.exclude) if apply_exclude else []
    used_names = [*names, *filter_names]
    source_names = list(dict.fromkeys(column for name in used_names for column in study.get_source_columns(name)))
    is_file = isinstance(source, Path)
    source_table = (
        read_table(source, source_names, study.missing)
        if is_file
        else convert_frame(source, source_names, study.missing)
    )
    computed_names = {column for name in used_names for column in study.get_inputs(name) if column in study.compute}
    source_table = source_table.add_columns(
        {name: compute_interval(source_table, study.compute[name], study.date_order) for name in computed_names}
    )
    for name in filter_names:
        is_excluded = _find_excluded_rows(source_table, name, study)
        source_table = source_table.drop_rows(is_excluded, f"the study excludes it by {name}")
    derived_columns = {
        name: derive_column(
            source_table,
            study.derive[name],
            propagate_unknown=name not in two_valued_columns,
            is_predictor=name in study.predictors,
            decimal=study.decimal,
        )
        for name in names
        if name in study.derive
    }
    table = source_table.add_columns({name: pa.array(column.labels) for name, column in derived_columns.items()})
    if study.outcome in derived_columns:
        table = _blank_undated_outcomes(table, source_table, study)
    unmatched_inputs = {name: column.unmatched_inputs for name, column in derived_columns.items()}
    return replace(table, unmatched_inputs=unmatched_inputs), source_table


def _blank_undated_outcomes(table: TextTable, source_table: TextTable, study: Study) -> TextTable:
    """An interval is also empty if its start date is, and that must not be read as "no event"."""
    intervals = (study.compute[name] for name in study.get_inputs(study.outcome) if name in study.compute)
    masks = [values.is_missing_token(source_table[interval.date_columns[0]]) for interval in intervals]
    if not np.any(masks):
        return table
    return table.add_columns({study.outcome: pa.array(pd.Categorical(table[study.outcome].mask(np.any(masks, 0), "")))})


def _find_excluded_rows(table: TextTable, name: str, study: Study) -> pd.Series:
    condition, text = study.exclude[name], table[name]
    if not isinstance(condition, Bounds):
        codes, unique_strings = values.factorize_text(text)
        if message := next(_describe_typos(unique_strings, condition, name), ""):
            raise InputError(f"exclude {message} If not, remove it from the list.")
        return match_values(unique_strings, condition).take(codes).set_axis(text.index)
    numbers = values.read_numbers(table, name, [name], study.decimal)
    if name not in study.compute and (is_invalid := numbers.isna() & ~values.is_missing_token(text)).any():
        raise InputError(f"exclude gives bounds for {name!r}, but row {is_invalid.idxmax()} of it is not a number.")
    return match_condition(text, numbers, condition)


def derive_column(
    table: TextTable,
    rules: DerivationRules,
    *,
    propagate_unknown: bool = True,
    is_predictor: bool = False,
    decimal: DecimalMark | None = None,
) -> DerivedColumn:
    """Assign each row the first label whose conditions all match, or "" if a deciding input is unknown.

    In a column that also records an explicit no, an empty cell is unknown. That depends on other rows, so it does not
    apply to a predictor, whose value must depend on a single record.
    """
    sources = list(dict.fromkeys(source for conditions in rules.values() for source in conditions))
    keys = [table[source] for source in sources] + [table.find_declared_missing(source) for source in sources]
    key_frame = pd.concat(keys, axis=1, ignore_index=True)
    combination_codes = key_frame.groupby(list(key_frame), sort=False).ngroup().to_numpy()
    unique_keys = key_frame.drop_duplicates()  # In the order in which `ngroup` numbers them.
    cells = unique_keys.iloc[:, : len(sources)].set_axis(sources, axis=1)
    is_declared = unique_keys.iloc[:, len(sources) :].set_axis(sources, axis=1) & propagate_unknown
    for source, text in cells.items():
        if not is_predictor and set(values.parse_booleans(text[~values.is_missing_token(text)]).fillna(-1)) == {0, 1}:
            is_declared[source] |= values.is_missing_token(text)

    bounded = {name for conditions in rules.values() for name, rule in conditions.items() if isinstance(rule, Bounds)}
    numbers = {name: values.read_numbers(table, name, [name], decimal).loc[cells.index] for name in bounded}
    labels = _choose_labels(cells, numbers, is_declared, rules, propagate_unknown)
    is_unmatched = labels.isna().to_numpy()
    inputs = pd.Series(None, cells.index, "str")
    inputs[is_unmatched] = [" and ".join(map(repr, row)) for row in cells[is_unmatched].to_numpy()]
    labels = labels.fillna("no label for " + inputs)
    unmatched_indices = np.flatnonzero(is_unmatched[combination_codes])
    unmatched_inputs = inputs.take(combination_codes[unmatched_indices]).set_axis(table.rows[unmatched_indices])
    return DerivedColumn(pd.Categorical(labels).take(combination_codes), unmatched_inputs)


def _choose_labels(
    cells: pd.DataFrame,
    numbers: dict[str, pd.Series],
    is_declared: pd.DataFrame,
    rules: DerivationRules,
    propagate_unknown: bool,
) -> pd.Series:
    """Return each row's label, "" if it is undecided, or NaN if it is unmatched.

    A label is undecided for a row if each of its conditions matches or has a missing input. A code listed under
    `missing` is unknown, so no later label matches the row unless it lists "" for that column. An empty cell often
    means "does not apply", so the row falls through to the next label, except from the last label with conditions.
    """
    is_missing = cells.apply(values.is_missing_token)
    is_error = cells.apply(values.find_errors).any(axis=1)
    for source, parsed in numbers.items():  # Under bounds, a word must not fall through to a later label.
        is_error |= parsed.isna() & ~is_missing[source]
    labels = pd.Series(None, cells.index, "str")
    is_undecided = is_missing.all(axis=1)
    unknown_inputs = is_declared & False
    for label, conditions in rules.items():
        if not conditions:
            break
        matches = pd.DataFrame(
            {name: match_condition(cells[name], numbers.get(name), condition) for name, condition in conditions.items()}
        )
        is_blocked = unknown_inputs.drop(columns=list(conditions)).any(axis=1)
        is_unassigned = labels.isna() & ~is_error
        labels[is_unassigned & matches.all(axis=1)] = is_blocked.map({True: "", False: label})
        if propagate_unknown:
            is_undecided = (matches | is_missing[list(conditions)]).all(axis=1)
            is_deciding = is_declared[list(conditions)] & ~matches
            unknown_inputs.loc[is_undecided, list(conditions)] |= is_deciding[is_undecided]
    labels[labels.isna() & ~is_error & (is_undecided | unknown_inputs.any(axis=1))] = ""
    *_, (last_label, last_conditions) = rules.items()
    return labels if last_conditions else labels.mask(labels.isna() & ~is_error, last_label)


def describe_unmatched_rows(table: TextTable, study: Study, name: str) -> Iterator[str]:
    if len(inputs := table.unmatched_inputs.get(name, pd.Series())):
        has_dates = any(dates.is_date_column(table[source]) for source in study.get_inputs(name) if source != name)
        quoted_inputs = "dates, which are not shown" if has_dates else "; ".join(inputs.unique()[:8])
        yield (
            f"No label of [derive.{name}] matches {format_count(len(inputs), 'row')}, such as row "
            f"{inputs.index[0]}. Their values of {format_quoted(study.get_inputs(name))} are {quoted_inputs}. List "
            "those under a label or under missing, or end the table with a label = {} for the rest."
        )


def describe_error_cells(source_table: TextTable, names: Iterable[str], study: Study) -> Iterator[str]:
    """Yield messages for spreadsheet errors and uncalculated formulas, which would otherwise parse as categories."""
    for name in dict.fromkeys(names):
        with suppress(InputError):  # An unreadable column is reported when it is read.
            text = source_table[name]
            if name != study.id and (is_error := values.find_errors(text)).any():
                cause = (
                    "a formula with no stored result. Open the file in a spreadsheet program, recalculate and save it"
                    if text[is_error].iloc[0] == UNCALCULATED
                    else "a spreadsheet error. Correct the formula, or list the error under missing"
                )
                yield f"{values.describe_first_cell(text, is_error)}, which is {cause}."


def validate_derivations(table: TextTable, source_table: TextTable, study: Study) -> Iterator[str]:
    """Yield messages for unmatched rows, and for probable typos in rules, whose rows would get a later label."""
    for name, rules in study.derive.items():
        yield from describe_unmatched_rows(table, study, name)
        for source in [] if name in study.confirmed else study.get_inputs(name):
            conditions = (rule.get(source) for rule in rules.values())
            values = [*condition for condition in conditions if isinstance(condition, list)]
            for message in _describe_typos(source_table[source].drop_duplicates(), values, source):
                yield f"[derive.{name}] {message} If not, add {format_setting('confirmed', [name])}."


def _describe_typos(unique_strings: pd.Series, accepted_values: list[str], source: str) -> Iterator[str]:
    """For each listed value that no row has, but that is nearly the spelling of an unlisted one."""
    if dates.is_date_column(unique_strings):  # They may be birth dates.
        return
    unlisted = unique_strings[~match_values(unique_strings, accepted_values)]
    unlisted_by_key = {normalize_label(text): text for text in unlisted}
    for value in accepted_values:
        key = normalize_label(value)
        transpositions = [other for other in unlisted_by_key if other.isalpha() and sorted(other) == sorted(key)]
        close_matches = get_close_matches(key, unlisted_by_key, n=1, cutoff=0.85) + transpositions * (len(key) > 3)
        if close_matches and not match_values(unique_strings, [value]).any():
            yield f"lists {value!r}, which no row of {source!r} has. Is it {unlisted_by_key[close_matches[0]]!r}?"
