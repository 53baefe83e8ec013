"""The dtype and shape of each array that a task reads or writes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from widestep._base.inputs import Layout


@dataclass(frozen=True)
class Field:
    """One env's part of an array. A structured dtype makes it a record."""

    dtype: np.dtype
    shape: tuple[int, ...] = ()
    in_rows: bool = False  # stored as a row of envs for each of its items, as lanes load them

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
        """This and `item_size` are the Field of cext/engine/table.pxd."""
        return self.size if self.in_rows else 1

    @property
    def item_size(self) -> int:
        return self.dtype.itemsize if self.in_rows else self.nbytes

    def layout(self, *batch_shape: int) -> Layout:
        return (*batch_shape, *self.shape), self.dtype


@dataclass(frozen=True)
class Fields:
    state: Field  # in rows: several numbers, or one record
    actions: Field  # in rows, of float32 or float64
    observations: Field
    rewards: Field  # its dtype is that of the parameters too
    action_masks: Field | None = None  # bools
    info: Field | None = None  # a record
    start_info: tuple[str, ...] = ()  # the entries of `info` that the start of an episode has too
    hidden_rows: int = 0  # the state's last, which snapshots keep and users do not see

    @property
    def records(self) -> tuple[Field, Field | None, Field | None]:
        """What a task shows of an env, in the order in which the engine gives them."""
        return self.observations, self.action_masks, self.info

    @property
    def visible_state(self) -> Field:
        return Field(self.state.dtype, (self.state.size - self.hidden_rows,) if self.state.shape else ())


def field_of(space: spaces.Space) -> Field:
    """How a member of a space is stored: as an array, or for a Dict as a record of arrays."""
    if not isinstance(space, spaces.Dict):
        return Field(np.dtype(space.dtype), tuple(space.shape or ()))
    parts = {key: field_of(child) for key, child in space.items()}
    return Field(np.dtype([(key, part.dtype, part.shape) for key, part in parts.items()], align=True))


def parts_by_name(field: Field) -> Any:
    """A record as a dict of fields, as `unpacked` divides it. Any other field is returned as it is."""
    if field.dtype.names is None:
        return field
    members = {name: field.dtype[name] for name in field.dtype.names}
    return {name: parts_by_name(Field(one.base, (*field.shape, *one.shape))) for name, one in members.items()}


def unpacked(array: np.ndarray) -> Any:
    """An array of records as a dict of contiguous copies. Any other array is returned as it is."""
    if array.dtype.names is None:
        return array
    return {name: unpacked(array[name].copy()) for name in array.dtype.names}


def action_bounds(space: Any) -> np.ndarray:
    """The least and the greatest value of each component, as a float64 array of (2, components)."""
    ends: Any
    if isinstance(space, spaces.Discrete):
        ends = space.start, int(space.start) + int(space.n) - 1
    elif isinstance(space, spaces.MultiDiscrete):
        ends = space.start, space.start.astype(np.int64) + space.nvec.astype(np.int64) - 1
    elif isinstance(space, spaces.MultiBinary):
        ends = np.zeros(space.shape), np.ones(space.shape)
    else:  # a float64 holds whole numbers exactly, and their differences, only this far
        limit = np.inf if space.dtype.kind == "f" else 2**52
        ends = tuple(np.clip(end.astype(np.float64), -limit, limit) for end in (space.low, space.high))
    return np.array(ends, np.float64).reshape(2, -1)


def mask_size(space: Any) -> int | None:
    """The choices of an action space that a mask can forbid: for MultiDiscrete, those of all its components."""
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    return int(space.nvec.sum(dtype=np.int64)) if isinstance(space, spaces.MultiDiscrete) else None
