"""Checks and hashes a task's data tables, which are read-only arrays that all of its envs share."""

import functools
import hashlib

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.memory import require_memory

_CHUNK_BYTES = 2**24  # A table is hashed in pieces of this size, so that Ctrl-C is noticed between them.


def checked_table(given: ArrayLike, name: str, like: np.ndarray | None = None) -> np.ndarray:
    """Return the table as a read-only array, which shares the caller's memory if it can.

    Compiled code needs the data C-contiguous, aligned and in native byte order, so any other array is copied. `like`
    is the table that this one replaces, if there is one. The two may then differ only in their length.
    """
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


class TableDigest:
    """A callable that returns the digest of a table, by which a snapshot recognises the data that it was taken with.

    A table that its owner can still write to is hashed on every call. Any other is hashed only once.
    """

    def __init__(self, table: np.ndarray) -> None:
        self._table = table

    def __call__(self) -> str:
        owner = self._table
        while isinstance(owner.base, np.ndarray) and not owner.flags.writeable:
            owner = owner.base
        return array_digest(self._table) if owner.flags.writeable else self._cached

    @functools.cached_property
    def _cached(self) -> str:
        return array_digest(self._table)


def array_digest(table: np.ndarray) -> str:
    """Return the shape and a hash of the contents. Snapshots store this text, so it must never change."""
    total = hashlib.sha256()
    # Records are hashed field by field, because the padding between their fields may hold anything.
    for part in [table[name] for name in table.dtype.names] if table.dtype.names else [table]:
        data = np.ascontiguousarray(part).reshape(-1).view(np.uint8)
        for start in range(0, len(data), _CHUNK_BYTES):
            total.update(data[start : start + _CHUNK_BYTES].data)
    return f"shape {table.shape}, SHA-256 {total.hexdigest()[:32]}"
