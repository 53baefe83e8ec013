"""A pickled task is a versioned dict of plain values, which stands for the arguments of `Task`."""

import pickle
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from widestep._base.errors import import_extra
from widestep._base.files import require_readable_version
from widestep.spaces import Box

_FORMAT_VERSION = 1
_SPACES = ("observation_space", "action_space")


def description(task: Any) -> dict[str, Any]:
    """All of a task but its functions."""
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
    return {
        "id": record["id"],
        "state": record["state"],
        "params": dict(record["params"]),
        "ranges": record["ranges"] or None,
        "max_episode_steps": record["max_episode_steps"],
        **{name: _space(record[name]) for name in _SPACES},
        **pickle.loads(record["functions"]),
    }
