"""Typed state: its fields as a user declares them, and the values that a user may give them."""

import keyword
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from widestep._base.errors import suggestion
from widestep._base.inputs import first_entry, real_array
from widestep._base.memory import require_memory
from widestep._user.api.spaces import MAX_BYTES

_RESERVED_INFO = ("action_mask", "episode", "final_obs", "final_info")


class DoesNotFit(OverflowError, ValueError):
    """A value that its field or array cannot hold."""


def is_attribute_name(name: Any) -> bool:
    return isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)


def checked_fields(state: Mapping[Any, Any]) -> dict[str, np.dtype]:
    if not state:
        raise ValueError("state is empty, but must have one field or more")
    fields = {}
    for name, given in state.items():
        if not is_attribute_name(name):
            raise ValueError(f"state has {name!r}, but a name must work as s.name")
        try:
            if given is None:  # which NumPy takes for float64
                raise TypeError("it is None")
            fields[name] = _native(np.dtype(given))
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"state[{name!r}] is {given!r}, but must be a dtype of numbers, such as float, int or (np.int32, 10), "
                f"of at most 64 MiB: {error}"
            ) from None
    if (size := sum(dtype.itemsize for dtype in fields.values())) > MAX_BYTES:
        raise ValueError(f"state has {size:,} bytes, but may have at most {MAX_BYTES:,} (64 MiB)")
    return fields


def _native(dtype: np.dtype) -> np.dtype:
    """Aligned, in this machine's byte order, and with one shape for arrays of arrays."""
    if dtype.subdtype:
        inner = _native(dtype.base)
        dtype = np.dtype((inner.base, dtype.shape + inner.shape))
    elif dtype.names:
        dtype = record_dtype({name: _native(dtype[name]) for name in dtype.names})
    elif dtype.kind not in "biufcSUmM" or dtype.char in "gG":
        raise TypeError(f"compiled code cannot hold {dtype}")
    if not dtype.itemsize:
        raise ValueError("it has no size")
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def record_dtype(fields: Mapping[str, np.dtype]) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


def checked_info(info: Any, fields: Mapping[str, np.dtype]) -> tuple[str, ...]:
    if isinstance(info, str | set | frozenset) or not isinstance(info, Iterable):
        raise TypeError(f"info must be a tuple of the names of fields, such as ('cash',), not {info!r}")
    names = tuple(info)
    for name in names:
        if not isinstance(name, str) or name not in fields:
            raise ValueError(f"info has {name!r}, which is not in state; {suggestion(name, fields)}")
        if name in _RESERVED_INFO or name.startswith("_"):
            raise ValueError(f"info has {name!r}, but the envs use that key themselves; rename the field")
    return tuple(dict.fromkeys(names))


def checked_records(state: Any, dtype: np.dtype, num_envs: int) -> np.ndarray:
    """A structured array or a dict of arrays, as records for each env or one record for all."""
    names = dtype.names or ()
    if isinstance(state, list | tuple) and all(isinstance(one, np.void) for one in state):  # as `get_attr` gives
        state = np.array(list(state))
    if isinstance(state, Mapping):
        given = dict(state)
    elif isinstance(state, np.ndarray | np.void) and state.dtype.names:
        given = {name: state[name] for name in state.dtype.names}
        if state.shape not in ((), (num_envs,)):
            raise ValueError(f"state has shape {state.shape}, but must have ({num_envs},) or ()")
    else:
        raise TypeError(
            f"state must be a structured array, as get_state gives, or a dict, with the fields {', '.join(names)}"
        )
    if set(given) != set(names):
        raise ValueError(f"state has the fields {', '.join(map(str, given))}, but must have {', '.join(names)}")
    values = {name: _fitted(given[name], f"state[{name!r}]", dtype[name], num_envs) for name in names}
    shape = (num_envs,) if any(values[name].shape != dtype[name].shape for name in names) else ()
    require_memory((num_envs if shape else 1) * dtype.itemsize, "state")
    records = np.zeros(shape, dtype)
    for name, array in values.items():
        records[name] = array
    return records


def _fitted(values: Any, name: str, field: np.dtype, num_envs: int) -> np.ndarray:
    if names := field.base.names:
        return _fitted_records(np.asarray(values), name, field, names, num_envs)
    is_real = field.base.kind in "biuf"
    array = real_array(values, name) if is_real else np.asarray(values, field.base)
    if array.shape not in (field.shape, (num_envs, *field.shape)):
        raise ValueError(f"{name} has shape {array.shape}, but must have {(num_envs, *field.shape)} or {field.shape}")
    if is_real and (bad := misfits(array, field.base)).any():
        raise DoesNotFit(f"{first_entry(name, array, bad)}, which does not fit a field of {field.base}")
    return array


def _fitted_records(given: np.ndarray, name: str, field: np.dtype, names: Any, num_envs: int) -> np.ndarray:
    """By their members' names, where NumPy would go by position."""
    if set(given.dtype.names or ()) != set(names):
        raise ValueError(f"{name} has dtype {given.dtype}, but must be a structured array with {', '.join(names)}")
    records = np.zeros(given.shape, field.base)
    for key in names:
        member = np.dtype((field.base[key].base, field.shape + field.base[key].shape))
        records[key] = _fitted(given[key], f"{name}[{key!r}]", member, num_envs)
    return records


def misfits(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Which values are NaN, or would change by more than a float's rounding if they were stored as `dtype`."""
    with np.errstate(all="ignore"):
        stored = values.astype(dtype)
    if dtype.kind == "f":
        return np.isnan(values) | (np.isinf(stored) & np.isfinite(values))
    return (stored != values) | ((stored < 0) != (values < 0))
