"""A pickled task is a versioned dict of plain values. Pickles name the two loaders here, so those must not move."""

import pickle
import sys
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.spaces import Discrete

from widestep._files import require_readable_version
from widestep._registry import find_task, task_ids
from widestep._user.references import fingerprint
from widestep._user.registration import UserTask
from widestep._user.task import Task, functions_of
from widestep.spaces import Box

_FORMAT_VERSION = 1
_SPACES = ("observation_space", "action_space")


def _description(task: Task) -> dict[str, Any]:
    return {
        "id": task.id,
        "state": task.state,
        "params": list(task.params.items()),
        "ranges": dict(task.ranges or {}),
        "max_episode_steps": task.max_episode_steps,
        **{name: _space_record(getattr(task, name)) for name in _SPACES},
    }


def _space_record(space: Any) -> dict[str, Any]:
    if isinstance(space, Discrete):
        return {"n": int(space.n), "start": int(space.start)}
    return {"low": space.low.tolist(), "high": space.high.tolist()}


def _space(record: dict[str, Any]) -> Box | Discrete:
    if "n" in record:
        return Discrete(record["n"], start=record["start"])
    return Box(np.array(record["low"], np.float32), np.array(record["high"], np.float32))


def task_record(task: Task) -> dict[str, Any]:
    """Functions that can be imported go by name. The others go as bytecode, which only this Python can run."""
    functions = cloudpickle.dumps(functions_of(task))
    return {
        "format_version": _FORMAT_VERSION,
        "functions": functions,
        "bytecode": sys.implementation.cache_tag if b"cloudpickle" in functions else None,
        **_description(task),
    }


def load_task(record: dict[str, Any]) -> Task:
    require_readable_version("pickled task", record.get("format_version"), _FORMAT_VERSION)
    if record["bytecode"] not in (None, sys.implementation.cache_tag):
        raise ValueError(
            f"{record['id']} was pickled with bytecode for {record['bytecode']}, which {sys.implementation.cache_tag} "
            "cannot run; functions from an importable module are pickled by name, and load in any version"
        )
    return Task(
        record["id"],
        state=record["state"],
        params=dict(record["params"]),
        ranges=record["ranges"] or None,
        max_episode_steps=record["max_episode_steps"],
        observation_space=_space(record["observation_space"]),  # type: ignore[arg-type]
        action_space=_space(record["action_space"]),
        **pickle.loads(record["functions"]),
    )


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
    return _description(task), fingerprint(functions_of(task))
