"""The tables that an agent keeps: its training metrics, and the results of its evaluations."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from widestep._base.files import Arrays, require_layout
from widestep._rollouts.rollout import Rollout

INFO_PREFIX = "info/"  # A column with this prefix has the mean of an entry of the task's info.
_RECENT_EPISODES = 100  # The mean return and mean length cover this many episodes.


def history_dtypes(metrics: Sequence[str]) -> dict[str, type[np.generic]]:
    """Return the dtype of each column, in order, for an algorithm that reports these metrics."""
    counts: dict[str, type[np.generic]] = {"timesteps": np.int64, "episodes": np.int64}
    return counts | dict.fromkeys(("time", "return_mean", "length_mean", *metrics), np.float64)


class InfoMeans:
    """The running mean of each single number in a task's info, over rollouts that all have one shape."""

    def __init__(self) -> None:
        self._sums: dict[str, np.ndarray] = {}
        self._count = 0

    def add(self, rollout: Rollout) -> None:
        """Count the steps of a rollout, apart from those that only reset an env."""
        if not (info := rollout.info):
            return
        valid = rollout.valid
        if not self._sums:
            numbers = (name for name, entry in info.items() if np.shape(entry) == valid.shape)
            self._sums = {name: np.zeros(valid.shape) for name in numbers if info[name].dtype.kind in "biuf"}
        count = int(np.count_nonzero(valid))
        self._count, is_all_valid = self._count + count, count == valid.size
        with np.errstate(all="ignore"):  # A task may report infinities of both signs.
            for name, sums in self._sums.items():  # For the tiny rollouts of SAC, this is far quicker than `sum`.
                sums += info[name] if is_all_valid else np.where(valid, info[name], 0)

    def columns(self) -> dict[str, float]:
        """Return the means under their names in the history."""
        with np.errstate(all="ignore"):
            return {INFO_PREFIX + name: sums.sum() / self._count for name, sums in self._sums.items() if self._count}


class _Table:
    """A growing table with named columns, one of which is "timesteps"."""

    def __init__(self, dtypes: Mapping[str, type[np.generic]]) -> None:
        self._dtypes = dict(dtypes)
        self._rows = np.zeros(64, list(dtypes.items()))  # This buffer doubles in length whenever it is full.
        self._count = 0

    def latest(self, name: str, default: float = 0) -> float:
        """Return the last entry of a column, or `default` if the table is empty or that entry is NaN."""
        value = self._rows[name][self._count - 1].item() if self._count else default
        return default if math.isnan(value) else value

    def _add_columns(self, names: Iterable[str]) -> None:
        """Add a column of floats for each name that is new. It has NaN in the earlier rows."""
        if new := [name for name in names if name not in self._dtypes]:
            dtypes = self._dtypes | dict.fromkeys(new, np.float64)
            rows = np.zeros(len(self._rows), list(dtypes.items()))
            for name in dtypes:
                rows[name] = math.nan if name in new else self._rows[name]
            self._dtypes, self._rows = dtypes, rows

    def _append(self, row: Mapping[str, float]) -> None:
        if self._count == len(self._rows):
            self._rows = np.concatenate([self._rows, self._rows])
        self._rows[self._count] = tuple(row.get(name, math.nan) for name in self._dtypes)
        self._count += 1  # This comes last, so that Ctrl-C leaves either a whole row or none.

    def columns(self) -> Arrays:
        """Return the columns as read-only views. Nothing is copied, so a callback can ask after every update."""
        rows = self._rows[: self._count]
        rows.flags.writeable = False
        return {name: rows[name] for name in self._dtypes}

    def state(self) -> Arrays:
        """Return the arrays that store the table in a file."""
        return {name: column.copy() for name, column in self.columns().items()}

    def restore(self, arrays: Arrays) -> None:
        """Load the arrays that `state` returned."""
        self._count = len(arrays["timesteps"])
        self._rows = np.zeros(self._count + 1, self._rows.dtype)  # An empty buffer could never grow by doubling.
        for name in self._dtypes:
            self._rows[name][:-1] = require_layout(arrays, name, (self._count,), self._rows.dtype[name])


class History(_Table):
    """The running totals, episode statistics and the algorithm's own metrics, with one row for each update."""

    def __init__(self, metrics: Sequence[str]) -> None:
        super().__init__(history_dtypes(metrics))
        self._recent = np.zeros((2, 0))  # The two rows hold the returns and the lengths of the latest episodes.

    def add(
        self, steps: int, seconds: float, returns: np.ndarray, lengths: np.ndarray, metrics: Mapping[str, float]
    ) -> None:
        """Add the row for one update. `returns` and `lengths` describe the episodes that ended in its rollout."""
        if len(returns):
            # Keep every episode of this rollout, even beyond the usual number. Otherwise, when many episodes end on the
            # same step, the means would cover only the last envs.
            episodes = np.concatenate([self._recent, [returns, lengths]], axis=1)
            self._recent = episodes[:, -max(_RECENT_EPISODES, len(returns)) :].copy()
        return_mean, length_mean = self._recent.mean(axis=1) if self._recent.size else (math.nan, math.nan)
        self._add_columns(name for name in metrics if name.startswith(INFO_PREFIX))
        totals = {"timesteps": steps, "episodes": len(returns), "time": seconds}
        row = {name: self.latest(name) + more for name, more in totals.items()}
        self._append(row | {"return_mean": return_mean, "length_mean": length_mean, **metrics})

    def state(self) -> Arrays:
        return super().state() | {"recent": self._recent}

    def restore(self, arrays: Arrays) -> None:
        self._add_columns(name for name in arrays if name.startswith(INFO_PREFIX))
        super().restore(arrays)
        self._recent = require_layout(arrays, "recent", (2, arrays["recent"].shape[-1]), np.float64)


class Evaluations(_Table):
    """The scores of the deterministic policy, with one row for each evaluation that `evaluate_every` asked for."""

    def __init__(self) -> None:
        super().__init__({"timesteps": np.int64, "return_mean": np.float64, "return_std": np.float64})

    def is_due(self, timesteps: int, interval: int | None) -> bool:
        """Return True if training has reached another multiple of `interval` since the last evaluation."""
        return interval is not None and timesteps // interval > self.latest("timesteps") // interval

    def add(self, timesteps: int, returns: np.ndarray) -> None:
        """Add the row for an evaluation whose episodes had these returns."""
        self._append({"timesteps": timesteps, "return_mean": returns.mean(), "return_std": returns.std()})
