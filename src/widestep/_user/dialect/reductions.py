"""Provides reductions along an axis, such as `grid.mean(axis=0)`, most of which Numba has only for a whole array.

All work in one way. The array is copied so that the numbers behind each result are one row, and Numba's own reduction
is applied to each row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, types
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import overload, register_jitable
from numba.np.unsafe.ndarray import to_fixed_tuple

from widestep._user.dialect import linalg
from widestep._user.dialect.jit_options import INLINED, NOT_INLINED


@register_jitable(**INLINED)
def _variance(row: np.ndarray, ddof: float) -> float:
    return np.var(row) * np.divide(row.size, max(row.size - ddof, 0))


def _of_row(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda row, option: function(row)


_PLAIN = "sum prod mean min max amin amax all any argmin argmax count_nonzero ptp median nansum nanmean nanmin nanmax"
# Each function takes a row, and the value of the reduction's own option, such as `ddof`.
_ROW_FUNCTIONS: dict[str, Callable[..., Any]] = {name: _of_row(getattr(np, name)) for name in _PLAIN.split()} | {
    "average": _of_row(np.mean),
    "var": lambda row, ddof: _variance(row, ddof),
    "std": lambda row, ddof: np.sqrt(_variance(row, ddof)),
    "norm": lambda row, ord: linalg.norm(row, ord),
}
# The name and the default of that option, for the reductions that have one.
OPTIONS = {"var": ("ddof", 0), "std": ("ddof", 0), "norm": ("ord", None)}


@register_jitable(**NOT_INLINED)
def _as_rows(a: np.ndarray, axes: tuple[int, ...]) -> tuple[np.ndarray, tuple[int, ...], np.ndarray]:
    """Return the rows, the shape of the result if it keeps its axes, and the lengths of the axes that remain."""
    order, kept_shape, lengths = a.shape, a.shape, np.ones(a.ndim, np.int64)
    is_reduced, width = np.zeros(a.ndim, np.bool_), 1
    for k, axis in enumerate(axes):
        if not -a.ndim <= axis < a.ndim or is_reduced[axis]:
            raise ValueError("the axis of a reduction is out of bounds, or is repeated")
        is_reduced[axis] = True
        order = tuple_setitem(order, a.ndim - len(axes) + k, axis % a.ndim)
        kept_shape = tuple_setitem(kept_shape, axis % a.ndim, 1)
        width *= a.shape[axis]
    count, height = 0, 1
    for axis in range(a.ndim):
        if not is_reduced[axis]:
            order, lengths[count] = tuple_setitem(order, count, axis), a.shape[axis]
            count, height = count + 1, height * a.shape[axis]
    return a.transpose(order).copy().reshape(height, width), kept_shape, lengths


def _reduction(name: str, keepdims: bool) -> Callable[..., Any]:
    """Return a function of an array, an axis and an option, which stands for NumPy's reduction with this name."""
    of_row = njit(_ROW_FUNCTIONS[name], **INLINED)

    def stand_in(a: np.ndarray, axis: int | tuple[int | np.int64, ...] | None, option: Any) -> Any:
        """Stand for the reduction in compiled code, where `calls.py` inserts the call."""

    @overload(stand_in, jit_options=NOT_INLINED, strict=False)
    def _overload(a: types.Type, axis: types.Type, option: types.Type) -> Callable | None:
        def along_axes(a: np.ndarray, axis: tuple[int, ...], option: Any) -> np.ndarray:
            rows, kept_shape, lengths = _as_rows(a, axis)
            results = np.array([of_row(rows[k], option) for k in range(len(rows))])
            return results.reshape(to_fixed_tuple(np.array(kept_shape) if keepdims else lengths, result_ndim))

        if name == "norm" and not keepdims and getattr(a, "ndim", 0) <= 2 and not isinstance(axis, types.BaseTuple):
            return lambda a, axis, option: linalg.norm(a, option, axis)  # This needs no copy.
        if not isinstance(a, types.Array):
            return None
        if isinstance(axis, types.Integer):
            return lambda a, axis, option: stand_in(a, (np.int64(axis),), option)
        if axis == types.none:
            if not keepdims:
                return lambda a, axis, option: of_row(a, option)
            every_axis = tuple(range(a.ndim))
            return lambda a, axis, option: stand_in(a, every_axis, option)
        # With two axes, `norm` means a norm of matrices.
        if not isinstance(axis, types.UniTuple) or (name == "norm" and len(axis) > 1 and option != types.none):
            return None
        result_ndim = a.ndim if keepdims else a.ndim - len(axis)
        return along_axes if result_ndim > 0 else lambda a, axis, option: of_row(_as_rows(a, axis)[0][0], option)

    stand_in.__name__ = stand_in.__qualname__ = name
    return stand_in


# The key is the name of a reduction and the value of `keepdims`, which decides the type of its result.
REDUCTIONS = {(name, keepdims): _reduction(name, keepdims) for name in _ROW_FUNCTIONS for keepdims in (False, True)}
