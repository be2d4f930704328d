"""Reads what calamine does not report about an .xlsx file, and repairs what it cannot load."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

lazy from openpyxl.utils import get_column_letter

from risksets.data.readers.cell_text import UNCALCULATED, format_cell

_STYLES_PART = "xl/styles.xml"
_WORKBOOK_PART = "xl/workbook.xml"
#: The built-in number formats that display a percentage. Built-in formats are not listed in the file.
_PERCENT_FORMATS = {"9": "0%", "10": "0.00%"}
#: Quoted text, an escaped character, padding, and a colour or locale: none changes the displayed number.
_FORMAT_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')


def repair_xlsx(archive: zipfile.ZipFile) -> bytes | None:
    """Return a copy that calamine can load, with the same values, or None if `archive` needs no repair."""
    styles = archive.read(_STYLES_PART) if _STYLES_PART in archive.namelist() else b""
    # Calamine overflows on a large number that is displayed as elapsed time.
    repaired_styles = re.sub(
        rb'formatCode="[^"]*\[(h+|m+|s+)\][^"]*"', b'formatCode="General"', styles, flags=re.IGNORECASE
    )
    repaired_styles = repaired_styles.replace(b'Id="46"', b'Id="0"')
    repaired_parts = {_STYLES_PART: repaired_styles} if repaired_styles != styles else {}
    for part in archive.infolist():
        if part.filename.startswith("xl/worksheets/") and _is_sparse(archive, part):
            repaired_parts[part.filename] = _remove_gaps(archive.read(part))
    if not repaired_parts:
        return None
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as repaired_archive:
        for name in archive.namelist():
            repaired_archive.writestr(name, repaired_parts.get(name) or archive.read(name))
    return buffer.getvalue()


def iter_displayed_cells(archive: zipfile.ZipFile, sheet_name: str) -> Iterator[tuple[int, int, str]]:
    """Yield the row index, column index and text of each percentage, zero-padded integer and uncalculated formula."""
    formats = _read_number_formats(archive)
    content = archive.read(_find_sheet_part(archive, sheet_name))
    # Writers that do not calculate ask Excel to do so on loading. XlsxWriter stores 0 as each formula's result.
    is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(_WORKBOOK_PART)) is not None
    if not formats and not re.search(rb"<(\w+:)?f[ >]", content):
        return
    row_index = -1
    for _, row in ElementTree.iterparse(io.BytesIO(content)):
        if not row.tag.endswith("}row"):
            continue
        row_index = int(row.get("r", row_index + 2)) - 1
        column_index = -1
        namespace = row.tag.removesuffix("row")
        for cell in row.iterfind(f"{namespace}c"):
            letters = cell.get("r", "").rstrip("0123456789")
            column_index = _parse_column_letters(letters) - 1 if letters else column_index + 1
            is_number = cell.get("t", "n") == "n"
            value = cell.findtext(f"{namespace}v")
            if cell.find(f"{namespace}f") is not None and is_number and (not value or (is_stale and value == "0")):
                yield row_index, column_index, UNCALCULATED
            elif value and is_number and (code := formats.get(cell.get("s", "0"))):
                yield row_index, column_index, _apply_number_format(float(value), code)
        row.clear()


def _apply_number_format(number: float, code: str) -> str:
    if "%" in code:
        return f"{format_cell(100 * number)}%"
    return format_cell(number).zfill(len(code)) if number.is_integer() and number >= 0 else format_cell(number)


def _read_number_formats(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return, by style index, each format code that displays a percentage or leading zeros."""
    if _STYLES_PART not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read(_STYLES_PART))
    custom_formats = {
        entry.get("numFmtId"): entry.get("formatCode", "") for entry in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    codes = (
        _FORMAT_LITERALS.sub("", (_PERCENT_FORMATS | custom_formats).get(style.get("numFmtId"), "")).partition(";")[0]
        for style in styles.iterfind("{*}cellXfs/{*}xf")
    )
    return {str(index): code for index, code in enumerate(codes) if "%" in code or re.fullmatch("00+", code)}


def _find_sheet_part(archive: zipfile.ZipFile, sheet_name: str) -> str:
    sheets = ElementTree.fromstring(archive.read(_WORKBOOK_PART)).iterfind("{*}sheets/{*}sheet")
    attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == sheet_name)
    relation_id = next(value for name, value in attributes.items() if name.endswith("}id"))
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(relation.attrib["Target"] for relation in relations if relation.get("Id") == relation_id)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _is_sparse(archive: zipfile.ZipFile, sheet: zipfile.ZipInfo) -> bool:
    """Detect a mostly empty extent. Calamine allocates all of it, so one space in the last row can use a gigabyte."""
    with archive.open(sheet) as part:
        extent = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(2000))
    if extent is None:
        return False
    return _parse_column_letters(extent[1].decode()) * int(extent[2]) > max(sheet.file_size, 10**6)


def _parse_column_letters(letters: str) -> int:
    """Return the 1-based number of a column such as "AB"."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("@")
    return number


def _remove_gaps(sheet: bytes) -> bytes:
    """Remove the sheet's empty rows and columns, and renumber its cells and merged ranges."""
    content = re.sub("<dimension [^>]*/>", "", sheet.decode("latin-1"))
    attribute_pattern = re.compile(r'(?:(?<= r=")|(?<=<mergeCell ref="))[A-Z\d:]+(?=")')
    reference_pattern = re.compile(r"([A-Z]*)(\d+)")
    letters, row_numbers = map(
        set, zip(*reference_pattern.findall(" ".join(attribute_pattern.findall(content))), strict=True)
    )
    sorted_letters = sorted(letters - {""}, key=_parse_column_letters)
    column_mapping = {old: get_column_letter(new) for new, old in enumerate(sorted_letters, 1)} | {"": ""}
    row_mapping = {old: new for new, old in enumerate(sorted(row_numbers, key=int), 1)}

    def renumber_references(match: re.Match) -> str:
        return reference_pattern.sub(lambda cell: f"{column_mapping[cell[1]]}{row_mapping[cell[2]]}", match[0])

    return attribute_pattern.sub(renumber_references, content).encode("latin-1")
