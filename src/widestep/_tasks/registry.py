"""Keeps the tasks that `make_vec` knows by id, and registers each with Gymnasium too."""

import importlib
import re
import reprlib
import warnings

import gymnasium

from widestep._base.errors import closest_name, suggestion
from widestep._tasks.built_in import BUILT_IN, BuiltInTask, ids_in
from widestep._tasks.classic import CLASSIC
from widestep._tasks.registered_task import RegisteredTask

NAMESPACE = "widestep"

_tasks: dict[str, RegisteredTask] = {}


def is_registered(id: str) -> bool:
    """Return True if some task has this id."""
    return id in _tasks


def is_built_in(id: str) -> bool:
    """Return True if the id now leads to a built-in task."""
    return isinstance(_tasks.get(id), BuiltInTask)


def is_free(id: str) -> bool:
    """Return True if a user's task may take this id.

    A user may have had an id before widestep gained a task of that name, so a built-in task gives way. Only the classic
    tasks do not, since every release has had them.
    """
    return id not in _tasks or (is_built_in(id) and id not in ids_in(CLASSIC))


def add_task(task: RegisteredTask) -> None:
    """Register the task here and with Gymnasium."""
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
        kwargs={"_task": task.id},  # The name "id" would clash with an argument of gymnasium.make.
    )
    _tasks[task.id] = task


def remove_task(id: str) -> None:
    del _tasks[id], gymnasium.registry[f"{NAMESPACE}/{id}"]


def task_ids() -> tuple[str, ...]:
    """List the tasks that `make_vec` can make.

    Returns:
        The ids of the built-in tasks, followed by those of the tasks that you have registered. The 3D tasks, such
        as Ant-v5, are among them only if the `mujoco` extra is installed.

    Examples:
        >>> import widestep
        >>> "CartPole-v1" in widestep.task_ids()
        True
    """
    return tuple(id for id, task in _tasks.items() if task.is_available)


def find_task(id: str | RegisteredTask) -> RegisteredTask:
    """Return the task with this id. As in Gymnasium, "module:Id" first imports the module, which may register it."""
    if isinstance(id, RegisteredTask):
        return id
    if not isinstance(id, str):
        raise TypeError(
            f"a task's id must be a string, not {reprlib.repr(id)}; if it is a widestep.Task, "
            "call widestep.register(task), and pass task.id"
        )
    module, _, name = id.rpartition(":")
    if module:
        importlib.import_module(module)
    name = name.removeprefix(f"{NAMESPACE}/")
    if name not in _tasks:
        latest = {known.rpartition("-v")[0]: known for known in _tasks}  # The version may be old, or left out.
        meant = closest_name(re.sub(r"-v\d+$", "", name), latest)
        raise ValueError(f"there is no task {name!r}; {suggestion(latest[meant] if meant else name, _tasks)}")
    return _tasks[name]


for _task in BUILT_IN:
    add_task(_task)
