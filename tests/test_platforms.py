"""What differs between systems and builds of Python. docs/reference/platforms.md says where these are run."""

import os
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError
from support import assert_same_bits, run_python

import widestep
from widestep._base import paths
from widestep._base.memory import memory_limit


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded Python")
def test_no_compiled_module_turns_the_gil_on():
    code = """
        import importlib, pkgutil, sys, widestep, widestep._cli
        from widestep import _native
        unsupported = tuple({"avx2", "avx512"} - set(widestep.available_backends()))
        names = [found.name for found in pkgutil.iter_modules(_native.__path__)]
        for name in names:
            if not name.endswith(unsupported):
                importlib.import_module(f"widestep._native.{name}")
        print(sys._is_gil_enabled(), {"engine", "kernels_baseline", "classic_exact"} <= set(names))
    """
    assert run_python(code) == "False True"


def started(num_envs=8):
    """So few envs that a step keeps the GIL, and takes about as long as taking the lock."""
    envs = widestep.make_vec("Pendulum-v1", num_envs, max_episode_steps=10**9)
    envs.reset(seed=0)
    return envs, np.ones((num_envs, 1), np.float32)


def test_racing_calls_each_make_a_whole_step_or_none():
    (envs, actions), barrier = started(), threading.Barrier(4)
    calls = [lambda: envs.step(actions), lambda: envs.step(actions), lambda: envs.step_async(actions), envs.step_wait]

    def race(call):
        barrier.wait()
        results = []
        for _ in range(20_000 if call in calls[:2] else 2000):
            try:
                results.append(call())
            except (AlreadyPendingCallError, NoAsyncCallError):
                pass
            except RuntimeError as error:
                if "another thread" not in str(error):
                    raise
        return results

    with ThreadPoolExecutor(4) as executor:
        one, other, begun, awaited = executor.map(race, calls)
    if len(begun) > len(awaited):
        awaited.append(envs.step_wait())
    seen = sorted(result[0].tobytes() for result in one + other + awaited)
    reference, _ = started()
    assert len(begun) == len(awaited)
    assert seen == sorted(reference.step(actions)[0].tobytes() for _ in seen)
    assert_same_bits([envs.get_state()], [reference.get_state()])


def test_an_output_that_another_thread_holds_never_changes():
    (envs, actions), latest, done = started(), [None], threading.Event()

    def watch():
        changed = 0
        while not done.is_set():
            if (held := latest[0]) is not None:
                held, before = held[1:], held[1:].tobytes()
                changed += any(held.tobytes() != before for _ in range(5))
        return changed

    with ThreadPoolExecutor(2) as executor:
        watchers = [executor.submit(watch) for _ in range(2)]
        try:
            for _ in range(20_000):
                latest[0] = envs.step(actions)[0]
        finally:
            done.set()
        assert [watcher.result() for watcher in watchers] == [0, 0]


def test_a_dropped_output_is_used_again():
    envs, actions = started()
    addresses, ballast = set(), []
    for _ in range(20):
        addresses.add(envs.step(actions)[0].ctypes.data)
        ballast += [np.empty(size, np.uint8) for size in range(64, 1024, 32)]  # takes any memory that was freed
    assert len(addresses) == 1


def test_the_memory_limit_is_known():
    assert 2**26 < memory_limit() < 2**50


@pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
def test_an_affinity_mask_limits_the_threads_on_windows():
    code = """
        import ctypes
        from widestep._base.threads import choose_threads
        assert ctypes.windll.kernel32.SetProcessAffinityMask(ctypes.c_void_p(-1), ctypes.c_size_t(1))
        print(choose_threads())
    """
    assert run_python(code) == "1"


def test_files_are_replaced_where_an_open_one_cannot_be_renamed(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "RENAMES_OPEN_FILES", False)
    envs, actions = started(1)
    for _ in range(2):
        envs.snapshot().save(tmp_path / "envs.npz")
        recorded = widestep.VideoRecorder(started(1)[0], tmp_path / "run.cast", [0])
        recorded.reset(seed=0)
        recorded.step(actions)
        recorded.close()
    assert sorted(os.listdir(tmp_path)) == ["envs.npz", "run.cast", "run.cast.json"]
    assert '"broken": false' in (tmp_path / "run.cast.json").read_text()
    envs.restore(widestep.load(tmp_path / "envs.npz"))


def test_frames_reach_a_pipe_whose_code_page_has_no_blocks():
    command = [sys.executable, "-m", "widestep", "play", "CartPole-v1", "--steps", "1"]
    done = subprocess.run(command, capture_output=True, timeout=300, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stderr) == (0, b"")
    assert set("█▀▄") & set(done.stdout.decode())
