"""`--check` compares a rebuild with the stored tables and notebooks."""

from PIL import Image

CHECK = ("--only", "broward", "--check")


def test_check_passes_on_a_rebuild_then_summarizes_differences_and_keeps_its_build(graph):
    exit_code, output = graph.run_command(*CHECK)
    assert (exit_code, output.splitlines()[-1]) == (0, "Compared 2 tables and 2 notebooks: 0 differences.")

    graph.replace_text("tables/broward/shares.csv", "0.250", "0.252")
    (graph.directory / "tables/broward/model.csv").rename(graph.directory / "tables/broward/extra.csv")
    outputs = graph.read_outputs()
    exit_code, output = graph.run_command(*CHECK)
    assert exit_code == 1
    assert output.index("1  tables/broward/shares.csv") < output.index("stored, but no longer produced")
    assert "tables/broward/model.csv: produced, but not stored" in output
    assert "tables/broward/shares.csv: row 1 (High), column 'Share': was '0.252', now '0.250'" in output
    assert graph.read_outputs() == outputs
    exit_code, output = graph.run_command(".", ".risksets-check", command="diff")
    assert (exit_code, "Share 0.252 → 0.250" in output) == (1, True)


def test_check_names_the_cell_with_an_edited_number_or_with_code_that_was_not_rerun(graph):
    graph.replace_text("notebooks/02_model.ipynb", "It is 20%", "It is 94%")
    Image.new("RGB", (1, 1)).save(graph.directory / "figures/broward/model.png")
    graph.replace_text("notebooks/01_tiny.ipynb", "time.sleep(0.05)", "time.sleep(0.06)")
    exit_code, output = graph.run_command(*CHECK)
    assert exit_code == 1
    assert "02_model.ipynb: code cell 2 ('import pathlib'): was '**Answer.** It is 94%.', now" in output
    assert "01_tiny.ipynb: code cell 3" in output
    assert "02_model.ipynb: an image differs from figures/broward/model.png" in output
    assert "its code has changed" in output
