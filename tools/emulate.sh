#!/usr/bin/env bash
# Checks the stored vectors on CPUs that this machine is not: x86-64 without AVX, with AVX2 only, and aarch64.
# It needs Debian 12 on x86-64 with qemu-user and g++-aarch64-linux-gnu, and a Python 3.11 that has widestep.
# Usage: tools/emulate.sh PYTHON
set -euo pipefail
python=$(realpath --no-symlinks "$1")
out=$PWD/build/aarch64
unset OPENBLAS_CORETYPE  # it would make NumPy use instructions that the emulated CPU lacks

qemu-x86_64 -cpu Nehalem "$python" tools/check_vectors.py baseline
qemu-x86_64 -cpu Haswell "$python" tools/check_vectors.py avx2 baseline 2> >(grep -v "TCG doesn't support" >&2)

if [ ! -d "$out/root" ]; then  # an aarch64 Python, unpacked and not installed
    mkdir -p "$out"/apt/{lists,archives}/partial
    touch "$out/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root
         -o Dir::State="$out/apt" -o Dir::State::status="$out/apt/status" -o Dir::Cache="$out/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends -y python3.11 libstdc++6
    for package in "$out"/apt/archives/*.deb; do dpkg-deb -x "$package" "$out/root"; done
    "$python" -m pip install --quiet --target "$out/site" --only-binary :all: --python-version 3.11 \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 numpy gymnasium PyYAML tqdm
fi
_PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.cpython-311-aarch64-linux-gnu.so \
    CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ \
    LDSHARED="aarch64-linux-gnu-gcc -shared" LDCXXSHARED="aarch64-linux-gnu-g++ -shared" \
    "$python" setup.py --quiet build --build-base "$out" --build-lib "$out/lib"
PYTHONPATH=$out/lib:$out/site qemu-aarch64 -L "$out/root" "$out/root/usr/bin/python3.11" tools/check_vectors.py baseline
