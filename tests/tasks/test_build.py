"""setup.py, on a tree with one empty task."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs Clang")
def test_cxx_alone_chooses_clang(tmp_path):
    """Clang refuses the flags that setup.py gives a task under GCC, which is still what CC would name."""
    for module in ("Cython", "setuptools"):
        pytest.importorskip(module)
    shutil.copy(Path(__file__).parents[2] / "setup.py", tmp_path)
    for name in ("glue/family.pyx", "empty/task.cpp"):
        (tmp_path / "cext" / "tasks" / name).parent.mkdir(parents=True)
        (tmp_path / "cext" / "tasks" / name).write_text("")
    environment = {name: value for name, value in os.environ.items() if name != "CC"} | {"CXX": "clang++"}
    command = [sys.executable, "setup.py", "build_ext"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert list(tmp_path.glob("build/lib*/widestep/_native/empty_baseline.*"))
