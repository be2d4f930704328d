"""Keeps fitted models and trials between runs. `evaluation.run_cache` reads and writes the entries."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pooch

from risksets import paths
from risksets.evaluation import run_cache
from risksets.runner.checksums import hash_value
from risksets.runner.plan import Plan
from risksets.runner.source_tree import SourceTree

CACHE_NAME = ".risksets-cache"
MAX_CACHE_BYTES = 2 * 10**9


def locate_cache(plan: Plan, output_directory: Path) -> Path:
    """A study's entries stay with its output. Those of the built-in cohorts serve every output directory."""
    if study_path := plan.selection.study_path:
        # A copy of the directory gets another name, so a run never unpickles entries that came from someone else.
        version = hash_value([str(output_directory), plan.jobs[0].data])
        return output_directory / CACHE_NAME / study_path.stem / version
    return (paths.CHECKOUT or pooch.os_cache("risksets")) / CACHE_NAME / "built-in"


def prepare_run_cache(run_directory: Path, cache_directory: Path | None, tree: SourceTree) -> None:
    """Create the directory for one run's entries. Without `cache_directory`, the run reads no earlier entry."""
    fingerprints = {
        module: hash_value([tree.collect_dependencies([module]), tree.library_checksum])
        for module, file in tree.module_files.items()
        if run_cache.load_or_compute.__name__.encode() in tree.contents[file]
    }
    settings = {"directory": cache_directory and str(cache_directory), "fingerprints": fingerprints}
    run_directory.mkdir()
    (run_directory / run_cache.SETTINGS_FILENAME).write_text(json.dumps(settings), encoding="utf-8")


def save_entries(run_directory: Path, cache_directory: Path) -> None:
    """Move a run's persistent entries to `cache_directory`, and evict the least recently used beyond the limit."""
    with suppress(OSError):  # A read-only or full disk only makes the next run slower.
        root = next(directory for directory in cache_directory.parents if directory.name == CACHE_NAME)
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        root.chmod(0o700)
        (root / ".gitignore").write_text("*\n", encoding="utf-8")
        cache_directory.mkdir(parents=True, exist_ok=True)
        for path in run_directory.glob(f"*{run_cache.PERSISTENT_SUFFIX}"):
            for replaced_path in cache_directory.glob(f"{path.name.partition('.')[0]}.*"):
                replaced_path.unlink()
            path.chmod(0o600)
            path.move(cache_directory / "incoming.tmp").replace(cache_directory / path.name)
        total_bytes = 0
        for path in sorted(cache_directory.iterdir(), key=lambda path: -path.stat().st_mtime):
            total_bytes += path.stat().st_size
            if total_bytes > MAX_CACHE_BYTES:
                path.unlink()


def delete_outdated_study_entries(cache_directory: Path) -> None:
    """Delete the entries from a study's earlier data, which may describe people who have since been removed."""
    for directory in cache_directory.parent.glob("*/"):
        if directory != cache_directory:
            shutil.rmtree(directory)
