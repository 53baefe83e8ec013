"""Emulates the per-env attributes of Gymnasium's `SyncVectorEnv`, for `get_attr`, `set_attr` and `call`.

A batch has no Python object for each env, so every attribute is computed from its arrays and parameters on request.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn, Protocol

import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import ArrayLike

from widestep._base.errors import closest_name, suggestion
from widestep._base.inputs import real_array
from widestep._base.parameters import Choice, Formula
from widestep._env import seeding
from widestep._env.batch import Batch
from widestep._env.mujoco_attributes import MujocoView
from widestep._env.specs import BATCH_ONLY_KEYWORDS, single_specs
from widestep._env.step_results import observation_of_env
from widestep._tasks.built_in import BuiltInTask

_SHARED_ATTRIBUTES = ("observation_space", "action_space", "metadata", "render_mode")
_BATCH_ATTRIBUTES: dict[str, Callable[[Batch], Sequence[int | None]]] = {
    "_max_episode_steps": lambda batch: [batch.step_limit] * batch.count,
    "_elapsed_steps": lambda batch: batch.arrays["steps"].tolist(),
    "np_random_seed": lambda batch: seeding.current_seeds(batch.arrays["streams"]),
}
_READABLE = (*_SHARED_ATTRIBUTES, "spec", *_BATCH_ATTRIBUTES)

# Gymnasium and widestep assign these on the env objects, even if a task has a parameter of the same name.
_ENV_MEMBERS = ("spec", "metadata", "closed", "observation_space", "action_space", "render_mode", "np_random")

_GIVE_WHEN_MADE = "give it as a keyword to make_vec or gymnasium.make"
_GIVE_LIMIT = "give max_episode_steps to make_vec or gymnasium.make"
# No env lets these names be assigned, whatever its task. Each has its advice.
_FIXED = {
    **dict.fromkeys((*BATCH_ONLY_KEYWORDS, "exact", "num_threads", "backend"), _GIVE_WHEN_MADE),
    **dict.fromkeys(("max_episode_steps", "_max_episode_steps"), _GIVE_LIMIT),
    "_elapsed_steps": "only a reset changes the count of steps",
    "np_random_seed": "give the seed to reset",
    "params": "set each parameter by its own name",
}
# A single env lets these be assigned, but the envs of a batch do not have their own.
_NOT_PER_ENV = {
    **dict.fromkeys((*_SHARED_ATTRIBUTES, "spec"), "all the envs share it, so assign it on the vector env"),
    **dict.fromkeys(("np_random", "_np_random", "_np_random_seed"), "give the seeds to reset"),
    **dict.fromkeys(("reset", "step", "render", "close"), "the envs run in compiled code, so use a wrapper"),
}


class _Envs(Protocol):
    """The members of `VectorEnv` that are called here. That class imports this module, so it cannot be named."""

    spec: EnvSpec | None

    def render(self) -> Sequence[object] | None: ...
    def get_state(self) -> np.ndarray: ...
    def set_state(self, state: ArrayLike) -> object: ...
    def set_params(self, /, **params: Any) -> None: ...


class _DerivedList(list[float]):
    """The value of a derived list, such as `AVAIL_TORQUE`. It refuses edits, since they would have no effect."""

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("this list is derived from the task's parameters, so set those, or edit a copy")

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[type, tuple[list[float]]]:
        """Copy or pickle it as a plain list."""
        return list, (list(self),)


def _state_fields(batch: Batch) -> tuple[str, ...]:
    """Return the names in the state of a user's task, which would be attributes of the same env in Gymnasium."""
    return () if isinstance(batch.task, BuiltInTask) else batch.task.definition.state


def is_task_attribute(batch: Batch, name: str) -> bool:
    """Return True if the name belongs to the task: its state, a parameter, a table or an attribute of Gymnasium's."""
    definition = batch.task.definition
    groups = batch.settings, definition.derived, definition.aliases, definition.attributes, batch.task.tables
    return name == "state" or any(name in group for group in groups) or name in _state_fields(batch)


