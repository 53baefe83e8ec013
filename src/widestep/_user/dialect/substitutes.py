"""Provides our own versions of some library functions, which replace the originals within users' functions only.

Numba's sine and cosine call the C library, which keeps a loop from being vectorised. Its `clip` and `roll` accept less
than NumPy's. `dispatchers.py` makes the replacements, by looking each global up in `SUBSTITUTES`, which also lists the
functions of `library.py` and `linalg.py`.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import overload
from numpy.typing import ArrayLike

from widestep._user.dialect import library, linalg
from widestep._user.dialect.emit import REAL_TYPES
from widestep._user.dialect.jit_options import INLINED, NOT_INLINED

# Adding this to a float rounds it to an integer, which is then found in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52
# These two add up to pi / 2. The first has few bits, so that its multiples are exact. In the second, the cosine
# supplies the rounding error of math.pi / 2.
_QUARTER_TURN_HIGH = round(math.pi / 2 * 2**24) / 2**24
_QUARTER_TURN_LOW = (math.pi / 2 - _QUARTER_TURN_HIGH) + math.cos(math.pi / 2)
# These are the Taylor coefficients of the sine and the cosine.
_S3, _S5, _S7, _S9, _S11, _S13, _S15 = ((-1) ** (n // 2) / math.factorial(n) for n in range(3, 17, 2))
_C2, _C4, _C6, _C8, _C10, _C12, _C14, _C16 = ((-1) ** (n // 2) / math.factorial(n) for n in range(2, 18, 2))


@njit(**INLINED)
def _sine(x: float, quarter_turns: int) -> float:
    """Return sin(x + quarter_turns * pi / 2), with no call or branch that would keep a loop from being vectorised.

    Cody and Waite's reduction brings the angle within pi / 4 of zero, where a Taylor series is accurate. The sine and
    the cosine of one angle differ only in the last three lines, so LLVM computes the rest once for both.
    """
    rounded = x * (2 / math.pi) + _ROUNDER
    count = rounded - _ROUNDER
    r = x - count * _QUARTER_TURN_HIGH - count * _QUARTER_TURN_LOW
    r = r * 0.0 if abs(r) > 1.0 else r  # The reduction fails only where adjacent floats are whole turns apart.
    z = r * r
    w = z * z
    sine = r + r * z * (_S3 + z * _S5 + w * (_S7 + z * _S9 + w * (_S11 + z * _S13 + w * _S15)))
    cosine = 1.0 + z * (_C2 + z * _C4 + w * (_C6 + z * _C8 + w * (_C10 + z * _C12 + w * (_C14 + z * _C16))))
    quadrant = np.float64(rounded).view(np.int64) + quarter_turns
    value = cosine if quadrant & 1 else sine
    return -value if quadrant & 2 else value


def sin(x: ArrayLike) -> ArrayLike:
    return np.sin(x)


def cos(x: ArrayLike) -> ArrayLike:
    return np.cos(x)


def clip(a: np.ndarray, a_min: ArrayLike | None, a_max: ArrayLike | None, out: Any = None) -> ArrayLike:
    """Stand for `np.clip`. Numba's version takes only arrays, and keeps their dtype even if the bounds are floats."""
    return np.clip(a, a_min, a_max, out)


def roll(a: ArrayLike, shift: int, axis: int | None = None) -> np.ndarray:
    """Stand for `np.roll`. Numba's version takes no axis."""
    return np.roll(a, shift, axis)


@overload(roll, jit_options=NOT_INLINED, strict=False)
def _overload_roll(a: types.Type, shift: types.Type, axis: types.Type = None) -> Callable | None:
    def along_axis(a: ArrayLike, shift: int, axis: int | None = None) -> np.ndarray:
        source = np.ascontiguousarray(np.asarray(a))
        # In the flattened array, each stretch of `span` elements rotates by `step` elements for each unit of `shift`.
        span = step = source.size
        if axis is None:
            step = 1
        else:
            if not -source.ndim <= axis < source.ndim:
                raise ValueError("the axis of np.roll is out of bounds")
            for k in range(axis % source.ndim + 1):
                span, step = step, step // max(source.shape[k], 1)
        rolled = np.empty_like(source)
        if source.size:
            before, after, moved = source.ravel(), rolled.ravel(), shift % (span // step) * step
            for start in range(0, source.size, span):
                for k in range(span):
                    after[start + k] = before[start + k - moved + (span if k < moved else 0)]
        return rolled

    return along_axis if isinstance(shift, types.Integer | types.Boolean) else None


@overload(sin, jit_options=INLINED, strict=False)
def _overload_sin(x: types.Type) -> Callable:
    return (lambda x: _sine(np.float64(x), np.int64(0))) if isinstance(x, REAL_TYPES) else sin


@overload(cos, jit_options=INLINED, strict=False)
def _overload_cos(x: types.Type) -> Callable:
    return (lambda x: _sine(np.float64(x), np.int64(1))) if isinstance(x, REAL_TYPES) else cos


@overload(clip, jit_options=INLINED, strict=False)
def _overload_clip(a: types.Type, a_min: types.Type, a_max: types.Type, out: types.Type = None) -> Callable:
    def into_out(a: np.ndarray, a_min: ArrayLike | None, a_max: ArrayLike | None, out: Any = None) -> np.ndarray:
        out[...] = clip(a, a_min, a_max)
        return out

    if isinstance(out, types.Array):
        return into_out
    if isinstance(a, types.BaseTuple | types.List):
        return lambda a, a_min, a_max, out=None: clip(np.asarray(a), a_min, a_max)
    if isinstance(a_min, types.BaseTuple | types.List):
        return lambda a, a_min, a_max, out=None: clip(a, np.asarray(a_min), a_max)
    if isinstance(a_max, types.BaseTuple | types.List):
        return lambda a, a_min, a_max, out=None: clip(a, a_min, np.asarray(a_max))
    if a_min == types.none:
        return lambda a, a_min, a_max, out=None: np.minimum(a, a_max)
    if a_max == types.none:
        return lambda a, a_min, a_max, out=None: np.maximum(a, a_min)
    return lambda a, a_min, a_max, out=None: np.minimum(np.maximum(a, a_min), a_max)


_PAIRS: list[tuple[Callable, Callable]] = [
    (math.sin, sin),
    (np.sin, sin),
    (math.cos, cos),
    (np.cos, cos),
    (itertools.product, library.product),
    *((getattr(math, name), getattr(library, name)) for name in ("isclose", "dist", "prod")),
    *((getattr(np, name), getattr(library, name)) for name in ("flip", "sort", "diff", "repeat", "tile", "isin")),
    (np.unravel_index, library.unravel_index),
    (np.ravel_multi_index, library.ravel_multi_index),
    (np.clip, clip),
    (np.roll, roll),
    (np.dot, linalg.matmul),
    (np.matmul, linalg.matmul),
    (np.linalg.norm, linalg.norm),
    (np.linalg.solve, linalg.solve),
    (np.linalg.inv, linalg.inv),
    (np.empty, np.zeros),  # Uninitialised memory would make episodes differ from run to run.
    (np.empty_like, np.zeros_like),
]
# The key is the id of the original, because the globals that are looked up here need not be hashable.
SUBSTITUTES = {id(original): substitute for original, substitute in _PAIRS}
