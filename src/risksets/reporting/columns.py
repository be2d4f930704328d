"""The column registry. Frames use snake_case keys, and files, pages and figures use the labels of columns.toml."""

import tomllib
from typing import Literal, NamedTuple

import pandas as pd

from risksets.paths import PACKAGE

#: A "key" column has keys in its cells. A "flag" is written as yes or no. A "proportion" or "proportion_difference" is
#: displayed in per cent. An "inherited" column, such as an interval's bound, has the unit of the column before it.
type Unit = Literal[
    "text", "key", "flag", "count", "proportion", "proportion_difference", "number", "p_value", "inherited"
]

#: Marks a heading that is data, such as a class or a predictor, so that it is never taken for a key.
_QUOTE = ":"


class Column(NamedTuple):
    key: str
    label: str
    unit: Unit


COLUMNS = frozendict(
    (key, Column(key, label, unit))  # type: ignore[arg-type]
    for unit, labels in tomllib.loads((PACKAGE / "reporting" / "columns.toml").read_text(encoding="utf-8")).items()
    for key, label in labels.items()
)
_KEYS = {column.label: key for key, column in COLUMNS.items()}
_TEMPLATES = {key: column.label.split("{}") for key, column in COLUMNS.items() if "{}" in column.label}


def get_column(key: str) -> Column:
    """The column of a key, of a template's "key:argument", or of a quoted heading. Any other raises KeyError."""
    name, is_template, argument = key.partition(":")
    if key.startswith(_QUOTE):
        return Column(key, argument, "number")
    column = COLUMNS[name]
    return column._replace(key=key, label=column.label.format(argument)) if is_template else column


def get_label(key: str) -> str:
    return get_column(key).label


def get_measure_unit(measure: str) -> Unit:
    """The unit of a cell of a "measure" column, which holds a key or else free text."""
    return get_column(measure).unit if measure.partition(":")[0] in COLUMNS else "number"


def get_key(label: str) -> str:
    """The inverse of `get_label`. A heading that is data is returned unchanged."""
    if label in _KEYS:
        return _KEYS[label]
    for key, (prefix, suffix) in _TEMPLATES.items():
        if label.startswith(prefix) and label.endswith(suffix):
            return f"{key}:{label.removeprefix(prefix).removesuffix(suffix)}"
    return label


def quote_heading(heading: object) -> str:
    """A key whose label is `heading` itself."""
    return f"{_QUOTE}{heading}"


def label_cells(values: pd.Series) -> pd.Series:
    """A column's values for display: in a "key" column each key becomes its label."""
    if get_column(values.name).unit != "key":
        return values
    return values.map(lambda value: get_label(value) if value.partition(":")[0] in COLUMNS else value)


def restore_keys(table: pd.DataFrame) -> pd.DataFrame:
    """A table that was read from a CSV file, with keys for its labels and booleans for its flags."""
    table = table.rename(columns=get_key)
    for key in table.columns.intersection(list(COLUMNS)):
        match COLUMNS[key].unit:
            case "key":
                table[key] = table[key].map(get_key)
            case "flag":
                table[key] = table[key] == "yes"
    return table
