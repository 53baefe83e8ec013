"""A pickled task is a versioned dict of plain values, which stands for the arguments of `Task`."""

import pickle
import sys
from collections.abc import Mapping
from typing import Any

from widestep._base.errors import import_extra
from widestep._base.files import require_readable_version
from widestep._user.api.spaces import space_from, space_record

_FORMAT_VERSION = 2
_SPACES = ("observation_space", "action_space")
_ADDED_IN_2: dict[str, Any] = {"fields": None, "tables": [], "info": (), "reward_threshold": None}


def description(task: Any) -> dict[str, Any]:
    """All of a task but its functions."""
    return {
        "id": task.id,
        "state": tuple(task.state),
        "fields": list(task.state.items()) if isinstance(task.state, Mapping) else None,
        "params": list(task.params.items()),
        "ranges": dict(task.ranges or {}),
        "tables": list(task.tables.items()),
        "info": task.info,
        "max_episode_steps": task.max_episode_steps,
        "reward_threshold": task.reward_threshold,
        **{name: space_record(getattr(task, name)) for name in _SPACES},
    }


def task_record(task: Any, functions: Mapping[str, Any]) -> dict[str, Any]:
    """Functions that can be imported go by name. The others go as bytecode, which only this Python can run."""
    pickled = import_extra("cloudpickle", "numba", "pickling a task").dumps(functions)
    return {
        "format_version": _FORMAT_VERSION,
        "functions": pickled,
        "bytecode": sys.implementation.cache_tag if b"cloudpickle" in pickled else None,
        **description(task),
    }


def task_arguments(record: dict[str, Any]) -> dict[str, Any]:
    require_readable_version("pickled task", record.get("format_version"), _FORMAT_VERSION)
    if record["bytecode"] not in (None, sys.implementation.cache_tag):
        raise ValueError(
            f"{record['id']} was pickled with bytecode for {record['bytecode']}, which {sys.implementation.cache_tag} "
            "cannot run; functions from an importable module are pickled by name, and load in any version"
        )
    record = _ADDED_IN_2 | record
    return {
        "id": record["id"],
        "state": dict(record["fields"]) if record["fields"] else record["state"],
        "tables": dict(record["tables"]),
        "info": record["info"],
        "reward_threshold": record["reward_threshold"],
        "params": dict(record["params"]),
        "ranges": record["ranges"] or None,
        "max_episode_steps": record["max_episode_steps"],
        **{name: space_from(record[name]) for name in _SPACES},
        **pickle.loads(record["functions"]),
    }
