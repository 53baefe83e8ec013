"""Describes a sweep as text, so that a checkpoint can tell whether the same sweep wrote it."""

import contextlib
import functools
import hashlib
import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from types import CodeType
from typing import Any

import numpy as np

from widestep._learn.sweeps.algorithms import AGENTS
from widestep._learn.sweeps.env_sources import TaskEnvs
from widestep._learn.sweeps.runs import Run

_MAX_LISTED = 20  # A longer list is described by its digest.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def describe_sweep(
    shared: Run, total_timesteps: int, seeds: Sequence[int], grid: Mapping[str, Sequence[Any]]
) -> dict[str, str]:
    """Return everything that decides a sweep's results, as text under the name that a message would use for it.

    `shared` is a run with the keywords that all runs share. The code of a user's task, function or class is left out,
    so that a sweep can go on after a fault in that code has been fixed.
    """
    source, algorithm, keywords = shared.source, shared.algorithm, shared.env_keywords
    values: dict[str, Any] = {"the task": source.name if isinstance(source, TaskEnvs) else source.function}
    values |= {"the algorithm": algorithm.make, "total_timesteps": total_timesteps, "seeds": seeds}
    values |= {f"grid[{name!r}]": column for name, column in grid.items()}
    for name, value in (algorithm.defaults | shared.settings).items():
        # To our agents, None means the default.
        if name != "num_threads" and not (value is None and algorithm.checks(name)):
            values[f"the setting {name}"] = algorithm.checked_value(name, value)
    params, defaults = keywords.pop("params", None) or {}, {}
    if isinstance(source, TaskEnvs):
        task = source.task
        defaults = {"max_episode_steps": task.max_episode_steps, **vars(task.definition.defaults()), **task.identity}
    values |= {f"the envs' {name}": value for name, value in {**defaults, **params, **keywords}.items()}
    if shared.curriculum is not None:
        values["the curriculum"] = _digest(json.dumps(shared.curriculum.__getstate__(), sort_keys=True).encode())
    return {name: as_text(value) for name, value in values.items()}


def as_text(value: object) -> str:
    """Return text that is the same in every process for equal values, such as 1 and 1.0, or a list and an array."""
    if isinstance(value, np.ndarray | np.generic) and value.size <= _MAX_LISTED:
        value = value.tolist()
    if isinstance(value, list | tuple) and len(value) <= _MAX_LISTED:
        return f"[{', '.join(map(as_text, value))}]"
    if isinstance(value, list | tuple):
        return f"{len(value)} values {_digest(', '.join(map(as_text, value)).encode())}"
    if isinstance(value, Real) and not isinstance(value, int):
        return repr(float(value)).removesuffix(".0")
    if callable(value):
        return _callable_as_text(value)
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return f"an array of shape {array.shape} {_digest(array.tobytes())}"
    if isinstance(value, set | frozenset):
        return as_text(sorted(map(as_text, value)))
    return _ADDRESS.sub("", str(value))


def _callable_as_text(function: Callable[..., Any]) -> str:
    """Return a callable's full name, with the values that tell it from others of that name."""
    if isinstance(function, functools.partial):
        return _callable_as_text(function.func) + _arguments_as_text(dict(enumerate(function.args)) | function.keywords)
    held: dict[str, Any] = {}
    if inspect.isfunction(function):
        parameters = inspect.signature(function).parameters.values()
        held = {each.name: each.default for each in parameters}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The enclosing function has not assigned this variable yet.
                held[name] = cell.cell_contents
    elif not isinstance(function, type):
        held = getattr(getattr(function, "__self__", function), "__dict__", {})
    # Anything that can change, such as a list of results, may differ when the same sweep is called again.
    fixed = {name: _full_name(value) if callable(value) else value for name, value in held.items() if _is_fixed(value)}
    return _full_name(function) + _arguments_as_text(fixed)


def _is_fixed(value: object) -> bool:
    is_plain = isinstance(value, Real | str | tuple | None)
    return is_plain or (callable(value) and value is not inspect.Parameter.empty)


def _arguments_as_text(arguments: Mapping[Any, object]) -> str:
    listed = sorted(f"{name}={as_text(value)}" for name, value in arguments.items())
    return f"({', '.join(listed)})" if listed else ""


def _full_name(function: Callable[..., Any]) -> str:
    """Return the module and name of a callable. A lambda has no name, so its code stands in for one."""
    if function in AGENTS.values():
        return function.__name__
    named = function if hasattr(function, "__qualname__") else type(function)
    name = f"{getattr(named, '__module__', None)}.{named.__qualname__}"
    return f"{name} {_code_digest(function.__code__)}" if name.endswith("<lambda>") else name


def _code_digest(code: CodeType) -> str:
    constants = [_code_digest(each) if isinstance(each, CodeType) else as_text(each) for each in code.co_consts]
    return _digest(code.co_code + repr((constants, code.co_names)).encode())


def _digest(data: bytes) -> str:
    return f"#{hashlib.sha256(data).hexdigest()[:12]}"
