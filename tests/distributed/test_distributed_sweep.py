"""Sweeps over a real Ray, whose workers get killed."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import widestep

ray = pytest.importorskip("ray")

from widestep._learn.sweeps.runs import play  # noqa: E402
from widestep.distributed import _runs  # noqa: E402

SWEEP = {"seeds": range(3), "grid": {"learning_rate": [0.01, 1e30]}, "num_envs": 16, "n_steps": 16, "g": 8.0}


@pytest.fixture(scope="module", autouse=True)
def private_ray():
    """The one that a sweep starts by itself, which listens on loopback only."""
    folder = tempfile.mkdtemp(prefix="ray")  # short, for socket paths
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.delenv("RAY_ADDRESS", raising=False)
        yield
        ray.shutdown()
    shutil.rmtree(folder, ignore_errors=True)


def results(study):
    return [[row | {"time": 0} for row in rows] for rows in (study.runs, study.curves)]


def test_ray_gives_the_same_results_though_a_worker_is_lost(monkeypatch, tmp_path):
    mark = str(tmp_path / "lost")

    def die_once(host, run, total_timesteps):
        run = ray.cloudpickle.loads(run)

        def callback(agent):
            if run.seed == 1 and run.chosen["learning_rate"] < 1 and not Path(mark).exists():
                Path(mark).touch()
                os._exit(1)

        return play(run, total_timesteps, callback)

    local = widestep.sweep("Pendulum-v1", 4000, **SWEEP)
    np.testing.assert_equal(results(widestep.sweep("Pendulum-v1", 4000, num_workers=1, **SWEEP)), results(local))
    monkeypatch.setattr(_runs, "_play", die_once)
    np.testing.assert_equal(results(widestep.sweep("Pendulum-v1", 4000, num_workers=2, **SWEEP)), results(local))
    assert Path(mark).exists()


def test_an_error_in_a_worker_is_raised_as_itself(monkeypatch):
    monkeypatch.setattr(_runs, "_play", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        widestep.sweep("Pendulum-v1", 4000, num_workers=1, **SWEEP)


def test_a_run_that_kills_every_worker_ends_the_sweep(monkeypatch):
    monkeypatch.setattr(_runs, "_play", lambda *_: os._exit(1))
    monkeypatch.setattr(_runs, "MAX_ATTEMPTS", 2)
    with pytest.raises(RuntimeError, match="lost again and again"):
        widestep.sweep("Pendulum-v1", 4000, num_workers=1, **SWEEP)
