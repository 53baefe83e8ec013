"""The results of a sweep, with their summary statistics and their plot."""

import math
from typing import Any, Self

import numpy as np

from widestep._base.files import Arrays, Stored, require_layout
from widestep._base.paths import FilePath
from widestep._learn.algorithms.ppo.model import METRICS
from widestep._learn.history import history_dtypes
from widestep._learn.plots import new_axes, save_plot
from widestep._tasks.samplers import Sampler, sampler_from_json, sampler_to_json

RUN_KEYS = ("seed", "return", "timesteps", "time", "diverged")
RESAMPLES = 2000
CONFIDENCE = 0.95
_PLOTTED_POINTS = 100
_CURVE_DTYPES = history_dtypes(METRICS)


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """Return the mean of the middle half of the scores along the last axis.

    A quarter of the scores, rounded down, is dropped from each end. This follows Agarwal et al. (2021), "Deep
    Reinforcement Learning at the Edge of the Statistical Precipice".
    """
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(axis=-1)


def iqm_with_interval(scores: np.ndarray) -> tuple[float, float, float]:
    """Return the interquartile mean of the finite scores, and the bounds of its percentile bootstrap interval."""
    scores = np.sort(scores[np.isfinite(scores)])
    if not len(scores):
        return math.nan, math.nan, math.nan
    resampled = interquartile_mean(np.random.default_rng(0).choice(scores, (RESAMPLES, len(scores))))
    low, high = np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(interquartile_mean(scores)), float(low), float(high)


def point_label(point: dict[str, Any]) -> str:
    """Return a label for a point of the grid, such as "gamma=0.9, n_epochs=4"."""
    return ", ".join(f"{name}={value}" for name, value in point.items())


class Study(Stored):
    """The results of all the runs of a sweep. `widestep.sweep` returns one.

    A "point" is one combination of the values in the sweep's grid. Each point has one run for each seed.

    Attributes:
        runs: A list with a flat dict for each run. It holds the run's values from the grid, and "seed", "return",
            "timesteps", "time" and "diverged". The return is the mean of the final deterministic policy over 100 new
            episodes, and the time is the seconds spent training.
        curves: A list with the `PPO.history` of each run, in the same order.
    """

    _KIND = "study"
    _FORMAT_VERSION = 1

    def __init__(self, task: str, varied: list[str], runs: list[dict[str, Any]], curves: list[Arrays]) -> None:
        self._task, self._varied = task, varied
        self.runs, self.curves = runs, curves

    def __repr__(self) -> str:
        return f"Study({self._task}, {len(self.runs)} runs)"

    def summary(self) -> list[dict[str, Any]]:
        """Summarise the runs at each point of the grid.

        Returns:
            A list with a flat dict for each point. It holds the point's values, the number of "runs", the number that
            "diverged", the interquartile mean "iqm" of the finite returns, and the bounds "low" and "high" of a 95%
            bootstrap interval for that mean. The last three are NaN if no return is finite.
        """
        rows = []
        for point, indices in self._runs_by_point():
            runs = [self.runs[index] for index in indices]
            iqm, low, high = iqm_with_interval(np.array([run["return"] for run in runs]))
            diverged = sum(run["diverged"] for run in runs)
            rows.append({**point, "runs": len(runs), "diverged": diverged, "iqm": iqm, "low": low, "high": high})
        return rows

    @property
    def best(self) -> dict[str, Any]:
        """The point with the highest interquartile mean return, as a dict of its values from the grid."""
        row = max(self.summary(), key=lambda row: -math.inf if math.isnan(row["iqm"]) else row["iqm"])
        return {name: row[name] for name in self._varied}

    def plot(self, path: FilePath) -> None:
        """Save a plot of the training return against env steps, with one line for each point of the grid.

        Each line is the interquartile mean over the seeds, and its band is the 95% bootstrap interval.

        Args:
            path: The image file to write. Its suffix chooses the format, and the default is PNG.

        Raises:
            ImportError: If Matplotlib, which the `plot` extra installs, is missing.
            ValueError: If Matplotlib does not support the format.
            OSError: If the file cannot be written.
        """
        axes = new_axes("plot")
        for point, indices in self._runs_by_point():
            steps, middle, low, high = self._band([self.curves[index] for index in indices])
            (line,) = axes.plot(steps, middle, label=point_label(point))
            axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.set(title=self._task, xlabel="Env steps", ylabel="Return while training")
        if self._varied:
            axes.legend(fontsize="small")
        save_plot(axes, path)

    def _runs_by_point(self) -> list[tuple[dict[str, Any], list[int]]]:
        """Return each point of the grid with the indices of its runs."""
        groups: dict[str, tuple[dict[str, Any], list[int]]] = {}
        for index, run in enumerate(self.runs):
            point = {name: run[name] for name in self._varied}
            groups.setdefault(repr(point), (point, []))[1].append(index)
        return list(groups.values())

    @staticmethod
    def _band(curves: list[Arrays]) -> np.ndarray:
        """Return four rows for one point's line in the plot: env steps, interquartile means, lower and upper bounds.

        All runs of a point update at the same steps, but the curve of a run that diverged ends early.
        """
        steps = max((curve["timesteps"] for curve in curves), key=len)
        columns = []
        for at in np.unique(np.linspace(0, len(steps) - 1, min(len(steps), _PLOTTED_POINTS)).astype(int)):
            returns = [curve["return_mean"][at] for curve in curves if at < len(curve["return_mean"])]
            columns.append((steps[at], *iqm_with_interval(np.array(returns))))
        return np.array(columns).reshape(-1, 4).T

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        runs = [{name: _to_json(value) for name, value in run.items()} for run in self.runs]
        arrays = {name: np.concatenate([curve[name] for curve in self.curves]) for name in _CURVE_DTYPES}
        lengths = np.array([len(curve["timesteps"]) for curve in self.curves], np.int64)
        return {"task": self._task, "varied": self._varied, "runs": runs}, arrays | {"lengths": lengths}

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        varied = [str(name) for name in header["varied"]]
        runs = [{name: _from_json(run[name]) for name in (*varied, *RUN_KEYS)} for run in header["runs"]]
        if not runs or not all(type(run["return"]) is float and type(run["diverged"]) is bool for run in runs):
            raise ValueError("its runs are missing, or lack their results")
        lengths = require_layout(arrays, "lengths", (len(runs),), np.int64)
        if lengths.min() < 0:
            raise ValueError("a curve has a negative length")
        curves: list[Arrays] = [{} for _ in runs]
        for name, dtype in _CURVE_DTYPES.items():
            column = require_layout(arrays, name, (lengths.sum(),), dtype)
            for curve, part in zip(curves, np.split(column, np.cumsum(lengths)[:-1]), strict=True):
                curve[name] = part
        return cls(str(header["task"]), varied, runs, curves)


def _to_json(value: object) -> object:
    return {"sampler": sampler_to_json(value)} if isinstance(value, Sampler) else value


def _from_json(value: object) -> object:
    if isinstance(value, dict):
        return sampler_from_json(value["sampler"])
    return tuple(value) if isinstance(value, list) else value  # JSON turns tuples, such as `hidden`, into lists.
