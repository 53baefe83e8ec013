"""Warns of random numbers that do not come from `rng`, because the envs' seed does not control them."""

import random
import warnings
from collections.abc import Iterator
from types import FunctionType

import numpy as np

from widestep._user.api.references import helpers_in, values_used
from widestep._user.api.task import Task, function_label, functions_of


def warn_of_unseeded_draws(task: Task) -> None:
    """Warn of each line that uses `np.random` or `random`, in the task's functions or in the helpers they call."""
    seen: set[FunctionType] = set()
    for role, function in functions_of(task).items():
        for line in dict.fromkeys(_unseeded_lines(function, seen)):
            warnings.warn(
                f"{function_label(task, role)} draws from np.random or random, which the envs' seed does not control; "
                f"use its argument rng, as in rng.uniform(){line}",
                stacklevel=3,
            )


def _unseeded_lines(function: FunctionType, seen: set[FunctionType]) -> Iterator[str]:
    """Yield the source line of each unseeded draw in a function and its helpers, skipping functions already `seen`."""
    if function in seen:
        return
    seen.add(function)
    for value, line in values_used(function):
        if _is_unseeded(value):
            yield line
        for helper in helpers_in(value):
            yield from _unseeded_lines(helper, seen)


def _is_unseeded(value: object) -> bool:
    """Return True for the two modules, and for a function imported from one, which is a method of its generator."""
    if value is random or value is np.random:
        return True
    return callable(value) and isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState)
