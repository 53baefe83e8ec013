#!/usr/bin/env bash
# Builds the package for another CPython from conda-forge, and runs the core tests there. It needs micromamba.
# Usage: tools/pythons.sh VERSION [PYTEST_ARGUMENT...], where VERSION is as 3.14, or 3.14t for the free-threaded build
set -euo pipefail
version=$1
shift
out=$PWD/build/python-$version
python=$out/python/bin/python

if [ ! -e "$out/ready" ]; then
    if [[ $version == *t ]]; then kind=python-freethreading; else kind=python-gil; fi
    micromamba create --yes --quiet --prefix "$out/python" --channel conda-forge "python=${version%t}" $kind pip
    "$python" -m pip install --quiet setuptools Cython numpy gymnasium PyYAML tqdm pytest hypothesis
    touch "$out/ready"
fi
"$python" tools/build.py "$out"
export PYTHONPATH=$out/lib
unset PYTHON_GIL  # it would hide a module that turns the GIL on
"$python" -m pytest -q "${@:-@tools/core_tests.txt}"
