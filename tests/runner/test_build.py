"""Incremental runs execute only stale jobs, and give the same bytes as a forced run."""

import json
import random
import shutil
import stat
from io import BytesIO

import pytest
from PIL import Image

from risksets.paths import PACKAGE

BROWARD = ("--only", "broward")
TOY_MODULE = "src/risksets/experiments/toy.py"
MODEL_NOTEBOOK = "notebooks/02_model.ipynb"


def test_unchanged_inputs_and_edited_prose_execute_nothing(graph):
    outputs = graph.read_outputs()
    shutil.copy(graph.directory / TOY_MODULE, graph.directory / f"{TOY_MODULE}~")
    assert graph.run_jobs(*BROWARD) == {}
    assert graph.read_outputs() == outputs
    graph.replace_text(MODEL_NOTEBOOK, "Does it run?", "Is this new?")
    assert graph.run_jobs(*BROWARD) == {}
    for page in ("broward/02_model.html", "index.html"):
        assert "Is this new?" in (graph.directory / "site" / page).read_text()


def test_module_edit_executes_its_importers_and_the_readers_of_changed_tables(graph):
    graph.replace_text(TOY_MODULE, "FACTOR = 2", "FACTOR = 2  # The same value.")
    assert graph.run_jobs(*BROWARD) == {"broward/02": "risksets/experiments/toy.py changed"}
    graph.replace_text(TOY_MODULE, "FACTOR = 2", "FACTOR = 3")
    assert graph.run_jobs(*BROWARD, "--notebook", "2") == {
        "broward/02": "risksets/experiments/toy.py changed",
        "overview/00": "tables/broward/model.csv changed",
    }
    assert "The total is 1.3." in (graph.directory / "notebooks/00_summary.ipynb").read_text()


def test_missing_or_altered_output_is_stale(graph):
    outputs = graph.read_outputs()
    (graph.directory / "figures/broward/model.png").unlink()
    graph.replace_text("tables/broward/shares.csv", "0.250", "0.990")
    assert graph.run_jobs(*BROWARD) == {
        "broward/01": "someone altered tables/broward/shares.csv",
        "broward/02": "figures/broward/model.png went missing",
    }
    graph.replace_text(MODEL_NOTEBOOK, "It is 20%", "It is 94%")
    assert graph.run_jobs(*BROWARD) == {"broward/02": f"someone altered the outputs in {MODEL_NOTEBOOK}"}
    assert graph.read_outputs() == outputs


def test_figure_with_the_same_pixels_is_not_rewritten(graph):
    path = graph.directory / "figures/broward/model.png"
    Image.open(path).save(recompressed := BytesIO(), "PNG", compress_level=0)
    path.write_bytes(recompressed.getvalue())
    graph.run_jobs(*BROWARD, "--force")
    assert path.read_bytes() == recompressed.getvalue()


def test_cache_serves_other_parameters_unless_it_is_damaged_or_the_run_is_forced_or_checked(graph):
    arguments = (*BROWARD, "--notebook", "02_model", "-p", "alpha", "0.1", "--out")
    assert list(graph.run_jobs(*arguments, "warm")) == ["broward/02"]
    assert graph.count_fits() == 1
    (entry_path,) = graph.directory.glob(".risksets-cache/**/toy-*")
    entry_path.write_bytes(entry_path.read_bytes()[:-1])
    graph.run_jobs(*arguments, "damaged")
    assert graph.count_fits() == 2
    graph.run_jobs(*arguments, "forced", "--force")
    graph.run_jobs(*arguments, "warm", "--check")
    assert graph.count_fits() == 4
    assert graph.read_outputs("warm") == graph.read_outputs("damaged") == graph.read_outputs("forced")


def test_study_cache_is_private_stays_with_the_output_and_is_dropped_with_its_data(checkout, tmp_path):
    checkout.add_job_graph()
    study_directory = shutil.copytree(PACKAGE / "example", tmp_path / "study")
    arguments = ("--study", study_directory / "study.toml", "--out", tmp_path / "out")
    checkout.run_jobs(*arguments)
    (entry_path,) = tmp_path.rglob("toy-*")
    assert entry_path.is_relative_to(cache_directory := tmp_path / "out/.risksets-cache")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cache_directory, entry_path)] == [0o700, 0o600]

    data_path = study_directory / "intakes.csv"
    data_path.write_text("\n".join(data_path.read_text().splitlines()[:-1]))
    exit_code, output = checkout.run_command(*arguments, "--notebook", "01")
    assert (exit_code, "another version of its study or data" in output) == (1, True)
    assert set(checkout.run_jobs(*arguments).values()) == {"intakes.csv changed"}
    assert (checkout.count_fits(), entry_path.exists()) == (2, False)


