"""Normalizes text for comparing column names, class labels and categories."""

import re
import unicodedata

#: Invisible characters in exported files: NUL, a zero-width space and a byte-order mark.
_INVISIBLE_CHARACTERS = re.compile("[\0\u200b\ufeff]")
_ZERO_FRACTION = re.compile(r"(?<=\d)[.,]0{1,2}$")


def normalize_whitespace(text: str) -> str:
    """Collapse whitespace, compose accents (NFC) and remove invisible characters."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE_CHARACTERS.sub("", text)).split())


def normalize_label(text: str) -> str:
    """Return a comparison key that ignores letter case, extra whitespace, a trailing period and the .0 of 1.0."""
    normalized = normalize_whitespace(unicodedata.normalize("NFKC", text)).casefold()
    return _ZERO_FRACTION.sub("", normalized).removesuffix(".") or normalized


def strip_leading_zeros(text: str) -> str:
    """Remove the zero padding that a display format adds to an integer. Other text is unchanged."""
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def normalize_column_name(name: str) -> str:
    """Apply `normalize_label` and remove word separators, so that "Case ID" matches case_id."""
    return re.sub(r"(?<=\w)[ _-]+(?=[^\W_])", "", normalize_label(name))
