"""Wrappers that change continuous actions before the envs receive them."""

from typing import ClassVar

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from widestep._base.inputs import real_array
from widestep._env.step_results import StepResult
from widestep._native.arrays import as_floats
from widestep.spaces import Box
from widestep.wrappers._base import BadBound, Wrapper
from widestep.wrappers._kernel_setup import KernelSetup, affine_maps


class _ActionMap(Wrapper):
    """A wrapper that shifts, scales and clips each component of an action. A subclass sets `_maps` to say how."""

    _PICKLED_STATE: ClassVar = {"inner_action_space": "_inner_action_space", "maps": "_maps"}
    _REFUSED = ("min_action", "max_action", "func", "wrapper")

    def __init__(self, env: gymnasium.vector.VectorEnv) -> None:
        super().__init__(env)
        space = env.single_action_space
        if not isinstance(space, gymnasium.spaces.Box):
            raise TypeError(f"{type(self).__name__} needs a Box of actions, not {space}")
        self._inner_action_space = space
        self._maps = affine_maps()

    def _current_maps(self) -> np.ndarray:
        return self._maps

    def step(self, actions: ArrayLike, env_ids: ArrayLike | None = None) -> StepResult:
        """Transform the actions, and step the wrapped envs with them. See `Wrapper.step`."""
        maps, dtype = self._current_maps(), self._inner_action_space.dtype
        if type(actions) is not np.ndarray or actions.dtype != dtype:
            actions = real_array(actions, "actions")
            actions = actions.astype(np.float32 if actions.dtype == dtype == np.float32 else np.float64)
        if not actions.ndim or actions.size != len(actions) * len(maps):
            raise ValueError(f"actions has shape {actions.shape}, but each env takes {self._inner_action_space.shape}")
        mapped = self._kernels.apply_maps(as_floats(actions), maps)
        # Fractions are not rounded for an integer space, so that the wrapped envs can refuse them.
        if dtype.kind != "f" and (mapped == mapped.round()).all():
            mapped = mapped.astype(dtype)
        return super().step(mapped, env_ids)

    def _before_rollout(self, setup: KernelSetup) -> None:
        setup.action_maps.insert(0, self._current_maps())


class ClipAction(_ActionMap):
    """A wrapper that clips actions to the bounds of the wrapped envs. Its own action space is unbounded.

    If a change of parameters moves the wrapped envs' bounds, the wrapper clips to the new ones.

    Args:
        env: A Gymnasium vector env whose action space is a `Box`.

    Raises:
        TypeError: If `env` is not a vector env, or its action space is not a `Box`.

    Examples:
        >>> import widestep
        >>> envs = widestep.wrappers.ClipAction(widestep.make_vec("Pendulum-v1", 2))
        >>> envs.single_action_space.high.tolist()
        [inf]
    """

    def __init__(self, env: gymnasium.vector.VectorEnv) -> None:
        super().__init__(env)
        space = self._inner_action_space
        self._maps = affine_maps(low=space.low, high=space.high)
        self._set_space("action_space", Box(-np.inf, np.inf, space.shape, space.dtype.type))

    def _current_maps(self) -> np.ndarray:
        # The envs replace their space when a parameter moves its bounds.
        if (space := self.env.single_action_space) is not self._inner_action_space:
            self._inner_action_space, self._maps = space, affine_maps(low=space.low, high=space.high)
        return self._maps


class RescaleAction(_ActionMap):
    """A wrapper that maps actions linearly from a range of your choice onto the bounds of the wrapped envs.

    Args:
        env: A Gymnasium vector env whose action space is a `Box` of floats.
        min_action: The lower bound of the new action space, as a number or an array with the shape of one action. It
            must be infinite exactly where the envs' lower bound is.
        max_action: The upper bound of the new action space, in the same form.

    Raises:
        TypeError: If `env` is not a vector env, or its action space is not a `Box` of floats.
        ValueError: If a bound has the wrong shape or is infinite in the wrong places, or if `min_action` is not below
            `max_action`.

    Examples:
        >>> import widestep
        >>> envs = widestep.wrappers.RescaleAction(widestep.make_vec("Pendulum-v1", 2), 0, 1)
        >>> envs.single_action_space.low.tolist(), envs.single_action_space.high.tolist()
        ([0.0], [1.0])
    """

    def __init__(self, env: gymnasium.vector.VectorEnv, min_action: ArrayLike, max_action: ArrayLike) -> None:
        super().__init__(env)
        space, dtype = self._inner_action_space, self._inner_action_space.dtype
        if dtype.kind != "f":
            raise TypeError(f"RescaleAction needs a Box of floats, not {space}")
        low = _checked_bound(min_action, "min_action", space.low)
        high = _checked_bound(max_action, "max_action", space.high)
        if not (low < high).all():
            raise BadBound(f"min_action is {min_action!s}, but must be below max_action, which is {max_action!s}")
        # The line through the bounds is `action = gradient * inner_action + intercept`, and the maps invert it.
        # Infinite or equal bounds cause floating-point errors, but only in entries that `np.where` discards.
        with np.errstate(all="ignore"):
            gradient = np.where(np.isfinite(high - low), (high - low) / (space.high - space.low.astype(float)), 1)
            gradient = gradient.astype(dtype)
            from_high = np.where(np.isfinite(high), high - space.high, 0)
            intercept = np.where(np.isfinite(low), low - gradient * space.low, from_high).astype(dtype)
        fixed = space.low == space.high  # Such a component has one valid value, so every action is clipped to it.
        self._maps = affine_maps(
            np.where(fixed, 0, intercept),
            np.where(fixed, 1, gradient),
            np.where(fixed, space.low, -np.inf),
            np.where(fixed, space.high, np.inf),
        )
        self._set_space("action_space", Box(low.astype(dtype), high.astype(dtype), space.shape, dtype.type))


def _checked_bound(given: object, name: str, inner_bound: np.ndarray) -> np.ndarray:
    """Return a bound as float64 with the shape of an action, after checking it against the wrapped envs' bound."""
    bound = real_array(given, name).astype(np.float64)
    if bound.shape not in ((), inner_bound.shape):
        raise ValueError(f"{name} has shape {bound.shape}, but actions have {inner_bound.shape}")
    bound = np.broadcast_to(bound, inner_bound.shape)
    if (bound != inner_bound)[~(np.isfinite(bound) & np.isfinite(inner_bound))].any():
        raise ValueError(f"{name} is {given}, but must be finite just where the envs' bound, {inner_bound}, is")
    return bound
