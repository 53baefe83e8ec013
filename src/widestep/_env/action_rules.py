"""Converts actions to a form that the kernels can read, and builds the errors for a step that is refused."""

import math
import warnings

import numpy as np
from gymnasium import Space
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike, NDArray

from widestep._base.inputs import first_entry, real_array
from widestep._base.memory import require_memory
from widestep._tasks.fields import action_bounds
from widestep._tasks.registered_task import RegisteredTask

# The kernels read a contiguous array of one of these dtypes in place.
_KERNEL_DTYPES = frozenset(map(np.dtype, (np.int64, np.float32, np.float64, np.int32, np.uint8, np.bool_)))
# An error message lists the valid actions one by one if there are at most this many.
_MAX_LISTED_CHOICES = 3


def _as_kernel_array(array: np.ndarray) -> np.ndarray:
    """Return the array if the kernels can read it in place, and otherwise a contiguous copy in one of their dtypes."""
    if array.dtype.char == "g" and array.itemsize == 8:
        # On Windows and Apple silicon, a long double is a float64 under another name.
        array = array.view(np.dtype(np.float64).newbyteorder(array.dtype.byteorder))
    if array.dtype in _KERNEL_DTYPES and array.flags.c_contiguous and array.flags.aligned:
        return array
    dtype = array.dtype.newbyteorder("=")
    if dtype not in _KERNEL_DTYPES:
        dtype = np.dtype(np.int64 if np.can_cast(dtype, np.int64) else np.float64)
    require_memory(array.size * dtype.itemsize, "a contiguous copy of actions")
    with np.errstate(over="ignore"):
        return np.array(array, dtype, order="C")


def checked_env_ids(env_ids: object, num_envs: int) -> NDArray[np.int64]:
    """Return the ids as a new array, or raise if one is not the index of an env. None stands for all the envs."""
    if env_ids is None:
        return np.arange(num_envs, dtype=np.int64)
    if isinstance(env_ids, range):
        # Avoid building a huge array: any range has an invalid id among its first num_envs + 1.
        env_ids = env_ids[: num_envs + 1]
    ids = real_array(env_ids, "env_ids")
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise TypeError(f"env_ids must be a list of integers, but is {ids.dtype} of shape {ids.shape}")
    if (outside := (ids < 0) | (ids >= num_envs)).any():
        raise ValueError(f"{first_entry('env_ids', ids, outside)}, but there are {num_envs} envs")
    return ids.astype(np.int64)


class ActionRules:
    """The Python side of the engine's action handling, which converts unusual input and builds exceptions.

    The engine calls these members by name, and only when it cannot use its input as given or must raise an error. The
    values of actions are checked by the kernels, not here.
    """

    def __init__(self, task: RegisteredTask, space: Space) -> None:
        self._task = task  # This reference also keeps the task's compiled functions alive for the engine.
        self._shape, self._bounds = tuple(space.shape or ()), action_bounds(space)
        self._size = math.prod(self._shape)
        self.integer_actions = np.dtype(space.dtype).kind != "f"  # If True, actions must be whole numbers.
        self.failure, self.env_ids = task.failure, checked_env_ids
        self._warned = 0  # These are the bits of the notices that have had their warning.

    def _is_batch_shape(self, shape: tuple[int, ...], num_envs: int) -> bool:
        """Return True if the shape holds one action for each env: in the space's shape, flattened, or as a scalar."""
        return shape in ((num_envs, *self._shape), (num_envs, self._size)) or (self._size, *shape) == (1, num_envs)

    def step_actions(self, actions: ArrayLike, num_envs: int, by_ids: bool = False) -> np.ndarray:
        """Return one step's actions as a (num_envs, action size) array for the kernels.

        `by_ids` says that `num_envs` counts the `env_ids` of a partial step, which changes only the error message.
        """
        array = real_array(actions, "actions")
        if not self._is_batch_shape(array.shape, num_envs):
            each = "one action" if self._size == 1 else f"{self._size} numbers"
            counted = "env_ids" if by_ids else "envs"
            detail = f", and each takes {each}" if array.shape[:1] == (num_envs,) else ""
            raise ValueError(f"actions has shape {array.shape}, but there are {num_envs} {counted}{detail}")
        return _as_kernel_array(array).reshape(num_envs, self._size)

    def action_sequences(self, actions: ArrayLike, num_envs: int) -> np.ndarray:
        """Return the (T, num_envs, ...) action sequences of `simulate` as an array for the kernels."""
        array = real_array(actions, "actions")
        if not self._is_batch_shape(array.shape[1:], num_envs):
            expected = f"({', '.join(map(str, ('T', num_envs, *self._shape)))})"
            raise ValueError(f"actions has shape {array.shape}, but {num_envs} envs of {self._task.id} need {expected}")
        return _as_kernel_array(array)

    def bad_action(self, actions: np.ndarray, env: int) -> Exception:
        """Return the error for `actions[env]`, which the kernels have found to be invalid."""
        action, place = actions[env].reshape(self._shape).squeeze(), f"actions[{env}]"
        if not self.integer_actions:
            return ValueError(f"{place} is {action!s}, but {self._task.id} takes finite numbers")
        values = action.reshape(-1).astype(np.float64)
        component = int(np.argmax(values != np.clip(values.round(), *self._bounds)))
        if self._size > 1:
            place = f"actions[{', '.join(map(str, (env, *np.unravel_index(component, self._shape))))}]"
        low, high = map(int, self._bounds[:, component])
        if high - low < _MAX_LISTED_CHOICES:
            expected = " or ".join(filter(None, (", ".join(map(str, range(low, high))), str(high))))
        else:
            expected = f"whole numbers from {low} to {high}"
        return ValueError(f"{place} is {action.reshape(-1)[component]!s}, but {self._task.id} takes {expected}")

    def warn(self, notices: int) -> None:
        """Give the task's warning for each bit of `notices`, unless these envs have given it before."""
        new, self._warned = notices & ~self._warned, self._warned | notices
        for notice in (1 << bit for bit in range(new.bit_length()) if new >> bit & 1):
            warnings.warn(self._task.warning(notice), RuntimeWarning, stacklevel=3)

    def reset_needed(self) -> Exception:
        """Return the error for using envs before their first reset, or after a call that failed partway."""
        return ResetNeeded("these envs need a reset first")

    def episode_over(self, env: int) -> Exception:
        """Return the error for stepping an env whose episode has ended while autoreset is disabled."""
        return ResetNeeded(
            f"env {env} has ended its episode, and autoreset is disabled: "
            "reset it, for example with options={'reset_mask': ...}"
        )
