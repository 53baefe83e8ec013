"""The results of a sweep, with their summary statistics and their plot."""

import math
from typing import Any, Literal, Self

import numpy as np

from widestep._base.files import Arrays, Stored, require_layout
from widestep._base.paths import FilePath
from widestep._base.stored_trees import under_prefix, with_prefixes
from widestep._learn.history import history_dtypes
from widestep._learn.plots import Axes, add_legend_beside, new_axes, require_axes, save_plot
from widestep._learn.sweeps.curves import Line, caption, draw_lines, line_of, seconds_at
from widestep._learn.sweeps.statistics import interquartile_mean, iqm_with_interval
from widestep._learn.sweeps.tables import EVALUATION_COLUMNS, joined_columns, split_columns, table_lengths
from widestep._tasks.samplers import Sampler, sampler_from_json, sampler_to_json

RUN_KEYS = ("seed", "return", "timesteps", "time", "diverged")
_X_LABELS = {"steps": "Env steps", "seconds": "Seconds of training"}
# Formats 1 and 2 hold only PPO's histories, which had these columns.
_OLD_COLUMNS = tuple(
    history_dtypes(
        ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "explained_variance", "learning_rate")
    )
)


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
        curves: A list with the `history` of each run's agent, in the same order. Its columns depend on the
            algorithm. For an agent without a history, there is only an empty "timesteps".
        evaluations: A list with the `evaluations` of each run's agent, in the same order. The last evaluation of a run
            is the one that gave its "return". A study from a file of format 1 has only that one.
    """

    _KIND = "study"
    _FORMAT_VERSION = 3

    def __init__(
        self,
        task: str,
        varied: list[str],
        runs: list[dict[str, Any]],
        curves: list[Arrays],
        evaluations: list[Arrays],
        description: dict[str, str],
        algorithm: str = "PPO",
    ) -> None:
        self._task, self._algorithm, self._varied, self._description = task, algorithm, varied, description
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

    def plot(
        self, path: FilePath | None = None, *, ax: Axes | None = None, x: Literal["steps", "seconds"] = "steps"
    ) -> Axes:
        """Plot the evaluations against env steps or seconds, with one line for each point of the grid.

        Each line is the interquartile mean over the seeds, and its band is the 95% bootstrap interval, so they end at
        the values in `summary`. If the runs were evaluated only at their ends, the lines show the returns while
        training instead, and stars show the scores.

        Args:
            path: An image file to write. Its suffix chooses the format, and the default is PNG.
            ax: The Matplotlib axes to draw on. By default there is a new figure, which belongs to pyplot if there is
                no `path`.
            x: "steps" for env steps, or "seconds" for the time spent training.

        Returns:
            The axes.

        Raises:
            ImportError: If Matplotlib, which the `plot` extra installs, is missing.
            TypeError: If `ax` is not one Matplotlib axes.
            ValueError: If `x` is neither choice, or Matplotlib does not support the format.
            OSError: If the file cannot be written.
        """
        if not (isinstance(x, str) and x in _X_LABELS):
            raise ValueError(f"x is {x!r}, but must be 'steps' or 'seconds'")
        axes = new_axes("plot", for_screen=path is None) if ax is None else ax
        require_axes(axes, "ax")
        # Other studies may share the caller's axes, so there each label names its algorithm.
        summary, is_shared, while_training = self.summary(), bool(axes.get_lines()), self._has_only_training_curves()
        lines, ends = [], []
        for (point, indices), row in zip(self._runs_by_point(), summary, strict=True):
            names = [self._algorithm if ax is not None or not point else "", point_label(point)]
            label = ", ".join(filter(None, [*names, "while training" if while_training and ax is not None else ""]))
            label += f" ({row['diverged']} of {row['runs']} diverged)" if row["diverged"] else ""
            lines.append(self._line(label, indices, x, self.curves if while_training else self.evaluations))
            ends.append(max(self.runs[index]["timesteps" if x == "steps" else "time"] for index in indices))
        colours = draw_lines(axes, lines)
        if while_training:
            axes.scatter(ends, [row["iqm"] for row in summary], c=colours, marker="*")
        y_label = "Return while training\n(stars: final evaluation)" if while_training else "Evaluation return"
        axes.set(xlabel=_X_LABELS[x], ylabel=y_label)
        subject = self._task if is_shared else f"{self._algorithm} on {self._task}"
        axes.set_title(f"{subject}\n{caption(axes)}", fontsize="medium")
        if lines and (self._varied or any(row["diverged"] for row in summary) or len(axes.get_lines()) > 1):
            if ax is None:
                add_legend_beside(axes)
            else:  # The layout of the caller's figure is not ours to change.
                axes.legend(fontsize="small" if len(lines) <= 6 else "x-small", handlelength=3)
        if path is not None:
            save_plot(axes, path)
        return axes

    def _has_only_training_curves(self) -> bool:
        """Return True if no run was evaluated before its end, but all recorded their returns while training."""
        has_curves = bool(self.curves) and all(len(curve.get("return_mean", ())) for curve in self.curves)
        return has_curves and all(len(table["timesteps"]) == 1 for table in self.evaluations)

    def _line(self, label: str, indices: list[int], x: str, tables: list[Arrays]) -> Line:
        """Return the line that summarises these runs' entries in `tables`."""
        curves, failed_at = [], []
        for index in indices:
            run, steps = self.runs[index], tables[index]["timesteps"]
            own_x = steps if x == "steps" else seconds_at(steps, run, self.curves[index])
            curves.append((own_x, tables[index]["return_mean"]))
            failed_at.append(run["timesteps" if x == "steps" else "time"] if run["diverged"] else math.inf)
        return line_of(label, curves, failed_at)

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
        header |= {"algorithm": self._algorithm, "columns": [list(curve) for curve in self.curves]}
        evaluations = joined_columns(self.evaluations) | {"lengths": table_lengths(self.evaluations)}
        tables = with_prefixes(curves=joined_columns(self.curves), evaluations=evaluations)
        return header, tables | {"lengths": table_lengths(self.curves)}

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        varied = [str(name) for name in header["varied"]]
        runs = [{name: _from_json(run[name]) for name in (*varied, *RUN_KEYS)} for run in header["runs"]]
        kinds = {"return": float, "diverged": bool, "timesteps": int}
        if not all(type(run[name]) is kind for run in runs for name, kind in kinds.items()):
            raise ValueError("its runs lack their results")
        count, algorithm = len(runs), str(header.get("algorithm", "PPO"))
        lengths = require_layout(arrays, "lengths", (count,), np.int64)
        if "columns" in header:
            curves = split_columns(under_prefix(arrays, "curves"), header["columns"], lengths)
        else:
            curves = split_columns(arrays, [_OLD_COLUMNS] * count, lengths)
        if "sweep" in header:
            description = {name: str(text) for name, text in header["sweep"].items()}
            if description:  # Format 2 does not name the algorithm.
                description.setdefault("the algorithm", algorithm)
            stored = under_prefix(arrays, "evaluations")
            lengths = require_layout(stored, "lengths", (count,), np.int64)
            evaluations = split_columns(stored, [EVALUATION_COLUMNS] * count, lengths)
        else:  # Format 1 does not describe its sweep, and has no evaluation but the final one.
            description = {}
            finals = [(run["timesteps"], run["return"], math.nan) for run in runs]
            evaluations = [
                {name: np.array([value]) for name, value in zip(EVALUATION_COLUMNS, final, strict=True)}
                for final in finals
            ]
        return cls(str(header["task"]), varied, runs, curves, evaluations, description, algorithm)


def sweep_description_of(study: Study) -> dict[str, str]:
    """Return what `describe_sweep` gave for the study's sweep. It is empty if the study comes from format 1."""
    return study._description


def _to_json(value: object) -> object:
    return {"sampler": sampler_to_json(value)} if isinstance(value, Sampler) else value


def _from_json(value: object) -> object:
    if isinstance(value, dict):
        return sampler_from_json(value["sampler"])
    return tuple(value) if isinstance(value, list) else value  # JSON turns tuples, such as `hidden`, into lists.
