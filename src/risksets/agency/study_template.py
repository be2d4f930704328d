"""Formats the study file that `init` prints. It describes each column, and sets only `data`."""

from collections import Counter
from pathlib import Path
from textwrap import fill

import pandas as pd

from risksets.data.disclosure import MIN_GROUP_SIZE
from risksets.data.messages import format_setting, format_toml
from risksets.data.readers import dates, values
from risksets.data.readers.text_table import TextTable, read_table
from risksets.errors import InputError

MAX_LISTED_VALUES = 8

_SETTINGS_TEMPLATE = """
# Required. Remove each # and fill in the setting, from the columns listed below.
# outcome = "COLUMN"          # what is forecast; a blank means not yet known
# classes = ["...", "..."]    # the outcome's values, MOST SERIOUS FIRST
# predictors = ["COLUMN"]     # only what is known on the day that a case is forecast

# Optional.
# audit = ["COLUMN"]          # such as race: reported on, never predicted from
# baseline = "COLUMN"         # the score of the tool in use, to compare with
# id = "COLUMN"               # names each case in forecasts
# person = "COLUMN"           # keeps one person's cases in one split
# date = "COLUMN"             # when follow-up starts
# follow_up_days = 730        # how long an outcome takes to be known
# data_end = YYYY-MM-DD       # the last day that the records of outcomes cover
# missing = { COLUMN = [999] }    # codes that mean "no value"
# alpha = 0.25                # each class is covered at least 1 - alpha of the time
"""


def format_study_template(path: Path) -> str:
    table = read_table(path)
    lines = [format_setting("data", (path if path.parent == Path() else path.resolve()).as_posix()), _SETTINGS_TEMPLATE]
    lines.append(f"# The columns of its {len(table.rows):,} rows:")
    for name in table.columns:
        description = f"{format_toml(name)}: {_describe_column(table, name)}"
        lines.append(fill(description, 118, initial_indent="# ", subsequent_indent="#     ", break_on_hyphens=False))
    return "\n".join(lines) + "\n"


def _describe_column(table: TextTable, name: str) -> str:
    try:
        text = table[name]
    except InputError as error:
        return f"unreadable. {error}"
    if not len(values.drop_missing(text)):
        return "empty."
    column_type = _infer_column_type(text)
    counts = Counter(filter(None, text.tolist()))
    sentences = [f"{column_type}; {len(counts):,} different; {len(text) - counts.total():,} blank."]
    # The subject column is not known yet, so each row counts as a subject. A date may be a birth date.
    frequent_counts = {
        value: count for value, count in counts.most_common(MAX_LISTED_VALUES) if count >= MIN_GROUP_SIZE
    }
    if frequent_counts and column_type != "dates":
        entries = (f"{format_toml(value[:60])} ({count:,})" for value, count in frequent_counts.items())
        sentences.append(f"Commonest: {', '.join(entries)}.")
    return " ".join(sentences)


def _infer_column_type(text: pd.Series) -> str:
    if dates.is_date_column(text):
        return "dates"
    if values.is_boolean_text(text):
        return "yes or no"
    return "numbers" if values.is_numeric_text(text) else "text"
