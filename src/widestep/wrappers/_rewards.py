"""Wrappers that clip or normalise rewards."""

import math
from typing import Any, ClassVar

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from widestep._base.assignments import checked
from widestep._base.files import Arrays
from widestep._base.inputs import boolean, finite_number, real_array
from widestep._base.moments import RunningMeanStd
from widestep._env.step_results import Observations, StepResult
from widestep._native.arrays import as_flags, as_floats
from widestep.wrappers._attributes import per_env
from widestep.wrappers._base import (
    BadBound,
    EnvIndex,
    EpisodeWrapper,
    RewardWrapper,
    as_ids,
    positive_number,
    raw_rewards,
)
from widestep.wrappers._kernel_setup import KernelSetup, RolloutSteps, affine_maps
from widestep.wrappers._snapshot import restore_statistics, statistics_as_arrays
from widestep.wrappers._statistics import (
    UPDATE_FLAG_ALIAS,
    bad_sample,
    checked_statistics,
    most_extreme,
    undo_unless_finite,
)


class ClipReward(RewardWrapper):
    """A wrapper that clips rewards to a range.

    Args:
        env: A Gymnasium vector env.
        min_reward: The lower bound, as one number, or None for no lower bound.
        max_reward: The upper bound, as one number, or None for no upper bound.

    Raises:
        TypeError: If `env` is not a vector env, or a bound is not numeric.
        ValueError: If neither bound is given, a bound is NaN or has several values, or the bounds are reversed.

    Examples:
        >>> import widestep
        >>> envs = widestep.wrappers.ClipReward(widestep.make_vec("CartPole-v1", 2), max_reward=0.5)
        >>> observations, info = envs.reset(seed=0)
        >>> envs.step([0, 1])[1].tolist()
        [0.5, 0.5]
    """

    _PICKLED_STATE: ClassVar = {"maps": "_maps"}
    _REFUSED = ("min_reward", "max_reward", "func", "wrapper")

    def __init__(
        self, env: gymnasium.vector.VectorEnv, min_reward: ArrayLike | None = None, max_reward: ArrayLike | None = None
    ) -> None:
        super().__init__(env)
        if min_reward is None and max_reward is None:
            raise BadBound("ClipReward needs min_reward, max_reward or both")
        low = _checked_bound(min_reward, "min_reward", -math.inf)
        high = _checked_bound(max_reward, "max_reward", math.inf)
        if low > high:
            raise BadBound(f"min_reward is {low}, but must not exceed max_reward, which is {high}")
        self._maps = affine_maps(low=low, high=high)

    def step(self, actions: ArrayLike, env_ids: ArrayLike | None = None) -> StepResult:
        """Step the wrapped envs, and clip the rewards. See `Wrapper.step`."""
        observations, rewards, terminated, truncated, info = super().step(actions, env_ids)
        self._record_raw_rewards(raw_rewards(self._inner_reward_wrapper, rewards), env_ids)
        return observations, self._kernels.apply_maps(as_floats(rewards), self._maps), terminated, truncated, info

    def _after_rollout(self, setup: KernelSetup, steps: RolloutSteps) -> None:
        steps.rewards = self._kernels.apply_maps(steps.rewards, self._maps)


def _checked_gamma(value: object, name: str) -> float:
    if not 0 <= (gamma := finite_number(value, name)) <= 1:
        raise BadBound(f"{name} is {value}, but must be from 0 to 1")
    return gamma


def _checked_return_statistics(statistics: Any, name: str) -> Any:
    if (size := np.size(checked_statistics(statistics, name).mean)) != 1:
        raise ValueError(f"{name} has {size} means, but a return is one number")
    return statistics


