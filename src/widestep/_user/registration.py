"""Makes a user's task known to `make_vec`."""

import contextlib
import functools
from typing import TYPE_CHECKING, Any

from gymnasium.spaces import Discrete

from widestep._base.errors import import_extra
from widestep._tasks.definition import Definition, Parameter
from widestep._tasks.registry import RegisteredTask, add_task, find_task, require_free_id, task_ids
from widestep._user.records import description, task_record
from widestep._user.references import fingerprint
from widestep._user.task import LARGEST_PARAMETER, Task, functions_of, load_task
from widestep.spaces import Box

if TYPE_CHECKING:
    from widestep._user.compiler.table import Table


class UserTask(RegisteredTask):
    def __init__(self, task: Task) -> None:
        self.task, self.id, self.max_episode_steps = task, task.id, task.max_episode_steps

    @functools.cached_property
    def table(self) -> "Table":
        import_extra("numba", "numba", "a task of your own")
        from widestep._user.compiler.table import Table

        return Table(self.task, self.fields(exact=False))

    @functools.cached_property
    def definition(self) -> Definition:
        task, widest = self.task, (-LARGEST_PARAMETER, LARGEST_PARAMETER)
        ranges, actions = task.ranges or {}, task.action_space
        return Definition(
            state=task.state,
            parameters=tuple(Parameter(name, value, *ranges.get(name, widest)) for name, value in task.params.items()),
            observation_bounds=lambda p: _bounds(task.observation_space),
            actions=int(actions.n) if isinstance(actions, Discrete) else lambda p: _bounds(actions),
        )

    @property
    def draws(self) -> bool:
        return self.task.draw is not None

    def table_address(self, backend: str, exact: bool) -> int:
        if exact:
            raise ValueError(f"exact=True reproduces Gymnasium's own envs, and {self.id} is not one of them")
        return self.table.address

    def failure(self, env: int, cause: int) -> Exception:
        return self.table.failure(env, cause)

    def spaces(self, lowest: Any, highest: Any) -> tuple[Box, Box | Discrete]:
        observations, actions = self.task.observation_space, self.task.action_space
        return (
            Box(observations.low, observations.high),
            Discrete(actions.n, start=actions.start)
            if isinstance(actions, Discrete)
            else Box(actions.low, actions.high),
        )

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        return task_record(self.task, functions_of(self.task))

    def __reduce__(self) -> tuple[Any, ...]:
        return load_registered_task, (self.record,)


def load_registered_task(record: dict[str, Any]) -> UserTask:
    """The task that has the id here, which must be the same one; or else a new one, not yet added or compiled."""
    task = load_task(record)  # which may import a module that registers it
    if task.id not in task_ids():
        return UserTask(task)
    known = find_task(task.id)
    if isinstance(known, UserTask) and _identity(load_task(known.record)) == _identity(task):
        return known
    raise ValueError(f"cannot load the pickled task {task.id!r}: a different task is registered with that id")


def _identity(task: Task) -> Any:
    return description(task), fingerprint(functions_of(task))


def _bounds(box: Any) -> list[tuple[float, float]]:
    return list(zip(box.low.tolist(), box.high.tolist(), strict=True))


def register(task: Task) -> None:
    """Compile a task, and make it known to `make_vec` by its id and to Gymnasium as "widestep/<id>".

    The functions' globals are read now: later changes to them have no effect. If it fails, the id stays free.
    """
    if not isinstance(task, Task):
        raise TypeError(f"register takes a widestep.Task, not {task!r}")
    require_free_id(task.id)
    registered = UserTask(task)
    registered.table_address("baseline", exact=False)
    with contextlib.suppress(Exception):  # a task need not be picklable
        _ = registered.record  # now, while the globals are those that were compiled
    add_task(registered)
