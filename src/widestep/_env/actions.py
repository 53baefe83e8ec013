"""Brings actions into a form that the kernels read, and words their complaints."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.error import ResetNeeded

from widestep._base.inputs import first_entry, real_array
from widestep._base.memory import require_memory
from widestep._tasks.fields import action_bounds
from widestep._tasks.registry import RegisteredTask

_READ_AS_THEY_LIE = frozenset(map(np.dtype, (np.int64, np.float32, np.float64, np.int32, np.uint8, np.bool_)))
_MAX_LISTED = 3  # choices that a message names one by one


def _readable(array: np.ndarray) -> np.ndarray:
    if array.dtype.char == "g" and array.itemsize == 8:  # Windows' and Apple's long double is float64 in all but name
        array = array.view(np.dtype(np.float64).newbyteorder(array.dtype.byteorder))
    if array.dtype in _READ_AS_THEY_LIE and array.flags.c_contiguous and array.flags.aligned:
        return array
    dtype = array.dtype.newbyteorder("=")
    if dtype not in _READ_AS_THEY_LIE:
        dtype = np.dtype(np.int64 if np.can_cast(dtype, np.int64) else np.float64)
    require_memory(array.size * dtype.itemsize, "a contiguous copy of actions")
    with np.errstate(over="ignore"):
        return np.array(array, dtype, order="C")


def checked_env_ids(env_ids: Any, num_envs: int) -> np.ndarray:
    if env_ids is None:
        return np.arange(num_envs, dtype=np.int64)
    if isinstance(env_ids, range):  # a longer one is sure to hold a bad id by then
        env_ids = env_ids[: num_envs + 1]
    ids = real_array(env_ids, "env_ids")
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise TypeError(f"env_ids must be a list of integers, but is {ids.dtype} of shape {ids.shape}")
    if (outside := (ids < 0) | (ids >= num_envs)).any():
        raise ValueError(f"{first_entry('env_ids', ids, outside)}, but there are {num_envs} envs")
    return ids.astype(np.int64)


class ActionRules:
    """The engine calls this only off its fast path."""

    def __init__(self, task: RegisteredTask, space: Space) -> None:
        self._task = task  # which also keeps its compiled table alive
        self._shape, self._bounds = tuple(space.shape or ()), action_bounds(space)
        self._size = math.prod(self._shape)
        self.whole = np.dtype(space.dtype).kind != "f"
        self.failure, self.env_ids = task.failure, checked_env_ids

    def _fits(self, shape: tuple[int, ...], num_envs: int) -> bool:
        return shape in ((num_envs, *self._shape), (num_envs, self._size)) or (self._size, *shape) == (1, num_envs)

    def step_actions(self, actions: Any, num_envs: int, by_ids: bool = False) -> np.ndarray:
        array = real_array(actions, "actions")
        if not self._fits(array.shape, num_envs):
            each = "one action" if self._size == 1 else f"{self._size} numbers"
            counted = "env_ids" if by_ids else "envs"
            detail = f", and each takes {each}" if array.shape[:1] == (num_envs,) else ""
            raise ValueError(f"actions has shape {array.shape}, but there are {num_envs} {counted}{detail}")
        return _readable(array).reshape(num_envs, self._size)

    def sequences(self, actions: Any, num_envs: int) -> np.ndarray:
        array = real_array(actions, "actions")
        if not self._fits(array.shape[1:], num_envs):
            expected = f"({', '.join(map(str, ('T', num_envs, *self._shape)))})"
            raise ValueError(f"actions has shape {array.shape}, but {num_envs} envs of {self._task.id} need {expected}")
        return _readable(array)

    def bad_action(self, actions: np.ndarray, env: int) -> Exception:
        action, place = actions[env].reshape(self._shape).squeeze(), f"actions[{env}]"
        if not self.whole:
            return ValueError(f"{place} is {action!s}, but {self._task.id} takes finite numbers")
        values = action.reshape(-1).astype(np.float64)
        component = int(np.argmax(values != np.clip(values.round(), *self._bounds)))
        if self._size > 1:
            place = f"actions[{', '.join(map(str, (env, *np.unravel_index(component, self._shape))))}]"
        low, high = map(int, self._bounds[:, component])
        if high - low < _MAX_LISTED:
            expected = " or ".join(filter(None, (", ".join(map(str, range(low, high))), str(high))))
        else:
            expected = f"whole numbers from {low} to {high}"
        return ValueError(f"{place} is {action.reshape(-1)[component]!s}, but {self._task.id} takes {expected}")

    def reset_needed(self) -> Exception:
        return ResetNeeded("these envs need a reset first")

    def episode_over(self, env: int) -> Exception:
        return ResetNeeded(
            f"env {env} has ended its episode, and autoreset is disabled: "
            "reset it, for example with options={'reset_mask': ...}"
        )
