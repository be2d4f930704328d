#!/usr/bin/env bash
# Sets up the pinned environment if need be, then runs `risksets run ARGS`, or with --test the tests.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)

runs_this_clone() {
    [[ $("$1" -P -c 'from risksets.paths import CHECKOUT; print(CHECKOUT)' 2>/dev/null) == "$root" ]]
}

if [[ -n ${CONDA_PREFIX:-} ]] && runs_this_clone "$CONDA_PREFIX/bin/python"; then
    bin=$CONDA_PREFIX/bin # The environment that environment.yml describes is active.
else
    bin=$root/.venv/bin
    # A virtual environment holds absolute paths, so moving the clone also calls for a new one.
    expected_stamp="$root $(cat "$root"/{.python-version,requirements.txt,pyproject.toml} | cksum)"
    stamp=$root/.venv/risksets-pins
    if [[ ! -x $bin/python || ! -f $stamp || $(<"$stamp") != "$expected_stamp" ]]; then
        required=$(<"$root/.python-version")
        python=${PYTHON:-$(command -v "python$required" || echo python3)}
        # The pinned packages have wheels for this version.
        if [[ $("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])') != "$required" ]]; then
            echo "risksets needs Python $required. Install it, or give its path, as in: PYTHON=/path/to/python$required $0" >&2
            exit 1
        fi
        if [[ $(uname -sm) == "Darwin x86_64" ]]; then
            echo "risksets does not run on Intel Macs, for which the pinned packages have no wheels." >&2
            exit 1
        fi
        echo "Installing the pinned packages into $root/.venv" >&2
        # Resolve symbolic links first: $python may be inside the environment that is removed.
        python=$("$python" -c 'import os, sys; print(os.path.realpath(sys.executable))')
        rm -rf "$root/.venv"
        "$python" -m venv "$root/.venv"
        "$bin/python" -m pip install --quiet --disable-pip-version-check --only-binary :all: \
            -r "$root/requirements.txt" -e "$root"
        echo "$expected_stamp" >"$stamp"
    fi
fi

# Git takes no command from a repository's own files, so each clone needs this setting for readable notebook diffs.
if [[ -e $root/.git ]]; then
    converter="$(printf %q "$bin/python") -P -m risksets.runner.notebook_text"
    git -C "$root" config diff.notebook.textconv "f() { $converter \"\$1\" 2>/dev/null || cat \"\$1\"; }; f" 2>/dev/null || true
fi

if [[ ${1:-} == --test ]]; then
    shift
    [[ -z ${RISKSETS_DATA:-} || $RISKSETS_DATA == /* ]] || export RISKSETS_DATA=$PWD/$RISKSETS_DATA
    cd "$root"
    exec "$bin/python" -m pytest --numprocesses=auto --maxprocesses=4 "$@"
fi
exec "$bin/python" -P -m risksets run "$@"
