"""The results of a sweep, and what can be concluded from them."""

import math
from typing import Any, Self

import numpy as np

from widestep._base.files import Arrays, Stored, require_layout
from widestep._base.paths import FilePath
from widestep._learn.history import COLUMNS, COUNTS
from widestep._learn.plots import new_axes, save_plot
from widestep._tasks.samplers import Sampler, sampler_from_json, sampler_to_json

RUN_KEYS = ("seed", "return", "timesteps", "time", "diverged")
RESAMPLES = 2000
CONFIDENCE = 0.95
_PLOTTED_POINTS = 100


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """The mean of the middle half along the last axis, as in Agarwal et al. (2021), "Deep Reinforcement Learning at
    the Edge of the Statistical Precipice". A quarter of the count, rounded down, is dropped from each end."""
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(axis=-1)


def estimate(scores: np.ndarray) -> tuple[float, float, float]:
    """The interquartile mean of the finite scores, and the ends of its percentile bootstrap interval."""
    scores = np.sort(scores[np.isfinite(scores)])
    if not len(scores):
        return math.nan, math.nan, math.nan
    resampled = interquartile_mean(np.random.default_rng(0).choice(scores, (RESAMPLES, len(scores))))
    low, high = np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(interquartile_mean(scores)), float(low), float(high)


def label(point: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in point.items())


class Study(Stored):
    """What `sweep` returns.

    Attributes:
        runs: A flat dict for each run: its values from the grid, and "seed", "return", "timesteps", "time" and
            "diverged". The return is the final deterministic policy's mean over fresh episodes.
        curves: Each run's `PPO.history`, in the same order.
    """

    _KIND = "study"
    _FORMAT_VERSION = 1

    def __init__(self, task: str, varied: list[str], runs: list[dict[str, Any]], curves: list[Arrays]) -> None:
        self._task, self._varied = task, varied
        self.runs, self.curves = runs, curves

    def __repr__(self) -> str:
        return f"Study({self._task}, {len(self.runs)} runs)"

    def summary(self) -> list[dict[str, Any]]:
        """For each point of the grid: its values, the counts "runs" and "diverged", the interquartile mean "iqm" of
        its returns, and "low" and "high", the ends of a 95% bootstrap interval."""
        rows = []
        for point, indices in self._groups():
            runs = [self.runs[index] for index in indices]
            iqm, low, high = estimate(np.array([run["return"] for run in runs]))
            diverged = sum(run["diverged"] for run in runs)
            rows.append({**point, "runs": len(runs), "diverged": diverged, "iqm": iqm, "low": low, "high": high})
        return rows

    @property
    def best(self) -> dict[str, Any]:
        """The grid's values that have the highest interquartile mean."""
        row = max(self.summary(), key=lambda row: -math.inf if math.isnan(row["iqm"]) else row["iqm"])
        return {name: row[name] for name in self._varied}

    def plot(self, path: FilePath) -> None:
        """Save each point's training returns over time, as an interquartile mean with its band. Needs Matplotlib."""
        axes = new_axes("plot")
        for point, indices in self._groups():
            steps, middle, low, high = self._band([self.curves[index] for index in indices])
            (line,) = axes.plot(steps, middle, label=label(point))
            axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.set(title=self._task, xlabel="Env steps", ylabel="Return while training")
        if self._varied:
            axes.legend(fontsize="small")
        save_plot(axes, path)

    def _groups(self) -> list[tuple[dict[str, Any], list[int]]]:
        groups: dict[str, tuple[dict[str, Any], list[int]]] = {}
        for index, run in enumerate(self.runs):
            point = {name: run[name] for name in self._varied}
            groups.setdefault(repr(point), (point, []))[1].append(index)
        return list(groups.values())

    @staticmethod
    def _band(curves: list[Arrays]) -> np.ndarray:
        """Rows of steps, means, lows and highs. The runs of one point share their steps, until one diverges."""
        steps = max((curve["timesteps"] for curve in curves), key=len)
        columns = []
        for at in np.unique(np.linspace(0, len(steps) - 1, min(len(steps), _PLOTTED_POINTS)).astype(int)):
            returns = [curve["return_mean"][at] for curve in curves if at < len(curve["return_mean"])]
            columns.append((steps[at], *estimate(np.array(returns))))
        return np.array(columns).reshape(-1, 4).T

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        runs = [{name: _as_stored(value) for name, value in run.items()} for run in self.runs]
        arrays = {name: np.concatenate([curve[name] for curve in self.curves]) for name in COLUMNS}
        lengths = np.array([len(curve["timesteps"]) for curve in self.curves], np.int64)
        return {"task": self._task, "varied": self._varied, "runs": runs}, arrays | {"lengths": lengths}

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        varied = [str(name) for name in header["varied"]]
        runs = [{name: _as_given(run[name]) for name in (*varied, *RUN_KEYS)} for run in header["runs"]]
        if not runs or not all(type(run["return"]) is float and type(run["diverged"]) is bool for run in runs):
            raise ValueError("its runs are missing, or lack their results")
        lengths = require_layout(arrays, "lengths", (len(runs),), np.int64)
        if lengths.min() < 0:
            raise ValueError("a curve has a negative length")
        curves: list[Arrays] = [{} for _ in runs]
        for name in COLUMNS:
            column = require_layout(arrays, name, (lengths.sum(),), np.int64 if name in COUNTS else np.float64)
            for curve, part in zip(curves, np.split(column, np.cumsum(lengths)[:-1]), strict=True):
                curve[name] = part
        return cls(str(header["task"]), varied, runs, curves)


def _as_stored(value: Any) -> Any:
    return {"sampler": sampler_to_json(value)} if isinstance(value, Sampler) else value


def _as_given(value: Any) -> Any:
    if isinstance(value, dict):
        return sampler_from_json(value["sampler"])
    return tuple(value) if isinstance(value, list) else value  # JSON has no tuples, and `hidden` is one
