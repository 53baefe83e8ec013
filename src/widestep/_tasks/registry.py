"""The tasks that `make_vec` knows, here and in Gymnasium's registry."""

import functools
import importlib
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from widestep._base.backends import load_native
from widestep._base.errors import suggestion
from widestep._base.inputs import finite_array
from widestep._tasks.definition import Bounds, Definition
from widestep._tasks.fields import Field, Fields, field_of
from widestep.spaces import Box

NAMESPACE = "widestep"
MAX_STEPS = 2**31 - 1


class RegisteredTask(ABC):
    """What the envs need of a task, whoever compiled it."""

    id: str
    max_episode_steps: int | None
    reward_threshold: float | None = None
    quick = False  # a few hundred envs surely step in microseconds

    @property
    @abstractmethod
    def definition(self) -> Definition: ...

    @property
    def draws(self) -> bool:
        return True

    @abstractmethod
    def table_address(self, backend: str, exact: bool) -> int:
        """Of the table of functions in cext/engine/table.pxd, which must live as long as this object."""

    def configured(self, keywords: Mapping[str, Any]) -> tuple["RegisteredTask", dict[str, Any]]:
        """The task as shaped by those keywords of `make_vec` that are not physics parameters, and the rest."""
        return self, dict(keywords)

    @property
    def keywords(self) -> dict[str, Any]:
        """Those that `configured` took."""
        return {}

    @property
    def identity(self) -> dict[str, Any]:
        """What a snapshot must agree on besides the id, in values that JSON keeps as they are."""
        return {}

    def fields(self, exact: bool) -> Fields:
        real = np.dtype(np.float64 if exact else np.float32)
        observation_space, action_space = self.default_spaces()
        return Fields(
            state=Field(real, (len(self.definition.state),), in_rows=True),
            actions=Field(np.dtype(np.float32), (field_of(action_space).size,), in_rows=True),
            observations=field_of(observation_space),
            rewards=Field(real),
        )

    def checked_state(self, state: Any, field: Field, num_envs: int) -> np.ndarray:
        """What a user gives as the state, as a contiguous array of the field, for each env or once for all."""
        return finite_array(state, "state", field.dtype, shapes=[(num_envs, *field.shape), field.shape], copy=False)

    def constants(self, lowest: Any, highest: Any) -> tuple[float, ...]:
        """What the physics reads after the parameters, when those are all from `lowest` to `highest`."""
        return ()

    def failure(self, env: int, cause: int) -> Exception:
        """The exception for a function of the table that failed."""
        return RuntimeError(f"{self.id} failed in env {env}")

    def spaces(self, lowest: Any, highest: Any) -> tuple[Any, Any]:
        """The observation and action spaces that hold for all parameters from `lowest` to `highest`."""

        def enclosing(bounds: Bounds) -> Box:
            ends = np.array([bounds(lowest), bounds(highest)], np.float32)
            return Box(ends[..., 0].min(0), ends[..., 1].max(0))

        actions = self.definition.actions
        return (
            enclosing(self.definition.observation_bounds),
            Discrete(actions) if isinstance(actions, int) else enclosing(actions),
        )

    def default_spaces(self) -> tuple[Any, Any]:
        defaults = self.definition.defaults()
        return self.spaces(defaults, defaults)


@dataclass(frozen=True)
class BuiltInTask(RegisteredTask):
    id: str
    module: str  # in cext/tasks
    max_episode_steps: int
    reward_threshold: float | None
    quick: bool = True
    chosen: tuple[tuple[str, Any], ...] = ()  # the keywords that are not at their defaults

    @property
    def definition(self) -> Definition:
        return _definition(self.module, self.chosen)

    def table_address(self, backend: str, exact: bool) -> int:
        size = len(self.definition.observation_bounds(self.definition.defaults()))
        return load_native(self.module, "exact" if exact else backend).TABLE_ADDRESSES[size]

    def configured(self, keywords: Mapping[str, Any]) -> tuple[RegisteredTask, dict[str, Any]]:
        rest, chosen = dict(keywords), []
        for name, reason in self.definition.refused.items():
            if name in rest:
                raise TypeError(f"{self.id} does not take {name!r}: {reason}")
        for entry in self.definition.keywords:
            value = entry.check(rest.pop(entry.name, self.keywords.get(entry.name, entry.default)), entry.name)
            if value != entry.default:
                chosen.append((entry.name, value))
        return self if tuple(chosen) == self.chosen else replace(self, chosen=tuple(chosen)), rest

    @property
    def keywords(self) -> dict[str, Any]:
        return dict(self.chosen)

    @property
    def identity(self) -> dict[str, Any]:
        return {name: str(value) for name, value in self.chosen}

    def fields(self, exact: bool) -> Fields:
        fields, definition = super().fields(exact), self.definition
        entries = [(name, fields.rewards.dtype) for name in (*definition.start_info, *definition.step_info)]
        return replace(
            fields,
            state=replace(fields.state, shape=(len(definition.state) + definition.hidden_state,)),
            hidden_rows=definition.hidden_state,
            info=Field(np.dtype(entries)) if entries else None,
            start_info=definition.start_info,
        )

    def constants(self, lowest: Any, highest: Any) -> tuple[float, ...]:
        # No classic task can overflow within half of each default, so there its steps are spared the check.
        may_overflow = any(
            abs(getattr(end, name) - default) > abs(default) / 2
            for name, default in vars(self.definition.defaults()).items()
            for end in (lowest, highest)
        )
        return (*self.definition.constants, may_overflow)

    def failure(self, env: int, cause: int) -> Exception:
        return FloatingPointError(
            f"the physics of {self.id} overflowed in env {env}: its parameters, state or action are too extreme"
        )


