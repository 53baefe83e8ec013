#!/usr/bin/env bash
# Compiles the package for macOS on Apple silicon, with the Clang and the system headers that Zig ships.
# Nothing is linked or run. It needs micromamba.
# Usage: tools/macos.sh PYTHON, where PYTHON has pip, setuptools, Cython and NumPy
set -euo pipefail
python=$1
out=$PWD/build/macos

if [ ! -e "$out/ready" ]; then
    micromamba create --yes --quiet --prefix "$out/python" --platform osx-arm64 --channel conda-forge --no-deps \
        python=3.12
    "$python" -m pip install --quiet --no-compile --target "$out/tools" ziglang
    "$python" -m pip install --quiet --no-compile --target "$out/site" --only-binary :all: --python-version 3.12 \
        --platform macosx_11_0_arm64 numpy
    touch "$out/ready"
fi

compiler=$out/compile  # setuptools links with it too, for which Zig would first build all of libc++
cat > "$compiler" <<END
#!/bin/sh
case " \$* " in *" -c "*) exec "$out/tools/ziglang/zig" c++ -target aarch64-macos.11.0 "\$@" ;; esac
END
chmod +x "$compiler"
_PYTHON_HOST_PLATFORM=macosx-11.0-arm64 ZIG_GLOBAL_CACHE_DIR=$out/cache \
    CPPFLAGS="-I$out/python/include/python3.12 -I$out/site/numpy/_core/include" \
    CC=$compiler CXX=$compiler "$python" tools/build.py "$out"
echo "$(find "$out"/objects-* -name '*.o' | wc -l) files compile for macOS."
