"""Running statistics that scale observations and rewards, as Stable-Baselines3's `VecNormalize` does."""

import copy
import math
from typing import Self

import numpy as np

from widestep._base.files import Arrays, require_layout
from widestep._base.moments import RunningMeanStd
from widestep._learn.networks import InputScaling
from widestep._native import learner_statistics

LIMIT = 10.0  # standard deviations
_EPSILON = 1e-8


class Normalizer:
    """It never changes: `after` gives a new one, so an update that fails leaves no trace here."""

    def __init__(self, inputs: int, gamma: float, enabled: bool) -> None:
        self._gamma, self._enabled = gamma, enabled
        self._observations, self._returns = RunningMeanStd(shape=(inputs,)), RunningMeanStd(shape=(1,))
        self._running = np.zeros(0)  # each env's discounted sum of rewards

    def for_policy(self) -> tuple[np.ndarray, np.ndarray, float] | None:
        """What `MLPPolicy` takes as `normalize`."""
        return (*self._mean_and_std(), LIMIT) if self._enabled else None

    def input_scaling(self) -> InputScaling:
        mean, std = self._mean_and_std()
        return InputScaling(mean, 1 / std, LIMIT if self._enabled else math.inf)

    @property
    def reward_unit(self) -> float:
        """The critic learns returns in this unit."""
        return math.sqrt(self._returns.var[0] + _EPSILON) if self._enabled else 1.0

    def scaled_rewards(self, rewards: np.ndarray) -> np.ndarray:
        return np.clip(rewards * np.float32(1 / self.reward_unit), -LIMIT, LIMIT) if self._enabled else rewards

    def after(self, observations: np.ndarray, rewards: np.ndarray, ended: np.ndarray, valid: np.ndarray) -> Self:
        """With the valid steps of a rollout taken in. Observations are (T * N, inputs), and the others (T, N)."""
        if not self._enabled:
            return self
        later, flags = copy.copy(self), valid.view(np.uint8)
        later._running = self._running.copy() if len(self._running) == valid.shape[1] else np.zeros(valid.shape[1])
        sums = np.empty_like(rewards)
        learner_statistics.discounted_sums(rewards, ended.view(np.uint8), flags, self._gamma, later._running, sums)
        later._returns = _updated(self._returns, sums.reshape(-1, 1), flags.ravel())
        later._observations = _updated(self._observations, observations, flags.ravel())
        if not math.isfinite(later.reward_unit):
            raise FloatingPointError("the sums of the rewards have overflowed")
        return later

    def _mean_and_std(self) -> tuple[np.ndarray, np.ndarray]:
        return self._observations.mean.astype(np.float32), np.sqrt(self._observations.var + _EPSILON).astype(np.float32)

    def _by_name(self) -> dict[str, RunningMeanStd]:
        return {"observations": self._observations, "returns": self._returns}

    def state(self) -> Arrays:
        arrays = {"running": self._running}
        for name, moments in self._by_name().items():
            arrays |= {f"{name}.{part}": np.asarray(getattr(moments, part)) for part in ("mean", "var", "count")}
        return arrays

    def restore(self, arrays: Arrays) -> None:
        """Only for one that was just made."""
        self._running = require_layout(arrays, "running", (arrays["running"].size,), np.float64)
        for name, moments in self._by_name().items():
            moments.mean = require_layout(arrays, f"{name}.mean", moments.mean.shape, np.float64)
            moments.var = require_layout(arrays, f"{name}.var", moments.var.shape, np.float64)
            moments.count = float(require_layout(arrays, f"{name}.count", (), np.float64))
            if not (np.isfinite([moments.mean, moments.var]).all() and moments.var.min() >= 0 and moments.count > 0):
                raise ValueError(f"its statistics of {name} are impossible")


def _updated(moments: RunningMeanStd, rows: np.ndarray, valid: np.ndarray) -> RunningMeanStd:
    moments, count = copy.copy(moments), int(np.count_nonzero(valid))
    origin = rows[valid.argmax()].astype(np.float64)  # near the mean, so that the squares lose nothing
    sums, squares = np.zeros((2, len(origin)))
    learner_statistics.column_sums(rows, valid, origin, sums, squares)
    with np.errstate(invalid="ignore"):
        moments.update_from_moments(origin + sums / count, np.maximum(squares / count - (sums / count) ** 2, 0), count)
    return moments
