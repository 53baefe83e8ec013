"""Reuses the memory of rollouts that nothing refers to any more, because page faults on fresh memory are slow."""

import math

import numpy as np

from widestep._base.outputs import Layout
from widestep._native.outputs import Output

_MIN_BYTES = 1 << 16  # The allocator reuses the memory of smaller arrays by itself.
_MAX_BYTES = 1 << 24  # Keeping larger arrays would tie up too much memory.


class BufferCache:
    """A source of uninitialized arrays, which keeps the last few buffers for each name in order to reuse them."""

    def __init__(self) -> None:
        self._outputs: dict[str, tuple[Layout, Output]] = {}

    def empty(self, name: str, layout: Layout) -> np.ndarray:
        """Return the equivalent of `np.empty(*layout)`, in memory that nothing else refers to."""
        shape, dtype = layout[0], np.dtype(layout[1])
        if not _MIN_BYTES <= math.prod(shape) * dtype.itemsize <= _MAX_BYTES:
            return np.empty(shape, dtype)
        if name not in self._outputs or self._outputs[name][0] != layout:
            self._outputs[name] = layout, Output(shape, dtype, overwrites=False, pads=False)
        return self._outputs[name][1].take()
