"""Formats an `OutputDiff` as Markdown, for a terminal or a GitHub job summary."""

import re
from collections.abc import Iterator

from risksets.data.messages import format_count, format_list
from risksets.reporting.escaping import escape_markdown
from risksets.runner.diff import Change, OutputDiff, TableChange

TITLE = "What changed in the outputs"
MAX_BLOCK_LINES = 20
MAX_LINE_LENGTH = 400
#: GitHub rejects a job summary of over 1 MiB.
MAX_BYTES = 900_000


def format_summary(diff: OutputDiff) -> str:
    counts = {
        "verdict": len(diff.verdicts),
        "headline": len(diff.headlines),
        "table": len(diff.tables),
        "figure": len(diff.figures),
        "notebook": len(diff.notebooks),
    }
    changed = format_list(format_count(count, noun) for noun, count in counts.items() if count)
    sentences = [
        f"{name} was {old or 'the default'} and is {new or 'the default'}." for name, old, new in diff.parameters
    ]
    sentences += [f"{changed} changed."] if changed else []
    for files, verb in [(diff.added_files, "added"), (diff.removed_files, "removed")]:
        if files:
            sentences.append(f"{format_count(len(files), 'file was', 'files were')} {verb}.")
    return " ".join(sentences) or "Nothing changed."


def format_markdown(diff: OutputDiff, old_name: str, new_name: str) -> str:
    blocks = [f"# {TITLE}", escape_markdown(f"From {old_name} to {new_name}: {format_summary(diff)}")]
    size = 0
    for block in _iter_blocks(diff):
        size += len(block.encode()) + 2
        if size > MAX_BYTES:
            blocks.append("The remaining changes are omitted. The .html form has them.")
            break
        blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def _iter_blocks(diff: OutputDiff) -> Iterator[str]:
    if diff.verdicts:
        yield "## Verdicts"
        yield "\n".join(
            f"- {escape_markdown(name)}: {escape_markdown(old or 'absent')} → **{escape_markdown(new or 'absent')}**"
            for name, old, new in diff.verdicts
        )
    if diff.headlines:
        yield "## Headlines"
    for name, old, new in diff.headlines:
        was, now = escape_markdown(old or "absent"), escape_markdown(new or "absent")
        yield f"**{escape_markdown(name)}**\n\n- Was: {was}\n- Now: {now}"
    if diff.tables:
        yield "## Tables"
    for table in diff.tables:
        yield f"### {escape_markdown(table.file)}\n\n{_format_code_block(list(_iter_table_lines(table)))}"
    if diff.figures:
        yield "## Figures\n\n" + _format_code_block([figure.file for figure in diff.figures])
    if diff.notebooks:
        yield "## Notebooks"
    for key, changes in diff.notebooks.items():
        yield f"### {escape_markdown(key)}\n\n{_format_code_block(list(_iter_notebook_lines(changes)), 'diff')}"
    for heading, files in [("Added", diff.added_files), ("Removed", diff.removed_files)]:
        if files:
            yield f"## {heading}\n\n{_format_code_block(files)}"


def _iter_table_lines(table: TableChange) -> Iterator[str]:
    yield from (f"column {heading!r} added" for heading in table.added_headings)
    yield from (f"column {heading!r} removed" for heading in table.removed_headings)
    if not (table.rows or table.added_headings or table.removed_headings):
        yield "columns reordered"
    for number, old, new in table.rows:
        if old is None or new is None:
            yield f"row {number} {'added' if new else 'removed'}: {', '.join(old or new or ())}"
            continue
        cells = [Change(*cell) for cell in zip(table.headings, old, new, strict=True)]
        label = ", ".join(cell.new[:30] for cell in cells[:3] if cell.old == cell.new and cell.new)
        changes = (f"{name} {old or '(blank)'} → {new or '(blank)'}" for name, old, new in cells if old != new)
        yield f"row {number}{label and f' ({label})'}: {'; '.join(changes)}"


def _iter_notebook_lines(changes: list[Change]) -> Iterator[str]:
    for _, old, new in changes:
        yield from (f"{sign} {text}" for sign, text in [("-", old), ("+", new)] if text)


def _format_code_block(lines: list[str], language: str = "") -> str:
    shown = [
        line if len(line) <= MAX_LINE_LENGTH else f"{line[:MAX_LINE_LENGTH]}..." for line in lines[:MAX_BLOCK_LINES]
    ]
    if len(lines) > len(shown):
        shown.append(f"and {len(lines) - len(shown):,} more")
    text = "\n".join(shown)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])  # No cell can close it.
    return f"{fence}{language}\n{text}\n{fence}"
