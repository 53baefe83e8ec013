"""Converts and checks the arguments that users pass. In each function, `name` is what errors call the argument."""

import math
import numbers
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from widestep._base.memory import require_memory


def whole_number(value: Any, name: str, low: int, high: int | None = None) -> int:
    """Return `value` as an int, or raise unless it is an integer from `low` to `high` inclusive. Bools are refused."""
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if number < low or (high is not None and number > high):
        expected = f"{low} or more" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} is {number}, but must be {expected}")
    return number


def finite_number(value: object, name: str) -> float:
    """Return `value` as a float, or raise unless it is a finite real number."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise ValueError(f"{name} is {number}, but must be finite")
    return number


def number_in_range(value: object, name: str, low: float, high: float) -> float:
    """Return `value` as a float from `low` to `high`. If `high` is infinite it may be too, but must be above `low`."""
    if isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = math.inf if isinstance(value, float) and value == math.inf else finite_number(value, name)
    if high == math.inf and number <= low:  # Such numbers are clips, and clipping to zero would stop all learning.
        raise ValueError(f"{name} is {number}, but must be above {low:g}")
    if not low <= number <= high:
        raise ValueError(f"{name} is {number}, but must be from {low:g} to {high:g}")
    return number


def boolean(value: object, name: str) -> bool:
    """Return `value` as a bool, or raise TypeError unless it is True, False, 0 or 1."""
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def seconds(timeout: object, name: str = "timeout") -> float:
    """Return a timeout as a non-negative float. None means no timeout, and becomes infinity."""
    if timeout is None or (isinstance(timeout, float) and timeout == math.inf):
        return math.inf
    number = finite_number(timeout, name)
    if number < 0:
        raise ValueError(f"{name} is {number}, but must not be negative")
    return number


def real_array(values: Any, name: str) -> np.ndarray:
    """Return `values` as a plain NumPy array of bools, integers or floats. It is copied only if necessary."""
    # A PyTorch tensor may require a gradient, or have a dtype that NumPy lacks, such as bfloat16.
    if hasattr(values, "detach"):
        values = values.detach()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()
    try:
        array = np.asarray(values)
        if array.dtype == object and all(isinstance(item, numbers.Real) for item in array.flat):
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise ValueError(f"{name} cannot be read as an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but has dtype {array.dtype}")
    return array


def finite_array(
    values: object, name: str, dtype: DTypeLike, *, shapes: Sequence[tuple[int, ...]] = (), copy: bool = True
) -> np.ndarray:
    """Return `values` as a C-contiguous array of `dtype`, or raise ValueError unless every entry is then finite.

    If `shapes` is not empty, the array must have one of them. With `copy=False` the result may be `values` itself.
    """
    given = real_array(values, name)
    if shapes and given.shape not in shapes:
        raise ValueError(f"{name} has shape {given.shape}, but must have {' or '.join(map(str, shapes))}")
    require_memory(given.size * np.dtype(dtype).itemsize, name)
    with np.errstate(over="ignore"):
        array = np.array(given, dtype=dtype, order="C", copy=True if copy or not given.flags.aligned else None)
    if array.size and not (math.isfinite(array.min()) and math.isfinite(array.max())):
        raise ValueError(f"{first_entry(name, given, ~np.isfinite(array))}, but must be a finite {array.dtype}")
    return array


def first_entry(name: str, array: np.ndarray, chosen: np.ndarray) -> str:
    """Describe the first entry where the mask `chosen` is True, in words such as "state[3, 1] is nan"."""
    index = np.unravel_index(np.argmax(chosen), chosen.shape)
    place = f"[{', '.join(map(str, index))}]" if index else ""
    return f"{name}{place} is {array[index]!s}"


def env_mask(mask: object, name: str, num_envs: int) -> NDArray[np.bool_]:
    """Return a copy of `mask`, or raise unless it is a bool array of shape (num_envs,)."""
    array = real_array(mask, name)
    if array.dtype != np.bool_:
        raise TypeError(f"{name} must hold bools, but has dtype {array.dtype}")
    if array.shape != (num_envs,):
        raise ValueError(f"{name} has shape {array.shape}, but there are {num_envs} envs")
    return array != 0
