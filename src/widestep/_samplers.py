"""Distributions that a physics parameter is redrawn from at every reset."""

from collections.abc import Iterable
from dataclasses import dataclass

from widestep._inputs import finite_number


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
