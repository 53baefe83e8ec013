"""Converts the arguments of library functions, where NumPy and Python accept more kinds of value than Numba does.

`calls.py` inserts calls to these functions. Each returns its argument unchanged if Numba accepts it as it is.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import overload, overload_attribute, register_jitable

from widestep._user.dialect.emit import REAL_TYPES
from widestep._user.dialect.jit_options import INLINED, NOT_INLINED
from widestep._user.dialect.tuples import is_sequence, with_one_type


def _unchanged(x: Any) -> Any:
    return x


def _is_sequence_of_arrays(x: types.Type) -> bool:
    return isinstance(x, types.List | types.UniTuple) and isinstance(x.dtype, types.Array)


def as_scalar(x: Any) -> Any:
    """Stand for the argument of a type such as `np.float32`. An array with no axes becomes its number."""


@overload(as_scalar, jit_options=INLINED, strict=False)
def _overload_as_scalar(x: types.Type) -> Callable:
    return (lambda x: x.item()) if isinstance(x, types.Array) and not x.ndim else _unchanged


def as_number(x: Any) -> Any:
    """Stand for the argument of `float` or `int`. A bool becomes an int, and an array of one number becomes that."""


@overload(as_number, jit_options=INLINED, strict=False)
def _overload_as_number(x: types.Type) -> Callable:
    if isinstance(x, types.Array):
        return lambda x: as_number(x.item())
    return (lambda x: np.int64(x)) if isinstance(x, types.Boolean) else _unchanged


def item(x: Any) -> Any:
    """Stand for `x.item()`, which Numba lacks for a bool."""


@overload(item, jit_options=INLINED, strict=False)
def _overload_item(x: types.Type) -> Callable:
    return _unchanged if isinstance(x, types.Boolean) else lambda x: x.item()


def tolist(x: Any) -> Any:
    """Stand for `x.tolist()`, which Numba lacks. Like Python's numbers, those in the list have 64 bits."""


@overload(tolist, jit_options=INLINED, strict=False)
def _overload_tolist(x: types.Type) -> Callable | None:
    if isinstance(x, types.Array):
        return (lambda x: [tolist(each) for each in x]) if x.ndim else lambda x: tolist(x.item())
    if isinstance(x, types.Integer) and x != types.uint64:
        return lambda x: np.int64(x)
    if isinstance(x, types.Float):
        return lambda x: np.float64(x)
    return _unchanged if isinstance(x, REAL_TYPES) else None


def astype(x: Any, dtype: Any, copy: Any = True) -> Any:
    """Stand for `x.astype(dtype)`, which Numba lacks for a single number, and has without `copy`."""


@overload(astype, jit_options=INLINED, strict=False)
def _overload_astype(x: types.Type, dtype: types.Type, copy: types.Type = True) -> Callable:
    if isinstance(x, REAL_TYPES):
        return lambda x, dtype, copy=True: dtype(x)
    if isinstance(copy, types.Boolean):
        return lambda x, dtype, copy=True: x.astype(dtype) if copy else np.asarray(x, dtype)
    return lambda x, dtype, copy=True: x.astype(dtype)


def as_array(x: Any) -> Any:
    """Stand for an argument that may be a list or a tuple, of numbers or of arrays, in place of an array."""


@overload(as_array, jit_options=INLINED, strict=False)
def _overload_as_array(x: types.Type) -> Callable:
    if _is_sequence_of_arrays(x):
        return lambda x: stacked(x)
    return (lambda x: np.array(with_one_type(x))) if is_sequence(x) else _unchanged


def at_least_1d(x: Any) -> Any:
    """Stand for one of the values that `np.hstack` joins, which may be a single number."""


@overload(at_least_1d, jit_options=INLINED, strict=False)
def _overload_at_least_1d(x: types.Type) -> Callable:
    if isinstance(x, REAL_TYPES) or getattr(x, "ndim", None) == 0:
        return lambda x: np.full(1, as_scalar(x))
    return lambda x: as_array(x)


def as_float64(x: Any) -> Any:
    """Stand for an argument of `np.allclose` or `np.isclose`, whose arrays in Numba must have one dtype."""


@overload(as_float64, jit_options=INLINED, strict=False)
def _overload_as_float64(x: types.Type) -> Callable:
    is_complex = isinstance(getattr(x, "dtype", None), types.Complex)
    is_container = isinstance(x, types.Array) or is_sequence(x)
    return (lambda x: np.asarray(as_array(x), np.float64)) if is_container and not is_complex else _unchanged


def flat(x: Any) -> Any:
    """Stand for one of the values that `np.concatenate` joins if its axis is None."""


@overload(flat, jit_options=INLINED, strict=False)
def _overload_flat(x: types.Type) -> Callable:
    return lambda x: at_least_1d(x).ravel()


def stacked(x: Any) -> Any:
    """Stand for the argument of `np.array`. A list or a tuple of arrays becomes one array, with a new first axis."""


