"""The terms in which a task describes its reset options, keywords, spaces and picture."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from widestep._base.parameters import Choice, Formula, Parameter
from widestep._physics.model import Model

# Like a Formula, this takes an object that has the task's parameters as attributes.
Bounds = Callable[[SimpleNamespace], Sequence[tuple[float, float]]]


@dataclass(frozen=True)
class Option:
    """A key of `reset(options=...)`. `at_least` is its lower bound, as a number or as the name of another option."""

    name: str
    default: float
    at_least: float | str | None = None


@dataclass(frozen=True)
class Keyword:
    """An argument of `make_vec` that holds for all the envs, and cannot change later.

    `check` takes what a user gave and the keyword's name, and returns the value in a standard form or raises.
    """

    name: str
    default: object
    check: Callable[[Any, str], object]
    meaning: str = ""


@dataclass(frozen=True)
class Attribute:
    """An attribute of Gymnasium's env that cannot be changed here.

    Attributes:
        advice: Why not, or what to do instead.
        value: Its value, if that follows from the parameters.
        is_live: Whether it is read from the running env. With neither this nor `value`, it cannot be read.
    """

    advice: str
    value: Formula | None = None
    is_live: bool = False


@dataclass(frozen=True)
class Definition:
    """What a task looks like to its users, for one choice of its keywords.

    Attributes:
        state: The names of the numbers that `get_state` returns.
        parameters: The physics parameters. A parameter's position here is the number of its sampler's random draw, so
            a new one goes last, or seeded episodes would change.
        observation_bounds: The bounds of each observed number. A bound may move with one parameter, in one direction.
        actions: The number of discrete actions, or the bounds of continuous ones.
        options: The options of `reset`.
        derived: Read-only attributes that follow from the parameters, as Gymnasium's env has them.
        frame_size: The height and width of a rendered frame.
        fps: The frames in a second of video.
        start_info: The entries of `info` that both `reset` and `step` report.
        step_info: The entries that only `step` reports.
        keywords: The task's own arguments of `make_vec`.
        settings: What the compiled physics reads of the keywords, by name.
        refused: For each keyword that Gymnasium takes and we do not, the reason.
        aliases: For each parameter or keyword that Gymnasium's env keeps under another name, that name and ours.
        attributes: The other attributes of Gymnasium's env.
        rest_state: The state before the first reset, if Gymnasium's env has one.
        model: The model, if the task runs on the 3D engine.
    """

    state: tuple[str, ...]
    parameters: tuple[Parameter | Choice, ...]
    observation_bounds: Bounds
    actions: int | Bounds
    options: tuple[Option, ...] = ()
    derived: Mapping[str, Formula] = field(default_factory=dict)
    frame_size: tuple[int, int] = (500, 500)
    fps: int = 30
    start_info: tuple[str, ...] = ()
    step_info: tuple[str, ...] = ()
    keywords: tuple[Keyword, ...] = ()
    settings: Mapping[str, float] = field(default_factory=dict)
    refused: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    rest_state: tuple[float, ...] = ()
    model: Model | None = None

    def defaults(self) -> SimpleNamespace:
        """Return each parameter's default as the physics sees it. For a choice, that is the index 0."""
        given = {entry.name: 0.0 if isinstance(entry, Choice) else entry.default for entry in self.parameters}
        numbers = SimpleNamespace(**given)
        return SimpleNamespace(**{name: value(numbers) if callable(value) else value for name, value in given.items()})