def test_directory_holds_one_set_of_parameters(graph):
    graph.run_jobs(*BROWARD, "-p", "alpha", "0.1", "--out", "out")
    outputs = graph.read_outputs("out")
    provenance = json.loads((graph.directory / "out/provenance.json").read_text())
    assert provenance["parameters"] == {"alpha": 0.1}
    assert [len(checksum) for checksum in provenance["runs"]["broward"]["data"].values()] == [64, 64]
    for arguments in [(*BROWARD, "-p", "alpha", "0.2"), BROWARD, ("--only", "iowa", "-p", "alpha", "0.2", "--force")]:
        exit_code, output = graph.run_command(*arguments, "--out", "out")
        assert (exit_code, "has results from alpha = 0.1" in output) == (1, True)
    assert graph.read_outputs("out") == outputs
    graph.run_jobs(*BROWARD, "-p", "alpha", "0.2", "--out", "out", "--force")
    assert json.loads((graph.directory / "out/provenance.json").read_text())["parameters"] == {"alpha": 0.2}


def test_undeclared_table_cannot_be_read(graph):
    (graph.directory / "notebooks/jobs.toml").write_text("")
    exit_code, output = graph.run_command("--notebook", "00")
    assert (exit_code, "broward/model.csv" in output) == (1, True)


def test_sweep_stacks_each_table_and_fits_once(checkout):
    checkout.add_job_graph()
    checkout.run_jobs("--only", "simulated", "--sweep", "alpha", "0.1,0.25", "--out", "out")
    outputs = checkout.directory / "out"
    assert (outputs / "sweep/simulated/model.csv").read_text() == "alpha,Share\n0.1,0.300\n0.25,0.450\n"
    assert (outputs / "alpha=0.25/tables/simulated/model.csv").read_text() == "Share\n0.450\n"
    assert checkout.count_fits() == 1
    checkout.run_jobs("--only", "simulated", "--notebook", "01", "--sweep", "alpha", "0.1,0.25", "--out", "out")
    assert (outputs / "sweep/simulated/model.csv").is_file()


def apply_random_edit(checkout, rng):
    digit = rng.randrange(10)
    replacements = [
        (TOY_MODULE, "FACTOR = ", f"FACTOR = {digit} + "),
        (MODEL_NOTEBOOK, "value = ", f"value = 0.0{digit} + "),
        (MODEL_NOTEBOOK, "# Notebook ", f"# Notebook {digit}"),
        (MODEL_NOTEBOOK, "**Answer.** It is ", f"**Answer.** It is {digit}"),
        ("notebooks/01_tiny.ipynb", '\\"shares', f'\\"shares{digit}'),
        ("notebooks/00_summary.ipynb", "**Question.** ", f"**Question.** {digit}"),
        ("tables/broward/model.csv", "Share\n", f"Share\n{digit}"),
        ("src/risksets/templates/layout.html", "</body>", f"{digit}</body>"),
        ("src/risksets/reporting/columns.toml", '\nestimate = "', f'\nestimate = "{digit}'),
    ]
    if rng.random() < 0.25:
        rng.choice(
            sorted(path for name in ("site", "figures") for path in checkout.directory.glob(f"{name}/**/*.*"))
        ).unlink()
    else:
        checkout.replace_text(*rng.choice(replacements))


@pytest.mark.parametrize("seed", range(2))
def test_incremental_run_equals_a_forced_run_after_random_edits(checkout, public_data, seed):
    checkout.add_job_graph()
    checkout.run_jobs()
    rng = random.Random(seed)
    for step in range(3):
        for _ in range(3):
            apply_random_edit(checkout, rng)
        if step == 1:
            checkout.run_jobs("--only", rng.choice(["broward", "iowa"]), "--notebook", "02")
        checkout.run_jobs()
        checkout.run_jobs("--force", "--out", f"forced{step}")
        outputs, expected = checkout.read_outputs(), checkout.read_outputs(f"forced{step}")
        assert {file: content for file, content in outputs.items() if not file.startswith("notebooks/")} == expected
        assert outputs[MODEL_NOTEBOOK] == expected["site/broward/02_model.ipynb"]
