"""The spaces that a task of each form may have, and how they are copied and pickled."""

import math
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete

from widestep._tasks.fields import action_bounds, field_of
from widestep.spaces import Box

LARGEST_ACTION = 2**22  # a choice travels as a float32
MAX_IN_A_TUPLE = 1000  # Numba's limit
MAX_ACTION_NUMBERS = 2**14  # an action is put together on the stack
MAX_BYTES = 2**26  # of one env's state, and of its observation

_ARRAY_SPACES = (gymnasium.spaces.Box, Discrete, MultiDiscrete, MultiBinary)
_TYPED = "for other spaces, give `state` as a dict of typed fields"


def space_record(space: Any) -> dict[str, Any]:
    if isinstance(space, Dict):
        return {"spaces": [(key, space_record(child)) for key, child in space.items()]}
    if isinstance(space, MultiBinary):
        return {"binary": space.n}
    dtype = {"dtype": space.dtype.name}
    if isinstance(space, Discrete):
        return {"n": int(space.n), "start": int(space.start), **dtype}
    if isinstance(space, MultiDiscrete):
        return {"nvec": np.array(space.nvec), "start": np.array(space.start), **dtype}
    return {name: np.array(getattr(space, name)) for name in ("low", "high", "bounded_below", "bounded_above")} | dtype


def space_from(record: dict[str, Any]) -> Any:
    """The first format had only Discrete of int64, and Box of float32 with lists for bounds."""
    if "spaces" in record:
        return Dict([(key, space_from(child)) for key, child in record["spaces"]])
    if "binary" in record:
        return MultiBinary(record["binary"])
    if "n" in record:
        given = {} if record.get("dtype", "int64") == "int64" else {"dtype": record["dtype"]}  # new in Gymnasium 1.2
        return Discrete(record["n"], start=record["start"], **given)
    if "nvec" in record:
        return MultiDiscrete(record["nvec"], dtype=record["dtype"], start=record["start"])
    dtype = np.dtype(record.get("dtype", "float32"))
    low, high = np.array(record["low"], dtype), np.array(record["high"], dtype)
    box = Box(low, high, low.shape, dtype.type)
    if dtype.kind != "f":  # whose bounds do not show that they stand for infinity
        box.bounded_below, box.bounded_above = np.array(record["bounded_below"]), np.array(record["bounded_above"])
    return box


def copied(space: Any) -> Any:
    """With a generator of its own, and our Box for Gymnasium's."""
    return space_from(space_record(space))


def typed_observations(space: Any) -> Any:
    _require_parts(space, "observation_space")
    return copied(_within_limit(space))


def typed_actions(space: Any) -> Any:
    if not isinstance(space, _ARRAY_SPACES):
        raise TypeError(f"action_space must be Discrete, MultiDiscrete, MultiBinary or a Box, not {space!r}")
    _require_parts(space, "action_space")
    if (size := field_of(space).size) > MAX_ACTION_NUMBERS:
        raise ValueError(f"action_space has {size} numbers, but may have at most {MAX_ACTION_NUMBERS}")
    if isinstance(space, Discrete | MultiDiscrete):
        _require_few_choices(space)
    return copied(space)


def tuple_observations(space: Any) -> Box:
    box = _flat_box(space, "observation_space", "a Box")
    if space.dtype.kind != "f":
        warnings.warn(
            f"observation_space is a Box of {space.dtype}, but with a tuple for its state a task observes float32; "
            "to keep the dtype, give `state` as a dict of typed fields",
            stacklevel=5,
        )
    return _within_limit(box)


def tuple_actions(space: Any) -> Box | Discrete:
    if isinstance(space, Discrete):
        _require_few_choices(space)
        return Discrete(int(space.n), start=int(space.start))
    box = _flat_box(space, "action_space", "Discrete or a Box")
    if space.dtype.kind != "f":
        raise TypeError(f"action_space is a Box of {space.dtype}, but must be Discrete or a Box of floats; {_TYPED}")
    if box.shape[0] > MAX_IN_A_TUPLE:
        raise ValueError(f"action_space has {box.shape[0]} numbers, but a tuple holds {MAX_IN_A_TUPLE}; {_TYPED}")
    return box


def choice_counts(space: Any) -> list[int]:
    """How many entries of an action mask each component has."""
    return [int(space.n)] if isinstance(space, Discrete) else space.nvec.ravel().tolist()


def _flat_box(space: Any, name: str, expected: str) -> Box:
    if not isinstance(space, gymnasium.spaces.Box):
        raise TypeError(f"{name} must be {expected}, not {space!r}; {_TYPED}")
    if len(space.shape) != 1 or not space.shape[0]:
        raise ValueError(f"{name} has shape {space.shape}, but must have (n,) with n of 1 or more; {_TYPED}")
    with np.errstate(over="ignore"):
        return Box(space.low.astype(np.float32), space.high.astype(np.float32))


def _require_parts(space: Any, name: str) -> None:
    if isinstance(space, Dict) and space.spaces:
        for key, child in space.items():
            if not (isinstance(key, str) and key):
                raise TypeError(f"{name} has the key {key!r}, but keys must be names")
            _require_parts(child, f"{name}[{key!r}]")
    elif not isinstance(space, _ARRAY_SPACES):
        expected = "a Box, Discrete, MultiDiscrete, MultiBinary, or a Dict of those"
        raise TypeError(f"{name} must be {expected}, not {space!r}")
    elif not math.prod(space.shape or ()):
        raise ValueError(f"{name} has shape {space.shape}, but must hold one number or more")
    elif np.dtype(space.dtype).itemsize > 8:
        raise TypeError(f"{name} has dtype {space.dtype}, but compiled code has at most 64 bits; use float64")


def _within_limit(space: Any) -> Any:
    if (size := field_of(space).nbytes) > MAX_BYTES:
        raise ValueError(f"an observation has {size:,} bytes, but may have at most {MAX_BYTES:,} (64 MiB)")
    return space


def _require_few_choices(space: Any) -> None:
    low, high = action_bounds(space)
    if (high - low >= LARGEST_ACTION).any() or max(-low.min(), high.max()) > LARGEST_ACTION:
        raise ValueError(f"action_space is {space}, but must have at most 2**22 actions, from -2**22 to 2**22")
