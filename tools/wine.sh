#!/usr/bin/env bash
# Cross-builds the package for Windows, and runs the core tests and the command under Wine.
# It needs micromamba, and Debian 12 on x86-64 with wine, wine64, clang, lld and g++-mingw-w64-x86-64-posix.
# Usage: tools/wine.sh PYTHON [PYTEST_ARGUMENT...], where PYTHON has pip, setuptools, Cython and NumPy
set -euo pipefail
python=$1
shift
out=$PWD/build/windows
target=x86_64-w64-mingw32
runtime=$(dirname "$($target-g++-posix -print-libgcc-file-name)")

if [ ! -e "$out/ready" ]; then
    micromamba create --yes --quiet --prefix "$out/python" --platform win-64 --channel conda-forge python=3.12
    "$python" -m pip install --quiet --no-compile --target "$out/site" --only-binary :all: --python-version 3.12 \
        --platform win_amd64 numpy==2.0.2 gymnasium PyYAML tqdm pytest hypothesis colorama mujoco
    rm "$out/python/DLLs/_wmi.pyd"  # it crashes Wine 8, and the platform module does without it
    touch "$out/ready"
fi

# Exact mode must call the maths library that Python and NumPy do, and MinGW would link one of its own.
printf '%s\n' "LIBRARY ucrtbase.dll" EXPORTS sin cos sinf cosf tanh pow powf fmod exp log > "$out/maths.def"
$target-dlltool --input-def "$out/maths.def" --output-lib "$out/libmaths.a"
clang --target=$target -fno-builtin -x c -c -o "$out/sincos.o" - <<'END'
double sin(double), cos(double);
float sinf(float), cosf(float);
void sincosf(float x, float* sine, float* cosine) { *sine = sinf(x), *cosine = cosf(x); }
void sincos(double x, double* sine, double* cosine) { *sine = sin(x), *cosine = cos(x); }
END
$target-ar rs "$out/libmaths.a" "$out/sincos.o"

# Clang, since GCC does not align the stack for AVX on Windows. Its thread-locals must match those of libstdc++.
clang="clang++ --target=$target -femulated-tls"
link="$clang -shared -static -fuse-ld=lld -L$runtime $out/libmaths.a $out/python/libs/python312.lib"
includes="-I$out/python/include -I$out/site/numpy/_core/include"
includes+=" -isystem $runtime/include/c++ -isystem $runtime/include/c++/$target"
_PYTHON_HOST_PLATFORM=win-amd64 SETUPTOOLS_EXT_SUFFIX=.cp312-win_amd64.pyd CPPFLAGS="-DMS_WIN64= -Wno-unused-function $includes" \
    CC="${LAUNCHER:-} $clang" CXX="${LAUNCHER:-} $clang" LDSHARED=$link LDCXXSHARED=$link \
    "$python" tools/build.py "$out"

export WINEPREFIX=$out/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,winedbg.exe="
export WINEPATH=Z:$out/python/Library/bin PYTHONPATH="Z:$out/lib;Z:$out/site"
trap 'wineserver --kill || true' EXIT
# Python cannot use a file that Wine inherits as its standard stream, but it can use a pipe.
windows_python() { true | wine "$out/python/python.exe" "$@" 2>&1 | cat; }
windows_python -m pytest -q -o faulthandler_timeout=120 "${@:-@tools/core_tests.txt}"
windows_python -m widestep bench
windows_python -m widestep train CartPole-v1
