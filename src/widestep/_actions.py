"""Brings actions into a form that the kernels read, and words their complaints."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from widestep._inputs import real_array
from widestep._memory import require_memory
from widestep._registry import RegisteredTask

_READ_AS_THEY_LIE = frozenset(map(np.dtype, (np.int64, np.float32, np.float64, np.int32, np.uint8, np.bool_)))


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

    def __init__(self, task: RegisteredTask, space: Box | Discrete) -> None:
        self._task = task  # which also keeps its compiled table alive
        self._choices = range(space.start, space.start + space.n) if isinstance(space, Discrete) else None
        self._size = 1 if isinstance(space, Discrete) else space.shape[0]
        self.failure = task.failure

    def _fits(self, shape: tuple[int, ...], num_envs: int) -> bool:
        return shape == (num_envs, self._size) or (self._size == 1 and shape == (num_envs,))

    def step_actions(self, actions: Any, num_envs: int) -> np.ndarray:
        array = real_array(actions, "actions")
        if not self._fits(array.shape, num_envs):
            each = "one action" if self._size == 1 else f"{self._size} numbers"
            detail = f", and each takes {each}" if array.shape[:1] == (num_envs,) else ""
            raise ValueError(f"actions has shape {array.shape}, but there are {num_envs} envs{detail}")
        return _readable(array)

    def sequences(self, actions: Any, num_envs: int) -> np.ndarray:
        array = real_array(actions, "actions")
        if not self._fits(array.shape[1:], num_envs):
            expected = f"(T, {num_envs})" if self._choices else f"(T, {num_envs}, {self._size})"
            raise ValueError(f"actions has shape {array.shape}, but {num_envs} envs of {self._task.id} need {expected}")
        return _readable(array)

    def bad_action(self, actions: np.ndarray, env: int) -> Exception:
        action = actions[env].squeeze()
        if self._choices is None:
            expected = "finite numbers"
        elif len(self._choices) <= 3:
            expected = " or ".join(filter(None, (", ".join(map(str, self._choices[:-1])), str(self._choices[-1]))))
        else:
            expected = f"whole numbers from {self._choices[0]} to {self._choices[-1]}"
        return ValueError(f"actions[{env}] is {action!s}, but {self._task.id} takes {expected}")
