"""Distributions that a physics parameter is redrawn from at every reset."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from widestep._base.inputs import finite_number


@dataclass(frozen=True)
class Uniform:
    """Any value from `low` to `high`, all equally likely."""

    low: float
    high: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", finite_number(self.low, "Uniform's low"))
        object.__setattr__(self, "high", finite_number(self.high, "Uniform's high"))
        if self.low > self.high:
            raise ValueError(f"Uniform's low is {self.low}, but must not exceed its high, {self.high}")


@dataclass(frozen=True)
class Normal:
    """A normal distribution, truncated to the parameter's valid range."""

    mean: float
    std: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", finite_number(self.mean, "Normal's mean"))
        object.__setattr__(self, "std", finite_number(self.std, "Normal's std"))
        if self.std < 0:
            raise ValueError(f"Normal's std is {self.std}, but must not be negative")


@dataclass(frozen=True, init=False)
class MultiUniform:
    """Uniform over several (low, high) intervals, each picked in proportion to its width."""

    intervals: tuple[tuple[float, float], ...]

    def __init__(self, intervals: Iterable[tuple[float, float]]) -> None:
        try:
            pairs = [(low, high) for low, high in intervals]
        except (TypeError, ValueError):
            raise TypeError(f"MultiUniform takes a list of (low, high) pairs, not {intervals!r}") from None
        if not pairs:
            raise ValueError("MultiUniform needs at least one interval")
        checked = []
        for index, pair in enumerate(pairs):
            low, high = (finite_number(end, f"an end of MultiUniform's intervals[{index}]") for end in pair)
            if low > high:
                raise ValueError(f"MultiUniform's intervals[{index}] is ({low}, {high}), but low must not exceed high")
            checked.append((low, high))
        object.__setattr__(self, "intervals", tuple(checked))


Sampler = Uniform | Normal | MultiUniform

_NORMAL_REACH = 6.0  # in standard deviations; 24 random bits reach 5.4


def check_sampler(sampler: Sampler, name: str, low: float, high: float) -> None:
    """Raise unless the sampler suits a parameter whose valid range is from `low` to `high`."""
    least, most = (sampler.mean, sampler.mean) if isinstance(sampler, Normal) else reach(sampler, low, high)
    if least < low or most > high:
        raise ValueError(f"{name} is {sampler}, but must be from {low:g} to {high:g}")


def reach(sampler: Sampler, low: float, high: float) -> tuple[float, float]:
    """The least and the greatest value that the sampler gives."""
    if isinstance(sampler, Normal):
        spread = _NORMAL_REACH * sampler.std
        return max(low, sampler.mean - spread), min(high, sampler.mean + spread)
    starts, ends = zip(*_intervals(sampler), strict=True)
    return min(starts), max(ends)


def kernel_table(sampler: Sampler, low: float, high: float) -> np.ndarray:
    """The table of a Sampler in cext/engine/jobs.pxd."""
    if isinstance(sampler, Normal):
        least, most = reach(sampler, low, high)
        # Far wider than the range it is uniform anyway, and the ends' erf must not underflow in float32.
        stretch = min(sampler.std, 1e6 * (most - least)) * math.sqrt(2)
        ends = [math.erf((end - sampler.mean) / stretch) if stretch else 0.0 for end in (least, most)]
        return np.array([[sampler.mean, stretch, least, most, *ends]])
    intervals = _intervals(sampler)
    weights = [high - low for low, high in intervals]
    if not any(weights):  # single points, each as likely as the next
        weights = [1.0] * len(intervals)
    total, rows, start = math.fsum(weights), [], 0.0
    for (least, most), weight in zip(intervals, weights, strict=True):
        if weight:
            stretch = total if most > least else 0.0
            rows.append([least - stretch * start, stretch, least, most, start, start + weight / total])
            start += weight / total
    return np.array(rows)


def _intervals(sampler: Uniform | MultiUniform) -> tuple[tuple[float, float], ...]:
    return sampler.intervals if isinstance(sampler, MultiUniform) else ((sampler.low, sampler.high),)


def sampler_to_json(sampler: Sampler) -> list[Any]:
    return [type(sampler).__name__, *astuple(sampler)]


def sampler_from_json(stored: list[Any]) -> Sampler:
    kind, *arguments = stored
    return {"Uniform": Uniform, "Normal": Normal, "MultiUniform": MultiUniform}[kind](*arguments)
