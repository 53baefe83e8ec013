"""Converts the actions and action masks of a rollout into the rows that the learner's kernels read."""

import math

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike, NDArray

from widestep._base.flattening import choice_indices
from widestep._base.inputs import finite_array, real_array
from widestep._policy.action_space import ACTION_SPACE_TYPES, ActionSpec
from widestep._tasks.fields import mask_size


class ActionEncoder:
    """An encoder that turns the actions and masks of one action space into rows, with one row for each sample.

    Attributes:
        distribution: "categorical", "bernoulli" or "gaussian".
        outputs_per_component: The number of actor outputs for each component of an action, as an int64 array.
    """

    def __init__(self, space: Space) -> None:
        if not isinstance(space, ACTION_SPACE_TYPES):
            raise TypeError(f"PPO takes Discrete, MultiDiscrete, MultiBinary or Box actions, not {space}")
        if not math.prod(space.shape or ()):
            raise ValueError(f"PPO needs at least one action, but the action space is {space}")
        self._space, self._spec = space, ActionSpec.from_space(space)
        self.distribution = self._spec.distribution
        self.outputs_per_component = np.array(self._spec.outputs_per_component, np.int64)
        if self.distribution == "categorical" and self._spec.mask_size != mask_size(space):
            raise ValueError(f"the actions of {space} are too large for a float64 to tell them apart")

    def action_rows(self, actions: ArrayLike, batch_shape: tuple[int, ...]) -> NDArray[np.float32]:
        """Return the actions with shape (samples, components). A discrete choice becomes its index, counted from 0."""
        shape, components = (*batch_shape, *self._spec.shape), self._spec.size
        if isinstance(self._space, spaces.Box):
            return finite_array(actions, "actions", np.float32, shapes=[shape], copy=False).reshape(-1, components)
        given = real_array(actions, "actions")
        if given.shape != shape:
            raise ValueError(f"actions has shape {given.shape}, but must have {shape}")
        return choice_indices(self._space, given, "actions").astype(np.float32, order="C").reshape(-1, components)

    def mask_rows(
        self, masks: ArrayLike | None, batch_shape: tuple[int, ...], rows: np.ndarray, used: np.ndarray
    ) -> NDArray[np.bool_] | None:
        """Return the masks with shape (samples, outputs), or None if there are none.

        `rows` is the result of `action_rows`, and `used` holds the indices of the samples to learn from. The mask
        of each such sample must allow the action that was taken.
        """
        if masks is None:
            return None
        if self.distribution != "categorical":
            raise ValueError(f"action masks need Discrete or MultiDiscrete actions, not {self._space}")
        spec = self._spec
        allowed = finite_array(masks, "action_masks", np.bool_, shapes=[(*batch_shape, spec.mask_size)], copy=False)
        allowed = allowed.reshape(-1, spec.mask_size)
        forbidden = ~allowed[used[:, None], rows[used].astype(np.intp) + spec.mask_offsets]
        # Where a mask allows nothing, some action had to be taken all the same, so that is no error.
        if forbidden.any() and (forbidden := forbidden & spec.has_allowed_choice(allowed[used])).any():
            step, env = np.unravel_index(used[forbidden.any(axis=1).argmax()], batch_shape)
            raise ValueError(f"action_masks[{step}, {env}] forbids the action that was taken")
        return allowed
