"""Runs the benchmark suite very briefly, to show that it works. Its timings are not checked."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.long
def test_the_suite_writes_its_results(tmp_path):
    sections = ["yardstick", "options", "box", "drawing", "simulate", "wrappers", "small-run", "auxiliary"]
    command = [sys.executable, "-m", "bench", "--only", *sections, "--effort", "0.001", "--out", str(tmp_path)]
    subprocess.run(command, cwd=ROOT, check=True, timeout=300)
    assert json.loads((tmp_path / "results.json").read_text())["targets"]
    assert "CartPole-v1 on baseline, times NumPy CartPole" in (tmp_path / "results.md").read_text()
