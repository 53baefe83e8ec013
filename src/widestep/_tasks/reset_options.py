"""Reads the `options` of `reset`."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from widestep._base.inputs import env_mask
from widestep._tasks.registry import RegisteredTask

_LARGEST = 1e30  # so that the width of a start range is still a float32


def read_options(task: RegisteredTask, options: Any, num_envs: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The values of the task's options, in its order, and the mask of envs to reset, or None for all."""
    if options is None:
        options = {}
    if not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict or None, not {options!r}")
    known = task.definition.options
    values = {option.name: _number(option.name, options.get(option.name, option.default)) for option in known}
    for option in known:
        least = values[option.at_least] if isinstance(option.at_least, str) else option.at_least
        if least is not None and values[option.name] < least:
            other = f"{option.at_least!r}, which is " if isinstance(option.at_least, str) else ""
            raise ValueError(f"options[{option.name!r}] is {values[option.name]}, but must be at least {other}{least}")

    mask = None
    if "reset_mask" in options:
        mask = env_mask(options["reset_mask"], "options['reset_mask']", num_envs)
    read = [*values, "reset_mask"]
    if ignored := [key for key in options if key not in read]:
        warnings.warn(f"{task.id} ignores the reset options {ignored}; it reads {read}", stacklevel=4)
    return np.array(list(values.values()), np.float64), mask


def _number(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"options[{name!r}] is {value!r}, but must be a number") from None
    if not abs(number) <= _LARGEST:
        raise ValueError(f"options[{name!r}] is {number}, but must be finite and at most {_LARGEST:g} in size")
    return number
