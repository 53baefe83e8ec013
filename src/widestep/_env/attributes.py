"""The attributes that `SyncVectorEnv` would find on each of its envs, for `get_attr`, `set_attr` and `call`."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from widestep._base.errors import suggestion
from widestep._env import seeding
from widestep._env.batch import Batch
from widestep._tasks.definition import Choice

_ALIASES = {"_sutton_barto_reward": "sutton_barto_reward"}

_FROM_THE_ENV = ("observation_space", "action_space", "spec", "metadata", "render_mode")
_FROM_THE_BATCH: dict[str, Callable[[Batch], Sequence[Any]]] = {
    "_max_episode_steps": lambda batch: [batch.step_limit] * batch.count,
    "_elapsed_steps": lambda batch: batch.arrays["steps"].tolist(),
    "np_random_seed": lambda batch: seeding.seeds_in_force(batch.arrays["streams"]),
}
_READ_ONLY = (*_FROM_THE_ENV, *_FROM_THE_BATCH)


def _from_the_env(envs: Any, batch: Batch, name: str) -> Any:
    if name == "spec":
        return envs.spec and replace(envs.spec, max_episode_steps=batch.step_limit)
    return getattr(envs, f"single_{name}" if name.endswith("_space") else name)


def _names(batch: Batch) -> list[str]:
    return [*batch.settings, *batch.task.definition.derived, "state", *_READ_ONLY]


def _parameter(batch: Batch, name: str) -> list[Any]:
    entry = next(entry for entry in batch.task.definition.parameters if entry.name == name)
    value = batch.settings[name].value
    # A float32 goes by its shortest decimal, so that 0.3 comes back as 0.3.
    values = value.astype(str).astype(float).tolist() if isinstance(value, np.ndarray) else [value] * batch.count
    return [entry.values[int(position)] for position in values] if isinstance(entry, Choice) else values


def _derived(batch: Batch, name: str) -> list[Any]:
    formula, names = batch.task.definition.derived[name], list(batch.settings)
    by_env = zip(*(_parameter(batch, each) for each in names), strict=True)
    return [formula(SimpleNamespace(**dict(zip(names, values, strict=True)))) for values in by_env]


def read_attribute(envs: Any, batch: Batch, name: str) -> Sequence[Any]:
    """One value for each of the envs, whose batch this is."""
    name = _ALIASES.get(name, name)
    if name == "render":
        return envs.render() or [None] * batch.count
    if name == "state":
        return list(envs.get_state())
    with batch.lock:
        batch.ensure_seeded()
        if name in batch.user_attributes:
            return batch.user_attributes[name]
        if name in batch.settings:
            return _parameter(batch, name)
        if name in batch.task.definition.derived:
            return _derived(batch, name)
        if name in _FROM_THE_ENV:
            return [_from_the_env(envs, batch, name)] * batch.count
        if name in _FROM_THE_BATCH:
            return _FROM_THE_BATCH[name](batch)
        if name == "np_random" and batch.exact:
            return seeding.generator_copies(batch.arrays["generators"])
    raise AttributeError(f"{batch.task.id} has no attribute {name!r}; {suggestion(name, _names(batch))}")


def write_attribute(envs: Any, batch: Batch, name: str, values: Any) -> None:
    """A list or tuple holds a value for each env. Anything else is the value for all."""
    name = _ALIASES.get(name, name)
    one_each = isinstance(values, list | tuple)
    if one_each and len(values) != batch.count:
        raise ValueError(f"values for {name} has length {len(values)}, but there are {batch.count} envs")
    if name in batch.settings:
        envs.set_params(**{name: values})
    elif name == "state":
        envs.set_state(values)
    elif name in batch.task.definition.derived:
        # Programs written for Gymnasium set these by hand, after the values that they derive from.
        if not np.allclose(values, read_attribute(envs, batch, name), rtol=1e-6, atol=0):
            raise ValueError(f"{batch.task.id} derives {name!r} from its other parameters: set those")
    elif name in (*_READ_ONLY, "np_random", "render"):
        raise AttributeError(f"{name!r} cannot be set on {batch.task.id}")
    elif difflib.get_close_matches(name.lower(), map(str.lower, batch.settings), cutoff=0.8):
        raise AttributeError(f"{batch.task.id} has no parameter {name!r}; {suggestion(name, batch.settings)}")
    else:
        with batch.lock:
            batch.user_attributes[name] = list(values) if one_each else [values] * batch.count
