"""The documented limits on input size. This module has no imports, so that `--help` can use it."""

MAX_ROWS = 5_000_000
MAX_PREDICTORS = 200
MAX_LEVELS = 1_000
MAX_CLASSES = 8
MAX_TREES = 5_000
