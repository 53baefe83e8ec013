"""Observations as networks see them: what `gymnasium.spaces.flatten` gives, for a whole batch at once."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from widestep._base.inputs import finite_array, first_entry, real_array


def flattened(space: Space, observations: Any, name: str = "observations") -> np.ndarray:
    """C-contiguous float32 of (..., flatdim), from members of `space` with any leading shape. It may be a view."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = [
            flattened(space[key], observations[key], f"{name}[{key!r}]") for key in _keys(space, observations, name)
        ]
        if len({part.shape[:-1] for part in parts}) != 1:
            raise ValueError(f"the parts of {name} have the batch shapes {[part.shape[:-1] for part in parts]}")
        return np.concatenate(parts, axis=-1)
    if not isinstance(space, spaces.Box | spaces.MultiBinary | spaces.Discrete | spaces.MultiDiscrete):
        raise TypeError(f"{name} must be arrays of a fixed shape, or dicts and tuples of them, not {space}")
    given, shape = real_array(observations, name), space.shape or ()
    batch_shape = given.shape[: max(given.ndim - len(shape), 0)]
    if given.shape != (*batch_shape, *shape):
        raise ValueError(f"{name} has shape {given.shape}, but must end with {shape}")
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return finite_array(given, name, np.float32, copy=False).reshape(*batch_shape, math.prod(shape))
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)
    indices = choice_indices(space, given, name).reshape(*batch_shape, len(counts))
    rows = np.zeros((*batch_shape, counts.sum()), np.float32)
    np.put_along_axis(rows, indices + (np.cumsum(counts) - counts), 1, axis=-1)
    return rows


def flatten_alike(one: Any, other: Any) -> bool:
    """Whether `flattened` takes the members of both spaces in the same way. A Box's bounds and dtype may differ."""
    if isinstance(one, spaces.Dict) and isinstance(other, spaces.Dict):
        return list(one) == list(other) and all(flatten_alike(one[key], other[key]) for key in one)
    if isinstance(one, spaces.Tuple) and isinstance(other, spaces.Tuple):
        return len(one) == len(other) and all(map(flatten_alike, one, other))
    return one.shape == other.shape if isinstance(one, spaces.Box) and isinstance(other, spaces.Box) else one == other


def choice_indices(
    space: spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary, given: np.ndarray, name: str
) -> Any:
    """Members of the space, with any leading shape, as int64 counted from each component's first choice."""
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


def _keys(space: spaces.Dict | spaces.Tuple, observations: Any, name: str) -> list[Any]:
    if isinstance(space, spaces.Dict):
        if not isinstance(observations, Mapping) or observations.keys() != space.keys():
            raise ValueError(f"{name} must be a dict with the keys {list(space)}")
        return list(space)
    if not isinstance(observations, tuple | list) or len(observations) != len(space):
        raise ValueError(f"{name} must be a tuple of {len(space)} parts")
    return list(range(len(space)))
