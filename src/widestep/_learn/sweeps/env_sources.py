"""The two ways in which a sweep gets its envs: from a task's id, or from a user's function."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from widestep._env.vector import VectorEnv, make_vec
from widestep._learn.sweeps.callables import keywords_of, short_name
from widestep._learn.targets import make_vec_with_step_limit
from widestep._learn.training_envs import task_id_of
from widestep._tasks.registered_task import RegisteredTask

PARAMETER_PREFIX = "params."  # A name that starts with this is always a parameter of the envs.
MAKE_VEC_ARGUMENTS = inspect.signature(make_vec).parameters.keys() - {"shorthand"}

# This makes a vector env, given the number of envs and parameters as keywords.
EnvMaker = Callable[..., gymnasium.vector.VectorEnv]


class TaskEnvs:
    """Makes the envs of a registered task, with same-step autoreset and a step limit.

    Attributes:
        name: The task's id.
        parameters: The names of its parameters and data tables.
        own_arguments: The names that mean an argument of `make_vec`, even if a parameter has the same name.
    """

    own_arguments = frozenset(MAKE_VEC_ARGUMENTS)

    def __init__(self, task: RegisteredTask) -> None:
        self.task, self.name, self.parameters = task, task.id, parameter_names(task)

    def is_known_to_take(self, name: str) -> bool:
        definition = self.task.definition
        return name in {
            *self.own_arguments,
            *self.parameters,
            *definition.refused,
            *(k.name for k in definition.keywords),
        }

    def make(self, num_envs: int, keywords: Mapping[str, Any], num_threads: int | None) -> VectorEnv:
        keywords = {"autoreset_mode": "SameStep", **keywords}
        return make_vec_with_step_limit(self.task, num_envs, num_threads=num_threads, **keywords)

    def id_and_action_space(self, keywords: Mapping[str, Any]) -> tuple[str | None, gymnasium.Space]:
        """Return what an agent's default settings depend on."""
        return self.task.id, self.task.default_spaces()[1]


class FunctionEnvs:
    """Makes envs by calling a user's function. It has the members of `TaskEnvs`.

    Its `parameters` are the keywords that the function's signature names.
    """

    own_arguments: frozenset[str] = frozenset()

    def __init__(self, function: EnvMaker) -> None:
        self.function, self.name, self.parameters = function, short_name(function), set(keywords_of(function).named)

    def is_known_to_take(self, name: str) -> bool:
        return name == "params" or name in self.parameters

    def make(self, num_envs: int, keywords: Mapping[str, Any], num_threads: int | None) -> gymnasium.vector.VectorEnv:
        plain = dict(keywords)
        params = plain.pop("params", None) or {}
        if twice := sorted(plain.keys() & params.keys()):
            raise ValueError(f"{twice[0]!r} is given both by itself and in params")
        envs = self.function(num_envs, **plain, **params)
        if not isinstance(envs, gymnasium.vector.VectorEnv):
            raise TypeError(f"{self.name} must return a Gymnasium vector env, not {type(envs).__name__}")
        if envs.num_envs != num_envs:
            envs.close()
            raise ValueError(f"{self.name} was called with num_envs={num_envs}, but returned {envs.num_envs} envs")
        return envs

    def id_and_action_space(self, keywords: Mapping[str, Any]) -> tuple[str | None, gymnasium.Space]:
        with contextlib.closing(self.make(1, keywords, 1)) as envs:
            return task_id_of(envs), envs.single_action_space


EnvSource = TaskEnvs | FunctionEnvs


def with_params_gathered(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords as `make_vec` takes them, with each name such as "params.gamma" moved into `params`."""
    gathered = dict(keywords)
    prefixed = [name for name in keywords if name.startswith(PARAMETER_PREFIX)]
    if params := {name.removeprefix(PARAMETER_PREFIX): gathered.pop(name) for name in prefixed}:
        gathered["params"] = {**(gathered.get("params") or {}), **params}
    return gathered


def parameter_names(task: RegisteredTask) -> set[str]:
    """Return the names of the task's parameters and data tables."""
    return {*task.parameter_order, *getattr(task, "tables", ())}
