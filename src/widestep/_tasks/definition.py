"""The words in which a task describes itself: its parameters, reset options, spaces and picture."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

# Each takes an object with the parameters as attributes.
Formula = Callable[[Any], Any]
Bounds = Callable[[Any], Sequence[tuple[float, float]]]


@dataclass(frozen=True)
class Parameter:
    """A number from `low` to `high`. A default that is a formula follows the others until the parameter is set."""

    name: str
    default: float | Formula
    low: float
    high: float
    unit: str = ""
    meaning: str = ""


@dataclass(frozen=True)
class Choice:
    """One of a few values, the first by default. The physics sees its position among them."""

    name: str
    values: tuple[Any, ...]
    meaning: str = ""


@dataclass(frozen=True)
class Option:
    """A key of `reset(options=...)`. `at_least` is a number or the name of another option."""

    name: str
    default: float
    at_least: float | str | None = None


@dataclass(frozen=True)
class Definition:
    """`state`, `parameters` and `options` are in the order of the fields that the physics reads."""

    state: tuple[str, ...]
    parameters: tuple[Parameter | Choice, ...]
    observation_bounds: Bounds  # each bound may move with one parameter, in one direction
    actions: int | Bounds  # how many discrete actions, or the bounds of continuous ones
    options: tuple[Option, ...] = ()
    derived: Mapping[str, Formula] = field(default_factory=dict)
    frame_size: tuple[int, int] = (500, 500)
    fps: int = 30

    def defaults(self) -> SimpleNamespace:
        """Each parameter's default as the physics sees it: a choice is its position, 0."""
        given = {entry.name: 0.0 if isinstance(entry, Choice) else entry.default for entry in self.parameters}
        numbers = SimpleNamespace(**given)
        return SimpleNamespace(**{name: value(numbers) if callable(value) else value for name, value in given.items()})
