"""A running mean and variance. Batches of rows are added to one by the kernels of cext/wrappers/moments.pxi."""

from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.backends import choose_backend, load_native

# A count, a mean, and the sum of the squared deviations from that mean. The last two are floats or arrays.
Moments = tuple[Any, Any, Any]


def pooled(first: Moments, second: Moments) -> Moments:
    """Return the moments of two sets of samples together, by Chan, Golub and LeVeque's update."""
    (count, mean, squares), (added, added_mean, added_squares) = first, second
    total, shift = count + added, added_mean - mean
    return total, mean + shift * (added / total), squares + added_squares + shift * shift * (count * added / total)


def moment_kernels() -> ModuleType:
    """Return the compiled module that adds rows to a `RunningMeanStd` and discounts rewards."""
    return load_native("wrappers", choose_backend())


class RunningMeanStd:
    """The mean and variance of all the samples so far. It has the members of Gymnasium's class of this name.

    Args:
        epsilon: It starts as if it had seen this many samples, of mean 0 and variance 1.
        shape: The shape of one sample.

    Attributes:
        mean: The mean, as a float64 array of that shape.
        var: The variance, likewise.
        count: The number of samples, including `epsilon`.
    """

    def __init__(self, epsilon: float = 1e-4, shape: tuple[int, ...] = ()) -> None:
        self.mean: np.ndarray = np.zeros(shape)
        self.var: np.ndarray = np.ones(shape)
        self.count = epsilon

    def update(self, samples: ArrayLike) -> None:
        """Add samples to the statistics.

        Args:
            samples: An array of shape (n, *shape).
        """
        rows = np.asanyarray(samples)
        if len(rows):
            self.update_from_moments(rows.mean(0, np.float64), rows.var(0, np.float64), len(rows))

    def update_from_moments(self, mean: ArrayLike, var: ArrayLike, count: float) -> None:
        """Add a batch of samples to the statistics, given only its moments.

        Args:
            mean: The batch's mean, which must broadcast against the shape of a sample.
            var: The batch's variance, likewise.
            count: The number of samples in the batch.

        Raises:
            ValueError: If the shapes do not broadcast.
        """
        old, new = (self.count, self.mean, self.var * self.count), (count, mean, np.multiply(var, count))
        total, new_mean, squares = pooled(old, new)
        self.mean, self.var, self.count = new_mean, squares / total, total
