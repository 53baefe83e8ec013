"""An action space, as far as a policy needs it."""

import functools
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from widestep._base.inputs import first_entry, real_array
from widestep._tasks.fields import action_bounds

_KINDS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_WHOLE_IN_FLOAT32, _WHOLE_IN_FLOAT64 = 2**24, 2**52


@dataclass(frozen=True)
class Actions:
    """Unlike the space, it never changes. `low` and `high` are flat, and infinite where a Box is unbounded."""

    kind: type[Space]
    shape: tuple[int, ...]
    dtype: np.dtype
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def of(cls, space: Any) -> Self:
        kind = next((kind for kind in _KINDS if isinstance(space, kind)), None)
        if kind is None:
            raise ValueError(f"an MLPPolicy gives Discrete, MultiDiscrete, MultiBinary or Box actions, not {space}")
        low, high = action_bounds(space)
        if kind is spaces.Box:
            low[~space.bounded_below.ravel()], high[~space.bounded_above.ravel()] = -np.inf, np.inf
        return cls(kind, tuple(space.shape), np.dtype(space.dtype), tuple(low.tolist()), tuple(high.tolist()))

    @classmethod
    def plain(cls, size: int, *, choices: bool) -> Self:
        """Indices, or any numbers."""
        if choices:
            return cls(spaces.Discrete, (), np.dtype(np.int64), (0.0,), (size - 1.0,))
        return cls(spaces.Box, (size,), np.dtype(np.float32), (-math.inf,) * size, (math.inf,) * size)

    def space(self) -> Space:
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
        return str(self.space())

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def is_box(self) -> bool:
        return self.kind is spaces.Box

    @property
    def is_whole(self) -> bool:
        return self.dtype.kind != "f"

    @property
    def is_bounded(self) -> bool:
        return all(high - low < 3e38 for low, high in zip(self.low, self.high, strict=True))

    @functools.cached_property
    def choices(self) -> list[int]:
        """How many each component has. A mask has an entry for each."""
        return [] if self.is_box else [int(high - low) + 1 for low, high in zip(self.low, self.high, strict=True)]

    @property
    def outputs(self) -> int:
        """The logits, or the means, that a network must give."""
        return self.size if self.kind in (spaces.Box, spaces.MultiBinary) else sum(self.choices)

    def limits(self) -> np.ndarray:
        """The bounds as (2, size), within what a whole dtype holds."""
        bounds = np.array([self.low, self.high]).reshape(2, -1)
        if self.dtype.kind not in "iu":
            return bounds
        held = np.iinfo(self.dtype)
        return bounds.clip(max(held.min, -_WHOLE_IN_FLOAT64), min(held.max, _WHOLE_IN_FLOAT64))

    def members(self, actions: np.ndarray) -> np.ndarray:
        """The nearest members of the space to (N, ...) actions."""
        if self.is_box:
            low, high = self.limits().reshape(2, *self.shape)
            actions = np.minimum(np.maximum(np.rint(actions) if self.is_whole else actions, low), high)
        return actions.astype(self.dtype, copy=False)

    def checked_mask(self, mask: Any, rows: int) -> np.ndarray:
        """As C-contiguous bools."""
        if self.is_box:
            raise ValueError(f"there is an action_mask, but actions are {self}, which has no choices")
        given, shape = real_array(mask, "action_mask"), (rows, sum(self.choices))
        if given.shape != shape:
            raise ValueError(f"action_mask has shape {given.shape}, but {rows} rows of {self} need {shape}")
        if given.dtype != np.bool_ and (wrong := (given != 0) & (given != 1)).any():
            raise ValueError(f"{first_entry('action_mask', given, wrong)}, but must be true or false")
        return np.ascontiguousarray(given, np.bool_)

    def require_choices(self, mask: np.ndarray, excused: Any = False) -> None:
        """Raise if a row of a checked mask allows none of some component's choices, unless the row is `excused`."""
        allowed = np.logical_or.reduceat(mask, np.cumsum([0, *self.choices[:-1]]), axis=1)
        if (empty := ~allowed & ~np.reshape(excused, (-1, 1))).any():
            row, component = np.argwhere(empty)[0]
            where = f" in component {component}" if self.size > 1 else ""
            raise ValueError(f"action_mask[{row}] allows env {row} no action{where}")


@functools.lru_cache(maxsize=64)
def component_table(envs: Actions, own: Actions | None, *, squash: bool, at_random: bool) -> np.ndarray:
    """A row for each Component of cext/engine/networks.pxd, for a policy with its `own` space on such envs."""
    limits = envs.limits()
    if own is not None:
        limits = own.limits().clip(*limits)
    if squash:
        span = np.tile([[-1.0], [1.0]], envs.size) if own is None else own.limits()
    elif at_random:
        span = np.array([envs.low, envs.high]).reshape(2, -1)
    else:  # the draws round to each whole number equally often
        span = limits + np.array([[-0.5], [0.5]]) * (envs.is_box and envs.is_whole)
    width, origin = span[1] - span[0], np.zeros(envs.size)
    if envs.is_whole and (at_random or not envs.is_box):
        origin = np.where((np.abs(limits).max(axis=0) > _WHOLE_IN_FLOAT32) & (width < _WHOLE_IN_FLOAT32), span[0], 0)
    log_width = np.log(np.where(width > 0, width, 1))
    table = np.column_stack([origin, *_inward_floats(limits - origin), *(span - origin), log_width])
    table.flags.writeable = False
    return table


def _inward_floats(bounds: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        rounded = bounds.astype(np.float32)
    inward = np.array([[np.inf], [-np.inf]], np.float32)
    return np.where([rounded[0] < bounds[0], rounded[1] > bounds[1]], np.nextafter(rounded, inward), rounded)
