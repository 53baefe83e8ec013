"""Scores a policy, or a whole population, on one episode an env."""

from typing import Any

import gymnasium
import numpy as np

from widestep._env import VectorEnv
from widestep._native.engine import play_episodes
from widestep._seeding import checked_seeds
from widestep._timers import Timers
from widestep._transitions import Policy, Transitions, require_policy, require_vector_env, runs_in_kernel


def evaluate(envs: gymnasium.vector.VectorEnv, policy: Policy, seed: Any = None) -> np.ndarray:
    """Reset the envs, with an int or a list of seeds, and return the (N,) float64 returns of one episode each."""
    require_vector_env(envs)
    require_policy(envs, policy)
    seeds, limit = checked_seeds(seed, envs.num_envs), _step_limit(envs)
    if limit is None:
        raise ValueError("evaluate needs envs with a step limit, or an episode might never end: set max_episode_steps")

    if isinstance(envs, VectorEnv) and runs_in_kernel(envs, policy):
        envs.reset(seed=seeds)
        with envs._engine:
            return play_episodes(envs._engine, getattr(policy, "_network", None), limit)

    transitions, timers = Transitions(envs, seeds), Timers()
    returns, running = np.zeros(envs.num_envs), np.ones(envs.num_envs, np.bool_)
    for _ in range(limit):
        step = transitions.step(transitions.decide(policy, timers), timers)
        returns[running] += step["rewards"][running]
        running &= ~(step["terminated"] | step["truncated"])
        if not running.any():
            break
    return returns


def _step_limit(envs: gymnasium.vector.VectorEnv) -> int | None:
    inner: Any = envs.unwrapped
    if isinstance(inner, VectorEnv):
        return inner._step_limit
    if isinstance(inner, gymnasium.vector.SyncVectorEnv | gymnasium.vector.AsyncVectorEnv):
        # Asking an AsyncVectorEnv for an attribute that its envs lack would kill its workers.
        if not all(inner.call("has_wrapper_attr", "_max_episode_steps")):
            return None
        return max(inner.get_attr("_max_episode_steps"))
    limit = getattr(inner, "max_episode_steps", None) or (inner.spec and inner.spec.max_episode_steps)
    return limit if limit and limit > 0 else None
