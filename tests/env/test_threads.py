"""Tests the thread pool, use from Python threads, forks and `step_async`."""

import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium.error import AlreadyPendingCallError, ClosedEnvironmentError, NoAsyncCallError
from support import assert_same_bits, play, random_actions, run_python

import widestep
from widestep._base.cgroups import cpu_quotas
from widestep._base.threads import choose_threads
from widestep._env.batch import batch_of

needs_a_pool = pytest.mark.skipif(choose_threads() < 2 or sys.platform != "linux", reason="needs two cores and /proc")

BUSY_ENVS = """
    import os, time
    others = set(os.listdir("/proc/self/task"))  # An emulator has threads of its own.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import numpy as np, widestep
    workers = lambda: set(os.listdir("/proc/self/task")) - others
    envs = widestep.make_vec("Acrobot-v1", 50_000, num_threads=2)
    actions = np.arange(50_000) % 3
    def run():
        envs.reset(seed=0)
        return [envs.step(actions)[0] for _ in range(10)][-1]
"""


def started(task="Acrobot-v1", num_envs=9000, **keywords):
    envs = widestep.make_vec(task, num_envs, max_episode_steps=9, **keywords)
    envs.reset(seed=0)
    return envs


@pytest.fixture
def slow_envs():
    """Provide envs and actions for which one step takes a tenth of a second or more."""
    envs = widestep.make_vec("Acrobot-v1", 300_000, num_threads=1, backend="baseline")
    envs.reset(seed=0)
    envs.set_state([1e6, 1e6, 1e3, 1e3])
    return envs, np.zeros(300_000, np.uint8)


@pytest.mark.parametrize("threads", [2, 7, None])
def test_results_do_not_depend_on_the_thread_count(task, mode, threads):
    one, many = (started(task, 20_001, autoreset_mode=mode, num_threads=count) for count in (1, threads))
    actions = random_actions(one, 24)
    assert_same_bits(play(many, actions), play(one, actions))


@needs_a_pool
def test_the_pool_starts_lazily_and_sleeps_when_idle():
    code = """
    before = len(workers())
    run()
    (worker,) = workers()
    time.sleep(0.2)
    activity = lambda: [line for line in open(f"/proc/self/task/{worker}/status") if "ctxt" in line or "State" in line]
    first = activity()
    time.sleep(0.3)
    print(before, first == activity(), "sleeping" in first[0])
    """
    assert run_python(BUSY_ENVS + code) == "0 True True"


@needs_a_pool
def test_one_allowed_core_means_no_workers():
    pinned = "\n    import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert run_python(pinned + BUSY_ENVS + "    run(); print(len(workers()))") == "0"


