"""Keeps users' text from being read as markup or as a formula."""

import re


def escape_markdown(text: str) -> str:
    """Replace whatever Markdown, HTML or MathJax would act on by its character reference."""
    active = r"[&<>*`\[\]\\$|~#{}@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]|^\d(?=\d*[.)](?:\s|$))"
    return re.sub(active, lambda match: f"&#{ord(match[0])};", " ".join(text.split()))


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Signed numbers stay as they are."""
    is_formula = text.startswith(("=", "+", "-", "@", "\t", "\r")) and not re.fullmatch(r"[+-]([\d.]+|inf)", text)
    return f"'{text}" if is_formula else text
