"""The results of a sweep, with their summary statistics and their plot."""

import math
from typing import Any, Self

import numpy as np

from widestep._base.files import Arrays, Stored, require_layout
from widestep._base.paths import FilePath
from widestep._base.stored_trees import under_prefix, with_prefixes
from widestep._learn.algorithms.ppo.model import METRICS
from widestep._learn.history import history_dtypes
from widestep._learn.plots import Axes, add_legend_beside, new_axes, require_axes, save_plot
from widestep._learn.sweeps.curves import draw_lines, line_of
from widestep._learn.sweeps.statistics import CONFIDENCE, interquartile_mean, iqm_with_interval
from widestep._tasks.samplers import Sampler, sampler_from_json, sampler_to_json

RUN_KEYS = ("seed", "return", "timesteps", "time", "diverged")
_CURVE_DTYPES = history_dtypes(METRICS)
_EVALUATION_DTYPES: dict[str, type[np.generic]] = {
    "timesteps": np.int64,
    "return_mean": np.float64,
    "return_std": np.float64,
}


def point_label(point: dict[str, Any]) -> str:
    """Return a label for a point of the grid, such as "gamma=0.9, n_epochs=4"."""
    return ", ".join(f"{name}={value}" for name, value in point.items())


class Study(Stored):
    """The results of all the runs of a sweep. `widestep.sweep` returns one.

    A "point" is one combination of the values in the sweep's grid. Each point has one run for each seed,
    unless the sweep was stopped: the study then holds only the runs that had finished.

    Attributes:
        runs: A list with a flat dict for each run. It holds the run's values from the grid, and "seed", "return",
            "timesteps", "time" and "diverged". The return is the mean of the final deterministic policy over 100 new
            episodes, and the time is the seconds spent training.
        curves: A list with the `PPO.history` of each run, in the same order.
        evaluations: A list with the `PPO.evaluations` of each run, in the same order. The last evaluation of a run is
            the one that gave its "return". A study from a file of format 1 has only that one.
    """

    _KIND = "study"
    _FORMAT_VERSION = 2

    def __init__(
        self,
        task: str,
        varied: list[str],
        runs: list[dict[str, Any]],
        curves: list[Arrays],
        evaluations: list[Arrays],
        description: dict[str, str],
    ) -> None:
        self._task, self._varied, self._description = task, varied, description
        self.runs, self.curves, self.evaluations = runs, curves, evaluations

    def __repr__(self) -> str:
        return f"Study({self._task}, {len(self.runs)} runs)"

    def summary(self) -> list[dict[str, Any]]:
        """Summarise the runs at each point of the grid.

        Returns:
            A list with a flat dict for each point that has a run. It holds the point's values, the number of "runs",
            the number that "diverged", the "timesteps" of its longest run, the interquartile mean "iqm" of the returns,
            and the bounds "low" and "high" of a 95% bootstrap interval for that mean. A run that diverged counts as a
            return of -inf, so "iqm" is -inf if more than a quarter of the runs diverged.
        """
        rows = []
        for point, indices in self._runs_by_point():
            runs = [self.runs[index] for index in indices]
            counts = {"runs": len(runs), "diverged": sum(run["diverged"] for run in runs)}
            steps = max(run["timesteps"] for run in runs)
            iqm, low, high = iqm_with_interval(self._scores(indices))
            rows.append({**point, **counts, "timesteps": steps, "iqm": iqm, "low": low, "high": high})
        return rows

    @property
    def best(self) -> dict[str, Any] | None:
        """The point with the highest "iqm", as a dict of its values from the grid, or None if every run diverged.

        If that is -inf everywhere, the best point is the one with the largest share of runs that did not diverge.
        """
        ranked = []
        for point, indices in self._runs_by_point():
            scores = self._scores(indices)
            if len(sound := scores[np.isfinite(scores)]):
                ranked.append(((interquartile_mean(scores), len(sound) / len(scores), sound.mean()), point))
        return max(ranked, key=lambda entry: entry[0])[1] if ranked else None

    def plot(self, path: FilePath | None = None, *, ax: Axes | None = None) -> Axes:
        """Plot the evaluations against env steps, with one line for each point of the grid.

        Each line is the interquartile mean over the seeds, and its band is the 95% bootstrap interval, so they end at
        the values in `summary`. A study from a file of format 1 shows the returns while training, and stars for scores.

        Args:
            path: An image file to write. Its suffix chooses the format, and the default is PNG.
            ax: The Matplotlib axes to draw on. By default there is a new figure, which belongs to pyplot if there is
                no `path`.

        Returns:
            The axes.

        Raises:
            ImportError: If Matplotlib, which the `plot` extra installs, is missing.
            TypeError: If `ax` is not one Matplotlib axes.
            ValueError: If Matplotlib does not support the format.
            OSError: If the file cannot be written.
        """
        axes = new_axes("plot", for_screen=path is None) if ax is None else ax
        require_axes(axes, "ax")
        summary, has_evaluations = self.summary(), bool(self._description)
        tables, lines = self.evaluations if has_evaluations else self.curves, []
        for (point, indices), row in zip(self._runs_by_point(), summary, strict=True):
            label = point_label(point) or self._task
            label += f" ({row['diverged']} of {row['runs']} diverged)" if row["diverged"] else ""
            failed_at = [
                self.runs[index]["timesteps"] if self.runs[index]["diverged"] else math.inf for index in indices
            ]
            lines.append(line_of(label, [tables[index] for index in indices], failed_at))
        colours = draw_lines(axes, lines)
        if not has_evaluations:
            axes.scatter([row["timesteps"] for row in summary], [row["iqm"] for row in summary], c=colours, marker="*")
        axes.set(xlabel="Env steps", ylabel="Evaluation return" if has_evaluations else "Return while training")
        axes.set_title(f"{self._task}\n{_caption([row['runs'] for row in summary])}", fontsize="medium")
        if lines and (self._varied or any(row["diverged"] for row in summary) or len(axes.get_lines()) > 1):
            if ax is None:
                add_legend_beside(axes)
            else:  # The layout of the caller's figure is not ours to change.
                axes.legend(fontsize="small" if len(lines) <= 6 else "x-small", handlelength=3)
        if path is not None:
            save_plot(axes, path)
        return axes

    def _scores(self, indices: list[int]) -> np.ndarray:
        """Return the returns of these runs, with -inf for each that failed."""
        runs = (self.runs[index] for index in indices)
        return np.array([-math.inf if run["diverged"] or math.isnan(run["return"]) else run["return"] for run in runs])

    def _runs_by_point(self) -> list[tuple[dict[str, Any], list[int]]]:
        """Return each point of the grid with the indices of its runs."""
        groups: dict[str, tuple[dict[str, Any], list[int]]] = {}
        for index, run in enumerate(self.runs):
            point = {name: run[name] for name in self._varied}
            groups.setdefault(repr(point), (point, []))[1].append(index)
        return list(groups.values())

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        runs = [{name: _to_json(value) for name, value in run.items()} for run in self.runs]
        header = {"task": self._task, "varied": self._varied, "runs": runs, "sweep": self._description}
        evaluations = with_prefixes(evaluations=_joined(self.evaluations, _EVALUATION_DTYPES))
        return header, _joined(self.curves, _CURVE_DTYPES) | evaluations

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        varied = [str(name) for name in header["varied"]]
        runs = [{name: _from_json(run[name]) for name in (*varied, *RUN_KEYS)} for run in header["runs"]]
        kinds = {"return": float, "diverged": bool, "timesteps": int}
        if not all(type(run[name]) is kind for run in runs for name, kind in kinds.items()):
            raise ValueError("its runs lack their results")
        curves = _split(arrays, _CURVE_DTYPES, len(runs))
        if "sweep" in header:
            description = {name: str(text) for name, text in header["sweep"].items()}
            evaluations = _split(under_prefix(arrays, "evaluations"), _EVALUATION_DTYPES, len(runs))
        else:  # Format 1 does not describe its sweep, and has no evaluation but the final one.
            description = {}
            finals = [(run["timesteps"], run["return"], math.nan) for run in runs]
            evaluations = [
                {name: np.array([value]) for name, value in zip(_EVALUATION_DTYPES, final, strict=True)}
                for final in finals
            ]
        return cls(str(header["task"]), varied, runs, curves, evaluations, description)


