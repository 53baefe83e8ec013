"""Lets rollouts run an `MLPPolicy`, or the random policy, in the spaces of their envs.

Every space here is that of a single env. Where a policy may be None, that stands for the random policy.
"""

from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from widestep._native.policies import BoundPolicy
from widestep._policy import inference
from widestep._policy.action_space import ActionSpec
from widestep._policy.mlp import MLPPolicy, mlp_of
from widestep._tasks.fields import Field


def require_spaces_match(policy: MLPPolicy, observation_space: Space, action_space: Space) -> None:
    """Raise ValueError unless the policy can act in an env with these spaces."""
    mlp, spec = mlp_of(policy), ActionSpec.from_space(action_space)
    mlp.require_inputs_match(observation_space)
    mlp.require_outputs_match(spec)
    mlp.require_bounds_for_epsilon(spec)


def gives_log_probs(policy: MLPPolicy | None) -> bool:
    """Return True if the policy's rollouts have `log_probs`, which they do if it samples or has an `epsilon`."""
    if policy is None:
        return False
    mlp = mlp_of(policy)
    return not mlp.deterministic or mlp.epsilon > 0


def has_action_space(policy: MLPPolicy) -> bool:
    return mlp_of(policy).action_spec is not None


def recorded_action_field(action_space: Space, policy: MLPPolicy | None) -> Field:
    """Return the dtype and shape in which the kernels record one of the policy's actions."""
    return inference.action_field(ActionSpec.from_space(action_space), random_policy=policy is None)


def bind_policy(policy: MLPPolicy | None, observation_space: Space, action_space: Space, threads: int) -> BoundPolicy:
    """Return the compiled object that runs the policy inside a rollout kernel."""
    mlp = None if policy is None else mlp_of(policy)
    return inference.bind(mlp, observation_space, ActionSpec.from_space(action_space), threads)


def act(
    policy: MLPPolicy,
    observations: Any,
    action_space: Space,
    key: int,
    call: int,
    *,
    observation_space: Space | None = None,
    action_mask: np.ndarray | None,
    ended: NDArray[np.bool_],
) -> tuple[np.ndarray, NDArray[np.float32]]:
    """Return one step's actions, in the form that a rollout records, and their log-probabilities.

    The Philox `key` and the number of the `call` together select the random numbers. A row of the mask may forbid
    every action only if that env's episode has `ended`.
    """
    mlp, spec = mlp_of(policy), ActionSpec.from_space(action_space)
    rows = inference.input_rows(mlp, observations, observation_space)
    mask = None if action_mask is None or spec.is_box else spec.checked_mask(action_mask, len(rows))
    if mask is not None:
        spec.require_allowed_choice(mask, exempt=ended)
    return inference.act_on_rows(mlp, spec, rows, mask, key, call)


def sample_allowed_actions(
    action_space: Space, action_mask: np.ndarray, key: int, call: int, *, ended: NDArray[np.bool_]
) -> np.ndarray:
    """Return actions that are drawn uniformly from those that the mask allows."""
    # A network whose logits are all zero samples uniformly, whatever it observes.
    outputs = ActionSpec.from_space(action_space).outputs
    uniform, observations = MLPPolicy([(np.zeros((outputs, 1)), np.zeros(outputs))]), np.zeros((len(action_mask), 1))
    return act(uniform, observations, action_space, key, call, action_mask=action_mask, ended=ended)[0]


def actions_for_envs(policy: MLPPolicy, action_space: Space, recorded: np.ndarray) -> np.ndarray:
    """Bring the actions from `act` into the policy's own space, if it has one, and then into that of the envs."""
    policy_spec = mlp_of(policy).action_spec
    actions = recorded if policy_spec is None else policy_spec.nearest_members(recorded)
    return ActionSpec.from_space(action_space).nearest_members(actions)
