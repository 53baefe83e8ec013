"""Checks the values that a user gives for a typed state, as in `set_state`, and packs them into records."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from widestep._base.inputs import first_entry, real_array
from widestep._base.memory import require_memory
from widestep._user.api.state import DoesNotFit


def checked_records(state: object, dtype: np.dtype, num_envs: int) -> np.ndarray:
    """Return the state as an array of `dtype`: of shape (num_envs,), or of shape () if all envs get the same values.

    `state` is a structured array, one record, a list of records, or a dict with an entry for each field.
    """
    names = dtype.names or ()
    # A list of records is what `get_attr` returns.
    if isinstance(state, list | tuple) and all(isinstance(one, np.void) for one in state):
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
    values = {name: _checked_values(given[name], f"state[{name!r}]", dtype[name], num_envs) for name in names}
    shape = (num_envs,) if any(values[name].shape != dtype[name].shape for name in names) else ()
    require_memory((num_envs if shape else 1) * dtype.itemsize, "state")
    records = np.zeros(shape, dtype)
    for name, array in values.items():
        records[name] = array
    return records


def _checked_values(values: ArrayLike, name: str, field: np.dtype, num_envs: int) -> np.ndarray:
    """Return the values for one field as an array, after checking their shape and that the field can hold them."""
    if names := field.base.names:
        return _checked_members(np.asarray(values), name, field, names, num_envs)
    is_real = field.base.kind in "biuf"
    array = real_array(values, name) if is_real else np.asarray(values, field.base)
    if array.shape not in (field.shape, (num_envs, *field.shape)):
        raise ValueError(f"{name} has shape {array.shape}, but must have {(num_envs, *field.shape)} or {field.shape}")
    if is_real and (bad := does_not_fit(array, field.base)).any():
        raise DoesNotFit(f"{first_entry(name, array, bad)}, which does not fit a field of {field.base}")
    return array


def _checked_members(
    given: np.ndarray, name: str, field: np.dtype, names: tuple[str, ...], num_envs: int
) -> np.ndarray:
    """Check the values for a field that is itself a record. Unlike NumPy, this matches members by name."""
    if set(given.dtype.names or ()) != set(names):
        raise ValueError(f"{name} has dtype {given.dtype}, but must be a structured array with {', '.join(names)}")
    records = np.zeros(given.shape, field.base)
    for key in names:
        member = np.dtype((field.base[key].base, field.shape + field.base[key].shape))
        records[key] = _checked_values(given[key], f"{name}[{key!r}]", member, num_envs)
    return records


def does_not_fit(values: np.ndarray, dtype: np.dtype) -> NDArray[np.bool_]:
    """Return a mask of the values that are NaN, or that `dtype` would change by more than a float's rounding."""
    with np.errstate(all="ignore"):
        stored = values.astype(dtype)
    if dtype.kind == "f":
        return np.isnan(values) | (np.isinf(stored) & np.isfinite(values))
    return (stored != values) | ((stored < 0) != (values < 0))
