"""Parses lessons from the `environment_parameters` section of a Unity ML-Agents configuration."""

from dataclasses import dataclass
from typing import Any

from widestep._base.errors import closest_name
from widestep._base.parameters import Choice
from widestep._base.paths import FilePath
from widestep._curriculum.yaml_reader import YamlEntry, read_yaml
from widestep._tasks.built_in import BUILT_IN
from widestep._tasks.samplers import MultiUniform, Normal, Sampler, Uniform

SECTION = "environment_parameters"

# The other top-level keys that an ML-Agents configuration may have.
_OTHER_SECTIONS = (
    *("behaviors", "default_settings", "debug"),
    *("env_settings", "engine_settings", "checkpoint_settings", "torch_settings"),
)
# Each sampler type's parameters, with the defaults that ML-Agents gives them.
_SAMPLER_DEFAULTS: dict[str, dict[str, Any]] = {
    "constant": {"value": 0.0},
    "uniform": {"min_value": 0.0, "max_value": 1.0},
    "gaussian": {"mean": 1.0, "st_dev": 1.0},
    "multirangeuniform": {"intervals": ((0.0, 1.0),)},
}

LessonValue = float | bool | str | Sampler


@dataclass(frozen=True)
class Criteria:
    """The conditions under which a lesson is complete. The fields are the keys of `completion_criteria`."""

    threshold: float = 0.0
    measure: str = "reward"
    min_lesson_length: int = 0
    signal_smoothing: bool = True
    require_reset: bool = False


@dataclass(frozen=True)
class Lesson:
    """One value of a parameter, and the criteria for moving on from it. A parameter's last lesson has no criteria."""

    value: LessonValue
    criteria: Criteria | None = None


def read_lessons(path: FilePath) -> dict[str, tuple[Lesson, ...]]:
    """Return the lessons of each parameter in the file. A parameter without a `curriculum` key gets one lesson."""
    root = read_yaml(path)
    sections = root.mapping()
    if SECTION not in sections or sections[SECTION].is_null:
        _reject_misplaced_parameters(root, sections)
        return {}
    # A choice selects a variant of a task, such as its integrator. Its values are words or bools, not numbers.
    # The 3D tasks have no choices that the planar ones lack, and reading their models would need MuJoCo.
    parameters = (entry for task in BUILT_IN if not task.family.reads_models for entry in task.definition.parameters)
    choices = {entry.name: entry for entry in parameters if isinstance(entry, Choice)}
    return {name: _read_parameter(name, entry, choices) for name, entry in sections[SECTION].mapping().items()}


def _reject_misplaced_parameters(root: YamlEntry, sections: dict[str, YamlEntry]) -> None:
    """Raise ValueError if a configuration seems to lack parameters only by mistake.

    Having no parameters is allowed. But if there are unknown top-level keys too, then either the section's name is
    misspelt or the parameters are not indented under it.
    """
    unknown = [key for key in sections if key not in (SECTION, *_OTHER_SECTIONS)]
    if unknown and SECTION not in sections:
        # No other section has to do with parameters, so a shortened name such as "env_params" also means this one.
        near = closest_name(SECTION, unknown) or next((key for key in unknown if "param" in key.lower()), None)
        raise root.error(f"lacks the key {SECTION!r}" + (f"; is {near!r} meant to be it?" if near else ""))
    if unknown and not sections[SECTION].text():
        raise sections[SECTION].error(f"is empty; is {unknown[0]!r} meant to be indented under it?")


def _read_parameter(name: str, entry: YamlEntry, choices: dict[str, Choice]) -> tuple[Lesson, ...]:
    """Return the lessons of one parameter, whose entry is a constant, a sampler or a curriculum."""
    if not entry.is_mapping or "curriculum" not in entry.fields(
        (), ("curriculum", "sampler_type", "sampler_parameters")
    ):
        return (Lesson(_read_value(name, entry, choices)),)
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
        criteria = _read_criteria(fields["completion_criteria"]) if "completion_criteria" in fields else None
        lessons.append(Lesson(_read_value(name, fields["value"], choices), None if last else criteria))
    return tuple(lessons)


def _read_criteria(entry: YamlEntry) -> Criteria:
    readers = {
        "threshold": YamlEntry.number,
        "measure": lambda measure: measure.one_of(("reward", "progress")),
        "min_lesson_length": _read_episode_count,
        "signal_smoothing": YamlEntry.boolean,
        "require_reset": YamlEntry.boolean,
    }
    fields = entry.fields((), (*readers, "behavior"))
    # ML-Agents uses `behavior` to pick one of several agents. Here there is only one, so it is checked and ignored.
    if "behavior" in fields:
        fields.pop("behavior").text()
    criteria = Criteria(**{key: readers[key](field) for key, field in fields.items()})
    if criteria.measure == "progress" and not 0 <= criteria.threshold <= 1:
        raise fields["threshold"].mismatch("from 0 to 1, because the measure is progress")
    return criteria


def _read_episode_count(entry: YamlEntry) -> int:
    number = entry.number()
    if number < 0 or not number.is_integer():
        raise entry.mismatch("a whole number of episodes, 0 or more")
    return int(number)


def _read_value(name: str, entry: YamlEntry, choices: dict[str, Choice]) -> LessonValue:
    """Return the constant or the sampler that the entry describes."""
    if not entry.is_mapping:
        return _read_constant(name, entry, choices)
    fields = entry.fields(("sampler_type", "sampler_parameters"))
    kind, listed = fields["sampler_type"].one_of(_SAMPLER_DEFAULTS), fields["sampler_parameters"]
    defaults = _SAMPLER_DEFAULTS[kind]
    # A `seed` is accepted but ignored, because draws come from the envs' own seed.
    given = listed.fields((), (*defaults, "seed"))

    def number(key: str) -> float:
        return given[key].number() if key in given else defaults[key]

    if kind == "constant":
        if "value" not in given and name in choices:
            raise listed.error("lacks the key 'value'")
        return _read_constant(name, given["value"], choices) if "value" in given else defaults["value"]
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
        intervals.append(_read_interval(*ends))
    if not intervals:
        raise given["intervals"].error("has no intervals")
    return MultiUniform(intervals)


def _read_interval(low: YamlEntry, high: YamlEntry) -> tuple[float, float]:
    if low.number() > high.number():
        raise low.mismatch(f"at most the other end, {high.number():g}")
    return low.number(), high.number()


def _read_constant(name: str, entry: YamlEntry, choices: dict[str, Choice]) -> float | bool | str:
    """Return a number, or for a parameter that is a choice, one of its allowed values."""
    if name in choices:
        values = choices[name].values
        return entry.boolean() if isinstance(values[0], bool) else entry.one_of(values)
    try:
        return entry.number()
    except ValueError as error:
        if near := closest_name(name, choices):
            raise ValueError(f"{error}; did you mean {near!r}?") from None
        raise
