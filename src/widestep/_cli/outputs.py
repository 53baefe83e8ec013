"""The files that a command will write, checked before its work starts."""

import io
from pathlib import Path

from widestep._base.paths import writable_target
from widestep._learn.plots import new_axes, plot_format


def check_outputs(written: dict[str, Path | None], read: dict[str, Path | None]) -> None:
    """Both map options to their paths, or to None."""
    for output in filter(None, written.values()):
        writable_target(output)
    options: dict[Path, str] = {}
    for option, path in (read | written).items():
        if path and options.setdefault(path.resolve(), option) != option:
            raise ValueError(f"{options[path.resolve()]} and {option} must name different files")
    if plot := written.get("--plot"):
        new_axes("--plot").figure.savefig(io.BytesIO(), format=plot_format(plot))
