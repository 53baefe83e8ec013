#!/usr/bin/env bash
# Runs the pool under ThreadSanitizer, and the tests under AddressSanitizer, UBSan, Cython's bounds checks
# and the kernels' own assertions.
# Usage: tools/sanitize.sh PYTHON [PYTEST ARGUMENT...]
set -euo pipefail
python=$1
shift
out=$PWD/build/sanitize
mkdir -p "$out"

g++ -std=c++17 -O1 -g -fsanitize=thread -pthread -Icext tests/native/pool_stress.cpp -o "$out/pool_stress"
TSAN_OPTIONS=halt_on_error=1 setarch -R "$out/pool_stress"  # ThreadSanitizer needs a predictable address space

best=$("$python" -c "import widestep; print(widestep.available_backends()[0])")
WIDESTEP_SANITIZE=1 BEST_BACKEND=$best CC=gcc CXX=g++ "$python" tools/build.py "$out"
# Python itself never frees some memory, and Ray's and the trainers' processes are not ours to check.
# AddressSanitizer holds on to freed memory, so the test that memory stays flat cannot pass under it.
WIDESTEP_SANITIZE=1 PYTHONPATH=$out/lib PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
    LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
    "$python" -m pytest -q --capture=sys --numprocesses auto --dist loadfile \
    -k "not distributed and not sb3 and not docs and not examples" \
    --deselect tests/video/test_video.py::test_memory_does_not_grow_with_the_length "$@"
