"""Runs setup.py on a small tree of empty tasks, and Clang on the headers that have intrinsics."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FILES = {
    "glue/family.pyx": "",
    "one/first.cpp": '#include "local.h"',
    "one/local.h": "",
    "one/second.cpp": 'extern const char MARK[]; const char MARK[] = "the second task";',
    "two/third.cpp": "",
}


@pytest.fixture
def tree(tmp_path):
    for module in ("Cython", "setuptools"):
        pytest.importorskip(module)
    shutil.copy(ROOT / "setup.py", tmp_path)
    shutil.copytree(ROOT / "cext/runtime", tmp_path / "cext/runtime", ignore=shutil.ignore_patterns("*.pyx"))
    for name, text in FILES.items():
        (path := tmp_path / "cext/tasks" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path


def build(tree, **variables):
    """Build the tree, and return the names of the files that were compiled."""
    environment = {name: value for name, value in os.environ.items() if name != "CC"} | variables
    command = [sys.executable, "setup.py", "--quiet", "build_ext"]
    done = subprocess.run(command, cwd=tree, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return set(re.findall(r"compiled (\S+) for", done.stdout))


def modules(tree, pattern):
    return list(tree.glob(f"build/lib*/widestep/_native/{pattern}"))


@pytest.mark.long
def test_a_build_compiles_only_what_changed_and_leaves_nothing_stale(tree):
    assert build(tree) == {"family.pyx", "first.cpp", "second.cpp", "third.cpp"}
    assert build(tree) == set()
    (tree / "cext/tasks/one/local.h").write_text("// This is a change.")
    assert build(tree) == {"first.cpp"}

    assert b"the second task" in modules(tree, "one_exact.*")[0].read_bytes()
    (tree / "cext/tasks/one/second.cpp").unlink()
    assert build(tree, WIDESTEP_BEST_BACKEND_ONLY="1") == set()
    assert b"the second task" not in modules(tree, "one_exact.*")[0].read_bytes()
    assert len(modules(tree, "one_*")) == 2  # These are the exact module and one backend's.


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs Clang")
def test_cxx_alone_chooses_clang(tree):
    """Clang refuses the flags that setup.py gives a classic task under GCC, which is still what CC would name."""
    (tree / "cext/tasks/one").rename(tree / "cext/tasks/classic")
    build(tree, CXX="clang++")
    assert modules(tree, "classic_baseline.*")


@pytest.mark.skipif(not shutil.which("clang++") or platform.machine() != "x86_64", reason="needs Clang on x86-64")
@pytest.mark.parametrize("flags", ["", "-march=haswell", "-march=skylake-avx512"])
def test_clang_accepts_the_intrinsics_of_each_backend(flags):
    """Many intrinsics are macros under Clang and functions under GCC, so a build with GCC does not show this."""
    code = '#include "driver/convert.h"\n#include "simd/bytes.h"\n#include "simd/philox.h"\n'
    command = ["clang++", "-std=c++17", "-fsyntax-only", *flags.split(), "-I", ROOT / "cext", "-x", "c++", "-"]
    result = subprocess.run(command, input=code, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
