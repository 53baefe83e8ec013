#!/usr/bin/env bash
# Installs a wheel in a fresh venv outside the checkout, and runs it with no compiler and no optional package.
# Usage: [PYTHON=python3.12] tools/test_wheel.sh WHEEL [REQUIREMENT...]
set -euo pipefail
wheel=$(realpath "$1")
shift
project=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"${PYTHON:-python3}" -m venv "$scratch/venv"
cd "$scratch"
venv/bin/python -m pip install --quiet --only-binary :all: "$wheel" pytest hypothesis scipy "$@"

fail() { echo "$wheel $1" >&2; exit 1; }
package=$(echo venv/lib/python*/site-packages/widestep)
size=$(wc -c < "$wheel")
echo "The wheel has $size bytes."
[ "$size" -lt 5000000 ] || fail "is over 5 MB"
[ -f "$package/py.typed" ] && [ -f "$package/_native/engine.pyi" ] || fail "lacks type information"
libraries=$(ldd "$package"/_native/*.so)
if grep -qE 'lib(g|i)?omp' <<< "$libraries"; then fail "needs an OpenMP runtime"; fi

cp -r "$project/tests" .
unset PYTHONPATH
alone() { PATH=$scratch/venv/bin "$@"; }
alone widestep bench
alone widestep train CartPole-v1
alone widestep train HalfCheetah-v5 --out runner.npz
alone widestep play HalfCheetah-v5 --policy runner.npz --envs 1 --steps 50 --video runner.cast
alone widestep train LunarLander-v3 --seed 0 | grep '(solved' || fail "does not land the lander"
alone pytest -q -p no:cacheprovider tests/tasks/test_{physics,exact,reproducibility}.py tests/spaces/test_box.py \
    tests/env/test_{actions,snapshots,threads,simulate,make_vec}.py

# The 3D tasks need MuJoCo to read their models, and still no compiler.
venv/bin/python -m pip install --quiet --only-binary :all: "${wheel}[mujoco]"
alone widestep train Ant-v5 --seed 0 --target 1500 | grep '(solved' || fail "does not train Ant"
