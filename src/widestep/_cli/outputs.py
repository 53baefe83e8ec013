"""Checks the files that a command will write, so that a bad path does not waste a long run."""

import io
from pathlib import Path

from widestep._base.paths import writable_target
from widestep._learn.plots import new_axes, plot_format


def check_outputs(written: dict[str, Path | None], read: dict[str, Path | None]) -> None:
    """Raise if an output cannot be written, or if two options name the same file.

    Both dicts map an option, such as "--out", to its path, or to None if it was not given.
    """
    for output in filter(None, written.values()):
        writable_target(output)
    options: dict[Path, str] = {}
    for option, path in (read | written).items():
        if path and options.setdefault(path.resolve(), option) != option:
            raise ValueError(f"{options[path.resolve()]} and {option} must name different files")
    if plot := written.get("--plot"):
        # Saving an empty figure shows that Matplotlib is installed and knows the format.
        new_axes("--plot").figure.savefig(io.BytesIO(), format=plot_format(plot))
