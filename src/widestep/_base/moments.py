"""A running mean and variance. The arithmetic is in cext/wrappers/moments.pxi, where the wrappers' steps need it."""

from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.backends import choose_backend, load_native


def moment_kernels() -> ModuleType:
    """Return the compiled module that merges moments and discounts rewards."""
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
        old_mean, old_var, mean, var = np.broadcast_arrays(self.mean, self.var, mean, var)
        total, means, variances = moment_kernels().merged_moments(self.count, old_mean, old_var, count, mean, var)
        self.count, self.mean, self.var = total, means[()], variances[()]  # Indexing turns 0-d arrays into scalars.
