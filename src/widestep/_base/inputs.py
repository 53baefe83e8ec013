"""Converts and checks the arguments that users pass. In each function, `name` is what errors call the argument."""

import itertools
import math
import numbers
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from widestep._base.memory import require_memory
from widestep._base.trees import leaves

# The shape and dtype of an array.
Layout = tuple[tuple[int, ...], DTypeLike]


def whole_number(value: Any, name: str, low: int, high: int | None = None) -> int:
    """Return `value` as an int, or raise unless it is an integer from `low` to `high` inclusive. Bools are refused."""
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if number < low or (high is not None and number > high):
        expected = f"{low} or more" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} is {number}, but must be {expected}")
    return number


def finite_number(value: object, name: str) -> float:
    """Return `value` as a float, or raise unless it is a finite real number."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise ValueError(f"{name} is {number}, but must be finite")
    return number


def boolean(value: object, name: str) -> bool:
    """Return `value` as a bool, or raise TypeError unless it is True, False, 0 or 1."""
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def seconds(timeout: object, name: str = "timeout") -> float:
    """Return a timeout as a non-negative float. None means no timeout, and becomes infinity."""
    if timeout is None or (isinstance(timeout, float) and timeout == math.inf):
        return math.inf
    number = finite_number(timeout, name)
    if number < 0:
        raise ValueError(f"{name} is {number}, but must not be negative")
    return number


def real_array(values: Any, name: str) -> np.ndarray:
    """Return `values` as a plain NumPy array of bools, integers or floats. It is copied only if necessary."""
    # A PyTorch tensor may require a gradient, or have a dtype that NumPy lacks, such as bfloat16.
    if hasattr(values, "detach"):
        values = values.detach()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()
    try:
        array = np.asarray(values)
        if array.dtype == object and all(isinstance(item, numbers.Real) for item in array.flat):
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise ValueError(f"{name} cannot be read as an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but has dtype {array.dtype}")
    return array


def finite_array(
    values: object, name: str, dtype: DTypeLike, *, shapes: Sequence[tuple[int, ...]] = (), copy: bool = True
) -> np.ndarray:
    """Return `values` as a C-contiguous array of `dtype`, or raise ValueError unless every entry is then finite.

    If `shapes` is not empty, the array must have one of them. With `copy=False` the result may be `values` itself.
    """
    given = real_array(values, name)
    if shapes and given.shape not in shapes:
        raise ValueError(f"{name} has shape {given.shape}, but must have {' or '.join(map(str, shapes))}")
    require_memory(given.size * np.dtype(dtype).itemsize, name)
    with np.errstate(over="ignore"):
        array = np.array(given, dtype=dtype, order="C", copy=True if copy or not given.flags.aligned else None)
    if array.size and not (math.isfinite(array.min()) and math.isfinite(array.max())):
        raise ValueError(f"{first_entry(name, given, ~np.isfinite(array))}, but must be a finite {array.dtype}")
    return array


def first_entry(name: str, array: np.ndarray, chosen: np.ndarray) -> str:
    """Describe the first entry where the mask `chosen` is True, in words such as "state[3, 1] is nan"."""
    index = np.unravel_index(np.argmax(chosen), chosen.shape)
    place = f"[{', '.join(map(str, index))}]" if index else ""
    return f"{name}{place} is {array[index]!s}"


def env_mask(mask: object, name: str, num_envs: int) -> NDArray[np.bool_]:
    """Return a copy of `mask`, or raise unless it is a bool array of shape (num_envs,)."""
    array = real_array(mask, name)
    if array.dtype != np.bool_:
        raise TypeError(f"{name} must hold bools, but has dtype {array.dtype}")
    if array.shape != (num_envs,):
        raise ValueError(f"{name} has shape {array.shape}, but there are {num_envs} envs")
    return array != 0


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


def apart_from(given: np.ndarray, outputs: Iterable[np.ndarray | None]) -> np.ndarray:
    """Return the input array, or a copy of it if it may share memory with one of the outputs."""
    for output in outputs:
        if output is not None and np.may_share_memory(given, output):
            return given.copy()
    return given


def _owner(array: np.ndarray) -> np.ndarray | None:
    """Return the array that owns this array's memory, or None if NumPy did not allocate that memory."""
    owner = array if array.base is None else array.base
    return owner if isinstance(owner, np.ndarray) and owner.flags.owndata else None
