import warnings
from io import BytesIO
from pathlib import Path

import matplotlib as mpl
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure

from risksets.reporting.fonts import apply_fonts, describe_missing_glyphs, select_fonts

#: Matplotlib ships this font, which has the circled letter and no Chinese. Its default font has neither.
STIX = str(Path(mpl.get_data_path(), "fonts/ttf/STIXGeneral.ttf"))


@pytest.mark.parametrize(("text", "paths", "missing"), [("é", [], ""), ("Ⓐ", [STIX], ""), ("Ⓐ高", [STIX], "高")])
def test_fallback_font_is_used_and_other_characters_get_one_message(monkeypatch, text, paths, missing):
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [__file__, STIX])
    selection = select_fonts(set(text))
    assert selection == (paths, set(missing))
    assert missing in describe_missing_glyphs(selection.missing)
    with mpl.rc_context(), warnings.catch_warnings(action="error"):
        apply_fonts(selection)
        (figure := Figure()).suptitle(text)
        figure.savefig(BytesIO(), format="png")
