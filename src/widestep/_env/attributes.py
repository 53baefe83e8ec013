"""Emulates the per-env attributes of Gymnasium's `SyncVectorEnv`, for `get_attr`, `set_attr` and `call`.

A batch has no Python object for each env, so every attribute is computed from its arrays and parameters on request.
"""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import ArrayLike

from widestep._base.errors import suggestion
from widestep._env import seeding
from widestep._env.batch import Batch
from widestep._tasks.definition import Choice

# These attributes of Gymnasium's envs go by another name in ours.
_ALIASES = {"_sutton_barto_reward": "sutton_barto_reward"}

_SHARED_ATTRIBUTES = ("observation_space", "action_space", "spec", "metadata", "render_mode")
_BATCH_ATTRIBUTES: dict[str, Callable[[Batch], Sequence[int | None]]] = {
    "_max_episode_steps": lambda batch: [batch.step_limit] * batch.count,
    "_elapsed_steps": lambda batch: batch.arrays["steps"].tolist(),
    "np_random_seed": lambda batch: seeding.current_seeds(batch.arrays["streams"]),
}
_READ_ONLY = (*_SHARED_ATTRIBUTES, *_BATCH_ATTRIBUTES)


class _Envs(Protocol):
    """The members of `VectorEnv` that are called here. That class imports this module, so it cannot be named."""

    spec: EnvSpec | None

    def render(self) -> Sequence[object] | None: ...
    def get_state(self) -> np.ndarray: ...
    def set_state(self, state: ArrayLike) -> object: ...
    def set_params(self, /, **params: Any) -> None: ...


def _shared_attribute(envs: _Envs, batch: Batch, name: str) -> object:
    """Return an attribute that is the same for every env, as a single env would have it."""
    if name == "spec":
        return envs.spec and replace(envs.spec, max_episode_steps=batch.step_limit)
    return getattr(envs, f"single_{name}" if name.endswith("_space") else name)


def _known_names(batch: Batch) -> list[str]:
    return [*batch.settings, *batch.task.definition.derived, "state", *_READ_ONLY]


def _parameter_values(batch: Batch, name: str) -> list[Any]:
    """Return each env's value of a parameter, as a Python float or as one of the parameter's choices."""
    entry = next(entry for entry in batch.task.definition.parameters if entry.name == name)
    value = batch.settings[name].value
    # Convert a float32 through its shortest decimal form, so that 0.3 comes back as 0.3.
    values = value.astype(str).astype(float).tolist() if isinstance(value, np.ndarray) else [value] * batch.count
    return [entry.values[int(position)] for position in values] if isinstance(entry, Choice) else values


def _derived_values(batch: Batch, name: str) -> list[Any]:
    """Return each env's value of a quantity that the task computes from its parameters, such as `total_mass`."""
    formula, names = batch.task.definition.derived[name], list(batch.settings)
    by_env = zip(*(_parameter_values(batch, each) for each in names), strict=True)
    return [formula(SimpleNamespace(**dict(zip(names, values, strict=True)))) for values in by_env]


def read_attribute(envs: _Envs, batch: Batch, name: str) -> Sequence[Any]:
    """Return the attribute's value for each env. `batch` is the batch behind `envs`, and must not be locked."""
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
            return _parameter_values(batch, name)
        if name in batch.task.definition.derived:
            return _derived_values(batch, name)
        if name in _SHARED_ATTRIBUTES:
            return [_shared_attribute(envs, batch, name)] * batch.count
        if name in _BATCH_ATTRIBUTES:
            return _BATCH_ATTRIBUTES[name](batch)
        if name == "np_random" and batch.exact:
            return seeding.generator_copies(batch.arrays["generators"])
    raise AttributeError(f"{batch.task.id} has no attribute {name!r}; {suggestion(name, _known_names(batch))}")


def write_attribute(envs: _Envs, batch: Batch, name: str, values: Any) -> None:
    """Set an attribute from a list or tuple with a value for each env, or from any other value for all of them."""
    name = _ALIASES.get(name, name)
    is_per_env = isinstance(values, list | tuple)
    if is_per_env and len(values) != batch.count:
        raise ValueError(f"values for {name} has length {len(values)}, but there are {batch.count} envs")
    if name in batch.settings:
        envs.set_params(**{name: values})
    elif name == "state":
        envs.set_state(values)
    elif name in batch.task.definition.derived:
        # Programs written for Gymnasium update a derived value themselves after changing a parameter. Ours has
        # already followed the parameter, so accept the assignment if the two agree.
        if not np.allclose(values, read_attribute(envs, batch, name), rtol=1e-6, atol=0):
            raise ValueError(f"{batch.task.id} derives {name!r} from its other parameters: set those")
    elif name in (*_READ_ONLY, "np_random", "render"):
        raise AttributeError(f"{name!r} cannot be set on {batch.task.id}")
    elif difflib.get_close_matches(name.lower(), map(str.lower, batch.settings), cutoff=0.8):
        # Storing a misspelt parameter as a new attribute would leave the physics unchanged without a word.
        raise AttributeError(f"{batch.task.id} has no parameter {name!r}; {suggestion(name, batch.settings)}")
    else:
        with batch.lock:
            batch.user_attributes[name] = list(values) if is_per_env else [values] * batch.count
