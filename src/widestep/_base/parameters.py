"""Describes a physics parameter, and checks the values that users give it."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.inputs import first_entry, real_array

# A formula takes an object that has all the parameters as attributes.
Formula = Callable[[SimpleNamespace], Any]


@dataclass(frozen=True)
class Parameter:
    """A number from `low` to `high`, which may differ between envs.

    A default that is a formula follows the other parameters until this one is set. `symbol` is the parameter's name in
    the compiled equations, where that differs from the name that users give.
    """

    name: str
    default: float | Formula
    low: float
    high: float
    unit: str = ""
    meaning: str = ""
    symbol: str = ""


@dataclass(frozen=True)
class Choice:
    """A parameter that takes one of a few values, of which the first is the default. The physics sees its index."""

    name: str
    values: tuple[Any, ...]
    meaning: str = ""
    symbol: str = ""


def checked_value(entry: Parameter | Choice, given: ArrayLike, num_envs: int) -> float | np.ndarray:
    """Return a user's value as a float or a float64 (N,) array, or raise if it is outside the parameter's range."""
    if isinstance(entry, Choice):
        expected = " or ".join(map(repr, entry.values))
        if not isinstance(entry.values[0], str):
            require_no_string(given, entry.name, expected, ValueError)
        try:
            array = np.array(given, dtype=object)
            matches = [array == choice for choice in entry.values]
        except (TypeError, ValueError, RuntimeError):  # The list holds arrays.
            raise ValueError(f"{entry.name} must be {expected}, or a flat list of those") from None
        _check_shape(entry, array, num_envs)
        values = np.select(matches, range(len(matches)), -1.0)
        good = values >= 0
    else:
        require_no_string(given, entry.name, "a number")
        array = real_array(given, entry.name)
        _check_shape(entry, array, num_envs)
        with np.errstate(over="ignore"):
            values = array.astype(np.float64)
            # Compare in the array's own precision, so that what `envs.params` shows can always be given back.
            ends = np.array([entry.low, entry.high], np.float32 if array.dtype == np.float32 else np.float64)
        good = (values >= ends[0]) & (values <= ends[1]) & np.isfinite(values)
        values = np.clip(values, entry.low, entry.high)  # A bound that was rounded to float32 may lie just outside.
        expected = f"from {entry.low:g} to {entry.high:g}"
    if not good.all():
        raise ValueError(f"{first_entry(entry.name, array, ~good)}, but must be {expected}")
    return values if values.ndim else float(values)


def require_no_string(given: object, name: str, expected: str, error: type[Exception] = TypeError) -> None:
    """Raise if a flag or a number came as a string, as it does from a command line or a configuration file."""
    if isinstance(given, str):
        raise error(f"{name} is the string {str(given)!r}, but must be {expected}")
    if isinstance(given, list | tuple) and str in set(map(type, given)):
        index = list(map(type, given)).index(str)
        raise error(f"{name}[{index}] is the string {given[index]!r}, but {name} must be {expected}")


def _check_shape(entry: Parameter | Choice, array: np.ndarray, num_envs: int) -> None:
    if array.shape not in ((), (num_envs,)):
        is_range = array.shape == (2,) and isinstance(entry, Parameter)
        advice = "; to draw from a range, give widestep.Uniform(low, high)" if is_range else ""
        raise ValueError(f"{entry.name} has shape {array.shape}, but there are {num_envs} envs{advice}")