@needs_a_pool
def test_a_forked_child_steps_on_a_pool_of_its_own():
    code = """
    import warnings; warnings.simplefilter("ignore")
    expected = run()
    envs.step_async(actions)
    if (child := os.fork()) == 0:
        others = set(os.listdir("/proc/self/task"))
        envs.step_wait(timeout=60)
        os._exit(0 if (run() == expected).all() and len(workers()) == 1 else 1)
    envs.step_wait()
    print(os.waitpid(child, 0)[1], (run() == expected).all())
    """
    assert run_python(BUSY_ENVS + code) == "0 True"


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({"cpu.max": "max 100000"}, np.inf),
        ({"cpu.max": "150000 100000"}, 1.5),
        ({"a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
    ],
)
def test_cpu_quotas(files, cpus, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    (tmp_path / "cgroup").write_text("0::/a/b\n")
    assert min(cpu_quotas(tmp_path / "cgroup", tmp_path), default=np.inf) == cpus


def test_python_threads_step_their_own_envs_at_once():
    actions = random_actions(started(), 40)
    with ThreadPoolExecutor(3) as executor:
        for run in executor.map(lambda _: play(started(), actions), range(3)):
            assert_same_bits(run, play(started(num_threads=1), actions))


def test_two_threads_on_one_env_get_an_error_or_take_turns():
    envs, actions, barrier = started(), np.zeros(9000, int), threading.Barrier(2)

    def count_steps(_):
        barrier.wait()
        steps = 0
        for _ in range(200):
            try:
                envs.step(actions)
                steps += 1
            except RuntimeError as error:
                if "another thread" not in str(error):
                    raise
        return steps

    with ThreadPoolExecutor(2) as executor:
        steps = sum(executor.map(count_steps, range(2)))
    reference = started()
    for _ in range(steps):
        reference.step(actions)
    assert_same_bits([envs.get_state()], [reference.get_state()])


def test_async_steps_equal_plain_ones_and_ignore_later_edits(task, mode):
    envs, reference = (started(task, 3000, autoreset_mode=mode, episode_stats=True) for _ in range(2))
    for actions in random_actions(envs, 9):
        *expected, expected_info = reference.step(actions)
        envs.step_async(actions)
        actions[:] = 1
        *outputs, info = envs.step_wait()
        assert_same_bits(outputs, expected)
        assert info.keys() == expected_info.keys()
        if mode == "Disabled":
            for each in (envs, reference):
                each.reset(options={"reset_mask": outputs[2] | outputs[3]})


def test_none_of_many_short_async_steps_is_lost():
    """Under MinGW on a busy machine, a thread that ends before it is detached can keep the next from running."""
    envs, actions = started("CartPole-v1", 64), np.zeros(64, int)
    for _ in range(2000):
        envs.step_async(actions)
        assert len(envs.step_wait(timeout=60)[0]) == 64


def test_async_calls_out_of_order():
    envs, actions = started(num_envs=2), [0, 1]
    with pytest.raises(NoAsyncCallError):
        envs.step_wait()
    with pytest.raises(ValueError, match=r"actions\[1\]"):
        envs.step_async([0, 3])
    envs.step_async(actions)
    for call in (
        lambda: envs.step_async(actions),
        lambda: envs.step(actions),
        envs.reset,
        envs.snapshot,
        envs.get_state,
    ):
        with pytest.raises(AlreadyPendingCallError):
            call()
    with pytest.raises(ValueError, match="timeout"):
        envs.step_wait(-1)
    assert_same_bits(envs.step_wait()[:4], started(num_envs=2).step(actions)[:4])


def test_a_step_that_times_out_can_be_waited_for_again(slow_envs):
    envs, actions = slow_envs
    envs.step_async(actions)
    with pytest.raises(multiprocessing.TimeoutError):
        envs.step_wait(timeout=0)
    assert len(envs.step_wait(timeout=120)[0]) == len(actions)


def test_the_step_needs_no_gil(slow_envs):
    envs, actions = slow_envs
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # This thread now keeps the GIL while it polls.
    try:
        envs.step_async(actions)
        deadline = time.monotonic() + 120
        while not batch_of(envs).arrays["steps"][len(actions) - 1] and time.monotonic() < deadline:
            pass
        assert batch_of(envs).arrays["steps"][len(actions) - 1] == 1
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("how", [{}, {"timeout": 0}, {"terminate": True}])
def test_close_with_a_step_pending(slow_envs, how):
    envs, actions = slow_envs
    envs.step_async(actions)
    envs.close(**how)
    envs.close()
    with pytest.raises(ClosedEnvironmentError):
        envs.step_wait()


@pytest.mark.parametrize("ending", ["", "del envs", "envs.close(terminate=True)"])
def test_a_process_exits_cleanly_with_a_step_pending(ending):
    code = f"""
        import numpy as np, widestep
        envs = widestep.make_vec("Acrobot-v1", 1_000_000)
        envs.reset(seed=0)
        envs.step_async(np.zeros(1_000_000, int))
        {ending}
        print("bye")
    """
    assert run_python(code, env=os.environ) == "bye"
