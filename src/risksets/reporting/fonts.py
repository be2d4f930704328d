"""Finds installed fonts for the characters of a study that the default font lacks."""

import warnings
from contextlib import suppress
from typing import NamedTuple

import matplotlib as mpl
from matplotlib import font_manager

from risksets.data.cohort import Cohort

DEFAULT_FAMILY = "DejaVu Sans"


class FontSelection(NamedTuple):
    #: Fallback font files, in order of preference.
    paths: list[str]
    #: The characters that no installed font has.
    missing: set[str]


def collect_characters(cohort: Cohort) -> set[str]:
    """The non-ASCII characters of the names and categories that a figure may show."""
    study = cohort.study
    columns = [*cohort.cases[study.predictors].select_dtypes(exclude="number").items(), *cohort.membership.items()]
    levels = [str(level) for _, column in columns for level in column.unique()]
    text = "".join([*study.classes, *study.columns, *study.labels.values(), *levels])
    return {character for character in text if not character.isascii() and character.isprintable()}


def select_fonts(characters: set[str]) -> FontSelection:
    paths: list[str] = []
    missing = characters - _find_glyphs(font_manager.findfont(DEFAULT_FAMILY), characters)
    # The system is searched because matplotlib's cached font list omits fonts that were installed later.
    installed = font_manager.findSystemFonts() if missing else []
    for path in sorted(installed, key=lambda path: ("bold" in path.lower(), "sans" not in path.lower(), path)):
        with suppress(RuntimeError, OSError):  # FreeType rejects damaged and bitmap-only fonts.
            if glyphs := _find_glyphs(path, missing):
                font_manager.fontManager.addfont(path)
                missing, paths = missing - glyphs, [*paths, path]
        if not missing:
            break
    return FontSelection(paths, missing)


def apply_fonts(selection: FontSelection) -> None:
    """Add the fallback fonts to matplotlib's settings. The caller reports `selection.missing` once."""
    if selection.paths:
        fallbacks = [font_manager.get_font(path).family_name for path in selection.paths]
        mpl.rcParams["font.family"] = [DEFAULT_FAMILY, *fallbacks]
    if selection.missing:
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from font|Matplotlib currently does not support")


def describe_missing_glyphs(missing: set[str]) -> str:
    return (
        f"No installed font has the characters {' '.join(sorted(missing)[:5])}, so figures show boxes for them; the "
        "tables are unaffected. Install a font that has them, such as fonts-noto-cjk or fonts-noto, and run again."
    )


def _find_glyphs(path: str, characters: set[str]) -> set[str]:
    font = font_manager.get_font(path)
    return {character for character in characters if font.get_char_index(ord(character))}
