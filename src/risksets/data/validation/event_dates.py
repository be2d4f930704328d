"""Checks an outcome that is derived from the dates of events. No message quotes a date."""

from collections.abc import Iterator

import pandas as pd

from risksets.data.messages import format_count
from risksets.data.readers import dates, values
from risksets.data.readers.conditions import matches_empty
from risksets.data.readers.text_table import TextTable
from risksets.data.study import Bounds, Study


def check_event_dates(cases: pd.DataFrame, source_table: TextTable, study: Study) -> Iterator[str]:
    """Yield a message for each way in which the derived outcome would not mean "an event within follow-up"."""
    if study.outcome not in study.derive or study.outcome not in cases:
        return
    rules = study.derive[study.outcome]
    intervals = [name for name in study.get_inputs(study.outcome) if name in study.compute]
    for name in intervals:
        yield from _check_interval_conditions(name, cases[study.outcome], source_table, study)
    if not study.follow_up_days or study.date not in cases:
        return
    for label, conditions in rules.items():
        names = [
            study.compute[name].date_columns[1] if name in intervals else name
            for name in conditions or study.get_inputs(study.outcome)
        ]
        event_columns = [name for name in names if name != study.date and dates.is_date_column(source_table[name])]
        if label == study.classes[-1] or not event_columns:
            continue
        events = pd.concat(
            [dates.parse_best_format(source_table[name], study.date_order) for name in event_columns], axis=1
        )
        days = (events.min(axis=1).dt.normalize() - cases[study.date].dt.normalize()).dt.days
        if (is_late := (cases[study.outcome] == label) & (days > study.follow_up_days)).any():
            yield (
                f"[derive.{study.outcome}] gives {label!r} to {format_count(is_late.sum(), 'row')}, such as row "
                f"{is_late.idxmax()}, whose event is over follow_up_days = {study.follow_up_days} after "
                f"{study.date!r}. Earlier cases would have longer to get that outcome. Under [compute], add the days "
                f"between the two dates, and give the label the condition {{ max = {study.follow_up_days} }} on them."
            )


def check_follow_up_settings(study: Study) -> Iterator[str]:
    """Yield a message if the outcome is an event within some days, but nothing says who was followed that long."""
    limits = [
        condition.max
        for conditions in study.derive.get(study.outcome, {}).values()
        for name, condition in conditions.items()
        if name in study.compute
        and study.compute[name].days_between
        and isinstance(condition, Bounds)
        and condition.max
    ]
    if limits and not study.follow_up_days:
        yield (
            f"[derive.{study.outcome}] counts events within {max(limits):g} days, so a case that was followed for less "
            f"would count as having none. Set date, follow_up_days = {max(limits):g} and data_end."
        )


def _check_interval_conditions(name: str, outcome: pd.Series, source_table: TextTable, study: Study) -> Iterator[str]:
    rules = study.derive[study.outcome]
    conditions = {label: by_column[name] for label, by_column in rules.items() if name in by_column}
    text, start_column = source_table[name], study.compute[name].date_columns[0]
    has_no_event = values.is_missing_token(text) & ~values.is_missing_token(source_table[start_column])
    is_declared = source_table.find_declared_missing(study.compute[name].date_columns[1])
    is_unlabelled = has_no_event & ~is_declared & outcome.isna()
    if is_unlabelled.any() and not any(
        matches_empty(rule) for by_column in rules.values() for rule in by_column.values()
    ):
        yield (
            f"[derive.{study.outcome}] gives no outcome to {format_count(is_unlabelled.sum(), 'row')} in which "
            f"{name!r} is empty. If an empty date means no event, write that label's condition as "
            f"{{ min = ..., missing = true }}."
        )
    is_negative = pd.to_numeric(text, errors="coerce") < 0
    for label, condition in conditions.items():
        if (
            isinstance(condition, Bounds)
            and condition.min is None
            and (is_early := is_negative & (outcome == label)).any()
        ):
            yield (
                f"[derive.{study.outcome}] gives {label!r} to {format_count(is_early.sum(), 'row')}, such as row "
                f"{is_early.idxmax()}, whose event is before {start_column!r}. To leave them out, add exclude = "
                f"{{ {name} = {{ max = -1 }} }}. To keep them, give the condition a min."
            )
