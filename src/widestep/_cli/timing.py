"""Times several functions in interleaved rounds, so that a change in the machine's speed affects them all alike."""

import itertools
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import gymnasium
import numpy as np

K = TypeVar("K")

_ACTION_ARRAYS = 16
# The sequence of actions is too long for a branch predictor to learn, or for the envs to fall into a cycle.
_ORDER_LENGTH = 2**14


def time_interleaved(functions: Mapping[K, Callable[[], object]], seconds: float, rounds: int) -> dict[K, list[float]]:
    """Return each function's seconds per call, for each round.

    The functions take turns, and share about `seconds` between them. Each is called at least twice to warm up, and then
    at least once in every round.
    """
    turn = seconds / (max(len(functions), 1) * (rounds + 1))  # The warm-up takes about one round.
    calls = {name: _calls_in(turn, call) for name, call in functions.items()}
    times: dict[K, list[float]] = {name: [] for name in functions}
    for _ in range(rounds):
        for name, call in functions.items():
            times[name].append(_seconds_for(calls[name], call) / calls[name])
            # The count is estimated again, so that one pause during the warm-up does not shorten every turn.
            calls[name] = max(1, round(turn / min(times[name])))
    return times


def make_step_function(envs: gymnasium.vector.VectorEnv) -> Callable[[], object]:
    """Reset the envs, and return a function that steps them once, with random actions that were made beforehand."""
    envs.reset(seed=0)
    envs.action_space.seed(0)
    actions = [envs.action_space.sample() for _ in range(_ACTION_ARRAYS)]
    order = np.random.default_rng(0).integers(len(actions), size=_ORDER_LENGTH).tolist()
    # Unlike a lambda, this adds no Python frame to the time that is measured.
    return map(envs.step, itertools.cycle([actions[index] for index in order])).__next__


def _calls_in(seconds: float, call: Callable[[], object]) -> int:
    """Estimate how many calls fit into this many seconds."""
    call()  # The first call pays for lazy initialisation, so it is not timed.
    calls = 1
    while (spent := _seconds_for(calls, call)) <= seconds / 4:
        calls *= 2
    return max(1, round(calls * seconds / spent))


def _seconds_for(calls: int, call: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in itertools.repeat(None, calls):
        call()
    return time.perf_counter() - start
