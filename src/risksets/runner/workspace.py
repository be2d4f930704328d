"""Stages a run's files, and moves them into the output directory only when all are complete."""

import shutil
import signal
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from risksets import paths
from risksets.data.messages import format_quoted
from risksets.errors import InputError
from risksets.runner.checksums import hash_file, hash_files
from risksets.runner.manifest import MANIFEST_NAME, OutputManifest, read_output_manifest

#: The directories of a checkout that contain committed outputs, which a default run may overwrite.
COMMITTED_DIRECTORIES = ("tables/", "figures/", "notebooks/")
#: A user's edits of an output are moved here when it is rebuilt.
EDITED_DIRECTORY = "edited"


class Workspace:
    """An output directory as it will be once its staged files are published. A `file` is a relative POSIX path."""

    def __init__(self, output_directory: Path, temporary_directory: Path, input_paths: Collection[Path] = ()) -> None:
        self.output_directory = output_directory
        self.temporary_directory = temporary_directory
        self.staging_directory = temporary_directory / "staged"
        self.input_paths = input_paths
        self.manifest: OutputManifest = read_output_manifest(output_directory)

    def stage_file(self, file: str) -> Path:
        """The path to write in order to replace `file`."""
        path = self.staging_directory / file
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def is_staged(self, file: str) -> bool:
        return (self.staging_directory / file).is_file()

    def get_path(self, file: str) -> Path:
        """The staged `file`, or else the existing one."""
        return (self.staging_directory if self.is_staged(file) else self.output_directory) / file

    def is_intact(self, file: str) -> bool:
        """Whether `file` is staged, or is as an earlier run wrote it."""
        return self.is_staged(file) or self.manifest.is_unmodified(self.output_directory, file)

    def check_replaceable(self, files: Iterable[str]) -> None:
        """Raise InputError if writing `files` would overwrite an input, or a file that no run wrote."""
        conflicts = []
        for file in files:
            path = self.output_directory / file
            is_output = (self._is_committed(file) or file in self.manifest.files) and path.is_file()
            if path.exists() and not (is_output and path.resolve() not in self.input_paths):
                conflicts.append(file)
        if conflicts:
            raise InputError(
                f"This run would overwrite files in {self.output_directory} that are its inputs or that no earlier run "
                f"wrote: {format_quoted(conflicts)}. No file was overwritten. Move or delete these files, or choose "
                "another --out."
            )

    def publish_files(self, obsolete_files: Iterable[str] = ()) -> None:
        """Move the staged files into place, delete the unmodified `obsolete_files`, and save the manifest."""
        staged = hash_files(self.staging_directory, "**/*")
        self.check_replaceable(staged)
        changed = [file for file, checksum in staged.items() if hash_file(self.output_directory / file) != checksum]
        backups = [self._back_up_edits(file) for file in changed if self._has_edits(file)]
        obsolete = (set(obsolete_files) & self.manifest.files.keys()) - staged.keys()
        files_to_delete = [
            file
            for file in sorted(obsolete)
            if self.is_intact(file) and (self.output_directory / file).resolve() not in self.input_paths
        ]
        files = self.manifest.files | staged
        self.manifest.files = {file: checksum for file, checksum in sorted(files.items()) if file not in obsolete}
        self.stage_file(MANIFEST_NAME).write_text(self.manifest.model_dump_json(indent=1), encoding="utf-8")
        self._replace_atomically([*backups, *changed, MANIFEST_NAME], files_to_delete)
        shutil.rmtree(self.staging_directory)
        for file in backups:
            print(f"An edited output was rebuilt. The edited copy is {self.output_directory / file}", file=sys.stderr)

    def _is_committed(self, file: str) -> bool:
        return paths.is_checkout(self.output_directory) and file.startswith(COMMITTED_DIRECTORIES)

    def _has_edits(self, file: str) -> bool:
        is_unmodified = self.manifest.is_unmodified(self.output_directory, file)
        return (self.output_directory / file).is_file() and not is_unmodified and not self._is_committed(file)

    def _back_up_edits(self, file: str) -> str:
        candidates = (f"{EDITED_DIRECTORY}/{number}/{file}" for number in count(1))
        backup = next(candidate for candidate in candidates if not (self.output_directory / candidate).exists())
        shutil.copy2(self.output_directory / file, self.stage_file(backup))
        return backup

    def _replace_atomically(self, files_to_write: list[str], files_to_delete: list[str]) -> None:
        """Rename each file atomically, so none is partially written. On failure, roll back the earlier changes."""
        backup_directory = self.temporary_directory / "replaced"
        shutil.rmtree(backup_directory, ignore_errors=True)
        for file in [*files_to_write, *files_to_delete]:
            for directory in (self.output_directory, backup_directory):
                (directory / file).parent.mkdir(parents=True, exist_ok=True)
            if (self.output_directory / file).exists():
                shutil.copy2(self.output_directory / file, backup_directory / file)
        changed_files = []
        with _ignore_signals():
            try:
                for file in [*files_to_delete, *files_to_write]:
                    if file in files_to_delete:
                        (self.output_directory / file).unlink()
                    else:
                        (self.staging_directory / file).replace(self.output_directory / file)
                    changed_files.append(file)
            except OSError as error:
                for changed_file in changed_files:
                    if (backup_directory / changed_file).exists():
                        (backup_directory / changed_file).replace(self.output_directory / changed_file)
                    else:
                        (self.output_directory / changed_file).unlink()
                raise InputError(
                    f"Cannot replace {self.output_directory / file} ({error.strerror or error}). Check whether it is "
                    "open in another program. The existing outputs are unchanged."
                ) from None


@contextmanager
def open_workspace(output_directory: Path, input_paths: Collection[Path] = ()) -> Iterator[Workspace]:
    """Lock `output_directory`, and yield a workspace whose staged files are on the same file system."""
    output_directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(output_directory / ".risksets.lock")
    temporary_directory = output_directory / ".risksets-staging"
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print(f"Waiting for another run to finish writing to {output_directory}", file=sys.stderr)
        lock.acquire()
    try:
        shutil.rmtree(temporary_directory, ignore_errors=True)  # A killed run does not remove it.
        temporary_directory.mkdir(mode=0o700)  # It will contain fitted forests, which can leak their training data.
        yield Workspace(output_directory, temporary_directory, input_paths)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
        lock.release()


@contextmanager
def _ignore_signals() -> Iterator[None]:
    previous_handlers = {
        signal_number: signal.signal(signal_number, signal.SIG_IGN) for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
