"""Running statistics of episodes, and of the user's own values."""

import math
from typing import Any

import numpy as np

from widestep._base.guards import Guard
from widestep._base.inputs import real_array
from widestep._base.moments import pooled

_REDUCTIONS = ("mean", "sum", "last")
_OWN_KEYS = ("episodes", "steps", "return_mean", "return_std", "return_min", "return_max", "length_mean")


class Stats:
    """What a collector has seen since `clear`, in constant memory. Any thread may use it."""

    def __init__(self) -> None:
        self._guard = Guard("collector's statistics")
        self.clear()

    def clear(self) -> None:
        with self._guard.in_turn():
            self._episodes = self._steps = self._length_sum = 0
            self._mean = self._squares = 0.0  # of the returns, and of their deviations
            self._min, self._max = math.inf, -math.inf
            self._values: dict[str, tuple[str, float, int]] = {}

    def add(self, name: str, value: Any, reduce: str = "mean") -> None:
        """Record a number, or an array of them, to be combined by "mean", "sum" or "last" (the most recent)."""
        if not isinstance(name, str) or name in _OWN_KEYS:
            raise ValueError(f"name is {name!r}, but must be a string other than {', '.join(_OWN_KEYS)}")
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
        """Counts of ended episodes and valid steps, figures of those episodes (NaN for none), and added values."""
        with self._guard.in_turn():
            count = self._episodes
            figures = [math.nan] * 5
            if count:
                figures = [self._mean, math.sqrt(self._squares / count), self._min, self._max, self._length_sum / count]
            added = {name: total / n if how == "mean" else total for name, (how, total, n) in self._values.items()}
            return dict(zip(_OWN_KEYS, [count, self._steps, *figures], strict=True)) | added

    def count_episodes(self, returns: np.ndarray, lengths: np.ndarray, steps: int) -> None:
        """For the collector: ended episodes, and a number of valid steps."""
        with self._guard.in_turn():
            if len(returns):
                mean = float(returns.mean())
                added = len(returns), mean, float(np.square(returns - mean).sum())
                moments = pooled((self._episodes, self._mean, self._squares), added)
                least, most = float(returns.min(initial=self._min)), float(returns.max(initial=self._max))
                length_sum = self._length_sum + int(lengths.sum())
                # No call comes between these, so Ctrl-C cannot either.
                self._episodes, self._mean, self._squares = moments
                self._length_sum, self._min, self._max = length_sum, least, most
            self._steps += steps
