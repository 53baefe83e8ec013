"""Checks the spaces of a typed task or a tuple task, and makes the task's own copies of them."""

import math
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete

from widestep._base.files import Arrays
from widestep._base.space_trees import KeyPath, as_space, map_space, name_at
from widestep._base.stored_spaces import store_space, stored_space
from widestep._tasks.fields import action_bounds, field_of
from widestep.spaces import Box

MAX_DISCRETE_ACTION = 2**22  # The engine holds a discrete action as a float32, which must be exact.
MAX_TUPLE_LENGTH = 1000  # Numba compiles no longer tuple.
MAX_ACTION_SIZE = 2**14  # Compiled code assembles an action on the stack.
MAX_BYTES = 2**26  # This limits one env's state, and separately its observation.

_ARRAY_SPACES = (gymnasium.spaces.Box, Discrete, MultiDiscrete, MultiBinary)
_USE_TYPED_STATE = "for other spaces, give `state` as a dict of typed fields"


def copy_space(space: Space) -> Space:
    """Return a copy that has its own random generator, and in which every Box is widestep's."""
    return map_space(_copy_leaf, space, as_space)


def _copy_leaf(space: Space, path: KeyPath) -> Space:
    if isinstance(space, gymnasium.spaces.Box):
        low, high = np.array(space.low, space.dtype), np.array(space.high, space.dtype)
        box = Box(low, high, low.shape, space.dtype.type)
        if space.dtype.kind != "f":  # Integer bounds do not show whether they stand for infinity.
            box.bounded_below, box.bounded_above = np.array(space.bounded_below), np.array(space.bounded_above)
        return box
    # A deep copy would keep the state of the generator, and any subclass of the user's.
    arrays = Arrays()
    return stored_space(store_space(space, "space", arrays), "space", arrays)


def typed_observation_space(space: Space) -> Space:
    """Check the observation space of a typed task, and return a copy."""
    _require_supported(space, "observation_space")
    _require_small_observations(space)
    return copy_space(space)


def typed_action_space(space: Space) -> Space:
    """Check the action space of a typed task, and return a copy."""
    if not isinstance(space, _ARRAY_SPACES):
        raise TypeError(f"action_space must be Discrete, MultiDiscrete, MultiBinary or a Box, not {space!r}")
    _require_supported(space, "action_space")
    if (size := field_of(space).size) > MAX_ACTION_SIZE:
        raise ValueError(f"action_space has {size} numbers, but may have at most {MAX_ACTION_SIZE}")
    if isinstance(space, Discrete | MultiDiscrete):
        _require_few_choices(space)
    return copy_space(space)


def tuple_observation_space(space: Space) -> Box:
    """Check the observation space of a tuple task, and return it as a Box of float32."""
    box = _flat_box(space, "observation_space", "a Box")
    if np.dtype(space.dtype).kind != "f":
        warnings.warn(
            f"observation_space is a Box of {space.dtype}, but with a tuple for its state a task observes float32; "
            "to keep the dtype, give `state` as a dict of typed fields",
            stacklevel=5,  # This is the line that calls `Task`.
        )
    _require_small_observations(box)
    return box


def tuple_action_space(space: Space) -> Box | Discrete:
    """Check the action space of a tuple task, and return it as a Discrete of int64 or a Box of float32."""
    if isinstance(space, Discrete):
        _require_few_choices(space)
        return Discrete(int(space.n), start=int(space.start))
    box = _flat_box(space, "action_space", "Discrete or a Box")
    if np.dtype(space.dtype).kind != "f":
        raise TypeError(
            f"action_space is a Box of {space.dtype}, but must be Discrete or a Box of floats; {_USE_TYPED_STATE}"
        )
    if box.shape[0] > MAX_TUPLE_LENGTH:
        raise ValueError(
            f"action_space has {box.shape[0]} numbers, but a tuple holds {MAX_TUPLE_LENGTH}; {_USE_TYPED_STATE}"
        )
    return box


def choice_counts(space: Space) -> list[int]:
    """Return the number of choices for each component of a discrete action, in the order of its action mask."""
    assert isinstance(space, Discrete | MultiDiscrete)
    return [int(space.n)] if isinstance(space, Discrete) else space.nvec.ravel().tolist()


def _flat_box(space: Space, name: str, expected: str) -> Box:
    """Return a float32 copy of a Box with one axis, and refuse any other space."""
    if not isinstance(space, gymnasium.spaces.Box):
        raise TypeError(f"{name} must be {expected}, not {space!r}; {_USE_TYPED_STATE}")
    if len(space.shape) != 1 or not space.shape[0]:
        raise ValueError(f"{name} has shape {space.shape}, but must have (n,) with n of 1 or more; {_USE_TYPED_STATE}")
    with np.errstate(over="ignore"):
        return Box(space.low.astype(np.float32), space.high.astype(np.float32))


def _require_supported(space: Space, name: str) -> None:
    """Raise unless compiled code can hold a member of the space, as an array or as a record of arrays."""

    def unsupported(part: Space, path: KeyPath) -> TypeError:
        expected = "a Box, Discrete, MultiDiscrete, MultiBinary, or a Dict of those"
        return TypeError(f"{name_at(name, path)} must be {expected}, not {part!r}")

    def check_leaf(leaf: Space, path: KeyPath) -> None:
        where = name_at(name, path)
        if not isinstance(leaf, _ARRAY_SPACES):
            raise unsupported(leaf, path)
        if not math.prod(leaf.shape or ()):
            raise ValueError(f"{where} has shape {leaf.shape}, but must hold one number or more")
        if np.dtype(leaf.dtype).itemsize > 8:
            raise TypeError(f"{where} has dtype {leaf.dtype}, but compiled code has at most 64 bits; use float64")

    def check_nested(nested: Space, parts: dict[Any, None], path: KeyPath) -> None:
        if not (isinstance(nested, Dict) and parts):
            raise unsupported(nested, path)
        for key in parts:
            if not (isinstance(key, str) and key):
                raise TypeError(f"{name_at(name, path)} has the key {key!r}, but keys must be names")

    map_space(lambda leaf, path: None, space, check_nested)  # A wrong container matters more than what is in it.
    map_space(check_leaf, space)


def _require_small_observations(space: Space) -> None:
    if (size := field_of(space).nbytes) > MAX_BYTES:
        raise ValueError(f"an observation has {size:,} bytes, but may have at most {MAX_BYTES:,} (64 MiB)")


def _require_few_choices(space: Discrete | MultiDiscrete) -> None:
    low, high = action_bounds(space)
    if (high - low >= MAX_DISCRETE_ACTION).any() or max(-low.min(), high.max()) > MAX_DISCRETE_ACTION:
        raise ValueError(f"action_space is {space}, but must have at most 2**22 actions, from -2**22 to 2**22")
