"""End-to-end tests of execution and failure, in a checkout that contains one minimal notebook."""

import json
import shutil
import signal

import psutil
import pytest

from risksets.data.builtin import sources
from risksets.errors import InputError
from risksets.paths import PACKAGE
from risksets.runner.plan import Selection, make_plan

ONLY_SIMULATED = ("--only", "simulated")


def test_runs_are_deterministic_and_ignore_installed_kernel_specs(checkout, public_data, tmp_path):
    (kernel_spec_directory := tmp_path / "jupyter/kernels/python3").mkdir(parents=True)
    (kernel_spec_directory / "kernel.json").write_text(
        json.dumps({"argv": ["false"], "display_name": "x", "language": "python"})
    )
    assert checkout.run_command("--only", "broward", JUPYTER_PATH=str(tmp_path / "jupyter"))[0] == 0
    first_outputs = checkout.read_outputs()
    injected_code = "report.save_table('stale', pd.DataFrame({'rows': [1]}))"
    assert checkout.run_command("--only", "broward", "--force", INJECTED_CODE=injected_code)[0] == 0
    assert (stale_path := checkout.directory / "tables/broward/stale.csv").exists()
    assert checkout.run_command("--only", "broward", "--force")[0] == 0
    assert checkout.read_outputs() == first_outputs
    assert not stale_path.exists()
    saved_notebook = checkout.notebook_path.read_text()
    assert "**Answer.** Yes." in saved_notebook
    assert str(tmp_path) not in saved_notebook
    assert "papermill" not in saved_notebook


def test_parameter_overrides_never_modify_committed_outputs(checkout):
    snapshot = checkout.write_outdated_table()
    assert checkout.run_command(*ONLY_SIMULATED, "-p", "alpha", "0.1")[0] == 0
    assert "High,0.100" in (checkout.directory / "output/tables/simulated/shares.csv").read_text()
    exit_code, output = checkout.run_command(*ONLY_SIMULATED, "-p", "alpha", "0.1", "--out", ".")
    assert (exit_code, "would overwrite the committed outputs" in output) == (1, True)
    assert checkout.read_outputs() == snapshot


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-p alpah 0.1", "Did you mean alpha?"),
        ("-p alpha high", "alpha cannot be 'high'"),
        ("-p alpha", "-p NAME VALUE"),
        ("--only browart", "--only must be one of broward"),
        ("--notebook 99", "--notebook must be the number or name of one of 01_tiny; got '99'"),
        ("--sweep alpha 0.1,high", "alpha cannot be 'high'"),
        ("--sweep alpha 0.1 -p alpha 0.2", "different parameters"),
        ("--sweep alpha 0.1 --out .", "would overwrite the committed outputs"),
    ],
)
def test_invalid_arguments_fail_before_execution(checkout, arguments, message):
    exit_code, output = checkout.run_command(*ONLY_SIMULATED, *arguments.split())
    assert exit_code == 1
    assert message in output
    assert "[1/" not in output


@pytest.mark.parametrize(
    ("injected_code", "message"),
    [
        ("1 / 0", "failed in code cell 3: ZeroDivisionError"),
        ("sys.exit(0)", "failed in code cell 3: the cell exited before the notebook completed"),
        ("os._exit(1)", "failed: its kernel died"),
    ],
)
def test_failure_reports_notebook_and_cell_and_preserves_outputs(checkout, injected_code, message):
    snapshot = checkout.write_outdated_table()
    exit_code, output = checkout.run_command(*ONLY_SIMULATED, INJECTED_CODE=injected_code)
    assert exit_code == 1
    assert f"01_tiny.ipynb (simulated) {message}" in output
    assert checkout.read_outputs() == snapshot


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_terminates_the_kernel_and_the_next_run_succeeds(checkout, signal_number):
    snapshot = checkout.write_outdated_table()
    process, kernel, _ = checkout.start_paused_run(*ONLY_SIMULATED)
    process.send_signal(signal_number)
    output, _ = process.communicate(timeout=120)  # The kernel inherits this pipe, so EOF means that it exited.
    assert process.returncode != 0
    assert "Traceback" not in output
    assert not psutil.wait_procs([kernel], timeout=30)[1] or kernel.status() == psutil.STATUS_ZOMBIE
    assert checkout.read_outputs() == snapshot
    assert checkout.run_command(*ONLY_SIMULATED)[0] == 0
    assert "High,0.250" in checkout.table_path.read_text()
    assert not (checkout.directory / ".risksets-staging").exists()


def test_concurrent_run_waits_for_the_lock_and_notebook_edit_is_preserved(checkout, public_data):
    first_process, _, pause_file = checkout.start_paused_run("--only", "broward")
    edited_text = checkout.notebook_path.read_text().replace("Does it run?", "Is the edit preserved?")
    checkout.notebook_path.write_text(edited_text)
    with first_process, checkout.start_command(*ONLY_SIMULATED) as second_process:
        assert "Waiting for another run" in second_process.stdout.readline()
        pause_file.unlink()
        assert "edited during the run" in first_process.communicate(timeout=120)[0]
        second_process.communicate(timeout=120)
    assert first_process.returncode == second_process.returncode == 0
    assert checkout.notebook_path.read_text() == edited_text
    index_html = (checkout.directory / "site/index.html").read_text()
    assert "broward/01_tiny.html" in index_html
    assert "simulated/01_tiny.html" in index_html


