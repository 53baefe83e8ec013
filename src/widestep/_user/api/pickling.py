"""Defines the format of a pickled task: a versioned dict of plain values, made from the arguments of `Task`.

Version 1 had only tasks with a tuple for their state. Version 2 added typed state, tables, info and the reward
threshold. Version 3 stores the two spaces with `store_space`, as every other file does, and adds robots.
"""

import io
import pickle
import sys
from collections.abc import Mapping
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from widestep._base.errors import import_extra
from widestep._base.files import Arrays, require_readable_version
from widestep._base.stored_spaces import store_space, stored_space
from widestep._physics.storage import store_model, stored_model
from widestep._user.api.references import data_attributes, names_used

TaskRecord = dict[str, Any]

_FORMAT_VERSION = 3
_SPACES = ("observation_space", "action_space")
_ADDED_IN_VERSION_2: TaskRecord = {"fields": None, "tables": [], "info": (), "reward_threshold": None}


def describe(arguments: Mapping[str, Any]) -> TaskRecord:
    """Return the arguments of a `Task`, other than its functions, as plain values and arrays."""
    state, space_arrays = arguments["state"], Arrays()
    return {
        "id": arguments["id"],
        "state": tuple(state),
        "fields": list(state.items()) if isinstance(state, Mapping) else None,
        "params": list(arguments["params"].items()),
        "ranges": dict(arguments["ranges"] or {}),
        "tables": list(arguments["tables"].items()),
        "info": arguments["info"],
        "max_episode_steps": arguments["max_episode_steps"],
        "reward_threshold": arguments["reward_threshold"],
        **{name: store_space(arguments[name], name, space_arrays) for name in _SPACES},
        "space_arrays": space_arrays,
        "model": arguments["model"] and store_model(arguments["model"]),
        "frame_skip": arguments["frame_skip"],
    }


def make_record(description: TaskRecord, functions: Mapping[str, FunctionType]) -> TaskRecord:
    """Return the whole record of a task, from the result of `describe` and the task's functions.

    A function that can be imported is stored by name. Any other is stored as bytecode, which only the same version of
    Python can run, so the record then notes that version.
    """
    pickled = _pickled(functions)
    return {
        "format_version": _FORMAT_VERSION,
        "functions": pickled,
        "bytecode": sys.implementation.cache_tag if b"cloudpickle" in pickled else None,
        **description,
    }


def _pickled(functions: Mapping[str, FunctionType]) -> bytes:
    """Pickle the functions. An MjModel among their globals is stored as the attributes that they read of it."""
    cloudpickle, file = import_extra("cloudpickle", "numba", "pickling a task"), io.BytesIO()

    class Pickler(cloudpickle.Pickler):  # type: ignore[name-defined, misc]
        def reducer_override(self, value: object) -> Any:
            if type(value).__module__ == "mujoco._structs":  # Only the same version of MuJoCo could load it.
                return SimpleNamespace, (), data_attributes(value, names_used(functions.values()))
            return super().reducer_override(value)

    Pickler(file).dump(functions)
    return file.getvalue()


def task_arguments(record: TaskRecord) -> dict[str, Any]:
    """Return the arguments of `Task` that a record of any readable version holds."""
    require_readable_version("pickled task", record.get("format_version"), _FORMAT_VERSION)
    if record["bytecode"] not in (None, sys.implementation.cache_tag):
        raise ValueError(
            f"{record['id']} was pickled with bytecode for {record['bytecode']}, which {sys.implementation.cache_tag} "
            "cannot run; functions from an importable module are pickled by name, and load in any version"
        )
    if record["format_version"] < 3:
        record = _migrated(record)
    return {
        "id": record["id"],
        "state": dict(record["fields"]) if record["fields"] is not None else record["state"],
        "tables": dict(record["tables"]),
        "info": record["info"],
        "reward_threshold": record["reward_threshold"],
        "params": dict(record["params"]),
        "ranges": record["ranges"] or None,
        "max_episode_steps": record["max_episode_steps"],
        **{name: stored_space(record[name], name, record["space_arrays"]) for name in _SPACES},
        "model": record.get("model") and stored_model(record["model"]),
        "frame_skip": record.get("frame_skip", 1),
        **pickle.loads(record["functions"]),
    }


def _migrated(record: TaskRecord) -> TaskRecord:
    """Return a record of version 1 or 2 in the layout of version 3."""
    arrays = Arrays()
    outlines = {name: _migrated_space(record[name], name, arrays) for name in _SPACES}
    return _ADDED_IN_VERSION_2 | record | outlines | {"space_arrays": arrays}


def _migrated_space(old: dict[str, Any], name: str, arrays: Arrays) -> dict[str, Any]:
    """Convert a space from the dict of attributes that versions 1 and 2 held to what `store_space` writes."""
    if "spaces" in old:
        parts = [_migrated_space(part, f"{name}.{index}", arrays) for index, (_, part) in enumerate(old["spaces"])]
        return {"kind": "Dict", "keys": [key for key, _ in old["spaces"]], "parts": parts}
    if "binary" in old:
        return {"kind": "MultiBinary", "n": old["binary"]}
    kind = "Box" if "low" in old else "Discrete" if "n" in old else "MultiDiscrete"
    dtype = old.get("dtype", "float32" if kind == "Box" else "int64")  # Version 1 had only these dtypes.
    for key in old.keys() - {"dtype"}:
        new_key = "counts" if key in ("n", "nvec") else key
        arrays[f"{name}.{new_key}"] = np.asarray(old[key], np.bool_ if key.startswith("bounded") else dtype)
    return {"kind": kind}