@overload(stacked, jit_options=NOT_INLINED, strict=False)
def _overload_stacked(x: types.Type) -> Callable:
    def stack(x: Any) -> np.ndarray:
        result = np.empty((len(x),) + x[0].shape, x[0].dtype)  # noqa: RUF005
        for k in range(len(x)):
            if x[k].shape != x[0].shape:
                raise ValueError("the arrays to stack must all have the same shape")
            result[k] = x[k]
        return result

    if isinstance(x, types.Tuple) and x and all(isinstance(each, types.Array) for each in x):
        return lambda x: np.stack(x)
    return stack if _is_sequence_of_arrays(x) else _unchanged


def array(x: Any, dtype: Any = None) -> Any:
    """Stand for `np.array`, which in Numba cannot copy an array."""


@overload(array, jit_options=INLINED, strict=False)
def _overload_array(x: types.Type, dtype: types.Type = None) -> Callable:
    if isinstance(x, types.Array):
        return lambda x, dtype=None: np.asarray(x, dtype).copy()
    return lambda x, dtype=None: np.array(x, dtype)


def _list_joiner(name: str) -> Callable[..., Any]:
    """Return a stand-in for a function such as `np.stack`, which also takes a list that was built at run time."""
    join = getattr(np, name)

    def stand_in(arrays: Any, axis: Any = 0) -> Any:
        """Stand for the function in compiled code."""

    def pair_by_pair(arrays: Any, axis: Any = 0) -> np.ndarray:
        result = stand_in((arrays[0],), axis)
        for k in range(1, len(arrays)):
            result = stand_in((result, stand_in((arrays[k],), axis)), axis)
        return result

    def stack(arrays: Any, axis: Any = 0) -> np.ndarray:
        result = as_array(arrays)
        if not -result.ndim <= axis < result.ndim:
            raise ValueError("the axis of np.stack is out of bounds")
        order = result.shape
        for k in range(result.ndim):  # The new axis comes first in `result`, and moves to `axis`.
            order = tuple_setitem(order, k, 0 if k == axis % result.ndim else k + (k < axis % result.ndim))
        return result.transpose(order).copy()

    @overload(stand_in, jit_options=INLINED, strict=False)
    def _overload(arrays: types.Type, axis: types.Type = 0) -> Callable:
        if isinstance(arrays, types.List) and name == "stack":
            return stack if isinstance(axis, types.Integer) else lambda arrays, axis=0: as_array(arrays)
        if isinstance(arrays, types.List):
            return pair_by_pair
        if name in ("hstack", "vstack"):
            return lambda arrays, axis=0: join(arrays)
        return lambda arrays, axis=0: join(arrays, axis)

    stand_in.__name__ = stand_in.__qualname__ = name
    return stand_in


LIST_JOINERS = {name: _list_joiner(name) for name in ("concatenate", "stack", "hstack", "vstack")}


def member_with_value(members: tuple[Any, ...], value: Any) -> Any:
    """Stand for a call of an enum's class, such as `Move(action)`."""


@overload(member_with_value, jit_options=INLINED, strict=False)
def _overload_member_with_value(members: types.Type, value: types.Type) -> Callable:
    def search(members: tuple[Any, ...], value: Any) -> Any:
        for member in members:
            if member.value == value:
                return member
        raise ValueError("the enum has no member with this value")

    return search


@overload_attribute(types.Integer, "value", jit_options=INLINED)
def _overload_value(x):  # type: ignore[no-untyped-def]  # Numba needs the same signature as that of the result.
    """Provide `member.value`, as the members of an `IntEnum` are compiled as ints."""
    return lambda x: x


def first(items: list[Any], *default: Any) -> Any:
    """Stand for `next` of a generator expression, given a list of its first item, if it has one."""


@overload(first, jit_options=INLINED, strict=False)
def _overload_first(items: types.Type, *default: types.Type) -> Callable:
    def or_raise(items: list[Any], *default: Any) -> Any:
        if len(items) == 0:
            raise ValueError("next found no item, and has no default")
        return items[0]

    return (lambda items, *default: items[0] if len(items) else default[0]) if default else or_raise


@register_jitable(**INLINED)
def any_of(items: Any) -> bool:
    """Stand for the built-in `any`, which Numba lacks."""
    for each in items:  # noqa: SIM110
        if each:
            return True
    return False


@register_jitable(**INLINED)
def all_of(items: Any) -> bool:
    """Stand for the built-in `all`, which Numba lacks."""
    for each in items:  # noqa: SIM110
        if not each:
            return False
    return True


def not_empty(items: Any) -> Any:
    """Stand for the items of `min` or `max`, for which Numba would raise StopIteration if there were none."""


@overload(not_empty, jit_options=INLINED, strict=False)
def _overload_not_empty(items: types.Type) -> Callable:
    def check(items: Any) -> Any:
        if len(items) == 0:
            raise ValueError("min or max was given an empty sequence")
        return items

    return check if isinstance(items, types.List | types.Array | types.RangeType) else _unchanged


def or_default(items: Any, default: Any) -> Any:
    """Stand for the items of `min` or `max` when it has a `default`, which is the only item if there are no others."""


@overload(or_default, jit_options=INLINED, strict=False)
def _overload_or_default(items: types.Type, default: types.Type) -> Callable:
    return lambda items, default: [items[k] if len(items) else default for k in range(max(len(items), 1))]
