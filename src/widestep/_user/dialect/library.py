"""Provides library functions that envs often use, and that Numba lacks or has only without an axis.

`substitutes.py` lists each of them beside the function that it replaces.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import overload, register_jitable
from numba.np.unsafe.ndarray import to_fixed_tuple

from widestep._user.dialect.conversions import as_array
from widestep._user.dialect.jit_options import INLINED, NOT_INLINED
from widestep._user.dialect.linalg import is_absent
from widestep._user.dialect.lookups import iterable
from widestep._user.dialect.tuples import with_one_type

# Python's own functions


@register_jitable(**INLINED)
def isclose(a: float, b: float, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool | np.bool_:
    """Stand for `math.isclose`."""
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("the tolerances of math.isclose may not be negative")
    x, y = np.float64(a), np.float64(b)
    return x == y or (math.isfinite(x - y) and abs(x - y) <= max(rel_tol * max(abs(x), abs(y)), abs_tol))


@register_jitable(**INLINED)
def dist(p: Any, q: Any) -> float:
    """Stand for `math.dist`."""
    if len(p) != len(q):
        raise ValueError("the two points of math.dist must have the same length")
    total, first, second = 0.0, with_one_type(p), with_one_type(q)
    for k in range(len(p)):
        total += (np.float64(first[k]) - np.float64(second[k])) ** 2
    return math.sqrt(total)


@register_jitable(**INLINED)
def hypot(coordinates: Any) -> float:
    """Stand for `math.hypot(*coordinates)`. Numba's version takes exactly two numbers."""
    length = 0.0
    for each in with_one_type(coordinates):
        length = math.hypot(length, np.float64(each))
    return length


@register_jitable(**INLINED)
def log(x: float, base: float) -> float:
    """Stand for `math.log` with a base."""
    return math.log(x) / math.log(base)


@register_jitable(**INLINED)
def prod(items: Any, start: float = 1) -> float:
    """Stand for `math.prod`."""
    for item in with_one_type(items):
        start = start * item
    return start


def backwards(items: Any) -> Any:
    """Stand for the built-in `reversed`."""


@overload(backwards, jit_options=INLINED, strict=False)
def _overload_backwards(items: types.Type) -> Callable:
    def of_range(items: range) -> range:
        last = items.start + (len(items) - 1) * items.step
        return range(last, items.start - items.step, -items.step) if len(items) else range(0)

    if isinstance(items, types.RangeType):
        return of_range
    return (lambda items: items[::-1]) if isinstance(items, types.Array) else lambda items: list(iterable(items))[::-1]


def product(*factors: Any) -> Any:
    """Stand for `itertools.product`, as a list."""


@overload(product, jit_options=NOT_INLINED, strict=False)
def _overload_product(*factors: types.Type) -> Callable | None:
    def of_several(*factors: Any) -> list[Any]:
        rest = product(*factors[1:])
        return [(first,) + others for first in iterable(factors[0]) for others in rest]  # noqa: RUF005

    # Numba may give the types of the factors as one tuple.
    is_packed = len(factors) == 1 and isinstance(factors[0], types.StarArgTuple | types.StarArgUniTuple)
    count = len(factors[0] if is_packed else factors)
    return of_several if count > 1 else lambda *factors: [(first,) for first in iterable(factors[0])]


# NumPy's functions


def flip(m: Any, axis: Any = None) -> Any:
    """Stand for `np.flip`."""


@overload(flip, jit_options=NOT_INLINED, strict=False)
def _overload_flip(m: types.Type, axis: types.Type = None) -> Callable:
    if is_absent(axis):
        return lambda m, axis=None: np.flip(as_array(m))
    return lambda m, axis=None: np.swapaxes(np.swapaxes(m, axis, -1)[..., ::-1], axis, -1)


def sort(a: Any, axis: Any = -1) -> Any:
    """Stand for `np.sort`."""


@overload(sort, jit_options=NOT_INLINED, strict=False)
def _overload_sort(a: types.Type, axis: types.Type = -1) -> Callable:
    if axis == types.none:
        return lambda a, axis=-1: np.sort(as_array(a).ravel())
    if not isinstance(axis, types.Integer):  # It was omitted.
        return lambda a, axis=-1: np.sort(as_array(a))
    return lambda a, axis=-1: np.swapaxes(np.sort(np.swapaxes(a, axis, -1).copy()), axis, -1)


def diff(a: Any, n: int = 1, axis: Any = None) -> Any:
    """Stand for `np.diff`."""


