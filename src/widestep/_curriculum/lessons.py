"""Lessons, as the `environment_parameters` section of a Unity ML-Agents configuration states them."""

import difflib
import os
from dataclasses import dataclass
from typing import Any

from widestep._curriculum.yaml_reader import Entry, read_yaml
from widestep._tasks.built_in import BUILT_IN
from widestep._tasks.definition import Choice
from widestep._tasks.samplers import MultiUniform, Normal, Sampler, Uniform

SECTION = "environment_parameters"

_OTHER_SECTIONS = (
    *("behaviors", "default_settings", "debug"),
    *("env_settings", "engine_settings", "checkpoint_settings", "torch_settings"),
)
_SAMPLER_DEFAULTS: dict[str, dict[str, Any]] = {  # those of ML-Agents
    "constant": {"value": 0.0},
    "uniform": {"min_value": 0.0, "max_value": 1.0},
    "gaussian": {"mean": 1.0, "st_dev": 1.0},
    "multirangeuniform": {"intervals": ((0.0, 1.0),)},
}

Value = float | bool | str | Sampler


@dataclass(frozen=True)
class Criteria:
    """When a lesson is complete."""

    threshold: float = 0.0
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
    if SECTION not in sections or sections[SECTION].is_null:
        _require_nothing_astray(root, sections)
        return {}
    choices = {
        entry.name: entry for task in BUILT_IN for entry in task.definition.parameters if isinstance(entry, Choice)
    }
    return {name: _lessons(name, entry, choices) for name, entry in sections[SECTION].mapping().items()}


def _require_nothing_astray(root: Entry, sections: dict[str, Entry]) -> None:
    """A configuration may have no parameters. But with unknown sections, they are misspelt or lack their indent."""
    stray = [key for key in sections if key not in (SECTION, *_OTHER_SECTIONS)]
    if stray and SECTION not in sections:
        near = difflib.get_close_matches(SECTION, stray, n=1)
        raise root.error(f"lacks the key {SECTION!r}" + (f"; is {near[0]!r} meant to be it?" if near else ""))
    if stray and not sections[SECTION].text():
        raise sections[SECTION].error(f"is empty; is {stray[0]!r} meant to be indented under it?")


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
        optional = ("name", "completion_criteria")
        fields = item.fields(("value",) if last else ("value", "completion_criteria"), optional, nullable=optional)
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
    fields = entry.fields((), (*readers, "behavior"))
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
    kind, listed = fields["sampler_type"].one_of(_SAMPLER_DEFAULTS), fields["sampler_parameters"]
    defaults = _SAMPLER_DEFAULTS[kind]
    given = listed.fields((), (*defaults, "seed"))  # draws come from the envs' own seed

    def number(key: str) -> float:
        return given[key].number() if key in given else defaults[key]

    if kind == "constant":
        if "value" not in given and name in choices:
            raise listed.error("lacks the key 'value'")
        return _constant(name, given["value"], choices) if "value" in given else defaults["value"]
    if kind == "uniform":
        low, high = number("min_value"), number("max_value")
        if low > high and "min_value" in given:
            raise given["min_value"].mismatch(f"at most max_value, which is {high:g}")
        if low > high:
            raise given["max_value"].mismatch(f"at least min_value, which is {low:g}")
        return Uniform(low, high)
    if kind == "gaussian":
        if number("st_dev") < 0:
            raise given["st_dev"].mismatch("0 or more")
        return Normal(number("mean"), number("st_dev"))
    if "intervals" not in given:
        return MultiUniform(defaults["intervals"])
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
