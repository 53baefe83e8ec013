"""Checks that long runs, and making and closing many envs, leak neither memory nor threads. It needs Linux."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import widestep
from bench.own_tasks import load_example
from bench.robots import quadruped_example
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


def made_and_closed(task: str, num_envs: int = 64) -> Callable[[], object]:
    """Return a function that makes envs of a task, uses them in every way that allocates, and closes them."""

    def use() -> None:
        envs = widestep.make_vec(task, num_envs)
        actions = widestep.Collector(envs).collect(2).actions
        envs.simulate(actions, state=envs.get_state())
        envs.restore(envs.snapshot())
        envs.render_batch((8, 8), env_ids=[0])
        envs.close()

    return use


def learning(algorithm: Callable[..., Any], task: str) -> Callable[[], object]:
    """Return a function that trains one agent a little further. Its replay buffer is soon full."""
    agent = algorithm(task, seed=0, buffer_size=1000, train_freq=16, gradient_steps=4)
    return lambda: agent.learn(512)


def training_a_network() -> Callable[[], object]:
    net, x = widestep.Network(8, (32, 32), 2), np.ones((64, 8))

    def train() -> None:
        y, backward = net.vjp(x)
        backward(y - 1)
        net.step()
        net.copy().move_toward(net, 0.5)

    return train


if __name__ == "__main__":
    typed = load_example("inventory").TASK
    step = make_step_function(widestep.make_vec("CartPole-v1", SIZE, autoreset_mode="SameStep", episode_stats=True))
    flat = [
        stays_flat(f"{STEPS:,} env steps", step, -(-STEPS // SIZE)),
        stays_flat(f"{MAKES:,} makes and closes", make_use_and_close, MAKES),
        stays_flat("10,000 rounds of wrapped Hoppers", wrapped_hoppers(), 10**4),
        stays_flat("100,000 steps of 256 inventories", make_step_function(widestep.make_vec(typed.id, 256)), 10**5),
        stays_flat("1,000 short trainings", learn_briefly, 1000),
        stays_flat("20,000 steps of a network", training_a_network(), 20_000),
    ]
    quadruped_example()
    for task in ("Ant-v5", "LunarLander-v3", "BipedalWalkerHardcore-v3", "Trot-v0"):
        flat.append(stays_flat(f"10,000 steps of 64 {task}", make_step_function(widestep.make_vec(task, 64)), 10**4))
        flat.append(stays_flat(f"500 makes and closes of {task}", made_and_closed(task), 500))
    agents = (widestep.SAC, "Pendulum-v1"), (widestep.TD3, "Pendulum-v1"), (widestep.DQN, "CartPole-v1")
    for algorithm, task in agents:
        flat.append(stays_flat(f"a million steps of {algorithm.__name__}", learning(algorithm, task), 2000))
    sys.exit(0 if all(flat) else "memory or the thread count grew")
