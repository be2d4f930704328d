"""Shares slow results between the notebooks of a run, and between runs. `runner.cache` manages the directories."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import joblib
from filelock import FileLock

from risksets.paths import CACHE_ENVIRONMENT_VARIABLE

#: In the run's directory. It holds the "directory" of earlier runs' entries, or null, and the "fingerprints" of the
#: modules that use the cache. A fingerprint covers a module's imports and the libraries.
SETTINGS_FILENAME = "settings.json"
#: The runner keeps the entries with this suffix for later runs.
PERSISTENT_SUFFIX = ".joblib"


def is_enabled() -> bool:
    """Outside a run, as under bare papermill, there is no cache."""
    return CACHE_ENVIRONMENT_VARIABLE in os.environ


def load_or_compute[Result](
    name: str, parameters: Mapping[str, object], compute: Callable[[], Result], *, is_persistent: bool = True
) -> Result:
    """`compute()`, or its cached result.

    `parameters` must hold, by `repr`, everything that the result depends on except the code that `compute`'s module
    imports. A result that contains an analyst's rows must not be persistent.
    """
    if not is_enabled():
        return compute()
    run_directory = Path(os.environ[CACHE_ENVIRONMENT_VARIABLE])
    settings = json.loads((run_directory / SETTINGS_FILENAME).read_bytes())
    fingerprint = settings["fingerprints"].get(compute.__module__)
    key = f"{name}-{hashlib.sha256(repr([fingerprint, sorted(parameters.items())]).encode()).hexdigest()[:32]}"
    with FileLock(run_directory / f"{key}.lock"):
        for directory in filter(None, [run_directory, settings["directory"]]):
            for path in Path(directory).glob(f"{key}.*.*"):
                with suppress(OSError):  # Another run may evict the entry.
                    if path.suffixes[-2] == f".{_hash_file(path)}":
                        path.touch()  # Eviction goes by the time of last use.
                        return joblib.load(path)
                    path.unlink()
        temporary_path = run_directory / f"{key}.tmp"
        joblib.dump(compute(), temporary_path)
        suffix = PERSISTENT_SUFFIX if is_persistent and fingerprint else ".transient"
        # The name holds the content's checksum, so a damaged entry is detected before it is unpickled.
        return joblib.load(temporary_path.replace(run_directory / f"{key}.{_hash_file(temporary_path)}{suffix}"))


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
