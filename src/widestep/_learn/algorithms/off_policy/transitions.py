"""Turns the valid steps of a rollout into the records of a replay buffer."""

import numpy as np
from gymnasium import Space, spaces

from widestep._base.flattening import flattened
from widestep._base.inputs import finite_array, first_entry
from widestep._learn.action_encoder import ActionEncoder
from widestep._policy.action_space import ActionSpec
from widestep._rollouts.rollout import NEXT_MASKS, Rollout

# These are the records, and the masks of their next states if there are any.
Transitions = tuple[np.ndarray, np.ndarray | None]


def own_transitions(rollout: Rollout, observation_space: Space, action_space: Space) -> Transitions:
    """Return the transitions of a rollout that the agent collected. This runs after every step, so it checks little."""
    observations, next_observations, actions = rollout.observations, rollout.next_observations, rollout.actions
    if not isinstance(observation_space, spaces.Box):
        observations = flattened(observation_space, observations)
        next_observations = flattened(observation_space, next_observations, "next_observations")
    if isinstance(action_space, spaces.Discrete):
        actions = actions - action_space.start
    columns = observations, actions, next_observations, rollout.rewards, ~rollout.terminated
    return _joined(columns, rollout.valid, rollout.extras.get(NEXT_MASKS))


def checked_transitions(rollout: Rollout, observation_space: Space, action_space: Space) -> Transitions:
    """Return the transitions of a user's rollout, or raise ValueError if it does not fit the spaces."""
    shape, encoder = rollout.batch_shape, ActionEncoder(action_space)
    rewards, terminated, truncated, valid = (
        finite_array(getattr(rollout, name), name, np.float32 if name == "rewards" else np.bool_, shapes=[shape])
        for name in ("rewards", "terminated", "truncated", "valid")
    )
    observations, next_observations = (
        _checked_observations(rollout, name, observation_space) for name in ("observations", "next_observations")
    )
    actions = encoder.action_rows(rollout.actions, shape)
    if isinstance(action_space, spaces.Box):  # A rollout holds the actions from before the envs clipped them.
        actions = actions.clip(*ActionSpec.from_space(action_space).limits())
    next_masks = masks = encoder.mask_rows(rollout.action_masks, shape, actions, np.flatnonzero(valid))
    if masks is not None:
        # The next state's mask is the next step's. Without one, the state's value is unknown, unless it is terminal.
        next_masks, has_next = np.roll(masks, -shape[1], axis=0), np.zeros(shape, np.bool_)
        has_next[:-1] = ~(truncated[:-1] & valid[1:])
        valid = valid & (has_next | terminated)
    return _joined((observations, actions, next_observations, rewards, ~terminated), valid, next_masks)


def _checked_observations(rollout: Rollout, name: str, space: Space) -> np.ndarray:
    rows = flattened(space, getattr(rollout, name), name)
    if rows.shape[:-1] != rollout.batch_shape:
        raise ValueError(f"{name} has the batch shape {rows.shape[:-1]}, but must have {rollout.batch_shape}")
    return rows


def _joined(columns: tuple[np.ndarray, ...], valid: np.ndarray, next_masks: np.ndarray | None) -> Transitions:
    count = valid.size
    records = np.concatenate([column.reshape(count, -1) for column in columns], axis=1, dtype=np.float32)
    next_masks = None if next_masks is None else next_masks.reshape(count, -1)
    if np.count_nonzero(valid) < count:
        records, next_masks = records[valid.ravel()], None if next_masks is None else next_masks[valid.ravel()]
    if np.count_nonzero(is_finite := np.isfinite(records)) < records.size:
        if not is_finite[:, -2].all():
            raise ValueError(f"{first_entry('rewards', records[:, -2], ~is_finite[:, -2])}, but must be finite")
        raise ValueError("an observation is not a finite float32")
    return records, next_masks
