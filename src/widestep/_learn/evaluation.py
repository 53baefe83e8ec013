"""Evaluates a policy during training, on a copy of the training envs where that is possible."""

import copy
import math

import gymnasium
import numpy as np

from widestep._env.vector import VectorEnv, batch_behind
from widestep._learn.targets import resized_copy
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.evaluate import evaluate
from widestep.wrappers._base import stack_of


def can_be_copied(envs: gymnasium.vector.VectorEnv) -> bool:
    """Return True if the envs and all their wrappers are widestep's.

    Others may hold pipes, files or worker processes, which a copy would share and eventually close.
    """
    return stack_of(envs) is not None


def evaluation_returns(
    envs: gymnasium.vector.VectorEnv, policy: MLPPolicy, num_episodes: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the policy's returns in at least `num_episodes` new episodes.

    Envs that cannot be copied run the episodes themselves, so the caller must reset them before it trains on.
    """
    if can_be_copied(envs):
        envs = resized_copy(batch_behind(envs), num_episodes) if type(envs) is VectorEnv else copy.deepcopy(envs)
    seeds = rng.integers(2**62, size=math.ceil(num_episodes / envs.num_envs)).tolist()
    return np.concatenate([evaluate(envs, policy, seed) for seed in seeds])
