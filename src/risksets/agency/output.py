"""Validates output paths and writes files atomically."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from risksets.errors import InputError


def check_output_path(
    option: str, path: Path, input_paths: Iterable[Path], file_type: str, has_file_type: Callable[[Path], bool]
) -> None:
    """Raise InputError if `path`, the value of `option`, is not writable, is an input, or is not of `file_type`.

    A command calls this before any slow computation.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"{option} must name a regular file; got {path}, which is not one.")
    for input_path in input_paths:
        if path.exists() and input_path.exists() and path.samefile(input_path):
            raise InputError(f"{option} {path} would overwrite the input {input_path}. Choose another name.")
    if path.exists() and path.stat().st_size and not has_file_type(path):
        raise InputError(
            f"{option} {path} exists and is not {file_type}, so it is not overwritten. Choose another name."
        )
    existing_path = next(ancestor for ancestor in (path.resolve(), *path.resolve().parents) if ancestor.exists())
    if not os.access(existing_path, os.W_OK) or not (path.exists() or existing_path.is_dir()):
        raise InputError(f"Cannot write {option} {path}: {existing_path} is read-only, or is not a directory.")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path`, with mode 0o600, if the block completes without an exception."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".risksets", dir=path.parent) as directory:
        temporary_path = Path(directory) / path.name
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.chmod(0o600)
        temporary_path.replace(path)
