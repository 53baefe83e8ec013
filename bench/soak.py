"""Checks that long runs, and making and closing many envs, leak neither memory nor threads. It needs Linux."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import widestep
from bench.own_tasks import load_example
from widestep._cli.timing import make_step_function

SIZE, STEPS, MAKES = 65_536, 10**10, 10**4
MAX_GROWTH_KB = 2048


def usage() -> tuple[int, int]:
    """Return this process's resident memory in kB, and its number of threads."""
    time.sleep(0.1)  # Give the thread of the last `step_async` time to exit.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]), int(status["Threads"])


def stays_flat(name: str, call: Callable[[], object], count: int) -> bool:
    """Return True if `count` calls, after a warm-up, add no threads and almost no memory."""
    for _ in range(count // 20):
        call()
    memory, threads = usage()
    for _ in range(count):
        call()
    memory_after, threads_after = usage()
    print(f"{name}: memory {memory} kB to {memory_after} kB, threads {threads} to {threads_after}")
    return memory_after - memory <= MAX_GROWTH_KB and threads_after == threads


def make_use_and_close() -> None:
    envs = widestep.make_vec("CartPole-v1", 3000, episode_stats=True, length=widestep.Uniform(0.4, 0.6))
    widestep.Collector(envs).collect(2)
    envs.restore(envs.snapshot())
    envs.step_async(np.zeros(3000, int))
    envs.close()


def wrapped_hoppers() -> Callable[[], object]:
    """Return a function that takes a full step, a step of some envs and a rollout, all under wrappers."""
    envs = widestep.wrappers.RepeatAction(widestep.make_vec("Hopper-v5", 128), 2)
    envs = widestep.wrappers.RecordEpisodeStatistics(widestep.wrappers.FrameStackObservation(envs, 2))
    envs = widestep.wrappers.NormalizeReward(widestep.wrappers.NormalizeObservation(envs))
    collector, actions, rng = widestep.Collector(envs, seed=0), envs.action_space.sample(), np.random.default_rng(0)

    def use() -> None:
        ids = rng.permutation(128)[: rng.integers(128)]
        envs.step(actions), envs.step(actions[ids], env_ids=ids), collector.collect(2)

    return use


def learn_briefly() -> None:
    widestep.PPO("HalfCheetah-v5", num_envs=16, n_steps=8, batch_size=64).learn(256)


if __name__ == "__main__":
    typed = load_example("inventory").TASK
    step = make_step_function(widestep.make_vec("CartPole-v1", SIZE, autoreset_mode="SameStep", episode_stats=True))
    flat = [
        stays_flat(f"{STEPS:,} env steps", step, -(-STEPS // SIZE)),
        stays_flat(f"{MAKES:,} makes and closes", make_use_and_close, MAKES),
        stays_flat("10,000 rounds of wrapped Hoppers", wrapped_hoppers(), 10**4),
        stays_flat("100,000 steps of 256 inventories", make_step_function(widestep.make_vec(typed.id, 256)), 10**5),
        stays_flat("1,000 short trainings", learn_briefly, 1000),
    ]
    sys.exit(0 if all(flat) else "memory or the thread count grew")
