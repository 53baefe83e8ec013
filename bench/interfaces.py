"""Measures a single env from `gymnasium.make`, and steps of a subset of a batch through `env_ids`."""

import itertools
from collections.abc import Callable

import gymnasium
import numpy as np

import widestep
from bench.results import Results


def single_env_stepper(id: str) -> Callable[[], object]:
    """Return a function that steps one unwrapped env, and resets it when its episode terminates."""
    env = gymnasium.make(id).unwrapped
    env.reset(seed=0)
    actions = itertools.cycle([0, 1, 1, 0])

    def step() -> None:
        if env.step(next(actions))[2]:
            env.reset()

    return step


def subset_stepper(num_envs: int, count: int) -> Callable[[], object]:
    """Return a function that steps `count` random envs among the first 4,096 of a batch."""
    envs = widestep.make_vec("CartPole-v1", num_envs, num_threads=1)
    envs.reset(seed=0)
    rng = np.random.default_rng(0)
    calls = itertools.cycle([(rng.integers(2, size=count), rng.permutation(4096)[:count]) for _ in range(16)])
    return lambda: envs.step(*next(calls))


def interfaces(results: Results) -> None:
    race = results.race(
        "one env",
        {"widestep": single_env_stepper("widestep/CartPole-v1"), "Gymnasium": single_env_stepper("CartPole-v1")},
    )
    results.target("a single CartPole's step, over Gymnasium's", race.ratio("widestep", "Gymnasium"), at_least=3)
    race = results.race("64 envs by id", {f"of {size:,}": subset_stepper(size, 64) for size in (4096, 2**20)}, 64)
    results.target(
        "time for 64 ids among 2**20 envs, over among 4,096", race.ratio("of 4,096", "of 1,048,576"), at_most=1.5
    )
