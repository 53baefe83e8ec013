"""Lets a boolean mask with several axes select from an array and assign to it. Numba takes only masks with one axis.

`lowering.py` has checked the mask's shape, and that the values fit the array, before this code runs.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from widestep._user.dialect.jit_options import NOT_INLINED
from widestep._user.dialect.tuples import is_sequence


def _is_wide_mask(array: types.Type, mask: types.Type) -> bool:
    are_arrays = isinstance(array, types.Array) and isinstance(mask, types.Array)
    return are_arrays and mask.dtype == types.boolean and 1 < mask.ndim <= array.ndim


def _is_mask_and_channel(array: types.Type, index: types.Type) -> bool:
    """Return True for an index such as that of `image[mask, 0]` or `image[mask, :]`."""
    if not (_is_pair(index) and isinstance(index[1], types.Integer | types.SliceType)):
        return False
    return _is_wide_mask(array, index[0]) and array.ndim == index[0].ndim + 1


def _is_channel_and_mask(array: types.Type, index: types.Type) -> bool:
    """Return True for an index such as that of `planes[0, mask]`."""
    return _is_pair(index) and isinstance(index[0], types.Integer) and _is_wide_mask(array, index[1])


def _is_pair(index: types.Type) -> bool:
    return isinstance(index, types.Tuple) and len(index) == 2


@overload(operator.getitem, jit_options=NOT_INLINED, strict=False)
def _overload_select(array: types.Type, mask: types.Type) -> Callable | None:
    def select(array: np.ndarray, mask: np.ndarray) -> np.ndarray:
        selected, count = np.empty((mask.sum(),) + array.shape[ndim:], array.dtype), 0  # noqa: RUF005
        for index in np.ndindex(mask.shape):
            if mask[index]:
                selected[count] = array[index]
                count += 1
        return selected

    if _is_mask_and_channel(array, mask):
        return lambda array, mask: array[..., mask[1]][mask[0]]
    if _is_channel_and_mask(array, mask):
        return lambda array, mask: array[mask[0]][mask[1]]
    if not _is_wide_mask(array, mask):
        return None
    ndim = mask.ndim
    return select


@overload(operator.setitem, jit_options=NOT_INLINED, strict=False)
def _overload_assign(array: types.Type, mask: types.Type, values: types.Type) -> Callable | None:
    def to_channel(array: np.ndarray, mask: Any, values: Any) -> None:
        array[..., mask[1]][mask[0]] = values

    def to_plane(array: np.ndarray, mask: Any, values: Any) -> None:
        array[mask[0]][mask[1]] = values

    def fill(array: np.ndarray, mask: np.ndarray, values: Any) -> None:
        for index in np.ndindex(mask.shape):
            if mask[index]:
                array[index] = values

    def scatter(array: np.ndarray, mask: np.ndarray, values: Any) -> None:
        # The copy is for values that view the array itself.
        source = np.broadcast_to(np.asarray(values).copy(), (mask.sum(),) + array.shape[ndim:])  # noqa: RUF005
        count = 0
        for index in np.ndindex(mask.shape):
            if mask[index]:
                array[index] = source[count]
                count += 1

    if _is_mask_and_channel(array, mask) and array.mutable:
        return to_channel
    if _is_channel_and_mask(array, mask) and array.mutable:
        return to_plane
    if not (_is_wide_mask(array, mask) and array.mutable):
        return None
    ndim = mask.ndim
    return scatter if isinstance(values, types.Array) or is_sequence(values) else fill
