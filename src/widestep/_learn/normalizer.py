"""Running statistics that scale observations and rewards, as Stable-Baselines3's `VecNormalize` does."""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from widestep._base.files import Arrays, require_layout
from widestep._base.moments import RunningMeanStd, moment_kernels

LIMIT = 10.0  # Normalised observations and rewards are clipped to this many standard deviations.
_EPSILON = 1e-8


class InputScaling(NamedTuple):
    """The scaling of a network's inputs, which are `clip((observation - mean) * scale, -limit, limit)`."""

    mean: np.ndarray
    scale: np.ndarray
    limit: float


class Normalizer:
    """The running mean and variance of an agent's observations and discounted returns.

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

    def scaled_rewards(self, rewards: np.ndarray) -> np.ndarray:
        """Return the rewards divided by `reward_unit` and clipped."""
        return np.clip(rewards * np.float32(1 / self.reward_unit), -LIMIT, LIMIT) if self._enabled else rewards

    def after(self, observations: np.ndarray, rewards: np.ndarray, ended: np.ndarray, valid: np.ndarray) -> Self:
        """Return a normalizer whose statistics also include the valid steps of a rollout.

        `observations` has the shape (T * N, inputs), and the other arrays have (T, N).
        """
        if not self._enabled:
            return self
        later = copy.copy(self)
        later._running = self._running.copy() if len(self._running) == valid.shape[1] else np.zeros(valid.shape[1])
        # Gymnasium counts a terminal reward alone, and VecNormalize does not. So every end is passed as a truncation.
        never = np.zeros_like(ended)
        sums = moment_kernels().discounted_returns(rewards, never, ended, valid, self._gamma, later._running)
        with np.errstate(over="ignore"):  # The learner works in float32, so a sum beyond that range is an overflow.
            later._returns = _updated(self._returns, sums.astype(np.float32).reshape(-1, 1), valid.ravel())
        later._observations = _updated(self._observations, observations, valid.ravel())
        if not math.isfinite(later.reward_unit):
            raise FloatingPointError("the sums of the rewards have overflowed")
        return later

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
            if not (np.isfinite([moments.mean, moments.var]).all() and moments.var.min() >= 0 and moments.count > 0):
                raise ValueError(f"its statistics of {name} are impossible")


def _updated(moments: RunningMeanStd, rows: np.ndarray, valid: np.ndarray) -> RunningMeanStd:
    """Return a copy of the statistics that also includes the valid rows."""
    moments = copy.copy(moments)
    moment_kernels().merge_rows(moments, rows if valid.all() else rows.compress(valid, axis=0), rows.shape[1])
    return moments
