"""Runs sweeps on a real Ray cluster, whose workers get killed."""

import functools
import os
import shutil
import signal
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import widestep

ray = pytest.importorskip("ray")
pytestmark = pytest.mark.long

from widestep._learn.sweeps.runs import train_run  # noqa: E402
from widestep.distributed import _cluster, _runs  # noqa: E402
from widestep.distributed._replies import Reply, capture_reply  # noqa: E402

SWEEP = {"seeds": range(3), "grid": {"learning_rate": [0.01, 1e30]}, "num_envs": 16, "n_steps": 16, "g": 8.0}


@pytest.fixture(scope="module", autouse=True)
def private_ray():
    """Let the sweeps start their own private cluster, which listens on loopback only, and stop it afterwards."""
    folder = tempfile.mkdtemp(prefix="ray")  # The path must be short enough for Ray's sockets.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.delenv("RAY_ADDRESS", raising=False)
        yield
        ray.shutdown()
    shutil.rmtree(folder, ignore_errors=True)


def results(study):
    return [[row | {"time": 0} for row in rows] for rows in (study.runs, study.curves, study.evaluations)]


def test_ray_gives_the_same_results_though_a_worker_is_lost(monkeypatch, tmp_path):
    mark = str(tmp_path / "lost")

    def die_once(host, run, total_timesteps):
        run = ray.cloudpickle.loads(run)

        def callback(agent):
            if run.seed == 1 and run.keywords["learning_rate"] < 1 and not Path(mark).exists():
                Path(mark).touch()
                os._exit(1)

        return Reply(train_run(run, total_timesteps, callback))

    local = widestep.sweep("Pendulum-v1", 4000, **SWEEP)
    np.testing.assert_equal(results(widestep.sweep("Pendulum-v1", 4000, num_workers=1, **SWEEP)), results(local))
    monkeypatch.setattr(_runs, "_train_pickled_run", die_once)
    np.testing.assert_equal(results(widestep.sweep("Pendulum-v1", 4000, num_workers=2, **SWEEP)), results(local))
    assert Path(mark).exists()


def test_workers_take_an_algorithm_and_envs_that_they_cannot_import():
    class Impatient(widestep.SAC):
        def __init__(self, envs, *, horizon, **settings):
            super().__init__(envs, gamma=1 - 1 / horizon, **settings)

    def make_envs(num_envs, frames):
        return widestep.wrappers.FrameStackObservation(widestep.make_vec("Pendulum-v1", num_envs), frames)

    keywords = {"algorithm": functools.partial(Impatient, hidden=(8,), learning_starts=64), "seeds": [0], "frames": 2}
    local, remote = (
        widestep.sweep(make_envs, 256, grid={"horizon": [2, 9]}, num_workers=workers, **keywords)
        for workers in (None, 1)
    )
    np.testing.assert_equal(results(remote), results(local))


def test_an_error_in_a_worker_is_raised_as_itself(monkeypatch):
    monkeypatch.setattr(_runs, "_train_pickled_run", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        widestep.sweep("Pendulum-v1", 4000, num_workers=1, **SWEEP)


def test_a_sweep_shows_its_workers_warnings_and_goes_on_after_an_error(monkeypatch, tmp_path):
    def warn_or_raise(host, run, total_timesteps):
        def work():
            loaded = ray.cloudpickle.loads(run)
            warnings.warn("from a worker", RuntimeWarning, stacklevel=1)
            return Reply(train_run(loaded, total_timesteps) if loaded.seed < 2 else 1 / 0)

        return capture_reply(work)

    path = tmp_path / "study.npz"
    with monkeypatch.context() as patch:
        patch.setattr(_runs, "_train_pickled_run", warn_or_raise)
        with pytest.warns(RuntimeWarning, match="from a worker") as caught, pytest.raises(ZeroDivisionError):
            widestep.sweep("Pendulum-v1", 1000, num_workers=1, checkpoint=path, **SWEEP)
    assert [str(warning.message) for warning in caught].count("from a worker") == 1
    before = widestep.load(path).runs
    assert [run["seed"] for run in before] == [0, 1]
    resumed = widestep.sweep("Pendulum-v1", 1000, num_workers=2, checkpoint=path, **SWEEP)
    assert resumed.runs[:2] == before
    np.testing.assert_equal(results(widestep.load(path)), results(widestep.sweep("Pendulum-v1", 1000, **SWEEP)))


def test_a_run_that_kills_every_worker_ends_the_sweep(monkeypatch):
    monkeypatch.setattr(_runs, "_train_pickled_run", lambda *_: os._exit(1))
    monkeypatch.setattr(_runs, "MAX_ATTEMPTS", 2)
    with pytest.raises(RuntimeError, match="lost again and again"):
        widestep.sweep("Pendulum-v1", 4000, num_workers=1, **SWEEP)


def test_a_cluster_with_cpus_for_one_worker_trains_every_run(monkeypatch):
    monkeypatch.setattr(_cluster, "cpus_to_reserve", lambda _: ray.cluster_resources()["CPU"])
    local = widestep.sweep("Pendulum-v1", 256, **SWEEP)
    np.testing.assert_equal(results(widestep.sweep("Pendulum-v1", 256, num_workers=3, **SWEEP)), results(local))


def test_a_cluster_with_cpus_for_no_worker_ends_the_sweep(monkeypatch):
    monkeypatch.setattr(_cluster, "cpus_to_reserve", lambda _: ray.cluster_resources()["CPU"] + 1)
    monkeypatch.setattr(_runs, "START_SECONDS", 1.0)
    with pytest.raises(RuntimeError, match="no worker started within 1 seconds"):
        widestep.sweep("Pendulum-v1", 256, num_workers=2, **SWEEP)


def test_connecting_keeps_the_programs_handler_of_sigterm(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "a mock")
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", lambda address: signal.signal(signal.SIGTERM, lambda *_: None))
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _cluster.connect()
    finally:
        kept = signal.signal(signal.SIGTERM, earlier)
    assert kept is signal.default_int_handler
