"""Checks that time and memory grow no faster than the work, by measuring calls at one and ten times a usual size."""

import tracemalloc
from collections.abc import Callable

import numpy as np

import widestep
from bench.own_tasks import load_example
from bench.results import Results
from widestep import wrappers

# Ten times the work may take this many times the time or the memory. The margin allows for caches and noise.
MAX_GROWTH = 13


def wrapped_hoppers(envs: int = 256, steps: int = 8) -> None:
    """Collect a rollout from Hoppers under three wrappers."""
    stack = wrappers.FrameStackObservation(wrappers.NormalizeObservation(widestep.make_vec("Hopper-v5", envs)), 2)
    widestep.Collector(wrappers.NormalizeReward(stack), seed=0).collect(steps)


def steps_by_id(count: int) -> None:
    """Step every other env of a batch through `env_ids`."""
    envs, ids = widestep.make_vec("CartPole-v1", count, num_threads=1), np.arange(0, count, 2)
    envs.reset(seed=0)
    for _ in range(20):
        envs.step(np.zeros(len(ids), int), env_ids=ids)


def replay(task: widestep.Task, rows: int) -> None:
    """Make, step and snapshot envs of a user's task whose first table is resized to this many rows."""
    (name, table), *_ = task.tables.items()
    envs = widestep.make_vec(task.id, 256, **{name: np.resize(table, (rows, *table.shape[1:]))})
    widestep.Collector(envs, seed=0).collect(8)
    envs.snapshot()


def rollout_of(task: str, envs: int) -> None:
    widestep.Collector(widestep.make_vec(task, envs, num_threads=1), seed=0).collect(8)


def centipede(segments: int) -> None:
    """Read and step a model with this many segments on a floor. They do not collide with one another."""
    import mujoco

    segment = '<body pos=".1 0 0"><joint axis="0 1 0" damping=".1" armature=".01"/><geom size=".04" conaffinity="0"/>'
    bodies = f'<body pos="0 0 .04"><freejoint/><geom size=".04" conaffinity="0"/>{segment * segments}'
    world = f'<geom type="plane" size="1 1 1"/>{bodies}{"</body>" * (segments + 1)}'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{world}</worldbody></mujoco>")
    widestep.Physics(model, num_threads=1).rollout(model.qpos0, np.zeros(model.nv), np.zeros((50, 64, 0)))


def filled_buffer(size: int) -> None:
    """Train until the replay buffer is full."""
    widestep.SAC("Pendulum-v1", seed=0, num_envs=64, buffer_size=size, train_freq=8, gradient_steps=4).learn(size)


def network_step(samples: int) -> None:
    net = widestep.Network(16, (64, 64), 4, seed=0, num_threads=1)
    y, backward = net.vjp(np.ones((samples, 16), np.float32))
    backward(y)
    net.step()


def growth(results: Results) -> None:
    sizes = {"num_envs": 64, "n_steps": 32, "batch_size": 256}
    calls = {
        "wrapped envs": lambda times: wrapped_hoppers(envs=256 * times),
        "steps of a rollout": lambda times: wrapped_hoppers(steps=32 * times),
        "ids": lambda times: steps_by_id(4096 * times),
        "steps of PPO": lambda times: widestep.PPO("CartPole-v1", seed=0, **sizes).learn(8192 * times),
        "seeds of a sweep": lambda times: widestep.sweep("CartPole-v1", 2048, seeds=range(4 * times), **sizes),
        "walkers": lambda times: rollout_of("BipedalWalker-v3", 256 * times),
        "replay buffer": lambda times: filled_buffer(20_000 * times),
        "samples of a network": lambda times: network_step(4096 * times),
    }
    if results.has("the growth of the 3D engine", "mujoco"):
        calls["ants"] = lambda times: rollout_of("Ant-v5", 256 * times)
        calls["bodies"] = lambda times: centipede(20 * times)
    if results.has("a table's rows", "numba"):
        task = load_example("replay").TASK
        calls["rows of a table"] = lambda times: replay(task, 100_000 * times)
    for what, call in calls.items():
        race = results.race(f"growth/{what}", {str(n): lambda n=n, call=call: call(n) for n in (1, 10)}, 1, 0.3, 5)
        results.target(f"time for ten times the {what}", race.ratio("1", "10"), at_most=MAX_GROWTH)
        results.target(
            f"memory for ten times the {what}", peak_bytes(call, 10) / peak_bytes(call, 1), at_most=MAX_GROWTH
        )


def peak_bytes(call: Callable[[int], object], times: int) -> int:
    """Return the peak memory that `call(times)` allocates."""
    tracemalloc.start()
    call(times)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak
