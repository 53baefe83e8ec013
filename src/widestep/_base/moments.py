"""A running mean and variance."""

from typing import Any

import numpy as np


class RunningMeanStd:
    """With the members of Gymnasium's class of this name. It starts as if from `epsilon` samples of variance 1."""

    def __init__(self, epsilon: float = 1e-4, shape: tuple[int, ...] = ()) -> None:
        self.mean: Any = np.zeros(shape)
        self.var: Any = np.ones(shape)
        self.count = epsilon

    def update(self, samples: Any) -> None:
        """Take in an array of (n, *shape)."""
        if len(samples):
            mean, var = np.mean(samples, axis=0, dtype=np.float64), np.var(samples, axis=0, dtype=np.float64)
            self.update_from_moments(mean, var, len(samples))

    def update_from_moments(self, mean: Any, var: Any, count: float) -> None:
        """The pairwise update of Chan, Golub and LeVeque, which large means do not upset."""
        total, shift = self.count + count, mean - self.mean
        squares = self.var * self.count + var * count + np.square(shift) * (self.count * count / total)
        self.mean, self.var, self.count = self.mean + shift * (count / total), squares / total, total