@functools.lru_cache(maxsize=64)
def _definition(module: str, chosen: tuple[tuple[str, Any], ...]) -> Definition:
    plain: Definition = load_native(module, "baseline").DEFINITION
    return plain.with_keywords(**dict(chosen)) if plain.with_keywords else plain


BUILT_IN = (
    BuiltInTask("CartPole-v0", "cartpole", 200, 195.0),
    BuiltInTask("CartPole-v1", "cartpole", 500, 475.0),
    BuiltInTask("Pendulum-v1", "pendulum", 200, None),
    BuiltInTask("Acrobot-v1", "acrobot", 500, -100.0),
    BuiltInTask("MountainCar-v0", "mountain_car", 200, -110.0),
    BuiltInTask("MountainCarContinuous-v0", "mountain_car_continuous", 999, 90.0),
    BuiltInTask("InvertedPendulum-v5", "inverted_pendulum", 1000, 950.0, quick=False),
    BuiltInTask("InvertedDoublePendulum-v5", "inverted_double_pendulum", 1000, 9100.0, quick=False),
    BuiltInTask("Reacher-v5", "reacher", 50, -3.75, quick=False),
    BuiltInTask("Swimmer-v5", "swimmer", 1000, 360.0, quick=False),
    BuiltInTask("Hopper-v5", "hopper", 1000, 3800.0, quick=False),
    BuiltInTask("Walker2d-v5", "walker2d", 1000, None, quick=False),
    BuiltInTask("HalfCheetah-v5", "half_cheetah", 1000, 4800.0, quick=False),
)
_FIRST_RELEASED = BUILT_IN[:6]

_tasks: dict[str, RegisteredTask] = {}


def is_built_in(id: str) -> bool:
    return isinstance(_tasks.get(id), BuiltInTask)


def is_free(id: str) -> bool:
    """A built-in task gives way to a user's, who may have had the id first, unless it is as old as widestep."""
    return id not in _tasks or (is_built_in(id) and _tasks[id] not in _FIRST_RELEASED)


def add_task(task: RegisteredTask) -> None:
    if not is_free(task.id):
        raise ValueError(f"a task with the id {task.id!r} is already registered")
    if task.id in _tasks:
        warnings.warn(f"your task {task.id} now hides the built-in one of that id", stacklevel=3)
        remove_task(task.id)
    gymnasium.register(
        f"{NAMESPACE}/{task.id}",
        entry_point="widestep._env.single:Env",
        vector_entry_point="widestep._env.vector:make_from_spec",
        max_episode_steps=task.max_episode_steps,
        reward_threshold=task.reward_threshold,
        kwargs={"_task": task.id},  # "id" would clash with that of gymnasium.make
    )
    _tasks[task.id] = task


def remove_task(id: str) -> None:
    del _tasks[id], gymnasium.registry[f"{NAMESPACE}/{id}"]


def task_ids() -> tuple[str, ...]:
    """The ids that `make_vec` takes."""
    return tuple(_tasks)


def find_task(id: str | RegisteredTask) -> RegisteredTask:
    """As in Gymnasium, "module:Id" first imports the module, which may register the task."""
    if isinstance(id, RegisteredTask):
        return id
    if not isinstance(id, str):
        raise TypeError(f"a task's id must be a string, not {id!r}")
    module, _, name = id.rpartition(":")
    if module:
        importlib.import_module(module)
    name = name.removeprefix(f"{NAMESPACE}/")
    if name not in _tasks:
        raise ValueError(f"there is no task {name!r}; {suggestion(name, _tasks)}")
    return _tasks[name]


for _task in BUILT_IN:
    add_task(_task)
