"""What stands in for some library functions, within users' functions only."""

import math
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import overload

INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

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


def _is_real(kind: Any) -> bool:
    return isinstance(kind, types.Float | types.Integer | types.Boolean)


def sin(x: Any) -> Any:
    return np.sin(x)


def cos(x: Any) -> Any:
    return np.cos(x)


def clip(a: Any, a_min: Any, a_max: Any) -> Any:
    """Numba's own `np.clip` takes only arrays."""
    return np.clip(a, a_min, a_max)


@overload(sin, jit_options=INLINED, strict=False)
def _compiled_sin(x: Any) -> Any:
    return (lambda x: _sine(np.float64(x), np.int64(0))) if _is_real(x) else sin


@overload(cos, jit_options=INLINED, strict=False)
def _compiled_cos(x: Any) -> Any:
    return (lambda x: _sine(np.float64(x), np.int64(1))) if _is_real(x) else cos


@overload(clip, jit_options=INLINED, strict=False)
def _compiled_clip(a: Any, a_min: Any, a_max: Any) -> Any:
    if not _is_real(a):
        return clip
    if not _is_real(a_min):
        return lambda a, a_min, a_max: np.minimum(a, a_max)
    if not _is_real(a_max):
        return lambda a, a_min, a_max: np.maximum(a, a_min)
    return lambda a, a_min, a_max: np.minimum(np.maximum(a, a_min), a_max)


SUBSTITUTES = {id(math.sin): sin, id(np.sin): sin, id(math.cos): cos, id(np.cos): cos, id(np.clip): clip}
