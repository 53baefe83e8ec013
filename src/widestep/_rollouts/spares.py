"""Uses the memory of rollouts again once nothing refers to it, since page faults on fresh memory slow a rollout."""

import math

import numpy as np

from widestep._base.inputs import Layout
from widestep._native.engine import Output

_LEAST_BYTES = 1 << 16  # the allocator keeps smaller arrays by itself
_MAX_BYTES = 1 << 24  # larger ones are too much to hold on to


class Spares:
    def __init__(self) -> None:
        self._outputs: dict[str, tuple[Layout, Output]] = {}

    def array(self, name: str, layout: Layout) -> np.ndarray:
        """As `np.empty(*layout)`. It keeps the last few arrays of each name."""
        shape, dtype = layout[0], np.dtype(layout[1])
        if not _LEAST_BYTES <= math.prod(shape) * dtype.itemsize <= _MAX_BYTES:
            return np.empty(shape, dtype)
        if name not in self._outputs or self._outputs[name][0] != layout:
            self._outputs[name] = layout, Output(shape, dtype, overwrites=False, pads=False)
        return self._outputs[name][1].take()
