"""Checks the files that a command will write, so that a bad path neither wastes a long run nor destroys one."""

import io
import itertools
import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from numpy.lib import format as npy

from widestep._base.paths import writable_target
from widestep._learn.plots import new_axes, plot_format
from widestep._video.clip import metadata_path

# These kinds of stored file hold training that can be continued. The values are their names in messages.
_TRAINING_KINDS = {"agent": "checkpoint", "study": "study"}


def check_outputs(written: Mapping[str, Path | None], read: Mapping[str, Path | None]) -> None:
    """Raise if an output cannot be written, or if two options name the same file.

    Both dicts map an option, such as "--out", to its path, or to None if it was not given.
    """
    if video := written.get("--video"):
        written = {**written, "the description of --video": metadata_path(video)}
    for output in filter(None, written.values()):
        writable_target(output)
    options: dict[Path, str] = {}
    for option, path in {**read, **written}.items():
        if path and options.setdefault(path.resolve(), option) != option:
            raise ValueError(f"{options[path.resolve()]} and {option} must name different files")
    if plot := written.get("--plot"):
        axes = new_axes("--plot")
        try:
            axes.figure.savefig(io.BytesIO(), format=plot_format(plot))
        except Exception as error:  # Each format fails in its own way. For example, .pgf needs LaTeX.
            raise ValueError(f"--plot cannot write {plot}: {error}") from None


def holds_training(path: Path) -> str | None:
    """Return "checkpoint" or "study" if the file is one, and otherwise None.

    Only the file's label is read, so this also recognises a file that a newer widestep wrote.
    """
    try:
        with zipfile.ZipFile(path) as archive, archive.open("kind.npy") as label:
            return _TRAINING_KINDS.get(str(npy.read_array(label)))
    except (OSError, KeyError, ValueError, zipfile.BadZipFile):
        return None


def unused_name_beside(target: Path, reserved: Iterable[Path]) -> Path:
    """Return the first of run.1.npz, run.2.npz and so on, for run.npz, that neither exists nor is reserved."""
    taken = {path.resolve() for path in reserved}
    names = (target.with_name(f"{target.stem}.{number}{target.suffix}") for number in itertools.count(1))
    return next(name for name in names if name not in taken and not os.path.lexists(name))
