"""Formats a displayed table as LaTeX, for the booktabs package. Every cell is text."""

import re

_MATH = {"<": "<", ">": ">", "|": "|", "−": "-", "≈": r"\approx", "→": r"\to", "α": r"\alpha", "λ": r"\lambda"}
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # At the start of a row they would extend the line break.
    | {character: f"${command}$" for character, command in _MATH.items()}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"\N{NO-BREAK SPACE}": "~", "\n": " "}
)


def escape_latex(text: str) -> str:
    return text.translate(_ESCAPES)


def format_latex_table(rows: list[list[str]], caption: str) -> str:
    """A floating table whose first row is its header."""
    caption = re.sub(r"^(Table|Figure) \w+\. ", "", caption)  # LaTeX numbers its own floats.
    header, *body = (" & ".join(map(escape_latex, row)) + r" \\" for row in rows)
    lines = [
        r"% Requires \usepackage{booktabs}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape_latex(caption)}}}",
        rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}",
        *[r"\toprule", header, r"\midrule", *body, r"\bottomrule"],
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
