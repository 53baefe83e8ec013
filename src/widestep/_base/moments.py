"""A running mean and variance."""

from typing import Any

import numpy as np

Moments = tuple[Any, Any, Any]  # a count, a mean, and the sum of squared deviations from it


def pooled(first: Moments, second: Moments) -> Moments:
    """The pairwise update of Chan, Golub and LeVeque, which large means do not upset."""
    (count, mean, squares), (added, added_mean, added_squares) = first, second
    total, shift = count + added, added_mean - mean
    return total, mean + shift * (added / total), squares + added_squares + shift * shift * (count * added / total)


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
        old, new = (self.count, self.mean, self.var * self.count), (count, mean, var * count)
        total, mean, squares = pooled(old, new)
        self.mean, self.var, self.count = mean, squares / total, total
