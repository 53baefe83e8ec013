"""Turns observations into network inputs, as `gymnasium.spaces.flatten` does, but for a whole batch at once."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike, NDArray

from widestep._base.inputs import finite_array, first_entry, real_array
from widestep._base.memory import require_memory
from widestep._base.space_trees import KeyPath, is_nested, leaf_values, map_space, name_at


def flattened(space: Space, observations: Any, name: str = "observations") -> NDArray[np.float32]:
    """Return members of `space`, with any batch shape, as a C-contiguous float32 array of (*batch_shape, flatdim).

    Discrete values become one-hot vectors. The result may be a view of `observations`, which errors call `name`.
    """
    if not is_nested(space):
        return _flatten_leaf(space, observations, name)
    values = leaf_values(space, observations, name)

    def joined(checks_parts: bool) -> NDArray[np.float32]:
        return map_space(
            lambda leaf, path: _flatten_leaf(leaf, values[path], name_at(name, path), checks_parts),
            space,
            lambda _, parts, path: _concatenate(list(parts.values()), name_at(name, path)),
        )

    # Checking the whole is quicker. Only an error needs the parts, in order to name the one at fault.
    rows = joined(checks_parts=False)
    return rows if np.isfinite(rows).all() else joined(checks_parts=True)


def _concatenate(parts: list[NDArray[np.float32]], name: str) -> NDArray[np.float32]:
    if len({part.shape[:-1] for part in parts}) != 1:
        raise ValueError(f"the parts of {name} have the batch shapes {[part.shape[:-1] for part in parts]}")
    require_memory(4 * sum(part.size for part in parts), name)
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(np.concatenate(parts, axis=-1, dtype=np.float32))


def _flatten_leaf(space: Space, observations: ArrayLike, name: str, checks: bool = True) -> NDArray[np.float32]:
    if not isinstance(space, spaces.Box | spaces.MultiBinary | spaces.Discrete | spaces.MultiDiscrete):
        raise TypeError(f"{name} must be arrays of a fixed shape, or dicts and tuples of them, not {space}")
    given, shape = real_array(observations, name), space.shape or ()
    batch_shape = given.shape[: max(given.ndim - len(shape), 0)]
    if given.shape != (*batch_shape, *shape):
        raise ValueError(f"{name} has shape {given.shape}, but must end with {shape}")
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        given = finite_array(given, name, np.float32, copy=False) if checks else given
        return given.reshape(*batch_shape, math.prod(shape))
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)
    indices = choice_indices(space, given, name).reshape(*batch_shape, len(counts))
    rows = np.zeros((*batch_shape, counts.sum()), np.float32)
    np.put_along_axis(rows, indices + (np.cumsum(counts) - counts), 1, axis=-1)
    return rows


def flatten_alike(one: Space, other: Space) -> bool:
    """Return True if `flattened` treats the members of both spaces in the same way.

    The spaces must be equal and have their keys in the same order, except that a Box's bounds and dtype may differ.
    """
    return _structure(one) == _structure(other)


def _structure(space: Space) -> object:
    """Return a value that describes everything about the space that `flattened` depends on."""

    def of_leaf(leaf: Space, _: KeyPath) -> object:
        return ("Box", leaf.shape) if isinstance(leaf, spaces.Box) else leaf

    def of_nested(nested: Space, parts: dict[Any, object], _: KeyPath) -> object:
        return "Dict" if isinstance(nested, spaces.Dict) else "Tuple", list(parts.items())

    return map_space(of_leaf, space, of_nested)


def choice_indices(
    space: spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary, given: np.ndarray, name: str
) -> NDArray[np.int64]:
    """Return members of a discrete space, with any batch shape, as zero-based indices of each component's choices.

    Raises:
        ValueError: If a value is not a member of the space.
    """
    if isinstance(space, spaces.MultiBinary):
        start, counts = np.int64(0), np.int64(2)
    else:
        start, counts = np.int64(space.start), np.int64(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    with np.errstate(invalid="ignore"):
        whole = given.astype(np.int64, copy=False)
    indices = whole - start
    if (wrong := (indices < 0) | (indices >= counts) | (whole != given)).any():
        raise ValueError(f"{first_entry(name, given, wrong)}, which is not in {space}")
    return indices
