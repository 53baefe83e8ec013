"""What stands in for some library functions, within users' functions only."""

import math
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import overload, type_callable

from widestep._user.dialect import algebra
from widestep._user.dialect.code import CALLED, INLINED, REALS

_ROUNDER = 1.5 * 2.0**52  # adding this rounds to a whole number, which is then in the low bits of the sum
_QUARTER_TURN_HIGH = round(math.pi / 2 * 2**24) / 2**24  # short, so that its multiples are exact
_QUARTER_TURN_LOW = (math.pi / 2 - _QUARTER_TURN_HIGH) + math.cos(math.pi / 2)  # the cosine is what math.pi lacks
_S3, _S5, _S7, _S9, _S11, _S13, _S15 = ((-1) ** (n // 2) / math.factorial(n) for n in range(3, 17, 2))
_C2, _C4, _C6, _C8, _C10, _C12, _C14, _C16 = ((-1) ** (n // 2) / math.factorial(n) for n in range(2, 18, 2))


@njit(**INLINED)
def _sine(x: float, quarter_turns: int) -> float:
    """sin(x + quarter_turns * pi / 2), with no call and no branch that would keep a loop from being vectorised.

    It is Taylor's series within an octant, after Cody and Waite's reduction. The sine and cosine of one angle differ
    only in the last two lines, so LLVM computes the rest once.
    """
    rounded = x * (2 / math.pi) + _ROUNDER
    count = rounded - _ROUNDER
    r = x - count * _QUARTER_TURN_HIGH - count * _QUARTER_TURN_LOW
    r = r * 0.0 if abs(r) > 1.0 else r  # only for angles so large that the next float is turns away
    z = r * r
    w = z * z
    sine = r + r * z * (_S3 + z * _S5 + w * (_S7 + z * _S9 + w * (_S11 + z * _S13 + w * _S15)))
    cosine = 1.0 + z * (_C2 + z * _C4 + w * (_C6 + z * _C8 + w * (_C10 + z * _C12 + w * (_C14 + z * _C16))))
    quadrant = np.float64(rounded).view(np.int64) + quarter_turns
    value = cosine if quadrant & 1 else sine
    return -value if quadrant & 2 else value


def sin(x: Any) -> Any:
    return np.sin(x)


def cos(x: Any) -> Any:
    return np.cos(x)


def clip(a: Any, a_min: Any, a_max: Any, out: Any = None) -> Any:
    """Numba's own takes only arrays, and keeps their dtype whatever that of the bounds."""
    return np.clip(a, a_min, a_max, out)


def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    """Numba's own takes no axis."""
    return np.roll(a, shift, axis)


def as_float(x: Any) -> Any:
    """The base of a power whose exponent is written with a minus sign."""
    return x * 1.0


def require_assigned(is_assigned: bool, name: str) -> None:
    """Emitted by lowering.py, which knows the line."""


type_callable(require_assigned)(lambda context: lambda is_assigned, name: types.none)


@overload(as_float, jit_options=INLINED, strict=False)
def _compiled_as_float(x: Any) -> Any:
    return as_float if isinstance(getattr(x, "dtype", x), types.Integer | types.Boolean) else lambda x: x


@overload(roll, jit_options=CALLED, strict=False)
def _compiled_roll(a: Any, shift: Any, axis: Any = None) -> Any:
    def along_axis(a: Any, shift: Any, axis: Any = None) -> Any:
        source = np.ascontiguousarray(np.asarray(a))
        span = step = source.size  # of the elements that turn together, and of one place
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
def _compiled_sin(x: Any) -> Any:
    return (lambda x: _sine(np.float64(x), np.int64(0))) if isinstance(x, REALS) else sin


@overload(cos, jit_options=INLINED, strict=False)
def _compiled_cos(x: Any) -> Any:
    return (lambda x: _sine(np.float64(x), np.int64(1))) if isinstance(x, REALS) else cos


@overload(clip, jit_options=INLINED, strict=False)
def _compiled_clip(a: Any, a_min: Any, a_max: Any, out: Any = None) -> Any:
    def into_out(a: Any, a_min: Any, a_max: Any, out: Any = None) -> Any:
        out[...] = clip(a, a_min, a_max)
        return out

    if isinstance(out, types.Array):
        return into_out
    if isinstance(a, types.BaseTuple | types.List):
        return lambda a, a_min, a_max, out=None: clip(np.asarray(a), a_min, a_max)
    if a_min == types.none:
        return lambda a, a_min, a_max, out=None: np.minimum(a, a_max)
    if a_max == types.none:
        return lambda a, a_min, a_max, out=None: np.maximum(a, a_min)
    return lambda a, a_min, a_max, out=None: np.minimum(np.maximum(a, a_min), a_max)


_PAIRS: list[tuple[Any, Any]] = [
    (math.sin, sin),
    (np.sin, sin),
    (math.cos, cos),
    (np.cos, cos),
    (np.clip, clip),
    (np.roll, roll),
    (np.dot, algebra.matmul),
    (np.matmul, algebra.matmul),
    (np.linalg.norm, algebra.norm),
    (np.linalg.solve, algebra.solve),
    (np.linalg.inv, algebra.inv),
    (np.empty, np.zeros),  # stray memory would make episodes differ from run to run
    (np.empty_like, np.zeros_like),
]
SUBSTITUTES = {id(original): substitute for original, substitute in _PAIRS}
