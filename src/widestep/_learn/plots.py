"""Matplotlib figures, with no window and no global state."""

from pathlib import Path
from typing import Any

from widestep._base.errors import import_extra
from widestep._base.paths import FilePath, replace_file


def new_axes(needed_for: str) -> Any:
    figure = import_extra("matplotlib.figure", "plot", needed_for).Figure(figsize=(6, 3.5), dpi=150, layout="tight")
    return figure.subplots()


def plot_format(path: FilePath) -> str:
    return Path(path).suffix[1:] or "png"


def save_plot(axes: Any, path: FilePath) -> None:
    replace_file(path, lambda file: axes.figure.savefig(file, format=plot_format(path)))
