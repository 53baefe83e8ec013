"""Records and arrays for plain Python, which hold more than their dtypes do, so that what does not fit shows."""

from typing import Any

import numpy as np

from widestep._base.errors import suggestion
from widestep._base.inputs import first_entry
from widestep._user.api.state import DoesNotFit, misfits


def _require_fit(values: Any, name: str, dtype: np.dtype) -> None:
    array = np.asarray(values)
    if array.dtype == object and array.ndim == 0:
        raise DoesNotFit(f"{name} is {values}, which does not fit {dtype}")
    if dtype.kind in "iuf" and array.dtype.kind in "iuf" and (bad := misfits(array, dtype) & (array == array)).any():
        raise DoesNotFit(f"{first_entry(name, array, bad)}, which does not fit {dtype}")


class _WholeNumbers(np.ndarray):
    """Refuses a fraction, which NumPy would cut off. Its views do too, but not what is computed from it."""

    label: str | None = None
    all_ones = -1  # in the dtype that it stands for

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


def widened(values: np.ndarray, name: str, floats_too: bool = False) -> Any:
    """A copy to hand to a user's function. `narrowed` brings it back."""
    if values.dtype.names and not values.ndim:
        return Record({key: widened(values[key], f"{name}.{key}", floats_too) for key in values.dtype.names}, name)
    if values.dtype.names:
        return values.copy().view(np.recarray)
    if values.dtype.kind in "iu":
        array = values.astype(np.uint64 if values.dtype == np.uint64 else np.int64).view(_WholeNumbers)
        array.label, array.all_ones = name, (~np.zeros((), values.dtype)).item()
        return array
    return values.astype(np.float64 if floats_too and values.dtype.kind == "f" else values.dtype)


def narrowed(wide: Any, dtype: np.dtype, name: str) -> np.ndarray:
    if isinstance(wide, Record):
        record = np.zeros((), dtype)
        for key, values in arrays_of(wide).items():
            record[key] = narrowed(values, dtype[key].base, f"{name}.{key}")
        return record
    _require_fit(wide, name, dtype)
    return np.asarray(wide).astype(dtype)


class Record:
    """Fields as attributes and as items. Unlike NumPy's, it has no attributes of its own to hide them."""

    def __init__(self, arrays: dict[str, Any], name: str) -> None:
        vars(self).update({"the arrays": arrays, "the name": name})

    def __getitem__(self, key: str) -> Any:
        if key not in arrays_of(self):
            raise AttributeError(f"{vars(self)['the name']} has no field {key!r}; {suggestion(key, arrays_of(self))}")
        array = arrays_of(self)[key]
        if isinstance(array, Record) or array.ndim:
            return array
        return array.item() if array.dtype.kind in "if" else array[()]

    def __setitem__(self, key: str, values: Any) -> None:
        self[key]
        array = arrays_of(self)[key]
        if isinstance(values, int | float):
            _require_fit(values, f"{vars(self)['the name']}.{key}", array.dtype)
        array[...] = values

    __getattr__, __setattr__ = __getitem__, __setitem__


def arrays_of(record: Record) -> dict[str, Any]:
    return vars(record)["the arrays"]
