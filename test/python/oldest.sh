#!/usr/bin/env bash
# Runs the tests that meet PyTorch's and transformers' internals under the oldest of each that
# the package allows. They take 5 GB, so they are installed for this run alone.
set -euo pipefail
cd "$(dirname "$0")/../.."

torch=$(grep -oP '"torch>=\K[0-9.]+' pyproject.toml)
venv=$(mktemp -d "$PWD/build/venv-oldest.XXXXXX")
trap 'rm -rf "$venv"' EXIT
python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --no-cache-dir --no-compile --disable-pip-version-check \
  "torch==$torch" 'transformers==5.17.*' numpy pytest pytest-timeout pytest-xdist

export SSM_LIBRARY_DIR=${SSM_LIBRARY_DIR:-$PWD/build/lib}
"$venv/bin/python" -m pytest -q -n auto --maxprocesses 4 -k 'not opcheck' "$@" \
  test/python/test_{graphs,kernel,operators,tracers,transformers}.py
