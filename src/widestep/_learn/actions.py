"""Which distribution suits an action space, and its actions as the learner's kernels read them."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from widestep._base.flattening import choice_indices
from widestep._base.inputs import finite_array, real_array


class ActionCoding:
    """`choices` has, for each component of an action, how many of the actor's outputs are its own."""

    def __init__(self, space: Space) -> None:
        components = math.prod(space.shape or ())
        self.choices = np.ones(components, np.int64)
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            self.distribution = "categorical"
            self.choices[:] = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        elif isinstance(space, spaces.MultiBinary):
            self.distribution = "bernoulli"
        elif isinstance(space, spaces.Box):
            self.distribution = "gaussian"
        else:
            raise TypeError(f"PPO takes Discrete, MultiDiscrete, MultiBinary or Box actions, not {space}")
        if not components:
            raise ValueError(f"PPO needs at least one action, but the action space is {space}")
        self._space: Any = space

    def rows(self, actions: Any, batch_shape: tuple[int, ...]) -> np.ndarray:
        """(samples, components) floats. A choice becomes its index."""
        shapes, components = [(*batch_shape, *(self._space.shape or ()))], len(self.choices)
        if self.distribution == "gaussian":
            return finite_array(actions, "actions", np.float32, shapes=shapes, copy=False).reshape(-1, components)
        given = real_array(actions, "actions")
        if given.shape not in shapes:
            raise ValueError(f"actions has shape {given.shape}, but must have {shapes[0]}")
        return choice_indices(self._space, given, "actions").astype(np.float32, order="C").reshape(-1, components)

    def mask_rows(
        self, masks: Any, batch_shape: tuple[int, ...], rows: np.ndarray, used: np.ndarray
    ) -> np.ndarray | None:
        """(samples, outputs) bools, or None for none. They must allow the `used` ones of the actions' `rows`."""
        if masks is None:
            return None
        if self.distribution != "categorical":
            raise ValueError(f"action masks need Discrete or MultiDiscrete actions, not {self._space}")
        outputs = int(self.choices.sum())
        masks = finite_array(masks, "action_masks", np.bool_, shapes=[(*batch_shape, outputs)], copy=False)
        masks, firsts = masks.reshape(-1, outputs), np.cumsum(self.choices) - self.choices
        forbidden = ~masks[used[:, None], rows[used].astype(np.intp) + firsts]
        if forbidden.any() and (forbidden := forbidden & np.logical_or.reduceat(masks[used], firsts, axis=1)).any():
            step, env = np.unravel_index(used[forbidden.any(axis=1).argmax()], batch_shape)
            raise ValueError(f"action_masks[{step}, {env}] forbids the action that was taken")
        return masks
