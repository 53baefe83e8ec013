"""The `rng` that users' functions are given. Its three methods are also what is compiled."""

import ctypes
from collections.abc import Sequence
from typing import Any

from widestep._base.backends import choose_backend, load_native

_DRAW_ONE = ctypes.CFUNCTYPE(
    ctypes.c_float, ctypes.c_void_p, ctypes.c_int32, ctypes.c_int, ctypes.c_uint32, ctypes.c_int
)


def kernels() -> Any:
    """The module with the functions of draws.pxi. They give the same bits on every backend."""
    return load_native("kernels", choose_backend())


class Rng:
    """The draws of one call: for a stream's start if `step` is None, or else its noise after so many steps."""

    def __init__(self, stream: Sequence[int], step: int | None) -> None:
        self._stream, self._step = (ctypes.c_uint32 * 4)(*stream), step
        self._draw_one = _DRAW_ONE(kernels().DRAW_ONE_ADDRESS)
        self.drawn = 0

    def _next(self, normal: bool) -> float:
        self.drawn += 1
        return self._draw_one(self._stream, self._step or 0, self._step is None, self.drawn - 1, normal)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * self._next(False)

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        return loc + scale * self._next(True)

    def integers(self, low: float, high: float | None = None) -> int:
        """From `low` to `high - 1`, or from 0 to `low - 1`."""
        if high is None:
            first, count = 0, int(low)
        else:
            first, count = int(low), int(high) - int(low)
        if not 0 < count <= 2**32:
            raise ValueError("rng.integers needs low < high, at most 2**32 apart")
        unit = self._next(False) + self._next(False) * 2.0**-24  # one draw has only 24 bits
        return first + int(unit * count)
