"""Makes and saves Matplotlib plots. A plot for a file avoids pyplot, so that no global state changes."""

import math
from pathlib import Path
from typing import Any, TypeAlias

from widestep._base.errors import import_extra
from widestep._base.paths import FilePath, replace_file

Axes: TypeAlias = Any  # This stands for `matplotlib.axes.Axes`, since Matplotlib is optional.

_INCHES = (6, 3.5)
_TITLE_AND_LABEL_INCHES = 1.3
_LEGEND_ROWS_PER_COLUMN = 24  # A legend of n columns has up to n times this many rows, so it stays roughly square.


def new_axes(needed_for: str, *, for_screen: bool = False) -> Axes:
    """Return the axes of a new figure. If Matplotlib is missing, the ImportError names the feature `needed_for`.

    With `for_screen`, pyplot makes the figure, so that `pyplot.show()` and notebooks display it.
    """
    if for_screen:
        figure = import_extra("matplotlib.pyplot", "plot", needed_for).figure(figsize=_INCHES, layout="tight")
    else:
        figure = import_extra("matplotlib.figure", "plot", needed_for).Figure(figsize=_INCHES, dpi=150, layout="tight")
    return figure.subplots()


def require_axes(axes: object, name: str) -> None:
    """Raise TypeError unless the argument `name` is one Matplotlib axes."""
    if not isinstance(axes, import_extra("matplotlib.axes", "plot", name).Axes):
        raise TypeError(f"{name} must be one Matplotlib Axes, not {type(axes).__name__}")


def add_legend_beside(axes: Axes) -> None:
    """Put a legend to the right of the axes, and enlarge their figure so that they keep their size."""
    columns = math.ceil(math.sqrt(len(axes.get_lines()) / _LEGEND_ROWS_PER_COLUMN))
    legend = axes.legend(loc="upper left", bbox_to_anchor=(1, 1), ncols=columns, fontsize="small", handlelength=3)
    width, height = legend.get_window_extent().size / axes.figure.dpi
    axes.figure.set_size_inches(_INCHES[0] + width, max(_INCHES[1], height + _TITLE_AND_LABEL_INCHES))


def plot_format(path: FilePath) -> str:
    """Return the image format that the suffix of the path names, or "png" if it has no suffix."""
    return Path(path).suffix[1:] or "png"


def save_plot(axes: Axes, path: FilePath) -> None:
    """Write the figure that holds the axes to a file. An existing file is replaced atomically."""
    figure = axes.figure.figure  # The axes may be in a subfigure, which cannot be saved.
    replace_file(path, lambda file: figure.savefig(file, format=plot_format(path)))
