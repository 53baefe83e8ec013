"""Wrappers that change continuous actions on their way in."""

from typing import Any

import gymnasium
import numpy as np

from widestep._base.inputs import real_array
from widestep.spaces import Box
from widestep.wrappers._base import BadBound, StepResult, Wrapper, as_floats
from widestep.wrappers._stages import Plan, maps_of


class _ActionMap(Wrapper):
    def __init__(self, env: gymnasium.vector.VectorEnv) -> None:
        super().__init__(env)
        space = env.single_action_space
        if not isinstance(space, gymnasium.spaces.Box):
            raise TypeError(f"{type(self).__name__} needs a Box of actions, not {space}")
        self._space = space  # of the wrapped envs
        self._maps = maps_of()

    def _current_maps(self) -> np.ndarray:
        return self._maps

    def step(self, actions: Any, env_ids: Any = None) -> StepResult:
        maps, dtype = self._current_maps(), self._space.dtype
        if type(actions) is not np.ndarray or actions.dtype != dtype:
            actions = real_array(actions, "actions")
            actions = actions.astype(np.float32 if actions.dtype == dtype == np.float32 else np.float64)
        if not actions.ndim or actions.size != len(actions) * len(maps):
            raise ValueError(f"actions has shape {actions.shape}, but each env takes {self._space.shape}")
        changed = self._stages.mapped(as_floats(actions), maps)
        if dtype.kind != "f" and (changed == changed.round()).all():  # fractions are left for the envs to refuse
            changed = changed.astype(dtype)
        return super().step(changed, env_ids)

    def _join(self, plan: Plan) -> None:
        plan.action_maps.insert(0, self._current_maps())


class ClipAction(_ActionMap):
    """Clips actions to the wrapped envs' Box. Its own action space is unbounded."""

    def __init__(self, env: gymnasium.vector.VectorEnv) -> None:
        super().__init__(env)
        self._maps = maps_of(low=self._space.low, high=self._space.high)
        self._set_space("action_space", Box(-np.inf, np.inf, self._space.shape, self._space.dtype.type))

    def _current_maps(self) -> np.ndarray:
        if (space := self.env.single_action_space) is not self._space:  # a parameter has widened it
            self._space, self._maps = space, maps_of(low=space.low, high=space.high)
        return self._maps


class RescaleAction(_ActionMap):
    """Takes actions from `min_action` to `max_action`, and maps them linearly onto the wrapped envs' Box.

    Each bound is a number, or an array of the actions' shape. It must be infinite just where the Box's is.
    """

    def __init__(self, env: gymnasium.vector.VectorEnv, min_action: Any, max_action: Any) -> None:
        super().__init__(env)
        space, dtype = self._space, self._space.dtype
        if dtype.kind != "f":
            raise TypeError(f"RescaleAction needs a Box of floats, not {space}")
        low, high = (
            _checked_end(min_action, "min_action", space.low),
            _checked_end(max_action, "max_action", space.high),
        )
        if not (low < high).all():
            raise BadBound(f"min_action is {min_action}, but must be below max_action, which is {max_action}")
        with np.errstate(all="ignore"):  # only where the result is not used
            gradient = np.where(np.isfinite(high - low), (high - low) / (space.high - space.low.astype(float)), 1)
            gradient = gradient.astype(dtype)
            from_high = np.where(np.isfinite(high), high - space.high, 0)
            intercept = np.where(np.isfinite(low), low - gradient * space.low, from_high).astype(dtype)
        fixed = space.low == space.high  # every action maps to the one value
        self._maps = maps_of(
            np.where(fixed, 0, intercept),
            np.where(fixed, 1, gradient),
            np.where(fixed, space.low, -np.inf),
            np.where(fixed, space.high, np.inf),
        )
        self._set_space("action_space", Box(low.astype(dtype), high.astype(dtype), space.shape, dtype.type))


def _checked_end(given: Any, name: str, own: np.ndarray) -> np.ndarray:
    end = real_array(given, name).astype(np.float64)
    if end.shape not in ((), own.shape):
        raise ValueError(f"{name} has shape {end.shape}, but actions have {own.shape}")
    end = np.broadcast_to(end, own.shape)
    if (end != own)[~(np.isfinite(end) & np.isfinite(own))].any():
        raise ValueError(f"{name} is {given}, but must be finite just where the envs' bound, {own}, is")
    return end