class NormalizeReward(RewardWrapper, EpisodeWrapper):
    """A wrapper that divides rewards by the running standard deviation of the discounted returns.

    A reward that would make the statistics infinite or NaN raises ValueError, and is not added to them.

    Args:
        env: A Gymnasium vector env.
        gamma: The discount factor, from 0 to 1.
        epsilon: A positive number that is added to the variance before taking its square root.

    Attributes:
        return_rms: The running statistics of the discounted returns, with the attributes `mean`, `var` and `count`.
        update_running_mean: Set this to False to stop updating the statistics.
        accumulated_reward: The (N,) float64 discounted returns of the running episodes so far.

    Raises:
        TypeError: If `env` is not a vector env, or `gamma` or `epsilon` is not a number.
        ValueError: If `gamma` is not from 0 to 1, or `epsilon` is not above 0.

    Examples:
        >>> import widestep
        >>> envs = widestep.wrappers.NormalizeReward(widestep.make_vec("CartPole-v1", 2))
        >>> observations, info = envs.reset(seed=0)
        >>> observations, rewards, terminated, truncated, info = envs.step([0, 1])
        >>> round(envs.return_rms.count)
        2
    """

    _PICKLED_STATE: ClassVar = {
        "gamma": "gamma",
        "epsilon": "epsilon",
        "return_rms": "return_rms",
        "accumulated_reward": "accumulated_reward",
        "update_running_mean": "update_running_mean",
    }
    _REFUSED = ("_prev_dones", "_autoreset_mode")

    gamma: float = checked(_checked_gamma)
    epsilon: float = checked(positive_number)
    return_rms: RunningMeanStd = checked(_checked_return_statistics)
    accumulated_reward: np.ndarray = per_env(np.float64)
    update_running_mean: bool = checked(boolean)
    _update_running_mean = UPDATE_FLAG_ALIAS

    def __init__(self, env: gymnasium.vector.VectorEnv, gamma: float = 0.99, epsilon: float = 1e-8) -> None:
        super().__init__(env)
        self.gamma, self.epsilon = gamma, epsilon
        self.return_rms = RunningMeanStd()
        self.accumulated_reward = np.zeros(self.num_envs)
        self.update_running_mean = True

    def _scaled(self, rewards: np.ndarray) -> np.ndarray:
        maps = self._kernels.standardizing_maps(0.0, self.return_rms.var, self.epsilon, math.inf)
        return self._kernels.apply_maps(rewards, maps)

    def _update_returns(
        self,
        rewards: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        valid: np.ndarray,
        ids: np.ndarray | None,
    ) -> None:
        """Add the rewards to these envs' discounted returns, and update the statistics unless they are held."""
        statistics = self.return_rms
        before = statistics.mean, statistics.var, statistics.count
        updated = statistics if self.update_running_mean and not self._frozen else None
        returns = self.accumulated_reward if ids is None else self.accumulated_reward[ids]
        self._kernels.update_discounted_returns(updated, rewards, terminated, truncated, valid, self.gamma, returns)
        if ids is not None:
            self.accumulated_reward[ids] = returns
        if undo_unless_finite(statistics, before):
            # The returns count too, since a bad reward may have entered them while the statistics were held.
            samples = np.vstack([np.where(valid, rewards, 0), returns])
            step, row = most_extreme(samples)
            self.accumulated_reward[:] = 0
            what = "a reward" if step < len(samples) - 1 else "the discounted return"
            raise bad_sample(self, f"{what} of env {row if ids is None else ids[row]} is {samples[step, row]}")

    def step(self, actions: ArrayLike, env_ids: ArrayLike | None = None) -> StepResult:
        """Step the wrapped envs, update the statistics, and scale the rewards. See `Wrapper.step`."""
        observations, rewards, terminated, truncated, info = super().step(actions, env_ids)
        self._record_raw_rewards(raw_rewards(self._inner_reward_wrapper, rewards), env_ids)
        ids, rewards, ends = as_ids(env_ids), as_floats(rewards), (as_flags(terminated), as_flags(truncated))
        if len(rewards):
            self._update_returns(rewards, *ends, self._track_step(*ends, ids), ids)
        return observations, self._scaled(rewards), terminated, truncated, info

    def _after_reset(self, observations: Observations, reset_envs: EnvIndex) -> Observations:
        self.accumulated_reward[reset_envs] = 0
        return super()._after_reset(observations, reset_envs)

    def _running_state(self) -> Arrays:
        returns = {"accumulated_reward": self.accumulated_reward}
        return super()._running_state() | returns | statistics_as_arrays(self.return_rms)

    def _restore_state(self, state: Arrays, observations: Observations) -> Observations:
        self.accumulated_reward[...] = state["accumulated_reward"]
        restore_statistics(self.return_rms, state)
        return super()._restore_state(state, observations)

    def _after_rollout(self, setup: KernelSetup, steps: RolloutSteps) -> None:
        super()._after_rollout(setup, steps)
        # Scale first, so that the whole rollout uses the statistics from before it, as its observations do.
        rewards, steps.rewards = steps.rewards, self._scaled(steps.rewards)
        self._update_returns(rewards, steps.terminated, steps.truncated, steps.valid, None)


def _checked_bound(given: object, name: str, default: float) -> float:
    bound = real_array(default if given is None else given, name)
    if bound.size != 1 or np.isnan(bound).any():
        raise ValueError(f"{name} is {given}, but must be one number")
    return float(bound.item())
