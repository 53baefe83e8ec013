"""Lessons, as the `environment_parameters` section of a Unity ML-Agents configuration states them."""

import difflib
import os
from dataclasses import dataclass

from widestep._curriculum.yaml_reader import Entry, read_yaml
from widestep._tasks.definition import Choice
from widestep._tasks.registry import BUILT_IN
from widestep._tasks.samplers import MultiUniform, Normal, Sampler, Uniform

SECTION = "environment_parameters"

_SAMPLER_KEYS = {
    "constant": ("value",),
    "uniform": ("min_value", "max_value"),
    "gaussian": ("mean", "st_dev"),
    "multirangeuniform": ("intervals",),
}

Value = float | bool | str | Sampler


@dataclass(frozen=True)
class Criteria:
    """When a lesson is complete."""

    threshold: float
    measure: str = "reward"
    min_lesson_length: int = 0
    signal_smoothing: bool = True
    require_reset: bool = False


@dataclass(frozen=True)
class Lesson:
    value: Value
    criteria: Criteria | None = None  # the last lesson has none


def read_lessons(path: str | os.PathLike[str]) -> dict[str, tuple[Lesson, ...]]:
    """The lessons of each parameter. One with no curriculum has a single lesson."""
    root = read_yaml(path)
    sections = root.mapping()
    if SECTION not in sections:
        near = difflib.get_close_matches(SECTION, sections, n=1)
        raise root.error(f"lacks the key {SECTION!r}" + (f"; is {near[0]!r} meant to be it?" if near else ""))
    choices = {
        entry.name: entry for task in BUILT_IN for entry in task.definition.parameters if isinstance(entry, Choice)
    }
    return {name: _lessons(name, entry, choices) for name, entry in sections[SECTION].mapping().items()}


def _lessons(name: str, entry: Entry, choices: dict[str, Choice]) -> tuple[Lesson, ...]:
    if not entry.is_mapping or "curriculum" not in entry.fields(
        (), ("curriculum", "sampler_type", "sampler_parameters")
    ):
        return (Lesson(_value(name, entry, choices)),)
    listed = entry.fields(("curriculum",))["curriculum"]
    items = listed.items()
    if not items:
        raise listed.error("has no lessons")
    if name in choices and len(items) > 1:
        raise listed.error(f"has {len(items)} lessons, but {name} is a variant, which must be a constant")
    lessons = []
    for item in items:
        last = item is items[-1]
        fields = item.fields(("value",) if last else ("value", "completion_criteria"), ("name", "completion_criteria"))
        if "name" in fields:
            fields["name"].text()
        criteria = _criteria(fields["completion_criteria"]) if "completion_criteria" in fields else None
        lessons.append(Lesson(_value(name, fields["value"], choices), None if last else criteria))
    return tuple(lessons)


def _criteria(entry: Entry) -> Criteria:
    readers = {
        "threshold": Entry.number,
        "measure": lambda measure: measure.one_of(("reward", "progress")),
        "min_lesson_length": _episodes,
        "signal_smoothing": Entry.boolean,
        "require_reset": Entry.boolean,
    }
    fields = entry.fields(("threshold",), (*readers, "behavior"))
    if "behavior" in fields:  # it names an agent, and there is only one
        fields.pop("behavior").text()
    criteria = Criteria(**{key: readers[key](field) for key, field in fields.items()})
    if criteria.measure == "progress" and not 0 <= criteria.threshold <= 1:
        raise fields["threshold"].mismatch("from 0 to 1, because the measure is progress")
    return criteria


def _episodes(entry: Entry) -> int:
    number = entry.number()
    if number < 0 or not number.is_integer():
        raise entry.mismatch("a whole number of episodes, 0 or more")
    return int(number)


def _value(name: str, entry: Entry, choices: dict[str, Choice]) -> Value:
    if not entry.is_mapping:
        return _constant(name, entry, choices)
    fields = entry.fields(("sampler_type", "sampler_parameters"))
    kind, listed = fields["sampler_type"].one_of(_SAMPLER_KEYS), fields["sampler_parameters"]
    given = listed.fields(_SAMPLER_KEYS[kind], ("seed",))  # draws come from the envs' own seed
    if kind == "constant":
        return _constant(name, given["value"], choices)
    if kind == "uniform":
        return Uniform(*_interval(given["min_value"], given["max_value"]))
    if kind == "gaussian":
        if given["st_dev"].number() < 0:
            raise given["st_dev"].mismatch("0 or more")
        return Normal(given["mean"].number(), given["st_dev"].number())
    intervals = []
    for pair in given["intervals"].items():
        ends = pair.items()
        if len(ends) != 2:
            raise pair.error(f"has {len(ends)} entries, but must be a pair, [low, high]")
        intervals.append(_interval(*ends))
    if not intervals:
        raise given["intervals"].error("has no intervals")
    return MultiUniform(intervals)


def _interval(low: Entry, high: Entry) -> tuple[float, float]:
    if low.number() > high.number():
        raise low.mismatch(f"at most the other end, {high.number():g}")
    return low.number(), high.number()


def _constant(name: str, entry: Entry, choices: dict[str, Choice]) -> float | bool | str:
    if name in choices:
        values = choices[name].values
        return entry.boolean() if isinstance(values[0], bool) else entry.one_of(values)
    try:
        return entry.number()
    except ValueError as error:
        if near := difflib.get_close_matches(name, choices, n=1):
            raise ValueError(f"{error}; did you mean {near[0]!r}?") from None
        raise
