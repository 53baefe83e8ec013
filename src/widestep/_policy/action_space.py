"""Describes an action space for policies and learners: its bounds, its choices, and the network outputs it needs."""

import functools
import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike, NDArray

from widestep._base.inputs import first_entry, real_array
from widestep._tasks.fields import action_bounds

ACTION_SPACE_TYPES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

_MAX_INTEGER_BOUND = 2**52  # Up to here, a float64 holds integers and their differences exactly.
_MAX_WIDTH = 3e38  # The width of a bounded space must fit in a float32.


@dataclass(frozen=True)
class ActionSpec:
    """An immutable, hashable description of an action space.

    An action is a flat list of *components*: a `Discrete` action has one, and any other has one for each array element.
    Unless the space is a `Box`, each component takes one of several *choices*.
    """

    kind: type[Space]  # This is one of ACTION_SPACE_TYPES.
    shape: tuple[int, ...]
    dtype: np.dtype
    # Each component has inclusive bounds, which are infinite where a Box is unbounded.
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def from_space(cls, space: Space) -> Self:
        """Describe a Gymnasium space, or raise ValueError if it is none of `ACTION_SPACE_TYPES`."""
        kind = next((kind for kind in ACTION_SPACE_TYPES if isinstance(space, kind)), None)
        if kind is None:
            raise ValueError(f"an MLPPolicy gives Discrete, MultiDiscrete, MultiBinary or Box actions, not {space}")
        low, high = action_bounds(space)
        if isinstance(space, spaces.Box):
            low[~space.bounded_below.ravel()], high[~space.bounded_above.ravel()] = -np.inf, np.inf
        return cls(kind, tuple(space.shape or ()), np.dtype(space.dtype), tuple(low.tolist()), tuple(high.tolist()))

    @classmethod
    def indices(cls, count: int) -> Self:
        """Describe `Discrete(count)`."""
        return cls(spaces.Discrete, (), np.dtype(np.int64), (0.0,), (count - 1.0,))

    @classmethod
    def unbounded(cls, size: int) -> Self:
        """Describe an unbounded float32 `Box` of shape (size,)."""
        return cls(spaces.Box, (size,), np.dtype(np.float32), (-math.inf,) * size, (math.inf,) * size)

    def to_space(self) -> Space:
        """Return a new Gymnasium space that matches this description."""
        dtype, (low, high) = self.dtype.type, np.reshape([self.low, self.high], (2, *self.shape))
        if self.kind is spaces.Box:
            low, high = self.limits().reshape(2, *self.shape).astype(dtype)
            box = spaces.Box(np.asarray(low), np.asarray(high), self.shape, dtype)
            box.bounded_below, box.bounded_above = np.isfinite([self.low, self.high]).reshape(2, *self.shape)
            return box
        if self.kind is spaces.Discrete:
            return spaces.Discrete(int(high - low) + 1, start=int(low), dtype=dtype)
        if self.kind is spaces.MultiDiscrete:
            return spaces.MultiDiscrete(high - low + 1, dtype, start=low)
        return spaces.MultiBinary(self.shape[0] if len(self.shape) == 1 else self.shape)

    def __str__(self) -> str:
        return str(self.to_space())

    @property
    def size(self) -> int:
        """Return the number of components."""
        return len(self.low)

    @property
    def is_box(self) -> bool:
        return self.kind is spaces.Box

    @property
    def is_integer(self) -> bool:
        """Return True if the actions are integers or bools, which those of a `Box` can be too."""
        return self.dtype.kind != "f"

    @property
    def is_bounded(self) -> bool:
        """Return True if every component has bounds between which a float32 can be drawn uniformly."""
        return all(high - low < _MAX_WIDTH for low, high in zip(self.low, self.high, strict=True))

    @property
    def distribution(self) -> Literal["gaussian", "bernoulli", "categorical"]:
        """Return the name of the distribution from which a policy samples each component."""
        if self.is_box:
            return "gaussian"
        return "bernoulli" if self.kind is spaces.MultiBinary else "categorical"

    @functools.cached_property
    def choices(self) -> list[int]:
        """Return the number of choices of each component, or an empty list for a `Box`."""
        return [] if self.is_box else [int(high - low) + 1 for low, high in zip(self.low, self.high, strict=True)]

    @property
    def outputs_per_component(self) -> list[int]:
        """Return how many network outputs each component needs: a logit for each choice, or else one logit or mean."""
        return self.choices if self.distribution == "categorical" else [1] * self.size

    @property
    def outputs(self) -> int:
        """Return the number of logits or means that a network must output."""
        return sum(self.outputs_per_component)

    def limits(self) -> NDArray[np.float64]:
        """Return the bounds as a (2, size) array. For an integer dtype, they are clipped to what it can hold."""
        bounds = np.array([self.low, self.high]).reshape(2, -1)
        if self.dtype.kind not in "iu":
            return bounds
        dtype_range = np.iinfo(self.dtype)
        return bounds.clip(max(dtype_range.min, -_MAX_INTEGER_BOUND), min(dtype_range.max, _MAX_INTEGER_BOUND))

    def nearest_members(self, actions: np.ndarray) -> np.ndarray:
        """Return (N, ...) actions in the space's dtype. For a `Box`, round them if need be and clip them first."""
        if self.is_box:
            low, high = self.limits().reshape(2, *self.shape)
            actions = np.minimum(np.maximum(np.rint(actions) if self.is_integer else actions, low), high)
        return actions.astype(self.dtype, copy=False)

    def is_compatible_with(self, other: "ActionSpec") -> bool:
        """Return True if the actions of one space suit the other, after clipping in the case of a `Box`."""
        if (self.kind, self.shape, self.is_integer) != (other.kind, other.shape, other.is_integer):
            return False
        return self.is_box or (self.low, self.high) == (other.low, other.high)

    @property
    def mask_size(self) -> int:
        """Return the length of one action mask, which has an entry for each choice of each component."""
        return sum(self.choices)

    @property
    def mask_offsets(self) -> NDArray[np.int64]:
        """Return the index in a mask of each component's first choice."""
        return np.cumsum([0, *self.choices[:-1]])

    def checked_mask(self, mask: ArrayLike, rows: int) -> NDArray[np.bool_]:
        """Return a user's `action_mask` as C-contiguous bools of shape (rows, mask_size), or raise."""
        if self.is_box:
            raise ValueError(f"there is an action_mask, but actions are {self}, which has no choices")
        given, shape = real_array(mask, "action_mask"), (rows, self.mask_size)
        if given.shape != shape:
            raise ValueError(f"action_mask has shape {given.shape}, but {rows} rows of {self} need {shape}")
        if given.dtype != np.bool_ and (wrong := (given != 0) & (given != 1)).any():
            raise ValueError(f"{first_entry('action_mask', given, wrong)}, but must be true or false")
        return np.ascontiguousarray(given, np.bool_)

    def has_allowed_choice(self, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return (rows, size) bools, which are True where a row of the mask leaves a component at least one choice."""
        return np.logical_or.reduceat(mask, self.mask_offsets, axis=1)

    def require_allowed_choice(self, mask: NDArray[np.bool_], exempt: bool | NDArray[np.bool_] = False) -> None:
        """Raise ValueError if a row of the mask forbids every choice of a component, unless that row is `exempt`."""
        if (empty := ~self.has_allowed_choice(mask) & ~np.reshape(exempt, (-1, 1))).any():
            row, component = np.argwhere(empty)[0]
            where = f" in component {component}" if self.size > 1 else ""
            raise ValueError(f"action_mask[{row}] allows env {row} no action{where}")
