"""A notebook as plain text, for comparisons. As a script it is git's `textconv` filter, so it imports little."""

import hashlib
import html
import json
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any


def format_outputs(cell: Mapping[str, Any]) -> list[str]:
    """A line for each paragraph, table row and figure that a cell shows."""
    return [line for output in cell.get("outputs", []) for line in _iter_output_lines(output)]


def format_notebook(notebook: Mapping[str, Any], *, has_image_checksums: bool = False) -> list[str]:
    lines = []
    for cell in notebook["cells"]:
        lines += [f"[{cell['cell_type']}]", *"".join(cell["source"]).splitlines()]
        if outputs := format_outputs(cell):
            lines += ["[output]", *outputs]
        for output in cell.get("outputs", []) if has_image_checksums else []:
            if image := "".join(output.get("data", {}).get("image/png", "")).strip():
                lines.append(f"[image {hashlib.sha256(image.encode()).hexdigest()[:12]}]")
    return lines


def _iter_output_lines(output: Mapping[str, Any]) -> Iterator[str]:
    data = {mime_type: "".join(content) for mime_type, content in output.get("data", {}).items()}
    if "image/png" in data:
        text = f"[figure: {output.get('metadata', {}).get('image/png', {}).get('alt', '')}]"
    elif "text/html" in data:
        text = _strip_tags(data["text/html"])
    elif "text/markdown" in data:
        text = html.unescape(data["text/markdown"])
    else:
        text = data.get("text/plain") or "".join(output.get("text", output.get("evalue", "")))
    yield from filter(None, (line.strip() for line in text.splitlines()))


def _strip_tags(markup: str) -> str:
    """For the package's own HTML, in which every text is escaped."""
    markup = re.sub(r"</t[dh]> ?(?=<t[dh])", " | ", " ".join(markup.split()))
    return html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</(tr|p|li)>", "\n", markup)))


if __name__ == "__main__":
    notebook_lines = format_notebook(json.loads(Path(sys.argv[1]).read_bytes()), has_image_checksums=True)
    sys.stdout.buffer.write("".join(f"{line}\n" for line in notebook_lines).encode())
