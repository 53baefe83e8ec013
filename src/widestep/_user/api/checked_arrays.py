"""Provides the `s` and `out` that a task's functions get in plain Python, which notice values that do not fit.

NumPy silently wraps an integer that is too large and cuts off a fraction. So a function is given a copy with 64-bit
integers, made by `widened`, and `narrowed` checks every value as it converts the copy back to the declared dtypes.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.errors import suggestion
from widestep._base.inputs import first_entry
from widestep._user.api.state import DoesNotFit
from widestep._user.api.state_values import does_not_fit

# A Record keeps its own data under these keys. They contain a space, so no field of a state can have the same name.
_FIELDS_KEY, _NAME_KEY = "the arrays", "the name"


class Record:
    """A set of fields that can be read and assigned as attributes or as items.

    Unlike NumPy's records, it has no attributes of its own, which would hide a field with a name such as `size`.
    """

    def __init__(self, arrays: dict[str, "np.ndarray | Record"], name: str) -> None:
        vars(self).update({_FIELDS_KEY: arrays, _NAME_KEY: name})

    def __getitem__(self, key: str) -> Any:
        if key not in arrays_of(self):
            raise AttributeError(f"{vars(self)[_NAME_KEY]} has no field {key!r}; {suggestion(key, arrays_of(self))}")
        array = arrays_of(self)[key]
        if isinstance(array, Record) or array.ndim:
            return array
        # Python's own numbers compute in at least 64 bits, as compiled code does.
        return array.item() if array.dtype.kind in "if" else array[()]

    def __setitem__(self, key: str, values: ArrayLike) -> None:
        self[key]  # This raises for an unknown field.
        array = arrays_of(self)[key]
        if isinstance(values, int | float) and not (isinstance(values, float) and array.dtype == np.float64):
            _require_fit(values, f"{vars(self)[_NAME_KEY]}.{key}", array.dtype)
        array[...] = values

    __getattr__, __setattr__ = __getitem__, __setitem__


def arrays_of(record: Record) -> dict[str, Any]:
    """Return the array, or the nested `Record`, that holds each field."""
    return vars(record)[_FIELDS_KEY]


class _IntegerArray(np.ndarray):
    """A 64-bit integer array that raises when it is assigned a fraction.

    Its views check assignments too. Arrays that are computed from it do not, since they are the user's own.
    """

    label: str | None = None  # Messages use this name. It is None in an array that is not checked.
    all_ones = -1  # This is ~0 in the declared dtype, so that `~` gives what it would give there.

    def __array_finalize__(self, source: Any) -> None:
        is_view = self.base is not None and source is not None and np.may_share_memory(self, source)
        self.label = getattr(source, "label", None) if is_view else None
        self.all_ones = getattr(source, "all_ones", -1)

    def __invert__(self) -> Any:
        return self.all_ones - np.asarray(self)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array if array is self else np.asarray(array)[()]

    def __setitem__(self, index: Any, values: Any) -> None:
        if self.label and not isinstance(values, int | np.integer):
            _require_fit(values, f"a value for {self.label}", self.dtype)
        super().__setitem__(index, values)


def widened(values: np.ndarray, name: str, floats_too: bool = False) -> np.ndarray | Record:
    """Return a copy for a user's function, with 64-bit integers, and with 64-bit floats as well if `floats_too`."""
    if values.dtype.names and not values.ndim:
        return Record({key: widened(values[key], f"{name}.{key}", floats_too) for key in values.dtype.names}, name)
    if values.dtype.names:
        return values.copy().view(np.recarray)
    if values.dtype.kind in "iu":
        array = values.astype(np.uint64 if values.dtype == np.uint64 else np.int64).view(_IntegerArray)
        array.label, array.all_ones = name, (~np.zeros((), values.dtype)).item()
        return array
    return values.astype(np.float64 if floats_too and values.dtype.kind == "f" else values.dtype)


def narrowed(wide: np.ndarray | Record, dtype: np.dtype, name: str) -> np.ndarray:
    """Convert a result of `widened` back to an array of `dtype`, and raise `DoesNotFit` if a value would change."""
    if isinstance(wide, Record):
        record = np.zeros((), dtype)
        for key, values in arrays_of(wide).items():
            record[key] = narrowed(values, dtype[key].base, f"{name}.{key}")
        return record
    if wide.dtype != dtype:
        _require_fit(wide, name, dtype)
    return np.asarray(wide).astype(dtype)


def _require_fit(values: ArrayLike, name: str, dtype: np.dtype) -> None:
    """Raise `DoesNotFit` if `dtype` cannot hold the values. NaN passes, because a separate check reports it."""
    array = np.asarray(values)
    if array.dtype == object and array.ndim == 0:  # NumPy makes an object of an int that needs more than 64 bits.
        raise DoesNotFit(f"{name} is {values!s}, which does not fit {dtype}")
    if dtype.kind in "iuf" and array.dtype.kind in "iuf":
        bad = does_not_fit(array, dtype) & ~np.isnan(array)
        if bad.any():
            raise DoesNotFit(f"{first_entry(name, array, bad)}, which does not fit {dtype}")
