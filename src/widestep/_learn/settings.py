"""What every algorithm's settings share: their checks, their presets, and the values that were tuned for a task."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

from gymnasium import Space

from widestep._base.errors import closest_name, suggestion
from widestep._base.inputs import boolean, number_in_range, whole_number
from widestep._policy.trainable import checked_activation, checked_widths
from widestep._tasks.registry import find_task, is_registered

MAX_SAMPLES = 2**31 - 1  # The kernels index samples with int32.
MAX_FLOAT32 = 1e38  # This is a round number just below the largest float32.

# A check takes a value and its name. It returns the value in a standard form, or raises TypeError or ValueError.
Check = Callable[[Any, str], Any]
_T = TypeVar("_T")


def setting(default: _T, check: Check) -> _T:
    """Declare a field of a dataclass of settings."""
    return field(default=default, metadata={"check": check})


def checked_step_count(value: object, name: str, minimum: int = 0) -> int:
    """Return a number of env steps as an int. A whole float is accepted too, since people often write 1e6."""
    return whole_number(int(value) if isinstance(value, float) and value.is_integer() else value, name, minimum)


def number(low: float, high: float) -> Check:
    """Return the check of a number in a range. With no upper bound it is a clip, and so must be above `low`."""

    def check(value: object, name: str) -> float:
        if callable(value):
            raise TypeError(f"{name} must be a number; for a schedule, assign agent.{name} in a callback of learn")
        return number_in_range(value, name, low, high)

    return check


def optional(check: Check) -> Check:
    return lambda value, name: None if value is None else check(value, name)


def widths(value: object, name: str) -> tuple[int, ...]:
    return checked_widths(value)


def activation_name(value: object, name: str) -> str:
    return checked_activation(value)


COUNT: Check = partial(whole_number, low=1, high=MAX_SAMPLES)
FRACTION, NOT_NEGATIVE, CLIP = number(0, 1), number(0, MAX_FLOAT32), number(0, math.inf)
STEP_INTERVAL: Check = partial(checked_step_count, minimum=1)


@dataclass(frozen=True)
class AgentSettings:
    """An algorithm's hyperparameters. A subclass declares them with `setting`, and gives their general defaults.

    A setting that Stable-Baselines3 also has keeps its name and meaning.
    """

    ALGORITHM: ClassVar[str]
    FIXED: ClassVar[tuple[str, ...]]  # These cannot change once the agent exists.
    # This maps names that other libraries' users would try, and that have no effect here, to advice for them.
    FOREIGN_NAMES: ClassVar[Mapping[str, str]]
    PRESETS: ClassVar[tuple[str, ...]] = ("sb3",)
    # Stable-Baselines3 switches these off with None, so here None gives these values in place of a default.
    SWITCHED_OFF: ClassVar[Mapping[str, Any]] = {}

    num_envs: int = setting(64, COUNT)
    hidden: tuple[int, ...] = setting((64, 64), widths)
    activation: str = setting("tanh", activation_name)
    learning_rate: float = setting(1e-3, NOT_NEGATIVE)
    anneal: bool = setting(True, boolean)
    gamma: float = setting(0.99, FRACTION)
    normalize: bool = setting(True, boolean)
    evaluate_every: int | None = setting(None, optional(STEP_INTERVAL))

    @classmethod
    def names(cls) -> tuple[str, ...]:
        """Return the keywords that the agent takes as settings."""
        return *(each.name for each in fields(cls)), "preset"

    @classmethod
    def closest_name(cls, name: str) -> str | None:
        """Return the setting of which the name is a misspelling, or None if there is none."""
        return None if name in cls.FOREIGN_NAMES else closest_name(name, cls.names())

    @classmethod
    def no_such_setting(cls, name: str, advice: str) -> TypeError:
        """Return the error for a keyword that is not one of the settings."""
        return TypeError(f"{cls.ALGORITHM} has no setting {name!r}; {advice}")

    @classmethod
    def checked_value(cls, name: str, value: object) -> Any:
        """Return the value converted to the type of the named setting, or raise TypeError or ValueError."""
        if name not in cls.names():
            raise cls.no_such_setting(name, cls.FOREIGN_NAMES.get(name) or suggestion(name, cls.names()))
        if name != "preset":
            return cls.__dataclass_fields__[name].metadata["check"](value, name)
        if value is not None and not (isinstance(value, str) and value in cls.PRESETS):
            raise ValueError(f"preset is {value!r}, but {cls.ALGORITHM} has {' and '.join(map(repr, cls.PRESETS))}")
        return value

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        """Check the given settings, and return them with the general defaults for the rest."""
        return cls(**{name: cls.checked_value(name, value) for name, value in given.items()})

    @classmethod
    def for_task(cls, task_id: str | None, action_space: Space, given: Mapping[str, Any]) -> Self:
        """Return the given settings, with the rest from their preset, or else the task's tuned or the general ones.

        A setting that is None counts as not given, unless it is in `SWITCHED_OFF`.
        """
        chosen = {name: cls.checked_value(name, value) for name, value in given.items() if name not in cls.names()}
        chosen |= {name: cls.checked_value(name, value) for name, value in given.items() if value is not None}
        chosen |= {name: off for name, off in cls.SWITCHED_OFF.items() if name in given and given[name] is None}
        if preset := chosen.pop("preset", None):
            return cls.checked({**cls.preset_values(preset, action_space), **chosen})
        usual = cls.tuned_for(task_id) if task_id and is_registered(task_id) else cls()
        return cls.checked(vars(usual) | usual.adapted_to(chosen) | chosen)

    @classmethod
    def tuned_for(cls, task_id: str) -> Self:
        """Return the settings for a registered task. Of users' tasks, only robots have any of their own."""
        return cls(**find_task(task_id).training.tuning(cls.ALGORITHM.lower()).settings)

    @classmethod
    def preset_values(cls, preset: str, action_space: Space) -> Mapping[str, Any]:
        """Return another library's defaults, where they differ from our general ones."""
        raise NotImplementedError

    def adapted_to(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """Return changes to these defaults that keep them suitable for the chosen number of envs."""
        raise NotImplementedError
