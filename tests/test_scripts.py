"""The setup script rejects unsupported platforms and rebuilds an outdated environment."""

import os
import shutil
import subprocess
import sys
import venv

import pytest

from risksets.paths import CHECKOUT


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    for name in ("run_all.sh", "requirements.txt", "pyproject.toml", ".python-version"):
        shutil.copy(CHECKOUT / name, tmp_path)
    return tmp_path


def run_script(checkout, **variables):
    environment = {"PATH": f"{checkout}:{os.environ['PATH']}", **variables}
    return subprocess.run([checkout / "run_all.sh"], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("version", "platform", "message"),
    [
        ((3, 14), "Linux x86_64", "needs Python 3.15"),
        ((3, 16), "Linux x86_64", "needs Python 3.15"),
        ((3, 15), "Darwin x86_64", "Intel"),
    ],
)
def test_unsupported_platform_or_python_version_fails_before_installation(checkout, version, platform, message):
    write_script(checkout / "uname", f"echo {platform}")
    write_script(checkout / "python", f'exec "{sys.executable}" -c "import sys; sys.version_info = {version}; $2"')
    result = run_script(checkout, PYTHON=str(checkout / "python"))
    assert (result.returncode, message in result.stderr, (checkout / ".venv").exists()) == (1, True, False)


def test_outdated_environment_is_replaced_even_while_active(checkout):
    venv.create(checkout / ".venv", symlinks=True)
    (outdated_directory := checkout / ".venv/lib/python3.11").mkdir()
    (checkout / "requirements.txt").write_text("--no-such-option")  # pip exits before it downloads anything.
    result = run_script(checkout, PYTHON=str(checkout / ".venv/bin/python"))
    assert "--no-such-option" in result.stderr
    assert (checkout / ".venv/bin/pip").exists()
    assert not outdated_directory.exists()
