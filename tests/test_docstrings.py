import doctest
import inspect
import shutil
import subprocess
import sys

import pytest

import risksets
from risksets.paths import PACKAGE


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    directory = shutil.copytree(PACKAGE / "example", tmp_path_factory.mktemp("doctest") / "example")
    command = [sys.executable, "-m", "risksets", "fit", "study.toml", "--model", "intakes.model", "--trees", "50"]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return directory


@pytest.mark.parametrize("name", risksets.__all__)
def test_public_export_has_a_passing_example(name, example_directory, monkeypatch):
    monkeypatch.chdir(example_directory)
    export = getattr(risksets, name)
    namespace = dict(vars(inspect.getmodule(export)))
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(export), namespace, name, None, None)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted > 0
    assert result.failed == 0