def _refusal(batch: Batch, name: str) -> str | None:
    """Return the advice for a name that means something but can never be assigned, and None for any other name."""
    definition = batch.task.definition
    if name in definition.attributes:
        return definition.attributes[name].advice
    if name in batch.task.tables:
        return f"a table is fixed once the envs are made, so {_GIVE_WHEN_MADE}"
    if name in _state_fields(batch):
        return "it is part of the state, so assign state or call set_state"
    if any(option.name == name for option in definition.options):
        return "give it to reset, in options"
    return definition.refused.get(name) or _FIXED.get(name)


def is_reserved(batch: Batch, name: str) -> bool:
    """Return True if an assignment to this name on an env object must reach the task, or be refused."""
    return name not in _ENV_MEMBERS and (is_task_attribute(batch, name) or _refusal(batch, name) is not None)


def _made_with(batch: Batch) -> dict[str, Any]:
    """Return the arguments of `make_vec` that cannot change."""
    arguments = {name: value for name, value in batch.arguments.items() if name in _FIXED}
    return arguments | {"max_episode_steps": batch.step_limit, "backend": batch.backend}


def check_own_attribute(batch: Batch, name: str, value: Any) -> None:
    """Raise AttributeError unless an env object may keep this value as a plain attribute, which has no other effect."""
    made_with = _made_with(batch)
    if not is_reserved(batch, name) or (name in made_with and np.array_equal(value, made_with[name])):
        return
    name = batch.task.definition.aliases.get(name, name)
    if name in batch.settings:
        advice: str | None = f"call set_params({name}=...)"
    elif name == "state":
        advice = "call set_state"
    elif name in batch.task.definition.derived:
        advice = _derived_advice(batch, name)
    else:
        advice = _refusal(batch, name)
    raise AttributeError(f"{name!r} cannot be assigned on envs of {batch.task.id}: {advice}")


def _derived_advice(batch: Batch, name: str) -> str:
    if any(keyword.name == name for keyword in batch.task.definition.keywords):
        return f"{name!r} cannot change once envs of {batch.task.id} are made, so {_GIVE_WHEN_MADE}"
    return f"{batch.task.id} derives {name!r} from its other parameters and keywords, so set those"


def _parameter_values(batch: Batch, name: str) -> list[Any]:
    """Return each env's value of a parameter, as a Python float or as one of the parameter's choices."""
    entry = next(entry for entry in batch.task.definition.parameters if entry.name == name)
    value = batch.settings[name].value
    # Convert a float32 through its shortest decimal form, so that 0.3 comes back as 0.3.
    values = value.astype(str).astype(float).tolist() if isinstance(value, np.ndarray) else [value] * batch.count
    return [entry.values[int(position)] for position in values] if isinstance(entry, Choice) else values


def _formula_values(batch: Batch, formula: Formula) -> list[Any]:
    """Return each env's value of a quantity that the task computes from its parameters, such as `total_mass`."""
    names = list(batch.settings)
    by_env = zip(*(_parameter_values(batch, each) for each in names), strict=True)
    results = (formula(SimpleNamespace(**dict(zip(names, values, strict=True)))) for values in by_env)
    return [_DerivedList(result) if isinstance(result, list) else result for result in results]


def _observation(batch: Batch, env: int) -> object:
    with batch.lock:
        batch.ensure_seeded()
        return observation_of_env(batch.observe()[0], env)


def _gymnasium_values(envs: _Envs, batch: Batch, name: str) -> list[Any]:
    """Return each env's value of one of the definition's `attributes`."""
    attribute = batch.task.definition.attributes[name]
    if attribute.value:
        with batch.lock:
            batch.ensure_seeded()
            return _formula_values(batch, attribute.value)
    if not attribute.is_live:
        raise AttributeError(f"{batch.task.id} has no {name!r} in widestep: {attribute.advice}")
    if name in ("_get_obs", "_get_ob"):
        return [partial(_observation, batch, env) for env in range(batch.count)]
    return [getattr(MujocoView(envs, env), name) for env in range(batch.count)]


