"""Notices when someone other than a rollout runner resets, steps or restores its envs between two rollouts."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import gymnasium

from widestep._env.vector import VectorEnv, batch_behind

_MOVING_METHODS = ("reset", "step", "reset_async", "step_async", "restore")


def move_mark(envs: gymnasium.vector.VectorEnv) -> object:
    """Return a value that compares equal to a later one only if the envs have not moved in between.

    Gymnasium's interface has no way to ask that, so for envs that are not widestep's, the first call puts counters
    around their methods.
    """
    bare = envs.unwrapped
    if isinstance(bare, VectorEnv):
        batch = batch_behind(bare)  # The engine does not count a reset as a move, but a reset shows in these arrays.
        return batch.engine.moves, batch.arrays["steps"].tobytes(), batch.arrays["streams"].tobytes()
    names = [name for name in _MOVING_METHODS if callable(getattr(type(bare), name, None))]
    for name in names:
        if not isinstance(getattr(bare, name), _CountedMethod):
            vars(bare)[name] = _CountedMethod(bare, name)
    return [getattr(bare, name).calls for name in names]


class _CountedMethod:
    """A method of one object, which counts its calls."""

    def __init__(self, owner: object, name: str) -> None:
        self.calls, self._name = 0, name
        self._assigned = vars(owner).get(name)  # A user may have replaced the method on this object.
        # A reference cycle would keep an `AsyncVectorEnv` and its workers alive after its last use.
        self._owner = weakref.ref(owner)

    def _method(self) -> Callable[..., Any]:
        owner = self._owner()
        return self._assigned or functools.partial(getattr(type(owner), self._name), owner)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.calls += 1
        return self._method()(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """Give a pickle or a deep copy of the owner the plain method, so that it does not depend on widestep."""
        return functools.partial, (self._method(),)
