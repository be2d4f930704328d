"""SHA-256 checksums of files and values."""

import hashlib
import json
from pathlib import Path


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def hash_value(value: object) -> str:
    """A short checksum of a JSON-serialisable value, independent of the order of its keys."""
    return hash_bytes(json.dumps(value, sort_keys=True).encode())[:16]


def hash_file(path: Path) -> str:
    """The checksum of a file, or of the files of a directory such as a Parquet dataset; "" if `path` is neither."""
    if path.is_dir():
        return hash_bytes(json.dumps(hash_files(path, "**/*")).encode())
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(directory: Path, pattern: str) -> dict[str, str]:
    """The checksum of each file that matches `pattern`, by its path relative to `directory`."""
    paths = sorted(path for path in directory.glob(pattern) if path.is_file())
    return {path.relative_to(directory).as_posix(): hash_file(path) for path in paths}
