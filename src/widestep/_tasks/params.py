"""Keeps the physics parameters of a batch. Each is shared by all envs, set for each, or redrawn at every reset."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from widestep._base.errors import suggestion
from widestep._base.parameters import Choice, Parameter, checked_value
from widestep._native.engine import Engine
from widestep._tasks.registered_task import RegisteredTask
from widestep._tasks.samplers import Normal, Sampler, check_sampler, kernel_table, sampler_bounds

# These hints are for keywords that other libraries or other tasks take.
_HINTS = {
    "seed": "give it to reset",
    "n_envs": "did you mean 'num_envs'?",
    "physics": "only a task of your own that has a model can run on MuJoCo, and Gymnasium has the built-in ones",
}


@dataclass(frozen=True)
class Setting:
    """The present setting of one parameter.

    Attributes:
        value: A float that all envs share, or an (N,) array. For a choice, it is the index of the chosen value.
        lowest: The smallest value that the parameter has had or can be drawn. The spaces must allow for it.
        highest: The largest such value.
        sampler: The distribution that it is redrawn from at each reset, if any.
        follows: Whether it follows its default formula, because it has not been set.
    """

    value: Any
    lowest: float
    highest: float
    sampler: Sampler | None = None
    follows: bool = False


Settings = dict[str, Setting]


def default_settings(task: RegisteredTask) -> Settings:
    """Return the task's default settings. Their ranges are empty, so the first call of `changed` decides the spaces."""
    settings = {}
    for entry in task.definition.parameters:
        default = 0.0 if isinstance(entry, Choice) else entry.default
        settings[entry.name] = Setting(
            0.0 if callable(default) else default, np.inf, -np.inf, follows=callable(default)
        )
    return settings


def changed(task: RegisteredTask, settings: Settings, changes: Mapping[str, Any], num_envs: int) -> Settings:
    """Return new settings with all the changes made, or raise if any is bad."""
    entries = {entry.name: entry for entry in task.definition.parameters}
    fixed = [entry.name for entry in task.definition.keywords]
    new = dict(settings)
    for name, given in changes.items():
        if name in fixed:
            raise TypeError(f"{name!r} cannot change once envs of {task.id} are made: give it to make_vec")
        if name in task.tables:
            raise TypeError(f"the table {name!r} cannot change once envs of {task.id} are made: give it to make_vec")
        if name in task.definition.derived:
            raise TypeError(f"{task.id} derives {name!r} from its other parameters: set those")
        if name not in entries:
            hint = _HINTS.get(name) or suggestion(name, [*entries, *fixed])
            raise TypeError(f"{task.id} has no parameter {name!r}; {hint}")
        entry = entries[name]
        if isinstance(entry, Parameter) and isinstance(given, Sampler):
            check_sampler(given, name, entry.low, entry.high)
            new[name] = replace(new[name], sampler=given, follows=False)
        elif isinstance(entry, Parameter) and given is None and callable(entry.default):
            new[name] = replace(new[name], sampler=None, follows=True)
        else:
            new[name] = replace(new[name], value=checked_value(entry, given, num_envs), sampler=None, follows=False)

    values = SimpleNamespace(**{name: setting.value for name, setting in new.items()})
    for name, entry in entries.items():
        setting = new[name]
        if isinstance(entry, Parameter) and callable(entry.default) and setting.follows:
            setting = replace(setting, value=entry.default(values))
        if isinstance(entry, Parameter) and setting.sampler is not None:
            lowest, highest = sampler_bounds(
                setting.sampler, entry.low, entry.high
            )  # Its present values are counted already.
        elif isinstance(setting.value, np.ndarray):
            lowest, highest = float(setting.value.min()), float(setting.value.max())
        else:
            lowest = highest = setting.value
        new[name] = replace(setting, lowest=min(setting.lowest, lowest), highest=max(setting.highest, highest))
    return new


def install(task: RegisteredTask, settings: Settings, engine: Engine) -> Settings:
    """Hand the settings to the engine, and return them with each array replaced by a view of the engine's own row."""
    per_env = [name for name, setting in settings.items() if setting.sampler or isinstance(setting.value, np.ndarray)]
    rows = engine.new_param_rows(len(per_env))
    installed = dict(settings)
    for name, row in zip(per_env, rows, strict=True):
        row[: engine.count] = settings[name].value
        row[engine.count :] = row[0]  # The padding lanes compute too, so they need valid values.
        installed[name] = replace(settings[name], value=row[: engine.count])
    order = task.parameter_order
    samplers = [
        (order.index(entry.name), draw, isinstance(sampler, Normal), kernel_table(sampler, entry.low, entry.high))
        for draw, entry in enumerate(task.definition.parameters)
        if isinstance(entry, Parameter) and (sampler := settings[entry.name].sampler)
    ]
    shared = np.array([0.0 if name in per_env else settings[name].value for name in order], np.float64)
    row_of = [per_env.index(name) if name in per_env else -1 for name in order]
    engine.set_params(shared, row_of, rows, samplers, task.context(*extremes(settings), rows.dtype == np.float64))
    return installed


def extremes(settings: Settings) -> tuple[SimpleNamespace, SimpleNamespace]:
    """Return the lowest and the highest value of each parameter, as attributes of two objects."""
    return (
        SimpleNamespace(**{name: setting.lowest for name, setting in settings.items()}),
        SimpleNamespace(**{name: setting.highest for name, setting in settings.items()}),
    )


def values_in_force(task: RegisteredTask, settings: Settings, num_envs: int, dtype: DTypeLike) -> dict[str, np.ndarray]:
    """Return each parameter as a read-only (N,) copy, with a choice's values in place of their indices."""
    shown = {}
    for entry in task.definition.parameters:
        values = np.array(settings[entry.name].value, dtype)
        if isinstance(entry, Choice):
            values = np.array(entry.values)[values.astype(np.intp)]
        shown[entry.name] = np.broadcast_to(values, (num_envs,))
    return shown
