"""Brings actions into a form that the kernels read, and words their complaints."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.error import ResetNeeded

from widestep._base.inputs import real_array
from widestep._base.memory import require_memory
from widestep._tasks.fields import action_bounds
from widestep._tasks.registry import RegisteredTask

_READ_AS_THEY_LIE = frozenset(map(np.dtype, (np.int64, np.float32, np.float64, np.int32, np.uint8, np.bool_)))
_MOST_LISTED = 3  # choices that a message names one by one


def _readable(array: np.ndarray) -> np.ndarray:
    if array.dtype in _READ_AS_THEY_LIE and array.flags.c_contiguous and array.flags.aligned:
        return array
    dtype = array.dtype.newbyteorder("=")
    if dtype not in _READ_AS_THEY_LIE:
        dtype = np.dtype(np.int64 if np.can_cast(dtype, np.int64) else np.float64)
    require_memory(array.size * dtype.itemsize, "a contiguous copy of actions")
    with np.errstate(over="ignore"):
        return np.array(array, dtype, order="C")


class ActionRules:
    """The engine calls this only off its fast path."""

    def __init__(self, task: RegisteredTask, space: Space) -> None:
        self._task = task  # which also keeps its compiled table alive
        self._shape, self._bounds = tuple(space.shape or ()), action_bounds(space)
        self._size = math.prod(self._shape)
        self.whole = np.dtype(space.dtype).kind != "f"
        self.failure = task.failure

    def _fits(self, shape: tuple[int, ...], num_envs: int) -> bool:
        return shape in ((num_envs, *self._shape), (num_envs, self._size)) or (self._size, *shape) == (1, num_envs)

    def step_actions(self, actions: Any, num_envs: int) -> np.ndarray:
        array = real_array(actions, "actions")
        if not self._fits(array.shape, num_envs):
            each = "one action" if self._size == 1 else f"{self._size} numbers"
            detail = f", and each takes {each}" if array.shape[:1] == (num_envs,) else ""
            raise ValueError(f"actions has shape {array.shape}, but there are {num_envs} envs{detail}")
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
        if high - low < _MOST_LISTED:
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
