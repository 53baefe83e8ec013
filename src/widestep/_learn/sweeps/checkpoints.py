"""Keeps a sweep's finished runs, and lets it go on from a file that the same sweep wrote."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from widestep._base.files import kind_of, load
from widestep._base.paths import FilePath, writable_target
from widestep._learn.sweeps.descriptions import as_text
from widestep._learn.sweeps.results import RunResult
from widestep._learn.sweeps.study import RUN_KEYS, Study, sweep_description_of


class UnusableCheckpoint(ValueError):
    """An error for a file at a checkpoint's path that is damaged, or that the same sweep did not write."""


class Progress:
    """The finished runs of a sweep, and the checkpoint that keeps them.

    Attributes:
        results: The result of each finished run, by its index in `rows`. Other threads add to it.
    """

    def __init__(
        self,
        task: str,
        algorithm: str,
        varied: list[str],
        rows: list[dict[str, Any]],
        description: dict[str, str],
        checkpoint: FilePath | None,
    ) -> None:
        self._task, self._varied, self._rows, self._description = task, varied, rows, description
        self._algorithm, self._checkpoint = algorithm, checkpoint
        self.results: dict[int, RunResult] = {}
        if checkpoint is not None:
            self.results = _saved_results(checkpoint, description, varied, rows)
        self._num_saved = self._num_tried = len(self.results)

    def study(self) -> Study:
        """Return a study of the runs that have finished, in the order of the grid and the seeds."""
        finished = sorted(self.results.copy().items())
        runs = [self._rows[index] | result.row for index, result in finished]
        curves, evaluations = [result.curve for _, result in finished], [result.evaluations for _, result in finished]
        return Study(self._task, self._varied, runs, curves, evaluations, self._description, self._algorithm)

    def save(self) -> None:
        """Write the checkpoint, if there is one and it lacks a finished run."""
        if self._checkpoint is not None and len(self.results) > self._num_saved:
            study = self.study()
            study.save(self._checkpoint)
            self._num_saved = len(study.runs)

    def save_or_warn(self) -> None:
        """Save after a further run has ended. A full disk only causes a warning, since the sweep can still succeed."""
        if (count := len(self.results)) == self._num_tried:
            return
        has_warned, self._num_tried = self._num_saved < self._num_tried, count
        try:
            self.save()
        except OSError as error:
            if not has_warned:
                warnings.warn(f"{error}. The sweep goes on, and will try to save again", stacklevel=2)

    def rescue(self, error: BaseException) -> None:
        """Give the finished runs to the exception that stopped the sweep, save them, and say where they are."""
        vars(error)["study"] = self.study()
        if not self.results:
            return
        note = f"{len(self.results)} of the sweep's {len(self._rows)} runs had finished."
        note += " They are in this exception's `study` attribute (at a prompt, sys.last_value.study)"
        if self._checkpoint is None:
            error.add_note(f"{note}. To go on from them, save that study, and pass its path as `checkpoint`.")
            return
        try:
            self.save()
        except OSError as failure:
            error.add_note(f"{note}, but the checkpoint lacks some: {failure}")
        else:
            error.add_note(f"{note} and in {os.fspath(self._checkpoint)}, from which the same call goes on.")


def _saved_results(
    path: FilePath, description: Mapping[str, str], names: Sequence[str], rows: Sequence[Mapping[str, Any]]
) -> dict[int, RunResult]:
    """Return the results that a checkpoint holds, by the index of their run. There are none if it does not exist.

    Each of `rows` identifies one run of the sweep, by its "seed" and its values for the grid's `names`.

    Raises:
        OSError: If the file cannot be written.
        UnusableCheckpoint: If the file exists, and this sweep did not write it.
    """
    writable_target(path)
    if not Path(path).exists():
        return {}
    try:
        study = load(path)
    except ValueError as error:
        raise UnusableCheckpoint(str(error)) from None
    if problem := _mismatch(study, description):
        raise UnusableCheckpoint(
            f"cannot go on from {os.fspath(path)}: {problem}. Choose another path, or remove the file"
        )

    def key(row: Mapping[str, Any]) -> tuple[str, ...]:
        return tuple(as_text(row[name]) for name in (*names, "seed"))

    saved = {
        key(row): RunResult({name: row[name] for name in RUN_KEYS}, curve, evaluations)
        for row, curve, evaluations in zip(study.runs, study.curves, study.evaluations, strict=True)
    }
    return {index: saved[key(row)] for index, row in enumerate(rows) if key(row) in saved}


def _mismatch(stored: Any, ours: Mapping[str, str]) -> str | None:
    """Return the reason why the sweep that `ours` describes cannot go on from a loaded object, or None if it can."""
    if not isinstance(stored, Study):
        return f"its kind is {kind_of(stored)!r}, not 'study'"
    if not (theirs := sweep_description_of(stored)):
        return "its study has format 1, which does not record the sweep's settings"
    # With another task or algorithm, the other differences would only distract.
    names = [name for name in ("the task", "the algorithm") if theirs.get(name) != ours[name]] or {**ours, **theirs}
    differences = [
        f"{name} is {theirs.get(name, 'not given')} there and {ours.get(name, 'not given')} here"
        for name in names
        if theirs.get(name) != ours.get(name)
    ]
    return f"it holds a different sweep, as {'; '.join(differences)}" if differences else None
