"""Evaluates a policy during training, on a copy of the training envs where that is possible."""

import copy
import math

import gymnasium
import numpy as np

from widestep._env.inspection import layers_of
from widestep._env.vector import batch_behind
from widestep._learn.targets import resized_copy
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.evaluate import evaluate
from widestep.wrappers._base import stack_of


def can_be_copied(envs: gymnasium.vector.VectorEnv) -> bool:
    """Return True if the envs and all their wrappers are widestep's.

    Others may hold pipes, files or worker processes, which a copy would share and eventually close.
    """
    return stack_of(envs) is not None


def require_copyable(envs: gymnasium.vector.VectorEnv, evaluate_every: int | None) -> None:
    """Raise ValueError if regular evaluations are asked for, and could not run without disturbing these envs."""
    if evaluate_every is not None and not can_be_copied(envs):
        raise ValueError(
            "evaluate_every needs a copy of the envs, and only widestep's envs and wrappers can be copied: "
            "call widestep.evaluate(other_envs, agent.policy()) in a callback instead"
        )


def evaluation_returns(
    envs: gymnasium.vector.VectorEnv, policy: MLPPolicy, num_episodes: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the policy's returns in at least `num_episodes` new episodes.

    Envs that cannot be copied run the episodes themselves, so the caller must reset them before it trains on.
    """
    if can_be_copied(envs):
        envs = _copy_for_evaluation(envs, num_episodes)
    seeds = rng.integers(2**62, size=math.ceil(num_episodes / envs.num_envs)).tolist()
    return np.concatenate([evaluate(envs, policy, seed) for seed in seeds])


def _copy_for_evaluation(envs: gymnasium.vector.VectorEnv, num_episodes: int) -> gymnasium.vector.VectorEnv:
    """Return new envs under copies of the wrappers. They share the task's tables, and always have a step limit."""
    *wrappers, bare = layers_of(envs)
    # Wrappers keep arrays with a row for each env, so only bare envs can change their number.
    new_bare = resized_copy(batch_behind(bare), bare.num_envs if wrappers else num_episodes)
    # What a user has attached to a wrapper plays no part in an episode, and may be large or impossible to copy.
    attached = [value for wrapper in wrappers for value in wrapper.__getstate__()["attributes"].values()]
    shared = {id(value): value for value in attached if not isinstance(value, gymnasium.vector.VectorEnv)}
    return copy.deepcopy(envs, shared | {id(bare): new_bare})
