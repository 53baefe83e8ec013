"""Compiles a user's task and adds it to the registry, where `make_vec` finds it."""

import contextlib
import functools
import uuid
from collections.abc import Hashable, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space

from widestep._base.errors import import_extra, suggestion
from widestep._base.inputs import boolean
from widestep._base.parameters import Parameter
from widestep._native.task_table import TaskTable
from widestep._tasks.definition import Definition
from widestep._tasks.fields import Field, Fields
from widestep._tasks.registered_task import RegisteredTask
from widestep._tasks.registry import add_task, find_task, is_free, remove_task
from widestep._user.api.data_tables import TableDigest, checked_table
from widestep._user.api.engine_fields import fields_of
from widestep._user.api.fingerprint import fingerprint
from widestep._user.api.pickling import TaskRecord
from widestep._user.api.state_values import checked_records
from widestep._user.api.task import (
    MAX_PARAMETER,
    Task,
    functions_of,
    is_typed,
    load_task,
    task_description,
    task_record,
)
from widestep._user.api.task_spaces import copy_space
from widestep._user.api.unseeded_draws import warn_of_unseeded_draws

if TYPE_CHECKING:
    from widestep._user.codegen.program import Program


class UserTask(RegisteredTask):
    """A user's `Task` in the form that the registry and the envs need. It is compiled when it is first used.

    When `make_vec` is given other data tables, it gets a variant: a `UserTask` that shares the compiled code of its
    `origin`, and has `replaced_tables` in place of the task's own tables of the same names.
    """

    def __init__(
        self, task: Task, origin: "UserTask | None" = None, replaced_tables: Mapping[str, np.ndarray] | None = None
    ) -> None:
        self.task, self._origin, self._replaced_tables = task, origin, dict(replaced_tables or {})
        self.id, self.max_episode_steps, self.reward_threshold = task.id, task.max_episode_steps, task.reward_threshold
        # A pickle holds this token, so that it can find this very task even after another has taken its id.
        self.token = uuid.uuid4().hex
        self.tables = {**task.tables, **self._replaced_tables}
        self._digests = {name: TableDigest(table) for name, table in self.tables.items()}

    @functools.cached_property
    def program(self) -> "Program":
        """Return the compiled code. The first access imports Numba and compiles the task."""
        if self._origin:
            return self._origin.program
        import_extra("numba", "numba", "a task of your own")
        from widestep._user.dialect.numba_version import require_known_numba

        with require_known_numba():
            from widestep._user.codegen.program import Program

            return Program(self.task)

    @functools.cached_property
    def definition(self) -> Definition:
        task, widest = self.task, (-MAX_PARAMETER, MAX_PARAMETER)
        ranges = task.ranges or {}
        return Definition(
            state=tuple(task.state),
            parameters=tuple(Parameter(name, value, *ranges.get(name, widest)) for name, value in task.params.items()),
            # These two are placeholders. The base class builds its spaces from them, but `spaces` is overridden here.
            observation_bounds=lambda p: (),
            actions=0,
        )

    @property
    def draws(self) -> bool:
        return self.task.draw is not None

    def table(self, backend: str, exact: bool) -> TaskTable:
        if exact:
            raise ValueError(f"exact=True reproduces Gymnasium's own envs, and {self.id} is not one of them")
        if self.program.nan_warning:  # Each new batch of envs calls this method, and may warn of a NaN once.
            self.program.nan_warning.rearm()
        return self.program.table

    def context(self, lowest: SimpleNamespace, highest: SimpleNamespace, exact: bool) -> np.ndarray:
        """Return the address and the length of each data table. Variants thus share their origin's compiled code."""
        return np.array([(table.ctypes.data, len(table)) for table in self.tables.values()], np.uint64)

    def configured(self, keywords: Mapping[str, Any]) -> tuple[RegisteredTask, dict[str, Any]]:
        """Return the variant with the data tables that are among the keywords, and the remaining keywords."""
        rest = {name: value for name, value in keywords.items() if name not in self.tables}
        for name in rest if self.tables else ():
            if name not in self.task.params:
                known = [*self.task.params, *self.tables]
                raise TypeError(f"{self.id} has no parameter or table {name!r}; {suggestion(name, known)}")
        given = {
            name: checked_table(keywords[name], name, like) for name, like in self.tables.items() if name in keywords
        }
        return UserTask(self.task, self._origin or self, self._replaced_tables | given) if given else self, rest

    @property
    def keywords(self) -> dict[str, Any]:
        return dict(self._replaced_tables)

    @property
    def identity(self) -> dict[str, Any]:
        return {f"table {name}": digest() for name, digest in self._digests.items()}

    def fields(self, exact: bool) -> Fields:
        return fields_of(self.task)

    def checked_state(self, state: Any, field: Field, num_envs: int) -> np.ndarray:
        if is_typed(self.task):
            return checked_records(state, field.dtype, num_envs)
        return super().checked_state(state, field, num_envs)

    def failure(self, env: int, cause: int) -> Exception:
        return self.program.failure(env, cause)

    def spaces(self, lowest: SimpleNamespace, highest: SimpleNamespace) -> tuple[Space, Space]:
        return copy_space(self.task.observation_space), copy_space(self.task.action_space)

    @functools.cached_property
    def record(self) -> TaskRecord:
        """Return what a pickle of this task holds. It is made once, so later changes to globals do not reach it."""
        return task_record(self.task) | {"token": self.token}

    def __reduce__(self) -> tuple[Any, ...]:
        if self._origin:
            return load_variant, (self._origin, self._replaced_tables)
        return load_registered_task, (self.record,)


