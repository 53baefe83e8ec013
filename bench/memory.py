"""The cost of making, resetting and copying envs, in time and in bytes."""

import tracemalloc

import widestep
from bench.results import Results
from bench.stepping import ours, yardstick

MILLION = 1_000_000


def made_and_reset(num_envs: int, **keywords: object) -> widestep.VectorEnv:
    envs = widestep.make_vec("CartPole-v1", num_envs, **keywords)
    envs.reset(seed=0)
    return envs


def bytes_an_env(**keywords: object) -> float:
    """All of the engine's memory is NumPy's, which tracemalloc sees."""
    tracemalloc.start()
    envs = made_and_reset(MILLION, **keywords)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held / envs.num_envs


def memory(results: Results) -> None:
    calls = {"make and reset": lambda: made_and_reset(MILLION), "step": ours("CartPole-v1", MILLION, num_threads=None)}
    race = results.race("million", calls, MILLION)
    results.target("making and resetting a million CartPoles, in steps", race.ratio("step", "make and reset"), most=100)
    plain = bytes_an_env()
    results.target("bytes a CartPole, besides outputs", plain, most=64)
    results.target(
        "more bytes a CartPole with numbers as parameters", round(bytes_an_env(gravity=9, length=1) - plain, 1), most=0
    )
    results.figures["bytes a CartPole with episode_stats"] = bytes_an_env(episode_stats=True)

    envs = made_and_reset(4096, num_threads=1)
    snapshot = envs.snapshot()
    calls = {"reset": envs.reset, "snapshot": envs.snapshot, "restore": lambda: envs.restore(snapshot)}
    race = results.race("reset and snapshots", calls | {"Gymnasium NumPy step": yardstick()}, 4096, seconds_each=0.2)
    results.target("restoring 4,096 CartPoles, in snapshots", race.ratio("snapshot", "restore"), most=5)
