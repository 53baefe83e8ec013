"""The attributes that `SyncVectorEnv` would find on each of its envs, for `get_attr`, `set_attr` and `call`."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from widestep import _seeding
from widestep._definition import Choice
from widestep._errors import suggestion

if TYPE_CHECKING:
    from widestep._env import VectorEnv

_ALIASES = {"_sutton_barto_reward": "sutton_barto_reward"}

_READ_ONLY: dict[str, Callable[["VectorEnv"], Sequence[Any]]] = {
    "observation_space": lambda envs: [envs.single_observation_space] * envs.num_envs,
    "action_space": lambda envs: [envs.single_action_space] * envs.num_envs,
    "spec": lambda envs: [envs.spec and replace(envs.spec, max_episode_steps=envs._step_limit)] * envs.num_envs,
    "metadata": lambda envs: [envs.metadata] * envs.num_envs,
    "render_mode": lambda envs: [envs.render_mode] * envs.num_envs,
    "_max_episode_steps": lambda envs: [envs._step_limit] * envs.num_envs,
    "_elapsed_steps": lambda envs: envs._engine.steps[: envs.num_envs].tolist(),
    "np_random_seed": lambda envs: _seeding.seeds_in_force(envs._engine),
}


def _names(envs: "VectorEnv") -> list[str]:
    return [*envs._settings, *envs._task.definition.derived, "state", *_READ_ONLY]


def _parameter(envs: "VectorEnv", name: str) -> list[Any]:
    entry = next(entry for entry in envs._task.definition.parameters if entry.name == name)
    value = envs._settings[name].value
    # A float32 goes by its shortest decimal, so that 0.3 comes back as 0.3.
    values = value.astype(str).astype(float).tolist() if isinstance(value, np.ndarray) else [value] * envs.num_envs
    return [entry.values[int(position)] for position in values] if isinstance(entry, Choice) else values


def _derived(envs: "VectorEnv", name: str) -> list[Any]:
    formula, names = envs._task.definition.derived[name], list(envs._settings)
    by_env = zip(*(_parameter(envs, each) for each in names), strict=True)
    return [formula(SimpleNamespace(**dict(zip(names, values, strict=True)))) for values in by_env]


def read_attribute(envs: "VectorEnv", name: str) -> Sequence[Any]:
    """One value for each env."""
    name = _ALIASES.get(name, name)
    if name == "render":
        return envs.render() or [None] * envs.num_envs
    if name == "state":
        return list(envs.get_state())
    with envs._engine:
        envs._ensure_seeded()
        if name in envs._user_attributes:
            return envs._user_attributes[name]
        if name in envs._settings:
            return _parameter(envs, name)
        if name in envs._task.definition.derived:
            return _derived(envs, name)
        if name in _READ_ONLY:
            return _READ_ONLY[name](envs)
        if name == "np_random" and envs._engine.generators is not None:
            return _seeding.generator_copies(envs._engine.generators[: envs.num_envs])
    raise AttributeError(f"{envs._task.id} has no attribute {name!r}; {suggestion(name, _names(envs))}")


def write_attribute(envs: "VectorEnv", name: str, values: Any) -> None:
    """A list or tuple holds a value for each env. Anything else is the value for all."""
    name = _ALIASES.get(name, name)
    one_each = isinstance(values, list | tuple)
    if one_each and len(values) != envs.num_envs:
        raise ValueError(f"values for {name} has length {len(values)}, but there are {envs.num_envs} envs")
    if name in envs._settings:
        envs.set_params(**{name: values})
    elif name == "state":
        envs.set_state(values)
    elif name in envs._task.definition.derived:
        # Programs written for Gymnasium set these by hand, after the values that they derive from.
        if not np.allclose(values, read_attribute(envs, name), rtol=1e-6, atol=0):
            raise ValueError(f"{envs._task.id} derives {name!r} from its other parameters: set those")
    elif name in (*_READ_ONLY, "np_random", "render"):
        raise AttributeError(f"{name!r} cannot be set on {envs._task.id}")
    elif difflib.get_close_matches(name.lower(), map(str.lower, envs._settings), cutoff=0.8):
        raise AttributeError(f"{envs._task.id} has no parameter {name!r}; {suggestion(name, envs._settings)}")
    else:
        with envs._engine:
            envs._user_attributes[name] = list(values) if one_each else [values] * envs.num_envs
