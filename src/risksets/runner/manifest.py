"""Records the jobs and files of an output directory. A run replaces or deletes only those files."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from risksets.errors import InputError
from risksets.paths import is_checkout
from risksets.runner.checksums import hash_file

MANIFEST_NAME = ".risksets-outputs.json"
BUILT_IN_ORIGIN = "the built-in data"


class JobRecord(BaseModel):
    """A job's last execution. The executed notebook is stored as `site/<job key>.ipynb`."""

    version: str
    parameters: dict[str, Any]
    data: dict[str, str]
    #: The checksum of each input, by a name that can be shown as the reason for an execution.
    inputs: dict[str, str]
    #: The paths of its tables and figures.
    outputs: list[str]
    #: The `Notebook.source_checksum`, title and question of the stored notebook.
    source_checksum: str = ""
    title: str = ""
    question: str = ""


class OutputManifest(BaseModel):
    #: By run name, the path of the study file relative to the output directory, or `BUILT_IN_ORIGIN`.
    origins: dict[str, str] = {}
    #: The SHA-256 of each file when it was written, by its path relative to the output directory.
    files: dict[str, str] = {}
    #: By job key.
    jobs: dict[str, JobRecord] = {}
    #: A checksum of the inputs of each file of the site that is derived from other outputs.
    page_inputs: dict[str, str] = {}

    def is_unmodified(self, output_directory: Path, relative_path: str) -> bool:
        """Return whether the file matches its recorded checksum. A modified file contains a user's edits."""
        path = output_directory / relative_path
        return path.is_file() and self.files.get(relative_path) == hash_file(path)

    def reserve_run_name(self, run_name: str, study_path: Path | None, output_directory: Path) -> None:
        """Record the origin of `run_name`, or raise if `output_directory` has its results from another origin."""
        origin = (
            Path(os.path.relpath(study_path.resolve(), output_directory)).as_posix() if study_path else BUILT_IN_ORIGIN
        )
        for existing_name, existing_origin in self.origins.items():
            has_results = (output_directory / "tables" / existing_name).is_dir()
            if existing_name.casefold() == run_name.casefold() and existing_origin != origin and has_results:
                raise InputError(
                    f"{output_directory} already contains results named {existing_name!r}, generated from "
                    f"{existing_origin}. This run uses {origin} and would overwrite them. Choose another --out, "
                    f"rename the study file, or delete tables/{existing_name} in that directory."
                )
        self.origins[run_name] = origin


def read_output_manifest(output_directory: Path) -> OutputManifest:
    try:
        return OutputManifest.model_validate_json((output_directory / MANIFEST_NAME).read_bytes())
    except FileNotFoundError:
        return OutputManifest()
    except ValidationError:
        generated = "site/" if is_checkout(output_directory) else "site/, tables/, figures/"
        raise InputError(
            f"{output_directory / MANIFEST_NAME} is damaged, so a run cannot tell its own files from yours. Delete it "
            f"with {generated} and provenance.json, or choose another --out."
        ) from None
