"""Gives a user's task the interface that the registry and the envs need."""

import functools
import uuid
from collections.abc import Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space

from widestep._base.errors import import_extra, suggestion
from widestep._base.parameters import Parameter
from widestep._native.task_table import TaskTable
from widestep._tasks.definition import Definition
from widestep._tasks.fields import Field, Fields
from widestep._tasks.registered_task import RegisteredTask
from widestep._user.api.data_tables import TableDigest, checked_table
from widestep._user.api.engine_fields import fields_of
from widestep._user.api.pickling import TaskRecord
from widestep._user.api.state_values import checked_records
from widestep._user.api.task import (
    MAX_PARAMETER,
    Task,
    is_typed,
    task_record,
)
from widestep._user.api.task_spaces import copy_space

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
        self.task, self.origin, self.replaced_tables = task, origin, dict(replaced_tables or {})
        self.id, self.max_episode_steps, self.reward_threshold = task.id, task.max_episode_steps, task.reward_threshold
        # A pickle holds this token, so that it can find this very task even after another has taken its id.
        self.token = uuid.uuid4().hex
        self.tables = {**task.tables, **self.replaced_tables}
        self._digests = {name: TableDigest(table) for name, table in self.tables.items()}

    @functools.cached_property
    def program(self) -> "Program":
        """Return the compiled code. The first access imports Numba and compiles the task."""
        if self.origin:
            return self.origin.program
        import_extra("numba", "numba", "a task of your own")
        from widestep._user.dialect.numba_version import require_known_numba

        with require_known_numba():
            from widestep._user.codegen.program import Program

            return Program(self.task)

    @functools.cached_property
    def definition(self) -> Definition:
        return self._define()

    def _define(self) -> Definition:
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
        program = self.program
        if program.nan_warning:  # Each new batch of envs calls this method, and may warn of a NaN once.
            program.nan_warning.rearm()
        sizes = {"param_count": len(self.task.params), "shape_count": program.shape_count}
        return TaskTable(self.fields(exact), step_cost=program.step_cost, **sizes, **program.addresses)

    def context(self, lowest: SimpleNamespace, highest: SimpleNamespace, exact: bool) -> np.ndarray:
        """Return the address and the length of each data table. Variants thus share their origin's compiled code."""
        return np.array([(table.ctypes.data, len(table)) for table in self.tables.values()], np.uint64)

    def configured(self, keywords: Mapping[str, Any]) -> tuple[RegisteredTask, dict[str, Any]]:
        """Return the variant with the data tables that are among the keywords, and the remaining keywords."""
        given, rest = self._split_tables(keywords)
        return UserTask(self.task, self.origin or self, self.replaced_tables | given) if given else self, rest

    def _split_tables(self, keywords: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Return the checked data tables that are among the keywords, and the remaining keywords."""
        rest = {name: value for name, value in keywords.items() if name not in self.tables}
        parameters = [entry.name for entry in self.definition.parameters]
        for name in rest if self.tables else ():
            if name not in parameters:
                hint = suggestion(name, [*parameters, *self.tables])
                raise TypeError(f"{self.id} has no parameter or table {name!r}; {hint}")
        given = {
            name: checked_table(keywords[name], name, like) for name, like in self.tables.items() if name in keywords
        }
        return given, rest

    @property
    def keywords(self) -> dict[str, Any]:
        return dict(self.replaced_tables)

    @property
    def identity(self) -> dict[str, Any]:
        return {f"table {name}": digest() for name, digest in self._digests.items()}

    def fields(self, exact: bool) -> Fields:
        return fields_of(self.task)

    def checked_state(self, state: Any, field: Field, num_envs: int) -> np.ndarray:
        if is_typed(self.task):
            return checked_records(state, field.dtype, num_envs)
        return super().checked_state(state, field, num_envs)

    def failure(self, env: int, cause: int) -> BaseException:
        return self.program.failure(env, cause)

    def spaces(self, lowest: SimpleNamespace, highest: SimpleNamespace) -> tuple[Space, Space]:
        return copy_space(self.task.observation_space), copy_space(self.task.action_space)

    @functools.cached_property
    def record(self) -> TaskRecord:
        """Return what a pickle of this task holds. It is made once, so later changes to globals do not reach it."""
        return task_record(self.task) | {"token": self.token}
