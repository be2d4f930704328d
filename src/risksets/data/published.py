"""The values that the two sources publish. They are references for comparison, not inputs to the analysis."""

import tomllib

from risksets.paths import PUBLISHED

_VALUES = tomllib.loads(PUBLISHED.read_text(encoding="utf-8"))
PAPER = _VALUES["paper"]
POST = _VALUES["post"]
