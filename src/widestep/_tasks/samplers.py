"""Samplers: the distributions from which a physics parameter can be redrawn at every reset."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widestep._base.inputs import finite_number


@dataclass(frozen=True)
class Uniform:
    """A sampler that draws a parameter uniformly from an interval at each reset of each env.

    `Uniform(v, v)` gives exactly `v`, so it changes a parameter from each env's next reset instead of at once.

    Args:
        low: The lower end. Both ends must lie within the valid range of the parameter that the sampler is given to.
        high: The upper end.

    Raises:
        TypeError: If an end is not a number.
        ValueError: If an end is not finite, or `low` exceeds `high`.

    Examples:
        >>> import widestep
        >>> envs = widestep.make_vec("CartPole-v1", 100, length=widestep.Uniform(0.25, 0.75))
        >>> observations, info = envs.reset(seed=0)
        >>> lengths = envs.params["length"]
        >>> print(0.25 <= lengths.min() < lengths.max() <= 0.75)
        True
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", finite_number(self.low, "Uniform's low"))
        object.__setattr__(self, "high", finite_number(self.high, "Uniform's high"))
        if self.low > self.high:
            raise ValueError(f"Uniform's low is {self.low}, but must not exceed its high, {self.high}")


@dataclass(frozen=True)
class Normal:
    """A sampler that draws a parameter from a normal distribution at each reset of each env.

    The distribution is truncated to the parameter's valid range, so values do not pile up at the ends of that range.

    Args:
        mean: The mean before truncation. It must lie within the parameter's valid range.
        std: The standard deviation before truncation.

    Raises:
        TypeError: If an argument is not a number.
        ValueError: If an argument is not finite, or `std` is negative.

    Examples:
        >>> import widestep
        >>> envs = widestep.make_vec("CartPole-v1", 10_000, force_mag=widestep.Normal(10, 1))
        >>> observations, info = envs.reset(seed=0)
        >>> round(float(envs.params["force_mag"].mean()))
        10
    """

    mean: float
    std: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", finite_number(self.mean, "Normal's mean"))
        object.__setattr__(self, "std", finite_number(self.std, "Normal's std"))
        if self.std < 0:
            raise ValueError(f"Normal's std is {self.std}, but must not be negative")


@dataclass(frozen=True, init=False)
class MultiUniform:
    """A sampler that draws a parameter uniformly from several intervals at each reset of each env.

    It picks an interval in proportion to its width, and then a value within it. If all the intervals are single points,
    they are equally likely.

    Args:
        intervals: One or more (low, high) pairs. Every end must lie within the parameter's valid range.

    Raises:
        TypeError: If `intervals` does not hold pairs of numbers.
        ValueError: If there is no interval, an end is not finite, or a `low` exceeds its `high`.

    Examples:
        >>> import widestep
        >>> short_or_long = widestep.MultiUniform([(0.25, 0.25), (1.0, 1.0)])
        >>> envs = widestep.make_vec("CartPole-v1", 100, length=short_or_long)
        >>> observations, info = envs.reset(seed=0)
        >>> sorted(set(envs.params["length"].tolist()))
        [0.25, 1.0]
    """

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

# A normal draw has 24 random bits, so it lies within 5.4 standard deviations of the mean. This is a safe bound on that.
_MAX_DEVIATIONS = 6.0


def check_sampler(sampler: Sampler, name: str, low: float, high: float) -> None:
    """Raise ValueError unless the sampler suits the parameter `name`, whose valid range is from `low` to `high`."""
    minimum, maximum = (
        (sampler.mean, sampler.mean) if isinstance(sampler, Normal) else sampler_bounds(sampler, low, high)
    )
    if minimum < low or maximum > high:
        raise ValueError(f"{name} is {sampler}, but must be from {low:g} to {high:g}")


def sampler_bounds(sampler: Sampler, low: float, high: float) -> tuple[float, float]:
    """Return bounds on the values that the sampler can draw for a parameter whose valid range is `low` to `high`."""
    if isinstance(sampler, Normal):
        spread = _MAX_DEVIATIONS * sampler.std
        return max(low, sampler.mean - spread), min(high, sampler.mean + spread)
    starts, ends = zip(*_intervals(sampler), strict=True)
    return min(starts), max(ends)


def kernel_table(sampler: Sampler, low: float, high: float) -> NDArray[np.float64]:
    """Return the table from which the kernels draw a parameter whose valid range is from `low` to `high`.

    Each row is (offset, scale, minimum, maximum, start, end), and a draw is `offset + scale * z`, clipped to the row's
    minimum and maximum. Given u uniform in [0, 1):

    - A uniform sampler has a row for each interval. It takes z = u, and the row whose [start, end) contains u.
    - A normal sampler has one row, and takes z = erfinv(start + (end - start) * u).
    """
    if isinstance(sampler, Normal):
        minimum, maximum = sampler_bounds(sampler, low, high)
        # Cap the scale so that erf of the ends does not underflow in float32. A distribution that is so much wider
        # than the range is uniform within it anyway.
        scale = min(sampler.std, 1e6 * (maximum - minimum)) * math.sqrt(2)
        ends = [math.erf((end - sampler.mean) / scale) if scale else 0.0 for end in (minimum, maximum)]
        return np.array([[sampler.mean, scale, minimum, maximum, *ends]])
    intervals = _intervals(sampler)
    weights = [high - low for low, high in intervals]
    if not any(weights):  # All the intervals are single points, so make them equally likely.
        weights = [1.0] * len(intervals)
    total, rows, start = math.fsum(weights), [], 0.0
    for (minimum, maximum), weight in zip(intervals, weights, strict=True):
        if weight:
            scale = total if maximum > minimum else 0.0
            rows.append([minimum - scale * start, scale, minimum, maximum, start, start + weight / total])
            start += weight / total
    return np.array(rows)


def _intervals(sampler: Uniform | MultiUniform) -> tuple[tuple[float, float], ...]:
    return sampler.intervals if isinstance(sampler, MultiUniform) else ((sampler.low, sampler.high),)


def sampler_to_json(sampler: Sampler) -> list[Any]:
    """Return the sampler as a list for JSON: the name of its class, followed by its arguments."""
    return [type(sampler).__name__, *astuple(sampler)]


def sampler_from_json(stored: list[Any]) -> Sampler:
    """Return the sampler that `sampler_to_json` stored."""
    kind, *arguments = stored
    return {"Uniform": Uniform, "Normal": Normal, "MultiUniform": MultiUniform}[kind](*arguments)
