#!/usr/bin/env bash
# Cross-builds the package for Linux on aarch64, and runs the core tests under qemu-user with Debian's aarch64 Python.
# It needs Debian 12 on x86-64 with qemu-user and g++-aarch64-linux-gnu.
# Usage: tools/aarch64.sh PYTHON [PYTEST_ARGUMENT...], where PYTHON has pip, setuptools, Cython and NumPy
set -euo pipefail
python=$1
shift
out=$PWD/build/aarch64

if [ ! -e "$out/ready" ]; then  # unpacked, and not installed
    mkdir -p "$out"/apt/{lists,archives}/partial
    touch "$out/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root
         -o Dir::State="$out/apt" -o Dir::State::status="$out/apt/status" -o Dir::Cache="$out/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends -y python3.11 libpython3.11-dev libstdc++6
    for package in "$out"/apt/archives/*.deb; do dpkg-deb -x "$package" "$out/root"; done
    "$python" -m pip install --quiet --target "$out/site" --only-binary :all: --python-version 3.11 \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        numpy gymnasium PyYAML tqdm pytest hypothesis mujoco
    touch "$out/ready"
fi

compiler=aarch64-linux-gnu-g++
_PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.cpython-311-aarch64-linux-gnu.so \
    CPPFLAGS="-I$out/root/usr/include/python3.11 -I$out/site/numpy/_core/include -idirafter $out/root/usr/include" \
    CC="${LAUNCHER:-} $compiler" CXX="${LAUNCHER:-} $compiler" LDSHARED="$compiler -shared" \
    LDCXXSHARED="$compiler -shared" "$python" tools/build.py "$out"

# It takes this script for sys.executable, so the processes that tests start are emulated too.
cat > "$out/python" <<END
#!/bin/sh
export PYTHONHOME="$out/root/usr" PYTHONPATH="$out/lib:$out/site"
exec qemu-aarch64 -cpu cortex-a72 -L "$out/root" -0 "\$0" "$out/root/usr/bin/python3.11" "\$@"
END
chmod +x "$out/python"
unset OPENBLAS_CORETYPE
"$out/python" tools/check_vectors.py baseline
# QEMU 7.2 aborts when the forked child of a threaded process starts a thread.
"$out/python" -m pytest -q --deselect tests/env/test_threads.py::test_a_forked_child_steps_on_a_pool_of_its_own \
    "${@:-@tools/core_tests.txt}"
