"""Draws a study's learning curves: a line with a band for each point of its grid."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from widestep._base.files import Arrays
from widestep._learn.plots import Axes
from widestep._learn.sweeps.statistics import iqm_with_interval

_MAX_VERTICES = 100
_MAX_MARKS = 10  # A line has about this many markers at most.
# There are 11 markers for the 10 colours, so that lines which share a colour differ in both marker and dashes.
_NUM_COLOURS, _MARKERS, _DASHES = 10, "os^DvPX*<>x", ("-", "--", ":", "-.")


class Line(NamedTuple):
    """One point's line in the plot.

    Attributes:
        label: Its entry in the legend.
        steps: The env steps of its vertices.
        middle: The interquartile mean at each of those. This and the bounds of the band can be NaN or -inf.
    """

    label: str
    steps: np.ndarray
    middle: np.ndarray
    low: np.ndarray
    high: np.ndarray


def line_of(label: str, tables: Sequence[Arrays], failed_at: Sequence[float]) -> Line:
    """Summarise the "return_mean" against the "timesteps" of several runs.

    Each run counts as -inf from the step in `failed_at`, which is infinite for a run that did not fail.
    """
    steps = max((table["timesteps"] for table in tables), key=lambda steps: steps.max(initial=-1))
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, min(len(steps), _MAX_VERTICES)).astype(int))]
    returns = np.full((len(tables), len(steps)), math.nan)
    for row, table, failure in zip(returns, tables, failed_at, strict=True):
        if len(table["timesteps"]):
            row[:] = np.interp(steps, table["timesteps"], table["return_mean"])
        row[steps >= failure] = -math.inf
    return Line(label, steps, *np.array([iqm_with_interval(column) for column in returns.T]).reshape(-1, 3).T)


def draw_lines(axes: Axes, lines: Sequence[Line]) -> list[str]:
    """Draw each line in a style that no other line of the axes has, and return their colours."""
    colours, opacity = [], 0.2 if len(lines) <= 4 else 0.08
    # A band whose lower bound is -inf reaches down to the lowest value in the plot.
    values = np.concatenate([np.zeros(0), *(part for line in lines for part in (line.middle, line.low))])
    floor = values[np.isfinite(values)].min(initial=math.inf)
    for index, line in enumerate(lines, len(axes.get_lines())):
        colours.append(colour := f"C{index % _NUM_COLOURS}")
        axes.plot(
            line.steps,
            np.where(np.isfinite(line.middle), line.middle, math.nan),
            label=line.label,
            color=colour,
            linestyle=_DASHES[index // _NUM_COLOURS % len(_DASHES)],
            marker=_MARKERS[index % len(_MARKERS)],
            markersize=4,
            markevery=slice(None, None, -max(len(line.steps) // _MAX_MARKS, 1)),  # The last vertex always has one.
        )
        low, shown = np.maximum(line.low, floor), np.isfinite(line.middle)
        axes.fill_between(line.steps, low, line.high, where=shown, color=colour, alpha=opacity, linewidth=0)
    return colours
