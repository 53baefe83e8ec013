"""Times things side by side, so that a change in the machine's speed touches them all alike."""

import itertools
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import gymnasium
import numpy as np

K = TypeVar("K")

_ACTION_ARRAYS = 16
_ORDER_LENGTH = 2**14  # too long for a branch predictor to learn, or for the envs to fall into a cycle


def race(contenders: Mapping[K, Callable[[], object]], seconds: float, rounds: int) -> dict[K, list[float]]:
    """Each contender's seconds a call, for each round. They take turns, and share about `seconds` between them.

    Every contender is called at least once a round, and at least twice beforehand.
    """
    turn = seconds / (max(len(contenders), 1) * (rounds + 1))  # the warm-up takes about one round
    calls = {name: _calls_in(turn, call) for name, call in contenders.items()}
    times: dict[K, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            times[name].append(_seconds_for(calls[name], call) / calls[name])
            calls[name] = max(1, round(turn / min(times[name])))  # a pause in the warm-up must not shorten every turn
    return times


def stepper(envs: gymnasium.vector.VectorEnv) -> Callable[[], object]:
    """Reset the envs, and return a function that steps them once, with random actions that were made beforehand."""
    envs.reset(seed=0)
    envs.action_space.seed(0)
    actions = [envs.action_space.sample() for _ in range(_ACTION_ARRAYS)]
    order = np.random.default_rng(0).integers(len(actions), size=_ORDER_LENGTH).tolist()
    return map(envs.step, itertools.cycle([actions[index] for index in order])).__next__  # adds no Python frame


def _calls_in(seconds: float, call: Callable[[], object]) -> int:
    call()  # the first pays for lazy set-up
    calls = 1
    while (spent := _seconds_for(calls, call)) <= seconds / 4:
        calls *= 2
    return max(1, round(calls * seconds / spent))


def _seconds_for(calls: int, call: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in itertools.repeat(None, calls):
        call()
    return time.perf_counter() - start
