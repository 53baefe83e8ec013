"""Makes sure that an assignment to a wrapper either takes effect or is refused."""

import inspect
from collections import deque
from typing import Any, ClassVar, NoReturn

import gymnasium
import numpy as np
from numpy.typing import DTypeLike

from widestep._base.inputs import finite_array, first_entry, real_array
from widestep._env.attributes import is_reserved
from widestep._env.batch import batch_of
from widestep._env.inspection import layers_of

# Our wrappers and Gymnasium's have these attributes, which users often set on the outermost wrapper by mistake.
_WRAPPER_ATTRIBUTES = {
    *("obs_rms", "return_rms", "update_running_mean", "_update_running_mean", "epsilon", "gamma", "accumulated_reward"),
    *("episode_count", "episode_returns", "episode_lengths", "return_queue", "length_queue", "time_queue"),
}


class GuardedWrapper(gymnasium.vector.VectorWrapper):
    """A vector wrapper that refuses an assignment which is meant for something else, and so would do nothing.

    The check makes every assignment slow, so code that runs on each step writes to `self.__dict__` instead.
    """

    # These are the constructor's arguments, and the attributes of Gymnasium's wrapper, that this one has no use for.
    _REFUSED: ClassVar[tuple[str, ...]] = ()

    env: Any  # Gymnasium's type would not allow the `env_ids` argument of `step`.

    def __setattr__(self, name: str, value: object) -> None:
        if name == "env" and "env" in self.__dict__ and value is not self.env:
            self._replace_env(self._checked_env(value))
            return
        # A user's subclass may give any name a meaning of its own.
        is_ours = type(self).__module__.partition(".")[0] == "widestep"
        if is_ours and name not in self.__dict__ and not self._owns(name) and (advice := self._advice_for(name)):
            raise AttributeError(f"setting {name!r} on {type(self).__name__} would have no effect; {advice}")
        super().__setattr__(name, value)

    def _checked_env(self, env: object) -> gymnasium.vector.VectorEnv:
        if not isinstance(env, gymnasium.vector.VectorEnv):
            raise TypeError(f"env must be a Gymnasium vector env, not {type(env).__name__}")
        if any(layer is self for layer in layers_of(env)):
            raise ValueError(f"env contains this {type(self).__name__}, which cannot wrap itself")
        return env

    def _replace_env(self, env: gymnasium.vector.VectorEnv) -> None:
        """Wrap other envs from now on. A subclass also renews whatever it had taken from the earlier ones."""
        self.__dict__["env"] = env

    def _owns(self, name: str) -> bool:
        """Return True if this wrapper itself uses the attribute."""
        return hasattr(type(self), name) and name != "_np_random"  # A wrapper inherits that one, but never reads it.

    def _advice_for(self, name: str) -> str | None:
        """Return what to do instead of setting this attribute, or None if it is free for the user's own purposes."""
        if name in self._REFUSED:
            return "make a new wrapper with the arguments that you want"
        if "env" not in self.__dict__:
            return None
        if name == "_np_random":
            return "assign np_random, which reaches the envs"
        if (batch := batch_of(self.unwrapped)) and is_reserved(batch, name):
            if batch.task.definition.aliases.get(name, name) in batch.settings:
                return "use envs.unwrapped.set_params to change the task's parameters"
            return "it belongs to envs.unwrapped, or is an argument of make_vec"
        for depth, layer in enumerate(layers_of(self.env), 1):
            is_managed = inspect.isdatadescriptor(getattr(type(layer), name, None))
            is_argument = isinstance(layer, GuardedWrapper) and name in layer._REFUSED
            if is_managed or is_argument or (name in _WRAPPER_ATTRIBUTES and name in vars(layer)):
                return f"it belongs to {type(layer).__name__}, which is envs{'.env' * depth}"
        return None


class _NotForwarded:
    def __init__(self, advice: str) -> None:
        self._advice = advice

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, wrapper: object, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__} has no attribute {self._name!r}; {self._advice.format(self._name)}")


def not_forwarded(advice: str) -> Any:
    """Return a class attribute that counts as missing, but whose error has advice. `{}` there stands for its name.

    A `__getattr__` could do the same, but it would slow down the reading of every other attribute.
    """
    return _NotForwarded(advice)


class _PerEnv:
    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = np.dtype(dtype)

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, wrapper: gymnasium.vector.VectorWrapper, values: object) -> None:
        given, shape = real_array(values, self._name), (wrapper.num_envs,)
        floats = finite_array(given, self._name, np.float64, shapes=[(), shape])
        if self._dtype.kind == "i" and (bad := (floats < 0) | (floats % 1 != 0)).any():
            raise ValueError(f"{first_entry(self._name, given, bad)}, but must be a whole number of 0 or more")
        vars(wrapper)[self._name] = np.broadcast_to(floats, shape).astype(self._dtype)


def per_env(dtype: DTypeLike) -> Any:
    """Return a class attribute that turns what it is given into an (N,) array of `dtype`, which the kernels write."""
    return _PerEnv(dtype)


def checked_queue(queue: object, name: str) -> deque[Any]:
    """Return the queue, or raise TypeError unless it is a deque."""
    if not isinstance(queue, deque):
        raise TypeError(f"{name} must be a collections.deque, not {type(queue).__name__}")
    return queue