@overload(diff, jit_options=NOT_INLINED, strict=False)
def _overload_diff(a: types.Type, n: types.Type = 1, axis: types.Type = None) -> Callable:
    if is_absent(axis):
        return lambda a, n=1, axis=None: np.diff(as_array(a), n)
    return lambda a, n=1, axis=None: np.swapaxes(np.diff(np.swapaxes(a, axis, -1).copy(), n), axis, -1)


def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    """Stand for `np.repeat` and the method of that name."""


@overload(repeat, jit_options=NOT_INLINED, strict=False)
def _overload_repeat(a: types.Type, repeats: types.Type, axis: types.Type = None) -> Callable:
    def along_axis(a: np.ndarray, repeats: Any, axis: Any = None) -> np.ndarray:
        rows = np.swapaxes(a, axis, 0)
        return np.swapaxes(rows[np.repeat(np.arange(len(rows)), repeats)], axis, 0).copy()

    return (lambda a, repeats, axis=None: np.repeat(a, repeats)) if is_absent(axis) else along_axis


def tile(a: Any, reps: Any) -> Any:
    """Stand for `np.tile`."""


@overload(tile, jit_options=NOT_INLINED, strict=False)
def _overload_tile(a: types.Type, reps: types.Type) -> Callable | None:
    def of_array(a: np.ndarray, reps: tuple[int, ...]) -> np.ndarray:
        sizes, counts = np.ones(ndim, np.int64), np.ones(ndim, np.int64)
        for k in range(a.ndim):
            sizes[ndim - a.ndim + k] = a.shape[k]
        for k in range(len(reps)):
            counts[ndim - len(reps) + k] = reps[k]
        source, tiled = a.ravel(), np.empty(to_fixed_tuple(sizes * counts, ndim), a.dtype)
        for index in np.ndindex(tiled.shape):
            position = 0
            for k in range(ndim):
                position = position * sizes[k] + index[k] % sizes[k]
            tiled[index] = source[position]
        return tiled

    if not isinstance(a, types.Array):
        return lambda a, reps: tile(np.asarray(a), reps)
    if isinstance(reps, types.Integer):
        return lambda a, reps: tile(a, (np.int64(reps),))
    if not isinstance(reps, types.UniTuple):
        return None
    ndim = max(a.ndim, len(reps))
    return of_array


def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    """Stand for `np.isin`. Numba's version sorts, and takes about twenty seconds to compile."""


@overload(isin, jit_options=NOT_INLINED, strict=False)
def _overload_isin(
    element: types.Type, test_elements: types.Type, assume_unique: types.Type = False, invert: types.Type = False
) -> Callable:
    def search(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> np.ndarray:
        numbers, choices = np.asarray(element), np.asarray(test_elements).ravel()
        found = np.empty(numbers.size, np.bool_)
        for k, number in enumerate(numbers.ravel()):
            found[k] = (number in choices) != invert
        return found.reshape(numbers.shape)

    return search


def unravel_index(indices: Any, shape: Any) -> Any:
    """Stand for `np.unravel_index` of one index."""


@overload(unravel_index, jit_options=INLINED, strict=False)
def _overload_unravel_index(indices: types.Type, shape: types.Type) -> Callable | None:
    def of_one(indices: int, shape: tuple[int, ...]) -> tuple[int, ...]:
        rest, position = np.int64(indices), shape
        if not 0 <= rest < prod(shape):
            raise ValueError("the index of np.unravel_index is out of bounds")
        for k in range(len(shape) - 1, -1, -1):
            rest, position = rest // shape[k], tuple_setitem(position, k, rest % shape[k])
        return position

    is_shape = isinstance(shape, types.UniTuple) and shape.dtype == types.int64
    return of_one if isinstance(indices, types.Integer) and is_shape else None


def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    """Stand for `np.ravel_multi_index` of one position."""


@overload(ravel_multi_index, jit_options=INLINED, strict=False)
def _overload_ravel_multi_index(multi_index: types.Type, dims: types.Type) -> Callable | None:
    def of_one(multi_index: Any, dims: Any) -> int:
        if len(multi_index) != len(dims):
            raise ValueError("np.ravel_multi_index needs one index for each axis")
        flat = 0
        for k, index in enumerate(with_one_type(multi_index)):
            if not 0 <= index < dims[k]:
                raise ValueError("an index of np.ravel_multi_index is out of bounds")
            flat = flat * dims[k] + index
        return flat

    parts = multi_index if isinstance(multi_index, types.BaseTuple) else [getattr(multi_index, "dtype", None)]
    are_integers = all(isinstance(part, types.Integer) for part in parts)
    return of_one if are_integers and getattr(multi_index, "ndim", 1) == 1 else None
