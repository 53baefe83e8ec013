"""Makes a user's task known to `make_vec`."""

import contextlib
import functools
import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from widestep._base.errors import import_extra, suggestion
from widestep._base.inputs import boolean
from widestep._tasks.definition import Definition, Parameter
from widestep._tasks.fields import Field, Fields
from widestep._tasks.registry import RegisteredTask, add_task, find_task, is_free, remove_task
from widestep._user.api.foreign_draws import warn_of_foreign_draws
from widestep._user.api.layout import fields_of
from widestep._user.api.pickling import description, task_record
from widestep._user.api.references import fingerprint
from widestep._user.api.spaces import copied
from widestep._user.api.state import checked_records
from widestep._user.api.tables import Digest, checked_table
from widestep._user.api.task import LARGEST_PARAMETER, Task, functions_of, is_typed, load_task

if TYPE_CHECKING:
    from widestep._user.codegen.program import Program
    from widestep._user.codegen.table import Table


class UserTask(RegisteredTask):
    """A task with its own tables, or as a variant of an `origin`, whose compiled code it shares, with `others`."""

    def __init__(self, task: Task, origin: "UserTask | None" = None, others: Mapping[str, Any] | None = None) -> None:
        self.task, self._origin, self._others = task, origin, dict(others or {})
        self.id, self.max_episode_steps, self.reward_threshold = task.id, task.max_episode_steps, task.reward_threshold
        self.token = uuid.uuid4().hex  # by which a pickle knows the very task that it came from
        self.tables = {**task.tables, **self._others}
        self._digests = {name: Digest(table) for name, table in self.tables.items()}

    @functools.cached_property
    def program(self) -> "Program":
        if self._origin:
            return self._origin.program
        import_extra("numba", "numba", "a task of your own")
        from widestep._user.dialect import require_known_numba

        with require_known_numba():
            from widestep._user.codegen.program import Program

            return Program(self.task)

    @functools.cached_property
    def table(self) -> "Table":
        return self.program.table(list(self.tables.values()))

    @functools.cached_property
    def definition(self) -> Definition:
        task, widest = self.task, (-LARGEST_PARAMETER, LARGEST_PARAMETER)
        ranges = task.ranges or {}
        return Definition(
            state=tuple(task.state),
            parameters=tuple(Parameter(name, value, *ranges.get(name, widest)) for name, value in task.params.items()),
            observation_bounds=lambda p: (),  # `spaces` has no need of these two
            actions=0,
        )

    @property
    def draws(self) -> bool:
        return self.task.draw is not None

    def table_address(self, backend: str, exact: bool) -> int:
        if exact:
            raise ValueError(f"exact=True reproduces Gymnasium's own envs, and {self.id} is not one of them")
        if self.program.nan_warning:  # for each new batch of envs
            self.program.nan_warning.rearm()
        return self.table.address

    def configured(self, keywords: Mapping[str, Any]) -> tuple[RegisteredTask, dict[str, Any]]:
        rest = {name: value for name, value in keywords.items() if name not in self.tables}
        for name in rest if self.tables else ():
            if name not in self.task.params:
                known = [*self.task.params, *self.tables]
                raise TypeError(f"{self.id} has no parameter or table {name!r}; {suggestion(name, known)}")
        others = {
            name: checked_table(keywords[name], name, like) for name, like in self.tables.items() if name in keywords
        }
        return UserTask(self.task, self._origin or self, self._others | others) if others else self, rest

    @property
    def keywords(self) -> dict[str, Any]:
        return dict(self._others)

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

    def spaces(self, lowest: Any, highest: Any) -> tuple[Any, Any]:
        return copied(self.task.observation_space), copied(self.task.action_space)

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        return task_record(self.task, functions_of(self.task)) | {"token": self.token}

    def __reduce__(self) -> tuple[Any, ...]:
        if self._origin:
            return load_variant, (self._origin, self._others)
        return load_registered_task, (self.record,)


_replaced: dict[str, UserTask] = {}  # the tasks that were replaced, whose envs can still be copied and unpickled


def load_registered_task(record: dict[str, Any]) -> UserTask:
    """The task that has or had the id here, which must be the same one; or else a new one, not yet added."""
    if record.get("token") in _replaced:
        return _replaced[record["token"]]
    task = load_task(record)  # which may import a module that registers it
    if is_free(task.id):
        return UserTask(task)
    known = find_task(task.id)
    if isinstance(known, UserTask) and _identity(load_task(known.record)) == _identity(task):
        return known
    raise ValueError(f"cannot load the pickled task {task.id!r}: a different task is registered with that id")


def load_variant(origin: UserTask, others: dict[str, Any]) -> RegisteredTask:
    return origin.configured(others)[0]


def _identity(task: Task) -> Any:
    return fingerprint([description(task), functions_of(task)])


def register(task: Task, replace: bool = False) -> None:
    """Compile a task, and make it known to `make_vec` by its id and to Gymnasium as "widestep/<id>".

    The functions' globals are read now: later changes to them have no effect. If it fails, nothing changes.

    Args:
        task: The task.
        replace: Take the id from an earlier task of your own, as in a notebook. Envs made earlier keep the old task.
    """
    if not isinstance(task, Task):
        raise TypeError(f"register takes a widestep.Task, not {task!r}")
    old = None if is_free(task.id) else find_task(task.id)
    if not isinstance(old, UserTask | None):
        raise ValueError(f"a task with the id {task.id!r} is already registered, and is built in")
    if not boolean(replace, "replace") and old:
        raise ValueError(f"a task with the id {task.id!r} is already registered; to replace it, pass replace=True")
    warn_of_foreign_draws(task)
    registered = UserTask(task)
    registered.table_address("baseline", exact=False)
    with contextlib.suppress(Exception):  # a task need not be picklable
        _ = registered.record  # now, while the globals are those that were compiled
    if old:
        remove_task(task.id)
        _replaced[old.token] = old
    add_task(registered)
