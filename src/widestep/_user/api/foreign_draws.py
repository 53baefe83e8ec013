"""Finds random numbers that do not come from `rng`, and so would ignore the envs' seed."""

import random
import warnings
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import numpy as np

from widestep._user.api.references import is_users_function, values_used
from widestep._user.api.task import Task, functions_of, title


def warn_of_foreign_draws(task: Task) -> None:
    seen: set[FunctionType] = set()
    for role, function in functions_of(task).items():
        for where in dict.fromkeys(_draws_in(function, seen)):
            warnings.warn(
                f"{title(task, role)} draws from np.random or random, which the envs' seed does not control; "
                f"use its argument rng, as in rng.uniform(){where}",
                stacklevel=3,
            )


def _draws_in(function: FunctionType, seen: set[FunctionType]) -> Iterator[str]:
    if function in seen:
        return
    seen.add(function)
    for value, where in values_used(function):
        if _is_foreign(value):
            yield where
        elif is_users_function(value):
            yield from _draws_in(value, seen)


def _is_foreign(value: Any) -> bool:
    if value is random or value is np.random:
        return True
    return callable(value) and isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState)
