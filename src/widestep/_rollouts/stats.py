"""Keeps running statistics of a collector's episodes, and of values that the user adds."""

import math

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.guards import Guard
from widestep._base.inputs import real_array
from widestep._base.moments import pooled

_REDUCTIONS = ("mean", "sum", "last")
_BUILT_IN_KEYS = ("episodes", "steps", "return_mean", "return_std", "return_min", "return_max", "length_mean")


class Stats:
    """The statistics that a collector has gathered since the last `clear`.

    Their memory does not grow with the number of episodes, and any thread may use them.
    """

    def __init__(self) -> None:
        self._guard = Guard("collector's statistics")
        self.clear()

    def clear(self) -> None:
        """Forget the counts, the ended episodes and the added values. Running episodes count in full when they end."""
        with self._guard.in_turn():
            self._episodes = self._steps = self._length_sum = 0
            # These are the mean of the returns, and the sum of their squared deviations from it.
            self._mean = self._squares = 0.0
            self._min, self._max = math.inf, -math.inf
            self._values: dict[str, tuple[str, float, int]] = {}  # Each name has a reduction, a total and a count.

    def add(self, name: str, value: ArrayLike, reduce: str = "mean") -> None:
        """Record a metric of your own, which `summary` then includes.

        Args:
            name: The metric's key in the summary. It must differ from the built-in keys.
            value: A number, or an array of numbers that each count as one value.
            reduce: How the values under this name are combined: "mean", "sum", or "last" for the most recent.

        Raises:
            TypeError: If `value` does not hold real numbers.
            ValueError: If the name or `reduce` is invalid, or the name is already in use with another `reduce`.
        """
        if not isinstance(name, str) or name in _BUILT_IN_KEYS:
            raise ValueError(f"name is {name!r}, but must be a string other than {', '.join(_BUILT_IN_KEYS)}")
        if reduce not in _REDUCTIONS:
            raise ValueError(f"reduce is {reduce!r}, but must be 'mean', 'sum' or 'last'")
        values = real_array(value, name).astype(np.float64).ravel()
        with self._guard.in_turn():
            earlier, total, count = self._values.get(name, (reduce, 0.0, 0))
            if earlier != reduce:
                raise ValueError(f"{name} is already combined by {earlier!r}, not {reduce!r}")
            if values.size:
                total = float(values[-1] if reduce == "last" else total + values.sum())
                self._values[name] = reduce, total, count + values.size

    def summary(self) -> dict[str, float]:
        """Return the statistics since the last `clear`.

        Returns:
            A dict with the number of "episodes" that ended and of valid "steps". Its "return_mean", "return_std",
            "return_min", "return_max" and "length_mean" describe those episodes, and are NaN if there are none. It
            also has each metric from `add`.
        """
        with self._guard.in_turn():
            count = self._episodes
            metrics = [math.nan] * 5
            if count:
                metrics = [self._mean, math.sqrt(self._squares / count), self._min, self._max, self._length_sum / count]
            added = {name: total / n if how == "mean" else total for name, (how, total, n) in self._values.items()}
            return dict(zip(_BUILT_IN_KEYS, [count, self._steps, *metrics], strict=True)) | added

    def count_episodes(self, returns: np.ndarray, lengths: np.ndarray, steps: int) -> None:
        """Add the episodes and steps of one rollout. Collectors call this.

        Args:
            returns: The return of each episode that ended.
            lengths: The length of each of those episodes.
            steps: The number of valid steps in the rollout.
        """
        with self._guard.in_turn():
            if len(returns):
                mean = float(returns.mean())
                added = len(returns), mean, float(np.square(returns - mean).sum())
                moments = pooled((self._episodes, self._mean, self._squares), added)
                min_return, max_return = float(returns.min(initial=self._min)), float(returns.max(initial=self._max))
                length_sum = self._length_sum + int(lengths.sum())
                # There is no call between these two assignments, so Ctrl-C cannot leave the update half done.
                self._episodes, self._mean, self._squares = moments
                self._length_sum, self._min, self._max = length_sum, min_return, max_return
            self._steps += steps
