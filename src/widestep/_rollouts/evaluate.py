"""Defines `evaluate`, which scores a policy or a whole population on one episode in each env."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from widestep._env.seeding import Seeds, checked_seeds
from widestep._env.vector import VectorEnv, batch_behind
from widestep._rollouts.kernel_steps import KernelStepper, runs_in_kernel
from widestep._rollouts.python_policies import Policy, require_policy
from widestep._rollouts.python_steps import PythonStepper, require_vector_env
from widestep._rollouts.timers import Timers
from widestep.wrappers._base import frozen, stack_of


def evaluate(
    envs: gymnasium.vector.VectorEnv, policy: Policy, seed: int | Sequence[int | None] | np.ndarray | None = None
) -> NDArray[np.float64]:
    """Reset the envs, and play one episode in each of them.

    Any `widestep.wrappers` around the envs leave their running statistics unchanged meanwhile.

    Args:
        envs: Any Gymnasium vector env that has a step limit.
        policy: Any policy that a `Collector` takes. None selects the random policy.
        seed: An int, or a list with a seed for each env. Envs with equal seeds start in equal states.

    Returns:
        The (N,) float64 returns of the episodes. They sum the rewards from before `widestep.wrappers` changed them.

    Raises:
        TypeError: If an argument has the wrong type, or a space is not made of fixed-shape arrays.
        ValueError: If the envs have no step limit, the policy does not suit them, or the seed is invalid.

    Examples:
        >>> import widestep
        >>> envs = widestep.make_vec("CartPole-v1", 3, max_episode_steps=5)
        >>> widestep.evaluate(envs, None, seed=0).tolist()
        [5.0, 5.0, 5.0]
    """
    require_vector_env(envs)
    require_policy(envs, policy)
    seeds, limit = checked_seeds(seed, envs.num_envs), find_step_limit(envs)
    if limit is None:
        raise ValueError("evaluate needs envs with a step limit, or an episode might never end: set max_episode_steps")

    with frozen(envs):
        stack = stack_of(envs)
        if stack and stack.fits_kernel and runs_in_kernel(policy):
            stack.envs.reset(seed=seeds)
            with stack.batch.lock:
                return KernelStepper(stack).play_episodes(policy, limit)
        return _play_from_python(envs, policy, seeds, limit)


def _play_from_python(
    envs: gymnasium.vector.VectorEnv, policy: Policy, seeds: Seeds, limit: int
) -> NDArray[np.float64]:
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


def find_step_limit(envs: gymnasium.vector.VectorEnv) -> int | None:
    """Return the maximum length of an episode, or None if there is no limit or it cannot be found."""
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
