"""A run replaces or deletes only the files in its manifest, and does so atomically."""

from pathlib import Path

import pytest

from risksets.errors import InputError
from risksets.runner.manifest import MANIFEST_NAME
from risksets.runner.workspace import open_workspace


def write_files(directory, files):
    for relative_path, text in files.items():
        (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (directory / relative_path).write_text(text, encoding="utf-8")


def read_outputs(output_directory):
    return {
        path.relative_to(output_directory).as_posix(): path.read_text(encoding="utf-8")
        for path in output_directory.glob("*/**/*.*")
    }


def publish_files(output_directory, files, input_paths=(), run_name="a", study_path=None):
    with open_workspace(output_directory, input_paths) as workspace:
        workspace.manifest.reserve_run_name(run_name, study_path, output_directory)
        write_files(workspace.staging_directory, files)
        workspace.publish_files(workspace.manifest.files)


def test_only_unmodified_files_in_the_manifest_are_deleted(tmp_path):
    user_files = {"tables/a/user.csv": "user", "figures/a/user.png": "user", "site/a/user.html": "user"}
    write_files(tmp_path, user_files)
    publish_files(
        tmp_path, dict.fromkeys(["tables/a/regenerated.csv", "tables/a/stale.csv", "tables/a/edited.csv"], "1")
    )
    write_files(tmp_path, edited_files := {"tables/a/edited.csv": "edited by the user"})
    publish_files(tmp_path, {"tables/a/regenerated.csv": "2"})
    assert read_outputs(tmp_path) == user_files | edited_files | {"tables/a/regenerated.csv": "2"}


@pytest.mark.parametrize("file", ["site/index.html", "tables/a/rows.csv"])
def test_untracked_file_aborts_before_any_replacement(tmp_path, file):
    publish_files(tmp_path, {"tables/a/first.csv": "1", "tables/a/generated.csv": "1"})
    write_files(tmp_path, {file: "user"})
    snapshot = read_outputs(tmp_path)
    with pytest.raises(InputError, match=file):
        publish_files(tmp_path, {"tables/a/first.csv": "2", file: "2"})
    assert read_outputs(tmp_path) == snapshot


def test_edited_output_is_backed_up_before_it_is_replaced(tmp_path):
    publish_files(tmp_path, {"tables/a/t.csv": "1"})
    for text in ("first edit", "second edit"):
        write_files(tmp_path, {"tables/a/t.csv": text})
        publish_files(tmp_path, {"tables/a/t.csv": "1"})
    backups = {"edited/1/tables/a/t.csv": "first edit", "edited/2/tables/a/t.csv": "second edit"}
    assert read_outputs(tmp_path) == {"tables/a/t.csv": "1"} | backups


def test_input_file_is_not_overwritten_even_if_in_the_manifest(tmp_path):
    publish_files(tmp_path, {"tables/a/rows.csv": "1"})
    with pytest.raises(InputError, match=r"rows\.csv"):
        publish_files(tmp_path, {"tables/a/rows.csv": "2"}, input_paths=[tmp_path / "tables/a/rows.csv"])


def test_directory_without_a_manifest_is_unchanged(tmp_path):
    publish_files(tmp_path, existing_files := {"tables/a/t.csv": "1"})
    (tmp_path / MANIFEST_NAME).unlink()
    with pytest.raises(InputError, match="no earlier run wrote"):
        publish_files(tmp_path, {"tables/a/t.csv": "2"})
    assert read_outputs(tmp_path) == existing_files


def test_damaged_manifest_is_named(tmp_path):
    (tmp_path / MANIFEST_NAME).write_text('{"files": {')
    with pytest.raises(InputError, match=f"{MANIFEST_NAME} is damaged"):
        publish_files(tmp_path, {})


def test_study_cannot_overwrite_results_of_a_built_in_cohort(tmp_path):
    publish_files(tmp_path, {"tables/broward/t.csv": "1"}, run_name="broward")
    with pytest.raises(InputError, match="already contains results named 'broward'"):
        publish_files(tmp_path, {}, run_name="Broward", study_path=tmp_path / "Broward.toml")


@pytest.mark.parametrize("locked_name", ["1.csv", "3.csv", MANIFEST_NAME])
def test_failed_rename_rolls_back_every_file(tmp_path, monkeypatch, locked_name):
    publish_files(tmp_path, old_files := {f"tables/a/{number}.csv": "old" for number in (0, 1, 3)})
    original_replace = Path.replace

    def replace_unless_locked(source, target):
        if target.name == locked_name:
            raise PermissionError(13, "Permission denied")
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    with pytest.raises(InputError, match="open in another program"):
        publish_files(tmp_path, {f"tables/a/{number}.csv": "new" for number in (1, 2, 3)})
    assert read_outputs(tmp_path) == old_files
