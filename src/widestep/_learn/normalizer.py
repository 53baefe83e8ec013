"""Running statistics that bring an agent's observations and rewards to a scale at which networks learn."""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from widestep._base.files import Arrays, require_layout
from widestep._base.moments import RunningMeanStd, moment_kernels
from widestep._policy.trainable import InputScaling

LIMIT = 10.0  # Normalised observations and rewards are clipped to this many standard deviations.
_EPSILON = 1e-8
_MIN_STD = 1e-30  # The reciprocal of a standard deviation must fit in a float32.
_CEILING_STDS = 2.0  # The best reward counts as a ceiling if it is within this many standard deviations of the mean.


class RewardSteps(NamedTuple):
    """The rewards and flags of a rollout, each of shape (T, N)."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    valid: np.ndarray


class Normalizer:
    """The running mean and variance of observations and discounted returns, as Stable-Baselines3's `VecNormalize` has.

    Training never changes a normalizer in place. `after` returns a new one, so a failed update can simply discard it.
    If `enabled` is False, it leaves observations and rewards as they are.
    """

    def __init__(self, inputs: int, gamma: float, enabled: bool) -> None:
        self._gamma, self._enabled = gamma, enabled
        self._observations, self._returns = RunningMeanStd(shape=(inputs,)), RunningMeanStd(shape=(1,))
        self._running = np.zeros(0)  # This holds the discounted sum of rewards in each env's running episode.

    def for_policy(self) -> tuple[np.ndarray, np.ndarray, float] | None:
        """Return the `normalize` argument for an `MLPPolicy`: the mean, the standard deviation and the clip."""
        return (*self._mean_and_std(), LIMIT) if self._enabled else None

    def input_scaling(self) -> InputScaling:
        """Return the observation scaling in the form that the compiled learner takes."""
        mean, std = self._mean_and_std()
        return InputScaling(mean, 1 / std, LIMIT if self._enabled else math.inf)

    @property
    def reward_unit(self) -> float:
        """The number by which rewards are divided. The critic's outputs are in this unit."""
        return math.sqrt(self._returns.var[0] + _EPSILON) if self._enabled else 1.0

    @property
    def value_offset(self) -> float:
        """The value that a critic's output of 0 stands for."""
        return 0.0

    def centred_rewards(self, rewards: np.ndarray) -> np.ndarray | None:
        """Return scaled rewards less their mean, or None unless that is known to leave the best policy as it is."""
        return None

    def scaled_rewards(self, rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Return the float32 rewards from which the critic learns. These are divided by `reward_unit` and clipped."""
        rewards = rewards.astype(np.float32, copy=False)
        return np.clip(rewards * np.float32(1 / self.reward_unit), -LIMIT, LIMIT) if self._enabled else rewards

    def after(self, observations: np.ndarray, steps: RewardSteps) -> Self:
        """Return a normalizer whose statistics also include the valid steps of a rollout.

        `observations` has the shape (T * N, inputs).
        """
        if not self._enabled:
            return self
        later = copy.copy(self)
        later._observations = _updated(self._observations, observations, steps.valid)
        with np.errstate(over="ignore"):  # The learner works in float32, so a sum beyond that range is an overflow.
            later._add_rewards(steps)
        if not math.isfinite(later.reward_unit):
            raise FloatingPointError("the sums of the rewards have overflowed")
        return later

    def after_observations(self, observations: np.ndarray) -> Self:
        """Return a normalizer whose statistics also include these (samples, inputs) observations."""
        later = copy.copy(self)
        later._observations = _updated(self._observations, observations, np.ones(1, np.bool_))
        return later

    def _add_rewards(self, steps: RewardSteps) -> None:
        rewards, terminated, truncated, valid = steps
        self._running = self._running.copy() if len(self._running) == valid.shape[1] else np.zeros(valid.shape[1])
        # Gymnasium counts a terminal reward alone, and VecNormalize does not. So every end is passed as a truncation.
        flags = np.zeros_like(valid), terminated | truncated, valid
        sums = moment_kernels().discounted_returns(rewards.astype(np.float32), *flags, self._gamma, self._running)
        self._returns = _updated(self._returns, sums.astype(np.float32).reshape(-1, 1), valid)

    def _mean_and_std(self) -> tuple[np.ndarray, np.ndarray]:
        return self._observations.mean.astype(np.float32), np.sqrt(self._observations.var + _EPSILON).astype(np.float32)

    def _by_name(self) -> dict[str, RunningMeanStd]:
        return {"observations": self._observations, "returns": self._returns}

    def state(self) -> Arrays:
        """Return the arrays that store the statistics in a file."""
        arrays = {"running": self._running}
        for name, moments in self._by_name().items():
            arrays |= {f"{name}.{part}": np.asarray(getattr(moments, part)) for part in ("mean", "var", "count")}
        return arrays

    def restore(self, arrays: Arrays) -> None:
        """Load the arrays that `state` returned. This works in place, so call it only on a new normalizer."""
        self._running = require_layout(arrays, "running", (arrays["running"].size,), np.float64)
        for name, moments in self._by_name().items():
            moments.mean = require_layout(arrays, f"{name}.mean", moments.mean.shape, np.float64)
            moments.var = require_layout(arrays, f"{name}.var", moments.var.shape, np.float64)
            moments.count = float(require_layout(arrays, f"{name}.count", (), np.float64))
            if not (np.isfinite([moments.mean, moments.var]).all() and moments.var.min() >= 0 and moments.count >= 0):
                raise ValueError(f"its statistics of {name} are impossible")


class UnitFreeNormalizer(Normalizer):
    """A normalizer whose results are the same in any units of the observations and rewards.

    `VecNormalize` starts from a prior of mean 0 and variance 1, adds an epsilon to variances, and clips rewards around
    0. Each of those swamps numbers that are tiny or far from 0, so this class does none of them.

    Where actions decide when an episode terminates, the mean reward is a bonus for staying alive, and so is part of the
    task. Elsewhere it is only an offset, and the critic learns the value less a constant. That is reward shaping with a
    constant potential (Ng, Harada and Russell, 1999), which leaves every advantage as it is.

    The constant still affects exploration, because it is what a new critic expects of states that it has not seen.
    Rewards that crowd below a ceiling are costs, and expecting no cost elsewhere draws the policy to try other states.
    Without that, it would learn to avoid the costs before it had found a distant goal.
    """

    def __init__(self, inputs: int, gamma: float) -> None:
        super().__init__(inputs, gamma, enabled=True)
        # A sample holds a step's reward, whether it terminated, and whether an action may have been the cause of that.
        self._steps = RunningMeanStd(shape=(3,))
        for moments in self._by_name().values():
            moments.count = 0.0
        self._best_reward = -math.inf

    @property
    def reward_unit(self) -> float:
        """The standard deviation of the returns, but large enough to keep their mean within the critic's reach."""
        return max(math.sqrt(self._returns.var[0]), abs(self._returns.mean[0]) / LIMIT) or 1.0

    @property
    def value_offset(self) -> float:
        """The value of earning the rewards' ceiling or else their mean on each step, or 0 if they have no offset."""
        reward, termination_rate, _ = self._steps.mean.tolist()
        if not termination_rate and 0 < self._best_reward - reward < _CEILING_STDS * math.sqrt(self._steps.var[0]):
            reward = self._best_reward
        decay = 1 - self._gamma * (1 - termination_rate)
        return reward / decay if self._mean_is_offset() and decay > 0 else 0.0

    def _mean_is_offset(self) -> bool:
        """Return True if the rewards vary, and no action has yet had a say in when an episode terminated."""
        return bool(self._steps.var[0] and not self._steps.mean[2])

    def centred_rewards(self, rewards: np.ndarray) -> np.ndarray | None:
        """Centre the rewards only if episodes terminate by the clock. Without terminations, the shaping does it."""
        reward, termination_rate, _ = self._steps.mean
        if not (termination_rate and self._mean_is_offset()):
            return None
        return ((rewards - reward) / self.reward_unit).astype(np.float32)

    def scaled_rewards(self, rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Return the float32 rewards from which the critic learns. These are clipped around their mean, and shaped."""
        mean, unit = self._steps.mean[0], self.reward_unit
        clipped = np.clip(rewards, mean - LIMIT * unit, mean + LIMIT * unit)
        return (self._shaped(clipped, terminated) / unit).astype(np.float32)

    def _shaped(self, rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        return rewards - self.value_offset * np.where(terminated, 1, 1 - self._gamma)

    def _add_rewards(self, steps: RewardSteps) -> None:
        terminated = steps.terminated
        samples = np.stack([steps.rewards, terminated, terminated & ~_by_the_clock(steps)], axis=-1).reshape(-1, 3)
        self._steps = _updated(self._steps, samples, steps.valid)
        self._best_reward = float(steps.rewards.max(initial=self._best_reward, where=steps.valid))
        super()._add_rewards(steps._replace(rewards=self._shaped(steps.rewards, terminated)))

    def _mean_and_std(self) -> tuple[np.ndarray, np.ndarray]:
        std = np.sqrt(self._observations.var)
        return self._observations.mean.astype(np.float32), np.where(std > _MIN_STD, std, 1).astype(np.float32)

    def _by_name(self) -> dict[str, RunningMeanStd]:
        return super()._by_name() | {"steps": self._steps}

    def state(self) -> Arrays:
        return super().state() | {"best_reward": np.array(self._best_reward)}

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self._best_reward = float(require_layout(arrays, "best_reward", (), np.float64))


def _by_the_clock(steps: RewardSteps) -> np.ndarray:
    """Return (T, 1) bools, which are True at the steps where a termination is due to time, and not to the actions."""
    terminated = steps.terminated
    if terminated.shape[1] > 1:  # Actions would not keep several envs in step.
        return np.asarray(terminated.all(axis=1, keepdims=True))
    # Nor would they give all of a single env's episodes the same length.
    lengths = np.diff(np.flatnonzero(terminated[steps.valid]))
    return terminated & (len(lengths) > 1 and np.ptp(lengths) == 0)


def _updated(moments: RunningMeanStd, rows: np.ndarray, valid: np.ndarray) -> RunningMeanStd:
    """Return a copy of the statistics that also includes the valid rows."""
    moments = copy.copy(moments)
    moment_kernels().merge_rows(moments, rows if valid.all() else rows.compress(valid.ravel(), axis=0), rows.shape[1])
    return moments
