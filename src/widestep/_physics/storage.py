"""Turns a `Model` into the plain values that pickles and checkpoints hold, and back.

They hold the engine's own tables and not MuJoCo's binary format, so they load with any MuJoCo, or with none. A change
to the tables' columns therefore needs a new version here, and a migration. Those of shortcuts.py are not stored.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from widestep._base.files import require_readable_version
from widestep._physics.model import Model

_FORMAT_VERSION = 1


def store_model(model: Model) -> dict[str, Any]:
    """Return the model as nested dicts and tuples of numbers, strings and arrays."""
    tables = {name: {key: np.asarray(column) for key, column in table.items()} for name, table in model.tables.items()}
    values = vars(model) | {"tables": tables, "field_shapes": dict(model.field_shapes)}
    return {"format_version": _FORMAT_VERSION, "values": values, "digest": _digest(values)}


def stored_model(stored: Mapping[str, Any]) -> Model:
    """Rebuild the model that `store_model` described."""
    require_readable_version("stored model", stored["format_version"], _FORMAT_VERSION)
    if _digest(stored["values"]) != stored["digest"]:  # The engine trusts every index in its tables.
        raise ValueError("the stored model is damaged")
    return Model(**stored["values"])


def are_same_models(one: Model, other: Model) -> bool:
    """Return True if the two models have the same names and numbers, bit for bit."""
    return store_model(one)["digest"] == store_model(other)["digest"]


def _digest(value: Any) -> str:
    if isinstance(value, dict):
        parts = [f"{key} {_digest(item)}".encode() for key, item in value.items()]
    else:
        array = np.asarray(value)
        array = array.astype(np.float64) if array.dtype.kind in "biuf" else array
        parts = [str(array.shape).encode(), array.tobytes()]
    return hashlib.sha256(b"\n".join(parts)).hexdigest()
