"""Keeps the running statistics of the normalising wrappers finite.

One infinite sample would make the mean and variance NaN for good, and with them the results of every env.
"""

import math
from typing import Any

import numpy as np

from widestep._base.inputs import finite_array, finite_number

# Scripts for Gymnasium's wrappers often set `_update_running_mean`, so ours have this property under that name.
UPDATE_FLAG_ALIAS = property(
    lambda wrapper: wrapper.update_running_mean, lambda wrapper, value: setattr(wrapper, "update_running_mean", value)
)


def checked_statistics(statistics: Any, name: str) -> Any:
    """Return the statistics, or raise unless they have a sound `mean`, `var` and `count`.

    The object itself is kept, whether it is ours or another library's, so that several wrappers can share it.
    """
    if not all(hasattr(statistics, member) for member in ("mean", "var", "count")):
        raise TypeError(f"{name} must have a mean, var and count, as a RunningMeanStd does, but is {statistics!r}")
    mean = finite_array(statistics.mean, f"{name}.mean", np.float64)
    var = finite_array(statistics.var, f"{name}.var", np.float64, shapes=[mean.shape])
    if (var < 0).any() or finite_number(statistics.count, f"{name}.count") < 0:
        raise ValueError(f"{name} has a negative var or count")
    return statistics


def undo_unless_finite(statistics: Any, before: tuple[Any, Any, float]) -> bool:
    """Return True after putting back the mean, variance and count from `before`, if an update made them non-finite.

    The kernels replace the arrays instead of writing to them, so `before` needs no copies. Any bad sample shows in the
    variance, where `argmax` finds a NaN or an infinity several times faster than `np.isfinite` would.
    """
    var = statistics.var
    if var is before[1] or math.isfinite(var.item(var.argmax())):
        return False
    statistics.mean, statistics.var, statistics.count = before
    return True


def most_extreme(values: np.ndarray) -> tuple[int, ...]:
    """Return the index of the first NaN, or else of the value that is largest in magnitude."""
    return tuple(map(int, np.unravel_index(np.abs(values).argmax(), values.shape)))


def bad_sample(wrapper: object, what: str) -> ValueError:
    """Return the error for a sample that the wrapper's statistics cannot take. `what` describes it, and its env."""
    return ValueError(
        f"{what}, which {type(wrapper).__name__} cannot add to its statistics. They are unchanged; reset the envs "
        "before you go on"
    )
