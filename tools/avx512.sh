#!/usr/bin/env bash
# Tests the avx512 backend on a CPU with only AVX2, by compiling its source with portable intrinsics.
# That checks its logic on 16 lanes, and says nothing of its speed. It needs micromamba and GCC.
# Usage: tools/avx512.sh PYTHON [PYTEST_ARGUMENT...], where PYTHON has the development packages
set -euo pipefail
python=$1
shift
out=$PWD/build/avx512

[ -e "$out/simde" ] || micromamba create --yes --quiet --prefix "$out/simde" --channel conda-forge simde

compiler=$out/compile
cat > "$compiler" <<END
#!/usr/bin/env bash
if [[ " \$* " == *" -mavx512f "* ]]; then
    set -- "\$@" -mno-avx512f -O1 -w -Wno-psabi -I"$out/simde/include" -include "$PWD/tools/portable_avx512.h"
fi
exec ${LAUNCHER:-} g++ "\$@"
END
chmod +x "$compiler"
CC=$compiler CXX=$compiler "$python" tools/build.py "$out"

rm "$out"/lib/widestep/_native/cpu.*.so
echo 'def supported_backends(): return "avx512", "avx2", "baseline"' > "$out/lib/widestep/_native/cpu.py"
PYTHONPATH=$out/lib "$python" -m pytest -q -k "not distributed and not sb3 and not docs and not examples" "$@"
