"""Tests that Ctrl-C stops long calls. A call that ignored its SIGINT would time out or leave results behind."""

import subprocess
import sys

import pytest

import widestep

SLOW_TASKS = [task for task in ("Ant-v5", "BipedalWalker-v3") if task in widestep.task_ids()]  # Ant needs MuJoCo.
SCRIPT = """
import signal, threading
import numpy as np
import widestep

signal.signal(signal.SIGINT, signal.default_int_handler)

def interrupt(call):
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    try:
        call()
    except KeyboardInterrupt:
        print("interrupted")

def make(task, count, limit, **keywords):
    envs = widestep.make_vec(task, count, max_episode_steps=limit, num_threads={threads}, **keywords)
    envs.reset(seed=0)
    return envs

sizes = [3, *[1024] * 8, 1]
wide = widestep.MLPPolicy([(np.zeros((b, a)), np.zeros(b)) for a, b in zip(sizes, sizes[1:])], log_std=0)

envs, actions = make("Acrobot-v1", 512, -1, exact=True), np.ones((1, 512), np.uint8)
start, out = envs.get_state(), envs.simulate(actions)
out.lengths[:] = -1
interrupt(lambda: envs.simulate(np.zeros((10**6, 512), np.uint8), out=out))
assert (out.lengths == -1).all() and (envs.get_state() == start).all()
assert (envs.simulate(actions).lengths == 1).all()

envs = make("Pendulum-v1", 512, 2**31 - 1)
interrupt(lambda: widestep.evaluate(envs, wide))
envs.step(np.zeros(512))

collector = widestep.Collector(envs, wide)
interrupt(lambda: collector.collect(10_000))
collector.set_policy(None)
assert (collector.collect(2).episode_steps.T == [0, 1]).all()
assert collector.stats.summary()["steps"] == 1024

for task in {tasks}:
    envs = make(task, 2048, -1, **({{"terminate_when_unhealthy": False}} if task == "Ant-v5" else {{}}))
    interrupt(lambda: envs.simulate(np.zeros((3000, *envs.action_space.shape), np.int8)))
    envs.step(np.zeros(envs.action_space.shape))
"""


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_simulate_evaluate_and_collect(threads):
    command = [sys.executable, "-c", SCRIPT.format(threads=threads, tasks=SLOW_TASKS)]
    child = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert (child.returncode, child.stdout.split()) == (0, ["interrupted"] * (3 + len(SLOW_TASKS))), child.stderr
