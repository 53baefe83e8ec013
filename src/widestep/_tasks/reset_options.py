"""Checks the `options` argument of `reset`, and converts it for the engine."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widestep._base.inputs import env_mask
from widestep._tasks.registered_task import RegisteredTask

# With this limit, the width of a range of start states cannot overflow float32.
_MAX_MAGNITUDE = 1e30


def read_options(
    task: RegisteredTask, options: Mapping[str, Any] | None, num_envs: int
) -> tuple[NDArray[np.float64], NDArray[np.bool_] | None]:
    """Return the values of the task's reset options, in the task's order, and the mask of the envs to reset.

    An option that is not given takes its default, and the mask is None if all envs are to be reset. Unknown keys cause
    a warning.
    """
    if options is None:
        options = {}
    if not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict or None, not {options!r}")
    known = task.definition.options
    values = {option.name: _option_value(option.name, options.get(option.name, option.default)) for option in known}
    for option in known:
        minimum = values[option.at_least] if isinstance(option.at_least, str) else option.at_least
        if minimum is not None and values[option.name] < minimum:
            bound = f"{option.at_least!r}, which is {minimum}" if isinstance(option.at_least, str) else minimum
            raise ValueError(f"options[{option.name!r}] is {values[option.name]}, but must be at least {bound}")

    mask = None
    if "reset_mask" in options:
        mask = env_mask(options["reset_mask"], "options['reset_mask']", num_envs)
    accepted = [*values, "reset_mask"]
    if ignored := [key for key in options if key not in accepted]:
        warnings.warn(f"{task.id} ignores the reset options {ignored}; it reads {accepted}", stacklevel=4)
    return np.array(list(values.values()), np.float64), mask


def _option_value(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"options[{name!r}] is {value!r}, but must be a number") from None
    if not abs(number) <= _MAX_MAGNITUDE:
        raise ValueError(f"options[{name!r}] is {number}, but must be finite and at most {_MAX_MAGNITUDE:g} in size")
    return number
