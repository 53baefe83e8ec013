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
class Keyword:
    """An argument of `make_vec` that holds for all the envs, and cannot change later."""

    name: str
    default: Any
    check: Callable[[Any, str], Any]  # takes what a user gave and the name, and returns it in a standard form
    meaning: str = ""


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
    start_info: tuple[str, ...] = ()  # the entries of `info` that `reset` and `step` both report
    step_info: tuple[str, ...] = ()  # and those that only `step` does
    hidden_state: int = 0  # how many more numbers the physics keeps after those of `state`
    keywords: tuple[Keyword, ...] = ()
    with_keywords: Callable[..., "Definition"] | None = None  # the definition for checked values of some of them
    constants: tuple[float, ...] = ()  # what the physics reads of the keywords, after the parameters
    refused: Mapping[str, str] = field(default_factory=dict)  # why not, for keywords that only Gymnasium takes

    def defaults(self) -> SimpleNamespace:
        """Each parameter's default as the physics sees it: a choice is its position, 0."""
        given = {entry.name: 0.0 if isinstance(entry, Choice) else entry.default for entry in self.parameters}
        numbers = SimpleNamespace(**given)
        return SimpleNamespace(**{name: value(numbers) if callable(value) else value for name, value in given.items()})
