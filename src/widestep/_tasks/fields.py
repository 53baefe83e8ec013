"""Describes the dtype and shape of each array that a task reads or writes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from widestep._base.outputs import Layout
from widestep._base.space_trees import KeyPath, map_space


@dataclass(frozen=True)
class Field:
    """One env's part of an array. With a structured dtype, it is a record of named values.

    An array is normally stored env by env. If `in_rows`, it is stored as a row of envs for each item, which is how the
    kernels load it into lanes.
    """

    dtype: np.dtype
    shape: tuple[int, ...] = ()
    in_rows: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", np.dtype(self.dtype))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def rows(self) -> int:
        """The number of rows in memory. This and `item_size` make up the Field of cext/driver/table.pxd."""
        return self.size if self.in_rows else 1

    @property
    def item_size(self) -> int:
        return self.dtype.itemsize if self.in_rows else self.nbytes

    def layout(self, *batch_shape: int) -> Layout:
        """Return the shape and dtype of an array of such fields."""
        return (*batch_shape, *self.shape), self.dtype


@dataclass(frozen=True)
class Fields:
    """All the arrays of a task. cext/driver/table.h explains the three arrays of state.

    Attributes:
        state: What `get_state` returns. It is in rows, and is several numbers or one record.
        actions: The actions, in rows of float32 or float64.
        observations: The observations.
        rewards: The rewards, whose dtype is also that of the parameters.
        action_masks: A bool for each choice of action, if the task has masks.
        info: A record of the entries of `info`, if the task has any.
        start_info: The entries of `info` that the start of an episode has too.
        carried: State that passes from step to step, in rows of the dtype of `state`, or as one record.
        episode: State that is fixed for an episode.
    """

    state: Field
    actions: Field
    observations: Field
    rewards: Field
    action_masks: Field | None = None
    info: Field | None = None
    start_info: tuple[str, ...] = ()
    carried: Field | None = None
    episode: Field | None = None

    @property
    def records(self) -> tuple[Field, Field | None, Field | None]:
        """The outputs that have a record for each env, in the order in which the engine returns them."""
        return self.observations, self.action_masks, self.info

    @property
    def state_arrays(self) -> dict[str, Field]:
        """The arrays of state that the task has, by their names in a block."""
        arrays = {"state": self.state, "carried": self.carried, "episode": self.episode}
        return {name: field for name, field in arrays.items() if field}


def field_of(space: spaces.Space) -> Field:
    """Return how a member of the space is stored: as an array, or for a `Dict` as a record of arrays."""

    def as_record(space: spaces.Space, parts: dict[str, Field], path: KeyPath) -> Field:
        return Field(np.dtype([(key, part.dtype, part.shape) for key, part in parts.items()], align=True))

    return map_space(lambda leaf, path: Field(np.dtype(leaf.dtype), tuple(leaf.shape or ())), space, as_record)


def parts_by_name(field: Field) -> Field | dict[str, Any]:
    """Split a record into nested dicts of fields, as `unpacked` splits an array. Return any other field unchanged."""
    if field.dtype.names is None:
        return field
    members = {name: field.dtype[name] for name in field.dtype.names}
    return {name: parts_by_name(Field(one.base, (*field.shape, *one.shape))) for name, one in members.items()}


def unpacked(array: np.ndarray) -> Any:
    """Split an array of records into nested dicts of contiguous copies. Return any other array unchanged."""
    if array.dtype.names is None:
        return array
    return {name: unpacked(array[name].copy()) for name in array.dtype.names}


def action_bounds(space: spaces.Space) -> np.ndarray:
    """Return the lowest and the highest value of each component of an action, as float64 of shape (2, components)."""
    ends: tuple[ArrayLike, ...]
    if isinstance(space, spaces.Discrete):
        ends = space.start, int(space.start) + int(space.n) - 1
    elif isinstance(space, spaces.MultiDiscrete):
        ends = space.start, space.start.astype(np.int64) + space.nvec.astype(np.int64) - 1
    elif isinstance(space, spaces.MultiBinary):
        ends = np.zeros(space.shape), np.ones(space.shape)
    else:
        assert isinstance(space, spaces.Box)
        # Up to 2**52, a float64 holds whole numbers and their differences exactly.
        limit = np.inf if np.dtype(space.dtype).kind == "f" else 2**52
        ends = tuple(np.clip(end.astype(np.float64), -limit, limit) for end in (space.low, space.high))
    return np.array(ends, np.float64).reshape(2, -1)


def mask_size(space: spaces.Space) -> int | None:
    """Return the length of an action mask, which has an entry for each choice of each component, or None for none."""
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    return int(space.nvec.sum(dtype=np.int64)) if isinstance(space, spaces.MultiDiscrete) else None
