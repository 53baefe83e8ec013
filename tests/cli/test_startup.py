"""Tests Ctrl-C while the package is being imported."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import widestep

# Python runs this before the program. It presses Ctrl-C at the moment when NumPy is first imported.
SITE = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, args: event == "import" and args[0] == "numpy" and signal.raise_signal(signal.SIGINT))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("line", "is_command"),
    [("-m widestep info", True), ("bin/widestep info", True), ("-m mine widestep", False), ("mine/__init__.py", False)],
)
def test_ctrl_c_during_the_imports_is_quiet_only_in_the_command(tmp_path, monkeypatch, line, is_command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(Path(widestep.__file__).parents[1])]))
    Path("sitecustomize.py").write_text(SITE)
    for program in (Path("bin/widestep"), Path("mine/__init__.py")):
        program.parent.mkdir()
        program.write_text("from widestep._cli import main")
    done = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True, timeout=60)
    assert (done.returncode, "Traceback" in done.stderr) == ((130, False) if is_command else (-signal.SIGINT, True))
