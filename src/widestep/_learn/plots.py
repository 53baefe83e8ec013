"""Makes and saves Matplotlib plots without pyplot, so that no window opens and no global state changes."""

from pathlib import Path
from typing import Any, TypeAlias

from widestep._base.errors import import_extra
from widestep._base.paths import FilePath, replace_file

Axes: TypeAlias = Any  # This stands for `matplotlib.axes.Axes`, since Matplotlib is optional.


def new_axes(needed_for: str) -> Axes:
    """Return the axes of a new figure. If Matplotlib is missing, the ImportError names the feature `needed_for`."""
    figure = import_extra("matplotlib.figure", "plot", needed_for).Figure(figsize=(6, 3.5), dpi=150, layout="tight")
    return figure.subplots()


def plot_format(path: FilePath) -> str:
    """Return the image format that the suffix of the path names, or "png" if it has no suffix."""
    return Path(path).suffix[1:] or "png"


def save_plot(axes: Axes, path: FilePath) -> None:
    """Write the figure that holds the axes to a file. An existing file is replaced atomically."""
    replace_file(path, lambda file: axes.figure.savefig(file, format=plot_format(path)))
