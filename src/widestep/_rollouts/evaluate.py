"""Scores a policy, or a whole population, on one episode an env."""

from typing import Any

import gymnasium
import numpy as np

from widestep._env.seeding import Seeds, checked_seeds
from widestep._env.vector import VectorEnv, batch_behind
from widestep._rollouts.kernel_steps import KernelStepper, runs_in_kernel
from widestep._rollouts.python_policies import Policy, require_policy
from widestep._rollouts.python_steps import PythonStepper, require_vector_env
from widestep._rollouts.timers import Timers
from widestep.wrappers._base import frozen, stack_of


def evaluate(envs: gymnasium.vector.VectorEnv, policy: Policy, seed: Any = None) -> np.ndarray:
    """Reset the envs, with an int or a list of seeds, and return the (N,) float64 returns of one episode each.

    They are the envs' own, whatever `widestep.wrappers` do to rewards, and those keep their statistics as they are.
    """
    require_vector_env(envs)
    require_policy(envs, policy)
    seeds, limit = checked_seeds(seed, envs.num_envs), _step_limit(envs)
    if limit is None:
        raise ValueError("evaluate needs envs with a step limit, or an episode might never end: set max_episode_steps")

    with frozen(envs):
        stack = stack_of(envs)
        if stack and stack.fits_kernel and runs_in_kernel(policy):
            stack.envs.reset(seed=seeds)
            with stack.batch.lock:
                return KernelStepper(stack).play(policy, limit)
        return _play_from_python(envs, policy, seeds, limit)


def _play_from_python(envs: gymnasium.vector.VectorEnv, policy: Policy, seeds: Seeds, limit: int) -> np.ndarray:
    stepper, timers = PythonStepper(envs, seeds), Timers()
    stepper.reset(seeds)
    returns, running = np.zeros(envs.num_envs), np.ones(envs.num_envs, np.bool_)
    for _ in range(limit):
        step = stepper.step(stepper.decide(policy, timers), timers)
        returns[running] += stepper.own_rewards[running]
        running &= ~(step["terminated"] | step["truncated"])
        if not running.any():
            break
    return returns


def _step_limit(envs: gymnasium.vector.VectorEnv) -> int | None:
    inner: Any = envs.unwrapped
    if isinstance(inner, VectorEnv):
        return batch_behind(inner).step_limit
    if isinstance(inner, gymnasium.vector.SyncVectorEnv | gymnasium.vector.AsyncVectorEnv):
        # Asking an AsyncVectorEnv for an attribute that its envs lack would kill its workers.
        if not all(inner.call("has_wrapper_attr", "_max_episode_steps")):
            return None
        return max(inner.get_attr("_max_episode_steps"))
    limit = getattr(inner, "max_episode_steps", None) or (inner.spec and inner.spec.max_episode_steps)
    return limit if limit and limit > 0 else None
