"""The package's paths. No other module builds a path from its own location."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
_PROJECT = PACKAGE.parents[1]

#: The repository, which holds the committed outputs; None when installed from a wheel.
CHECKOUT = _PROJECT if (_PROJECT / "run_all.sh").is_file() else None
NOTEBOOKS = (CHECKOUT or PACKAGE) / "notebooks"
TEMPLATES = PACKAGE / "templates"
PUBLISHED = PACKAGE / "data" / "published.toml"
BUILT_IN_STUDIES = PACKAGE / "data" / "builtin"
#: The environment variable through which the runner passes a cache directory to its notebooks.
CACHE_ENVIRONMENT_VARIABLE = "RISKSETS_RUN_CACHE"


def get_default_output_directory() -> Path:
    """The output directory of a run that must not replace the committed outputs. Git ignores it."""
    return (CHECKOUT or Path.cwd()) / "output"


def is_checkout(directory: Path) -> bool:
    """Whether `directory` is a clone of this project, this one or another."""
    return (directory / "run_all.sh").is_file() and (directory / "src" / "risksets").is_dir()