# The tasks that `register(replace=True)` has displaced, by token. Their envs can still be copied and unpickled.
_replaced_tasks: dict[str, UserTask] = {}


def load_registered_task(record: TaskRecord) -> UserTask:
    """Return the task that a pickled env ran. Pickles name this function.

    If this process has that task already, it is returned and not compiled again. If the id is free, the result is a
    new task that is not yet in the registry.

    Raises:
        ValueError: If a different task is registered with the same id.
    """
    if record.get("token") in _replaced_tasks:
        return _replaced_tasks[record["token"]]
    task = load_task(record)  # This comes first because it may import a module that registers the task.
    if is_free(task.id):
        return UserTask(task)
    known = find_task(task.id)
    # Both tasks are compared as loaded from their records, so the format version of the pickle does not matter.
    if isinstance(known, UserTask) and _task_fingerprint(load_task(known.record)) == _task_fingerprint(task):
        return known
    raise ValueError(f"cannot load the pickled task {task.id!r}: a different task is registered with that id")


def load_variant(origin: UserTask, replaced_tables: dict[str, np.ndarray]) -> RegisteredTask:
    """Return the variant of a task that has other data tables. Pickles name this function."""
    return origin.configured(replaced_tables)[0]


def _task_fingerprint(task: Task) -> Hashable:
    return fingerprint([task_description(task), functions_of(task)])


def register(task: Task, replace: bool = False) -> None:
    """Compile a task, and make it known to `make_vec` by its id and to Gymnasium as "widestep/<id>".

    The globals that the task's functions use are read now, so later changes to them have no effect. A function that
    draws from `np.random` or `random` gets a warning, because the envs' seed does not control those. If registration
    fails, the registry is left as it was.

    Args:
        task: The task to compile.
        replace: Whether the task may take the id of an earlier task of your own, which is useful in a notebook. Envs
            that were made earlier keep the old task.

    Raises:
        TypeError: If `task` is not a `Task`, if `replace` is not a bool, or if a function cannot be compiled.
        ValueError: If the id is taken, or if a function returns the wrong kind or number of values.
        ImportError: If Numba is not installed.
        RuntimeError: If widestep cannot work with the installed version of Numba.

    Examples:
        With the `task` from the example of `Task`, which takes a few seconds to compile:

        >>> import widestep
        >>> widestep.register(task)  # doctest: +SKIP
        >>> widestep.make_vec("Corridor-v0", 3).reset(seed=0)[0]  # doctest: +SKIP
        array([2, 2, 2])
    """
    if not isinstance(task, Task):
        raise TypeError(f"register takes a widestep.Task, not {task!r}")
    old = None if is_free(task.id) else find_task(task.id)
    if not isinstance(old, UserTask | None):
        raise ValueError(f"a task with the id {task.id!r} is already registered, and is built in")
    if not boolean(replace, "replace") and old:
        raise ValueError(f"a task with the id {task.id!r} is already registered; to replace it, pass replace=True")
    warn_of_unseeded_draws(task)
    registered = UserTask(task)
    registered.table("baseline", exact=False)  # This compiles the task before the registry is touched.
    # Pickle the functions now, while their globals are those that were compiled. A task need not be picklable.
    with contextlib.suppress(Exception):
        _ = registered.record
    if old:
        remove_task(task.id)
        _replaced_tasks[old.token] = old
    add_task(registered)
