"""Measures the time and the memory that it takes to make, reset, snapshot and restore envs."""

import tracemalloc

import widestep
from bench.peers import our_stepper
from bench.results import Results
from bench.stepping import numpy_cartpole

MILLION = 1_000_000


def made_and_reset(num_envs: int, **keywords: object) -> widestep.VectorEnv:
    envs = widestep.make_vec("CartPole-v1", num_envs, **keywords)
    envs.reset(seed=0)
    return envs


def bytes_per_env(**keywords: object) -> float:
    """Return the bytes that each env holds. The engine allocates only through NumPy, so tracemalloc sees it all."""
    tracemalloc.start()
    envs = made_and_reset(MILLION, **keywords)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held / envs.num_envs


def memory(results: Results) -> None:
    calls = {
        "make and reset": lambda: made_and_reset(MILLION),
        "step": our_stepper("CartPole-v1", MILLION, num_threads=None),
    }
    race = results.race("million", calls, MILLION)
    results.target(
        "making and resetting a million CartPoles, in steps", race.ratio("step", "make and reset"), at_most=100
    )
    plain = bytes_per_env()
    results.target("bytes a CartPole, besides outputs", plain, at_most=64)
    results.target(
        "more bytes a CartPole with numbers as parameters",
        round(bytes_per_env(gravity=9, length=1) - plain, 1),
        at_most=0,
    )
    results.metrics["bytes a CartPole with episode_stats"] = bytes_per_env(episode_stats=True)

    envs = made_and_reset(4096, num_threads=1)
    snapshot = envs.snapshot()
    calls = {"reset": envs.reset, "snapshot": envs.snapshot, "restore": lambda: envs.restore(snapshot)}
    race = results.race(
        "reset and snapshots", calls | {"Gymnasium NumPy step": numpy_cartpole()}, 4096, seconds_each=0.2
    )
    results.target("restoring 4,096 CartPoles, in snapshots", race.ratio("snapshot", "restore"), at_most=5)
