"""Checks the fields that a typed task declares for its state, and those that it reports in its info."""

import keyword
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from widestep._base.errors import suggestion
from widestep._user.api.task_spaces import MAX_BYTES

_RESERVED_INFO = ("action_mask", "episode", "final_obs", "final_info")


class DoesNotFit(OverflowError, ValueError):
    """The error for a value that the dtype of its field or array cannot hold."""


class NotANumber(FloatingPointError, ValueError):
    """An error for a reward or an observation that is NaN."""


def is_attribute_name(name: object) -> bool:
    """Return True if the name can follow a dot in Python, as in `s.name`."""
    return isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)


def checked_fields(state: Mapping[str, Any]) -> dict[str, np.dtype]:
    """Return the dtype of each field of `state`, in the form in which compiled code stores it."""
    fields = {}
    for name, given in state.items():
        if not is_attribute_name(name):
            raise ValueError(f"state has {name!r}, but a name must work as s.name")
        try:
            if given is None:  # NumPy would take None to mean float64.
                raise TypeError("it is None")
            fields[name] = _storage_dtype(np.dtype(given))
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"state[{name!r}] is {given!r}, but must be a dtype of numbers, such as float, int or (np.int32, 10), "
                f"of at most 64 MiB: {error}"
            ) from None
    if (size := sum(dtype.itemsize for dtype in fields.values())) > MAX_BYTES:
        raise ValueError(f"state has {size:,} bytes, but may have at most {MAX_BYTES:,} (64 MiB)")
    return fields


def _storage_dtype(dtype: np.dtype) -> np.dtype:
    """Return the dtype aligned and in native byte order, with any array of arrays merged into one array."""
    if dtype.subdtype:
        inner = _storage_dtype(dtype.base)
        dtype = np.dtype((inner.base, dtype.shape + inner.shape))
    elif dtype.names:
        dtype = record_dtype({name: _storage_dtype(dtype[name]) for name in dtype.names})
    elif dtype.kind not in "biufcSUmM" or dtype.char in "gG":
        raise TypeError(f"compiled code cannot hold {dtype}")
    if not dtype.itemsize:
        raise ValueError("it has no size")
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def record_dtype(fields: Mapping[str, np.dtype]) -> np.dtype:
    """Return the structured dtype with these fields, aligned as a C struct is."""
    return np.dtype(list(fields.items()), align=True)


def checked_info(info: object, fields: Mapping[str, np.dtype]) -> tuple[str, ...]:
    """Return the names in `info` without repeats, after checking that each is a field that can be reported."""
    if isinstance(info, str | set | frozenset) or not isinstance(info, Iterable):
        raise TypeError(f"info must be a tuple of the names of fields, such as ('cash',), not {info!r}")
    names = tuple(info)
    for name in names:
        if not isinstance(name, str) or name not in fields:
            raise ValueError(f"info has {name!r}, which is not in state; {suggestion(name, fields)}")
        if name in _RESERVED_INFO or name.startswith("_"):
            raise ValueError(f"info has {name!r}, but the envs use that key themselves; rename the field")
    return tuple(dict.fromkeys(names))
