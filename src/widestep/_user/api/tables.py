"""Read-only data that all the envs of a task share."""

import functools
import hashlib
from typing import Any

import numpy as np

from widestep._base.memory import require_memory

_CHUNK = 2**24  # bytes hashed between chances for Ctrl-C


def checked_table(given: Any, name: str, like: np.ndarray | None = None) -> np.ndarray:
    """A read-only view of the caller's own memory, or of a copy if compiled code could not read that as it lies."""
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from None
    dtype = array.dtype.newbyteorder("=")
    parts = [dtype[field].base for field in dtype.names] if dtype.names else [dtype]
    if any(part.kind not in "biufcSUmM" or part.char in "egG" for part in parts):
        raise TypeError(f"{name} has dtype {array.dtype}, but a table must hold numbers of 32 or 64 bits, or integers")
    if not array.ndim:
        raise ValueError(f"{name} is {given!r}, but a table must be an array; a single number belongs in params")
    if like is not None and (dtype, array.shape[1:]) != (like.dtype, like.shape[1:]):
        expected = ", ".join(map(str, ("n", *like.shape[1:]))) + "," * (like.ndim == 1)
        raise ValueError(f"{name} is {dtype} of shape {array.shape}, but must be {like.dtype} of shape ({expected})")
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype == dtype):
        require_memory(array.nbytes, f"a contiguous copy of {name}")
        array = np.array(array, dtype, order="C")
    view = array.view()
    view.flags.writeable = False
    return view


class Digest:
    """Names a table's contents. Those that their owner could still change are read again each time."""

    def __init__(self, table: np.ndarray) -> None:
        self._table = table

    def __call__(self) -> str:
        owner = self._table
        while isinstance(owner.base, np.ndarray) and not owner.flags.writeable:
            owner = owner.base
        return digest(self._table) if owner.flags.writeable else self._lasting

    @functools.cached_property
    def _lasting(self) -> str:
        return digest(self._table)


def digest(table: np.ndarray) -> str:
    total = hashlib.sha256()
    for part in [table[name] for name in table.dtype.names] if table.dtype.names else [table]:  # without padding
        data = np.ascontiguousarray(part).reshape(-1).view(np.uint8)
        for start in range(0, len(data), _CHUNK):
            total.update(data[start : start + _CHUNK].data)
    return f"shape {table.shape}, SHA-256 {total.hexdigest()[:32]}"