def _state_values(envs: _Envs, batch: Batch, name: str) -> list[Any]:
    """Return each env's value of one field of a user's state."""
    if not batch.started:  # This is an AttributeError so that `hasattr` works.
        raise AttributeError(f"{name!r} is part of the state, so it has no value before a reset")
    states = envs.get_state()
    states.flags.writeable = False  # Editing this copy in place would silently do nothing.
    return list(states[name] if states.dtype.names else states[:, _state_fields(batch).index(name)])


def read_attribute(envs: _Envs, batch: Batch, name: str) -> Sequence[Any]:
    """Return the attribute's value for each env. `batch` is the batch behind `envs`, and must not be locked."""
    definition = batch.task.definition
    name = definition.aliases.get(name, name)
    if name == "render":
        return envs.render() or [None] * batch.count
    if name == "state":
        return list(envs.get_state())
    if name in definition.attributes:
        return _gymnasium_values(envs, batch, name)
    with batch.lock:
        batch.ensure_seeded()
        if name in batch.settings:
            return _parameter_values(batch, name)
        if name in definition.derived:
            return _formula_values(batch, definition.derived[name])
        if name in batch.task.tables:
            return [batch.task.tables[name]] * batch.count
        if name in batch.user_attributes:
            return batch.user_attributes[name]
        if name == "spec":
            return single_specs(envs.spec, batch)
        if name in _SHARED_ATTRIBUTES:
            return [getattr(envs, f"single_{name}" if name.endswith("_space") else name)] * batch.count
        if name in _BATCH_ATTRIBUTES:
            return _BATCH_ATTRIBUTES[name](batch)
        if name == "np_random" and batch.exact:
            return seeding.generator_copies(batch.arrays["generators"])
    if name in _state_fields(batch):
        return _state_values(envs, batch, name)
    if name in (made_with := _made_with(batch)):
        return [made_with[name]] * batch.count
    known = [*batch.settings, *definition.derived, *batch.task.tables, "state", *_READABLE, *batch.user_attributes]
    raise AttributeError(f"{batch.task.id} has no attribute {name!r}; {suggestion(name, known)}")


def _has_values(envs: _Envs, batch: Batch, name: str, values: Sequence[Any]) -> bool:
    """Return True if the name is an attribute of Gymnasium's that has these values already."""
    attribute = batch.task.definition.attributes.get(name)
    return bool(attribute and attribute.value) and all(map(np.array_equal, values, read_attribute(envs, batch, name)))


def write_attribute(envs: _Envs, batch: Batch, name: str, values: Any) -> None:
    """Set an attribute from a list or tuple with a value for each env, or from any other value for all of them."""
    definition = batch.task.definition
    name = definition.aliases.get(name, name)
    is_per_env = isinstance(values, list | tuple)
    each = list(values) if is_per_env else [values] * batch.count
    if name in definition.derived:
        # Programs written for Gymnasium update a derived value themselves after changing a parameter. Ours has
        # already followed the parameter, so accept the assignment if the two agree.
        given, present = real_array(values, name), np.array(read_attribute(envs, batch, name))
        if given.shape not in (present.shape, present.shape[1:]) or not np.allclose(given, present, rtol=1e-6, atol=0):
            raise ValueError(_derived_advice(batch, name))
    elif name not in (*batch.settings, "state") and (advice := _refusal(batch, name) or _NOT_PER_ENV.get(name)):
        if len(each) != batch.count or not _has_values(envs, batch, name, each):
            raise AttributeError(f"{name!r} cannot be set on {batch.task.id}: {advice}")
    elif len(each) != batch.count:
        raise ValueError(f"values for {name} has length {len(each)}, but there are {batch.count} envs")
    elif name in batch.settings:
        envs.set_params(**{name: values})
    elif name == "state":
        envs.set_state(values)
    elif any(closest_name(name, [known]) for known in (*batch.settings, *batch.task.tables)):
        # Storing a misspelt parameter as a new attribute would leave the physics unchanged without a word.
        hint = suggestion(name, [*batch.settings, *batch.task.tables])
        raise AttributeError(f"{batch.task.id} has no parameter {name!r}; {hint}")
    else:
        with batch.lock:
            batch.user_attributes[name] = each
