"""Formats users' values, counts and settings for messages."""

import json
import re
from collections.abc import Iterable


def format_quoted(texts: list[str], max_count: int = 8) -> str:
    """Quote up to `max_count` of `texts`, escaping control characters and truncating each to 60 characters."""
    joined = ", ".join(repr(text if len(text) <= 60 else text[:57] + "...") for text in texts[:max_count])
    return joined + (f" and {len(texts) - max_count:,} more" if len(texts) > max_count else "")


def format_toml(value: object) -> str:
    """Format `value` as TOML. JSON strings and lists are valid TOML, except that JSON does not escape DEL."""
    if isinstance(value, dict):
        return "{ " + ", ".join(format_setting(name, entry) for name, entry in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def format_setting(name: str, value: object) -> str:
    """Format a line of a study file, for a message that suggests a setting."""
    return f"{name if re.fullmatch('[A-Za-z0-9_-]+', name) else format_toml(name)} = {format_toml(value)}"


def format_count(count: float, singular: str, plural: str = "") -> str:
    """Format a count as "1 row" or "1,200 rows", or with `plural`, as "1 row has" or "2 rows have"."""
    return f"{count:,.0f} {singular if count == 1 else plural or singular + 's'}"


def format_list(items: Iterable[object]) -> str:
    """Join `items` as "a, b and c"."""
    words = [str(item) for item in items]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"
