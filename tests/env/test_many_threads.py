"""Forces 16 threads onto however many cores there are. Every kind of job must then give the bits of one thread.

The jobs run in a process of their own, which turns a hang into a timeout and takes its workers with it.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from robots import MODEL, hopper
from support import play, random_actions

import widestep
from widestep._base import threads

THREADS = 16


def stepping(task, count):
    def job(num_threads):
        envs = widestep.make_vec(task, count, num_threads=num_threads, max_episode_steps=6)
        envs.reset(seed=0)
        actions = random_actions(envs, 8)
        steps = play(envs, actions), envs.simulate(actions).returns, envs.render_batch((4, 4))
        return steps, widestep.Collector(widestep.wrappers.NormalizeObservation(envs), seed=0).collect(8).observations

    return job


def learning(algorithm, task, **settings):
    def job(num_threads):
        return algorithm(task, seed=0, num_threads=num_threads, **settings).learn(16_384).policy().layers

    return job


def physics(num_threads):
    ctrl = np.random.default_rng(0).uniform(-1, 1, (20, 600, MODEL.nu))
    return widestep.Physics(MODEL, num_threads=num_threads).rollout(MODEL.qpos0, np.zeros(MODEL.nv), ctrl)


def network(num_threads):
    net = widestep.Network(8, (64, 64), 2, seed=0, num_threads=num_threads)
    for x in np.random.default_rng(0).normal(size=(10, 5000, 8)):
        y, backward = net.vjp(x)
        backward(y - 1)
        net.step()
    return net.layers


REPLAY = {"num_envs": 256, "batch_size": 2048, "gradient_steps": 1, "train_freq": 2}
JOBS = [
    stepping("CartPole-v1", 20_001),
    stepping("Hopper-v5", 1100),
    stepping("Ant-v5", 1100),
    stepping("LunarLander-v3", 4200),
    stepping("Hop-v0", 1100),
    physics,
    network,
    learning(widestep.PPO, "Hop-v0", num_envs=1024, n_steps=4, batch_size=2048),
    learning(widestep.SAC, "Pendulum-v1", **REPLAY),
    learning(widestep.TD3, "Pendulum-v1", **REPLAY),
    learning(widestep.DQN, "CartPole-v1", **REPLAY),
]


def wakings_of(workers):
    """Return how often each of these threads has gone to sleep, which it does again after each waking."""
    statuses = {worker: Path(f"/proc/self/task/{worker}/status").read_text() for worker in workers}
    return {worker: int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", text)[1]) for worker, text in statuses.items()}


def main():
    threads._allowed_cpus = threads._cpu_quota = lambda: THREADS
    widestep.register(hopper())
    expected = [job(1) for job in JOBS]
    others = set(os.listdir("/proc/self/task"))

    def workers():
        return set(os.listdir("/proc/self/task")) - others

    for job, result in zip(JOBS, expected, strict=True):
        wakings = wakings_of(workers())
        np.testing.assert_equal(job(THREADS), result)
        time.sleep(0.02)  # The workers go back to sleep.
        # A job may go back to one thread when the cores are this crowded, but it must first have tried the pool.
        assert sum(count > wakings.get(worker, 0) for worker, count in wakings_of(workers()).items()) >= THREADS // 2
    print(len(workers()))


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="It counts the threads in /proc.")
def test_sixteen_threads_give_the_bits_of_one():
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])]))
    child = subprocess.run(
        [sys.executable, __file__], env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True, timeout=300
    )
    assert (child.returncode, child.stdout.strip()) == (0, str(THREADS - 1)), child.stderr


if __name__ == "__main__":
    main()