def description_of(study: Study) -> dict[str, str]:
    """Return what `describe_sweep` gave for the study's sweep. It is empty if the study comes from format 1."""
    return study._description


def _caption(seed_counts: list[int]) -> str:
    """Return the words that say what a plot's lines and bands are, given the number of runs behind each line."""
    if not seed_counts:
        return "No run has finished"
    fewest, most = min(seed_counts), max(seed_counts)
    seeds = f"{fewest} to {most} seeds" if fewest < most else f"{most} seed{'s' * (most > 1)}"
    return f"Interquartile mean (IQM) of {seeds}, with {CONFIDENCE:.0%} bootstrap interval"


def _joined(tables: list[Arrays], dtypes: dict[str, type[np.generic]]) -> Arrays:
    """Return each column with the rows of all the tables in it, and the tables' "lengths"."""
    columns = {
        name: np.concatenate([np.zeros(0, dtype), *(table[name] for table in tables)]) for name, dtype in dtypes.items()
    }
    return columns | {"lengths": np.array([len(table["timesteps"]) for table in tables], np.int64)}


def _split(arrays: Arrays, dtypes: dict[str, type[np.generic]], count: int) -> list[Arrays]:
    """Return the `count` tables that `_joined` stored."""
    lengths = require_layout(arrays, "lengths", (count,), np.int64)
    if (lengths < 0).any():
        raise ValueError("a curve has a negative length")
    columns = {name: require_layout(arrays, name, (lengths.sum(),), dtype) for name, dtype in dtypes.items()}
    return [
        {name: column[end - length : end] for name, column in columns.items()}
        for length, end in zip(lengths, np.cumsum(lengths), strict=True)
    ]


def _to_json(value: object) -> object:
    return {"sampler": sampler_to_json(value)} if isinstance(value, Sampler) else value


def _from_json(value: object) -> object:
    if isinstance(value, dict):
        return sampler_from_json(value["sampler"])
    return tuple(value) if isinstance(value, list) else value  # JSON turns tuples, such as `hidden`, into lists.
