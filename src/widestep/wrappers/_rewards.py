"""Wrappers that change rewards."""

import math
from typing import Any

import gymnasium
import numpy as np

from widestep._base.inputs import finite_number, real_array
from widestep._base.moments import RunningMeanStd
from widestep.wrappers._base import (
    BadBound,
    EpisodeFollower,
    StepResult,
    Wrapper,
    as_flags,
    as_floats,
    as_ids,
    keeper_of_own_rewards,
    own_rewards,
    positive_number,
)
from widestep.wrappers._stages import Outcome, Plan, maps_of


class ClipReward(Wrapper):
    """Clips rewards to the bounds that are given."""

    _can_be_repeated = False

    def __init__(self, env: gymnasium.vector.VectorEnv, min_reward: Any = None, max_reward: Any = None) -> None:
        super().__init__(env)
        if min_reward is None and max_reward is None:
            raise BadBound("ClipReward needs min_reward, max_reward or both")
        low, high = (
            _checked_bound(min_reward, "min_reward", -math.inf),
            _checked_bound(max_reward, "max_reward", math.inf),
        )
        if low > high:
            raise BadBound(f"min_reward is {low}, but must not exceed max_reward, which is {high}")
        self._maps = maps_of(low=low, high=high)
        self._keeper, self._keeps_own_rewards = keeper_of_own_rewards(env), True

    def step(self, actions: Any, env_ids: Any = None) -> StepResult:
        observations, rewards, terminated, truncated, info = super().step(actions, env_ids)
        self._keep_own(own_rewards(self._keeper, rewards), env_ids)
        return observations, self._stages.mapped(as_floats(rewards), self._maps), terminated, truncated, info

    def _finish(self, plan: Plan, outcome: Outcome) -> None:
        outcome.rewards = self._stages.mapped(outcome.rewards, self._maps)


class NormalizeReward(EpisodeFollower):
    """Divides rewards by the running standard deviation of the returns, discounted by `gamma`.

    `return_rms` has the statistics: `mean`, `var` and `count`. Set `update_running_mean` to False to hold them.
    """

    _can_be_repeated = False

    def __init__(self, env: gymnasium.vector.VectorEnv, gamma: float = 0.99, epsilon: float = 1e-8) -> None:
        super().__init__(env)
        self.gamma, self.epsilon = finite_number(gamma, "gamma"), positive_number(epsilon, "epsilon")
        if not 0 <= self.gamma <= 1:
            raise BadBound(f"gamma is {gamma}, but must be from 0 to 1")
        self.return_rms = RunningMeanStd()
        self.accumulated_reward = np.zeros(self.num_envs)  # each env's discounted return
        self.update_running_mean = True
        self._keeper, self._keeps_own_rewards = keeper_of_own_rewards(env), True

    def _scaled(self, rewards: np.ndarray) -> np.ndarray:
        return self._stages.mapped(
            rewards, self._stages.standardising(0.0, self.return_rms.var, self.epsilon, math.inf)
        )

    def _discount(self, rewards: np.ndarray, terminated: Any, truncated: Any, valid: Any, returns: np.ndarray) -> None:
        statistics = self.return_rms if self.update_running_mean and not self._frozen else None
        self._stages.discount(statistics, rewards, terminated, truncated, valid, self.gamma, returns)

    def step(self, actions: Any, env_ids: Any = None) -> StepResult:
        observations, rewards, terminated, truncated, info = super().step(actions, env_ids)
        self._keep_own(own_rewards(self._keeper, rewards), env_ids)
        ids, rewards, ends = as_ids(env_ids), as_floats(rewards), (as_flags(terminated), as_flags(truncated))
        if len(rewards):
            returns = self.accumulated_reward if ids is None else self.accumulated_reward[ids]
            self._discount(rewards, *ends, self._note_step(*ends, ids), returns)
            if ids is not None:
                self.accumulated_reward[ids] = returns
        return observations, self._scaled(rewards), terminated, truncated, info

    def _after_reset(self, observations: Any, chosen: Any) -> Any:
        self.accumulated_reward[chosen] = 0
        return super()._after_reset(observations, chosen)

    def _finish(self, plan: Plan, outcome: Outcome) -> None:
        super()._finish(plan, outcome)
        rewards, outcome.rewards = outcome.rewards, self._scaled(outcome.rewards)
        self._discount(rewards, outcome.terminated, outcome.truncated, outcome.valid, self.accumulated_reward)


def _checked_bound(given: Any, name: str, default: float) -> float:
    bound = real_array(default if given is None else given, name)
    if bound.size != 1 or np.isnan(bound).any():
        raise ValueError(f"{name} is {given}, but must be one number")
    return float(bound.item())
