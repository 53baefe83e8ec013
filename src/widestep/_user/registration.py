"""Compiles a user's task and adds it to the registry, where `make_vec` and pickles find it."""

import contextlib
import copyreg
from collections.abc import Hashable
from typing import Any

from widestep._base.inputs import boolean
from widestep._tasks.registered_task import RegisteredTask
from widestep._tasks.registry import add_task, find_task, is_free, remove_task
from widestep._user.api.fingerprint import fingerprint
from widestep._user.api.pickling import TaskRecord
from widestep._user.api.task import (
    Task,
    functions_of,
    load_task,
    robot_of,
    task_description,
    up_to_date,
)
from widestep._user.api.unseeded_draws import warn_of_unseeded_draws
from widestep._user.robots.robot_task import RobotTask
from widestep._user.user_task import UserTask


def new_user_task(task: Task) -> UserTask:
    """Return the task in the form that the registry needs, without compiling or registering it."""
    return RobotTask(up_to_date(task)) if robot_of(task) else UserTask(task)


def _reduce(task: UserTask) -> tuple[Any, ...]:
    return (load_variant, (task.origin, task.keywords)) if task.origin else (load_registered_task, (task.record,))


copyreg.pickle(UserTask, _reduce)
copyreg.pickle(RobotTask, _reduce)

# The tasks that `register(replace=True)` has displaced, by token. Their envs can still be copied and unpickled.
_replaced_tasks: dict[str, UserTask] = {}


def load_registered_task(record: TaskRecord) -> RegisteredTask:
    """Return the task that a pickled env ran. Pickles name this function.

    If this process has that task already, it is returned and not compiled again. If the id is free, the result is a
    new task that is not yet in the registry. A robot keeps the model that the pickle holds.

    Raises:
        ValueError: If a different task is registered with the same id.
    """
    if record.get("token") in _replaced_tasks:
        return _replaced_tasks[record["token"]]
    task = load_task(record)  # This comes first because it may import a module that registers the task.
    if is_free(task.id):
        return new_user_task(task)
    known = find_task(task.id)
    # Both tasks are compared as loaded from their records, so the format version of the pickle does not matter.
    if isinstance(known, UserTask) and _task_fingerprint(load_task(known.record)) == _task_fingerprint(task):
        return known.with_model(robot.model) if (robot := robot_of(task)) else known
    raise ValueError(f"cannot load the pickled task {task.id!r}: a different task is registered with that id")


def load_variant(origin: UserTask, keywords: dict[str, Any]) -> RegisteredTask:
    """Return the variant of a task that has other data tables, or other physics. Pickles name this function."""
    return origin.configured(keywords)[0]


def _task_fingerprint(task: Task) -> Hashable:
    return fingerprint([task_description(task) | {"model": None}, functions_of(task)])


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
    registered = new_user_task(task)
    _ = registered.program  # This compiles the task before the registry is touched.
    # Pickle the functions now, while their globals are those that were compiled. A task need not be picklable.
    with contextlib.suppress(Exception):
        _ = registered.record
    if old:
        remove_task(task.id)
        _replaced_tasks[old.token] = old
    add_task(registered)
