"""Draws a study's learning curves: a line with a band for each point of its grid."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from widestep._base.files import Arrays
from widestep._learn.plots import Axes
from widestep._learn.sweeps.statistics import CONFIDENCE, iqm_with_interval

_NUM_SEEDS = "widestep_num_seeds"  # A drawn line keeps its number of seeds in this attribute.
_MAX_VERTICES = 100
_MAX_MARKS = 10  # A line has about this many markers at most.
# There are 11 markers for the 10 colours, so that lines which share a colour differ in both marker and dashes.
_NUM_COLOURS, _MARKERS, _DASHES = 10, "os^DvPX*<>x", ("-", "--", ":", "-.")


class Line(NamedTuple):
    """One point's line in the plot.

    Attributes:
        label: Its entry in the legend.
        num_seeds: The number of runs behind it.
        x: The env steps or the seconds of its vertices.
        middle: The interquartile mean at each of those. This and the bounds of the band can be NaN or -inf.
    """

    label: str
    num_seeds: int
    x: np.ndarray
    middle: np.ndarray
    low: np.ndarray
    high: np.ndarray


def line_of(label: str, curves: Sequence[tuple[np.ndarray, np.ndarray]], failed_at: Sequence[float]) -> Line:
    """Summarise several runs, each of which has its x values and its returns in `curves`.

    A run keeps its last return until the longest has ended. It counts as -inf from its x value in `failed_at`, which is
    infinite for a run that did not fail.
    """
    x = max((own_x for own_x, _ in curves), key=lambda own_x: own_x.max(initial=-1))
    x = x[np.unique(np.linspace(0, len(x) - 1, min(len(x), _MAX_VERTICES)).astype(int))]
    returns = np.full((len(curves), len(x)), math.nan)
    for row, (own_x, own_returns), failure in zip(returns, curves, failed_at, strict=True):
        if len(own_x):
            row[:] = np.interp(x, own_x, own_returns)
        row[x >= failure] = -math.inf
    return Line(label, len(curves), x, *np.array([iqm_with_interval(column) for column in returns.T]).reshape(-1, 3).T)


def seconds_at(steps: np.ndarray, run: Mapping[str, Any], history: Arrays) -> np.ndarray:
    """Return how long a run had trained at each step count. Without times in its history, its pace counts as even."""
    known = (history["timesteps"], history["time"]) if "time" in history else ((), ())
    return np.interp(steps, [0, *known[0], run["timesteps"]], [0, *known[1], run["time"]])


def caption(axes: Axes) -> str:
    """Return the words that say what the lines and bands are, for all the studies that these axes show."""
    counts = [vars(line)[_NUM_SEEDS] for line in axes.get_lines() if _NUM_SEEDS in vars(line)]
    if not counts:
        return "No run has finished"
    fewest, most = min(counts), max(counts)
    seeds = f"{fewest} to {most} seeds" if fewest < most else f"{most} seed{'s' * (most > 1)}"
    return f"Interquartile mean (IQM) of {seeds}, with {CONFIDENCE:.0%} bootstrap interval"


def draw_lines(axes: Axes, lines: Sequence[Line]) -> list[str]:
    """Draw each line in a style that no other line of the axes has, and return their colours."""
    colours, opacity = [], 0.2 if len(lines) <= 4 else 0.08
    # A band whose lower bound is -inf reaches down to the lowest value in the plot.
    values = np.concatenate([np.zeros(0), *(part for line in lines for part in (line.middle, line.low))])
    floor = values[np.isfinite(values)].min(initial=math.inf)
    for index, line in enumerate(lines, len(axes.get_lines())):
        colours.append(colour := f"C{index % _NUM_COLOURS}")
        (drawn,) = axes.plot(
            line.x,
            np.where(np.isfinite(line.middle), line.middle, math.nan),
            label=line.label,
            color=colour,
            linestyle=_DASHES[index // _NUM_COLOURS % len(_DASHES)],
            marker=_MARKERS[index % len(_MARKERS)],
            markersize=4,
            markevery=slice(None, None, -max(len(line.x) // _MAX_MARKS, 1)),  # The last vertex always has one.
        )
        vars(drawn)[_NUM_SEEDS] = line.num_seeds
        low, shown = np.maximum(line.low, floor), np.isfinite(line.middle)
        axes.fill_between(line.x, low, line.high, where=shown, color=colour, alpha=opacity, linewidth=0)
    return colours
