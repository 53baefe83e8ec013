#!/usr/bin/env bash
# Checks the stored vectors on x86-64 CPUs that this machine is not: one without AVX, and one with AVX2 only.
# It needs qemu-user, and a Python that has widestep. Usage: tools/emulate.sh PYTHON
set -euo pipefail
python=$(realpath --no-symlinks "$1")
unset OPENBLAS_CORETYPE  # it would make NumPy use instructions that the emulated CPU lacks

qemu-x86_64 -cpu Nehalem "$python" tools/check_vectors.py baseline
qemu-x86_64 -cpu Haswell "$python" tools/check_vectors.py avx2 baseline 2> >(grep -v "TCG doesn't support" >&2)
