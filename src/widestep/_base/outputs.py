"""Checks the arrays that a user gives a call to fill, such as `out`, or makes new ones."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from widestep._base.memory import require_memory
from widestep._base.trees import leaves

# The shape and dtype of an array.
Layout = tuple[tuple[int, ...], DTypeLike]


def require_fillable(array: object, name: str, shape: tuple[int, ...], dtype: DTypeLike | None) -> np.ndarray:
    """Return an `out` array, or raise unless a kernel can write a result of this shape and dtype directly into it.

    An unsuitable array is not converted, because filling a copy would leave the caller's array unchanged.
    """
    if not isinstance(array, np.ndarray):
        raise TypeError(f"{name} must be a NumPy array, not {type(array).__name__}")
    if array.shape != shape or array.dtype != dtype:
        raise ValueError(
            f"{name} is {array.dtype} of shape {array.shape}, but must be {np.dtype(dtype)} of shape {shape}"
        )
    if not (array.flags.c_contiguous and array.flags.aligned and array.flags.writeable):
        raise ValueError(f"{name} must be C-contiguous, aligned and writable")
    return array


def output_arrays(
    layouts: Mapping[str, Layout | None],
    out: object,
    what: str,
    new: Callable[[str, Layout], np.ndarray] = lambda _, layout: np.empty(*layout),
) -> dict[str, Any]:
    """Return the arrays that a call will fill, by name: one for each layout, and None where the layout is None.

    If `out` is given, they are its attributes of those names, after checking. Otherwise `new(name, layout)` allocates
    them, provided that they fit in memory. `what` describes the call's result in errors.
    """
    if out is None:
        size = 0
        for layout in layouts.values():
            if layout:
                size += math.prod(layout[0]) * np.dtype(layout[1]).itemsize
        require_memory(size, what)
        return {name: layout and new(name, layout) for name, layout in layouts.items()}
    arrays = {name: getattr(out, name) for name in layouts}
    for name, layout in layouts.items():
        if (layout is None) != (arrays[name] is None):
            raise ValueError(f"out {'has' if layout is None else 'lacks'} {name}, unlike {what}")
        if layout:
            require_fillable(arrays[name], f"out.{name}", *layout)
    require_separate(arrays)
    return arrays


def require_separate(out: Mapping[str, Any]) -> None:
    """Raise ValueError if any two arrays in `out` share memory, since filling one would overwrite the other.

    Each value of `out` is None, a contiguous array, or nested dicts and tuples of contiguous arrays.
    """
    named = [
        (name, array)
        for name, tree in out.items()
        if tree is not None
        for array in ((tree,) if isinstance(tree, np.ndarray) else leaves(tree))
    ]
    # Arrays from different NumPy allocations cannot overlap, which spares the usual case the slower check below.
    if len({id(_owner(array)) for _, array in named} - {id(None)}) == len(named):
        return
    spans = sorted((*np.lib.array_utils.byte_bounds(array), name) for name, array in named if array.size)
    for (_, end, one), (start, _, other) in itertools.pairwise(spans):
        if start < end:
            which = f"two arrays of out.{one}" if one == other else f"out.{one} and out.{other}"
            raise ValueError(f"{which} share memory, but each array of out must have its own")


def copy_if_overlapping(given: np.ndarray, outputs: Iterable[np.ndarray | None]) -> np.ndarray:
    """Return the input array, or a copy of it if it may share memory with one of the outputs."""
    for output in outputs:
        if output is not None and np.may_share_memory(given, output):
            return given.copy()
    return given


def _owner(array: np.ndarray) -> np.ndarray | None:
    """Return the array that owns this array's memory, or None if NumPy did not allocate that memory."""
    owner = array if array.base is None else array.base
    return owner if isinstance(owner, np.ndarray) and owner.flags.owndata else None
