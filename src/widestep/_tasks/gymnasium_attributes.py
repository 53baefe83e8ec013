"""Builds the attributes of Gymnasium's env classes that are not parameters here, for the tasks' definitions."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from widestep._tasks.definition import Attribute

DRAWING = "widestep has its own drawings, and the vector env's render_batch gives frames of any size"
COMPILED = "the task's equations are compiled in, so change its parameters, or use a wrapper"
FOLLOWS = "it follows from the task's parameters and keywords"


def constants(advice: str, values: Mapping[str, object]) -> dict[str, Attribute]:
    """Return attributes that always have these values."""

    def constant(value: object) -> Attribute:
        return Attribute(advice, lambda p: value)

    return {name: constant(value) for name, value in values.items()}


def absent(advice: str, *names: str) -> dict[str, Attribute]:
    """Return attributes that can be neither read nor assigned."""
    return dict.fromkeys(names, Attribute(advice))


def pygame_window(**sizes: int) -> dict[str, Attribute]:
    """Return the attributes with which a classic-control env draws, as they are before its first frame."""
    return constants(DRAWING, {"screen": None, "clock": None, "isopen": True, **sizes}) | absent(DRAWING, "surf")


def read_only(values: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Return an array that refuses edits in place, since they would have no effect."""
    array = np.array(values, dtype)
    array.flags.writeable = False
    return array
