"""A row of figures for each update of an agent."""

import math
from collections.abc import Mapping

import numpy as np

from widestep._base.files import Arrays, require_layout
from widestep._learn.networks import FIGURES

COUNTS = ("timesteps", "episodes")
COLUMNS = (*COUNTS, "time", "return_mean", "length_mean", *FIGURES, "explained_variance", "learning_rate")
RECENT_EPISODES = 100


class History:
    def __init__(self) -> None:
        self._rows = np.zeros(64, [(name, np.int64 if name in COUNTS else np.float64) for name in COLUMNS])
        self._count = 0
        self._recent = np.zeros((2, 0))  # the returns and lengths of the latest episodes

    def latest(self, name: str, default: float = 0) -> float:
        value = self._rows[name][self._count - 1].item() if self._count else default
        return default if math.isnan(value) else value

    def add(self, steps: int, seconds: float, returns: np.ndarray, lengths: np.ndarray, figures: Mapping) -> None:
        """An update that took these steps and seconds, and in whose rollout these episodes ended."""
        if len(returns):
            # All of one rollout's count. Else, of episodes that end together, only the last envs' would.
            episodes = np.concatenate([self._recent, [returns, lengths]], axis=1)
            self._recent = episodes[:, -max(RECENT_EPISODES, len(returns)) :].copy()
        return_mean, length_mean = self._recent.mean(axis=1) if self._recent.size else (math.nan, math.nan)
        totals = {"timesteps": steps, "episodes": len(returns), "time": seconds}
        row = {name: self.latest(name) + more for name, more in totals.items()}
        row |= {"return_mean": return_mean, "length_mean": length_mean, **figures}
        if self._count == len(self._rows):
            self._rows = np.concatenate([self._rows, self._rows])
        self._rows[self._count] = tuple(row[name] for name in COLUMNS)
        self._count += 1  # last, so that Ctrl-C leaves a whole row or none

    def columns(self) -> Arrays:
        """Read-only views, so a callback may ask after every update at no cost."""
        rows = self._rows[: self._count]
        rows.flags.writeable = False
        return {name: rows[name] for name in COLUMNS}

    def state(self) -> Arrays:
        return {name: column.copy() for name, column in self.columns().items()} | {"recent": self._recent}

    def restore(self, arrays: Arrays) -> None:
        self._count = len(arrays["timesteps"])
        self._rows = np.zeros(self._count + 1, self._rows.dtype)
        for name in COLUMNS:
            self._rows[name][:-1] = require_layout(arrays, name, (self._count,), self._rows.dtype[name])
        self._recent = require_layout(arrays, "recent", (2, arrays["recent"].shape[-1]), np.float64)
