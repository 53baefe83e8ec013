"""The physics parameters of a batch of envs: shared by all, one for each, or redrawn at every reset."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from widestep._base.errors import suggestion
from widestep._base.inputs import first_entry, real_array
from widestep._native.engine import Engine
from widestep._tasks.definition import Choice, Parameter
from widestep._tasks.registry import RegisteredTask
from widestep._tasks.samplers import Normal, Sampler, check_sampler, kernel_table, reach

_ELSEWHERE = {"seed": "give it to reset", "n_envs": "did you mean 'num_envs'?"}  # keywords of other libraries


@dataclass(frozen=True)
class Setting:
    """One parameter. A choice is held as its position among the choices."""

    value: Any  # a float, or an (N,) array
    least: float  # these two enclose every value that it has had or can be drawn
    most: float
    sampler: Sampler | None = None
    follows: bool = False  # its default is a formula, and it has not been set


Settings = dict[str, Setting]


def default_settings(task: RegisteredTask) -> Settings:
    """With an empty history, so that the first `changed` decides the spaces."""
    settings = {}
    for entry in task.definition.parameters:
        default = 0.0 if isinstance(entry, Choice) else entry.default
        settings[entry.name] = Setting(
            0.0 if callable(default) else default, np.inf, -np.inf, follows=callable(default)
        )
    return settings


def changed(task: RegisteredTask, settings: Settings, changes: Mapping[str, Any], num_envs: int) -> Settings:
    """New settings with all the changes, or an error."""
    entries = {entry.name: entry for entry in task.definition.parameters}
    fixed = [entry.name for entry in task.definition.keywords]
    new = dict(settings)
    for name, given in changes.items():
        if name in fixed:
            raise TypeError(f"{name!r} cannot change once envs of {task.id} are made: give it to make_vec")
        if name in task.definition.derived:
            raise TypeError(f"{task.id} derives {name!r} from its other parameters: set those")
        if name not in entries:
            hint = _ELSEWHERE.get(name) or suggestion(name, [*entries, *fixed])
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
            least, most = reach(setting.sampler, entry.low, entry.high)  # what is in force is already enclosed
        elif isinstance(setting.value, np.ndarray):
            least, most = float(setting.value.min()), float(setting.value.max())
        else:
            least = most = setting.value
        new[name] = replace(setting, least=min(setting.least, least), most=max(setting.most, most))
    return new


def checked_value(entry: Parameter | Choice, given: Any, num_envs: int) -> Any:
    """A float or a float64 (N,) array, within the parameter's range."""
    if isinstance(entry, Choice):
        expected = " or ".join(map(repr, entry.values))
        try:
            array = np.array(given, dtype=object)
            matches = [array == choice for choice in entry.values]
        except (TypeError, ValueError, RuntimeError):  # arrays within a list
            raise ValueError(f"{entry.name} must be {expected}, or a flat list of those") from None
        _check_shape(entry, array, num_envs)
        values = np.select(matches, range(len(matches)), -1.0)
        good = values >= 0
    else:
        array = real_array(given, entry.name)
        _check_shape(entry, array, num_envs)
        with np.errstate(over="ignore"):
            values = array.astype(np.float64)
            # In the array's own precision, so that what `envs.params` shows can always be given back.
            ends = np.array([entry.low, entry.high], np.float32 if array.dtype == np.float32 else np.float64)
        good = (values >= ends[0]) & (values <= ends[1]) & np.isfinite(values)
        values = np.clip(values, entry.low, entry.high)  # an end, as a float32, may lie just outside
        expected = f"from {entry.low:g} to {entry.high:g}"
    if not good.all():
        raise ValueError(f"{first_entry(entry.name, array, ~good)}, but must be {expected}")
    return values if values.ndim else float(values)


def _check_shape(entry: Parameter | Choice, array: np.ndarray, num_envs: int) -> None:
    if array.shape not in ((), (num_envs,)):
        raise ValueError(f"{entry.name} has shape {array.shape}, but there are {num_envs} envs")


def install(task: RegisteredTask, settings: Settings, engine: Engine) -> Settings:
    """Hand the settings to the engine. In those returned, each array is a view of what the driver redraws."""
    own = [name for name, setting in settings.items() if setting.sampler or isinstance(setting.value, np.ndarray)]
    rows = engine.new_param_rows(len(own))
    installed = dict(settings)
    for name, row in zip(own, rows, strict=True):
        row[: engine.count] = settings[name].value
        row[engine.count :] = row[0]  # spare lanes compute too
        installed[name] = replace(settings[name], value=row[: engine.count])
    samplers = [
        (position, isinstance(sampler, Normal), kernel_table(sampler, entry.low, entry.high))
        for position, entry in enumerate(task.definition.parameters)
        if isinstance(entry, Parameter) and (sampler := settings[entry.name].sampler)
    ]
    constants = task.constants(*extremes(settings))
    shared = [0.0 if name in own else setting.value for name, setting in settings.items()]
    row_of = [own.index(name) if name in own else -1 for name in settings] + [-1] * len(constants)
    engine.set_params(np.array([*shared, *constants], np.float64), row_of, rows, samplers)
    return installed


def extremes(settings: Settings) -> tuple[SimpleNamespace, SimpleNamespace]:
    return (
        SimpleNamespace(**{name: setting.least for name, setting in settings.items()}),
        SimpleNamespace(**{name: setting.most for name, setting in settings.items()}),
    )


def values_in_force(task: RegisteredTask, settings: Settings, num_envs: int, dtype: Any) -> dict[str, np.ndarray]:
    """Read-only (N,) copies, with choices as themselves."""
    shown = {}
    for entry in task.definition.parameters:
        values = np.array(settings[entry.name].value, dtype)
        if isinstance(entry, Choice):
            values = np.array(entry.values)[values.astype(np.intp)]
        shown[entry.name] = np.broadcast_to(values, (num_envs,))
    return shown