def test_runs_without_public_data_are_skipped_and_source_urls_are_reported(checkout, tmp_path):
    for source in sources.ALL_SOURCES:
        (tmp_path / source.filename).write_text("invalid content")  # An existing file prevents a download.
    (existing_directory := checkout.directory / "tables/broward").mkdir(parents=True)
    (existing_directory / "shares.csv").write_text("existing")
    checkout.write_notebook("10_post", 'out = ""')
    checkout.write_notebook("13_summary", 'tables = ""\nout = ""')
    exit_code, output = checkout.run_command(RISKSETS_DATA=str(tmp_path))
    assert exit_code == 0
    assert checkout.table_path.exists()
    assert (existing_directory / "shares.csv").read_text() == "existing"
    assert (
        "Skipped because public data are unavailable: broward, broward_history, iowa, georgia, compas, overview."
        in output
    )
    assert all(source.url in output for source in sources.ALL_SOURCES)
    assert checkout.run_command("--check", RISKSETS_DATA=str(tmp_path))[0] == 1


def test_missing_parameters_tag_aborts_the_run(checkout):
    snapshot = checkout.write_outdated_table()
    checkout.notebook_path.write_text(checkout.notebook_path.read_text().replace('"parameters"', '"other"'))
    exit_code, output = checkout.run_command(*ONLY_SIMULATED)
    assert (exit_code, "01_tiny.ipynb has no cell tagged `parameters`" in output) == (1, True)
    assert checkout.table_path.read_bytes() == snapshot["tables/simulated/shares.csv"]


def test_input_error_in_a_notebook_prints_only_its_message(checkout):
    injected_code = "from risksets.errors import InputError; raise InputError('Fix column x.')"
    assert checkout.run_command(*ONLY_SIMULATED, INJECTED_CODE=injected_code) == (1, "Error: Fix column x.\n")


def test_reused_kernel_resets_namespace_and_history_between_notebooks(checkout, tmp_path):
    pid_file = tmp_path / "kernel_pids"
    injected_code = (
        "assert 'leaked_variable' not in globals() and len(In) < 7; leaked_variable = 1;"
        f"print(os.getpid(), file=open({str(pid_file)!r}, 'a'), flush=True)"
    )
    copy_text = checkout.notebook_path.read_text().replace("shares", "copy")
    checkout.notebook_path.with_name("02_copy.ipynb").write_text(copy_text)
    exit_code, output = checkout.run_command(*ONLY_SIMULATED, INJECTED_CODE=injected_code, LOKY_MAX_CPU_COUNT="1")
    first_pid, second_pid = pid_file.read_text().split()
    assert exit_code == 0, output
    assert first_pid == second_pid


def test_kernel_opens_no_network_port(checkout):
    process, kernel, pause_file = checkout.start_paused_run(*ONLY_SIMULATED)
    connections = kernel.net_connections("inet")
    pause_file.unlink()
    process.communicate(timeout=120)
    assert (connections, process.returncode) == ([], 0)


@pytest.mark.parametrize(
    ("crash_count", "expected_exit_code", "message"), [(1, 0, "Done"), (9, 1, "did not start in 3 attempts")]
)
def test_kernel_start_is_retried_after_a_crash(checkout, tmp_path, crash_count, expected_exit_code, message):
    (tmp_path / "ipykernel_launcher.py").write_text(
        "import pathlib, sys\n"
        f"attempt_log = pathlib.Path({str(tmp_path / 'attempt_log')!r})\n"
        "with attempt_log.open('a') as file: file.write('.')\n"
        f"if attempt_log.stat().st_size <= {crash_count}: sys.exit(1)\n"
        "from ipykernel.kernelapp import launch_new_instance; launch_new_instance()\n"
    )
    exit_code, output = checkout.run_command(*ONLY_SIMULATED, PYTHONPATH=str(tmp_path))
    assert (exit_code, message in output) == (expected_exit_code, True), output


def test_study_run_preserves_its_input_and_results_of_other_studies(checkout, tmp_path):
    output_directory = tmp_path / "out"
    for directory in ("tables/study", "other"):
        shutil.copytree(PACKAGE / "example", output_directory / directory)
    study_path = output_directory / "tables/study/study.toml"
    for _ in range(2):
        assert checkout.run_command("--study", study_path, "--out", output_directory)[0] == 0
    assert study_path.with_name("intakes.csv").read_bytes() == (PACKAGE / "example/intakes.csv").read_bytes()
    other_study_path = output_directory / "other/study.toml"
    exit_code, output = checkout.run_command("--study", other_study_path, "--out", output_directory)
    assert (exit_code, "already contains results named 'study'" in output) == (1, True)


def test_tree_limit_applies_to_notebook_parameters():
    with pytest.raises(InputError, match="5000"):
        make_plan(Selection(["simulated"], parameters={"n_trees": "5001"}))
