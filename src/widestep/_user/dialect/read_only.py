"""Defines Numba types for structured arrays that may not be changed, such as a task's tables and global arrays.

Numba lets a function write to any record, even one that it took from a read-only array. With these types, the records
of such an array are read-only too, and so are the arrays and records nested in them.
"""

import numpy as np
from numba import from_dtype, types
from numba.core.datamodel.models import NestedArrayModel, RecordModel
from numba.core.typeconv import Conversion
from numba.core.typing import Context as TypingContext
from numba.extending import lower_cast, register_model, typeof_impl


class _NestedArray(types.NestedArray):
    """The type of an array field of a read-only record."""

    def __init__(self, dtype: types.Type, shape: tuple[int, ...]) -> None:
        super().__init__(dtype, shape)
        self.mutable, self.name = False, f"readonly {self.name}"  # type: ignore[has-type]


class _Record(types.Record):
    """The type of a read-only record."""

    mutable = False  # Numba ignores this, but `lowering.py` checks it.

    def __init__(self, writable: types.Record) -> None:
        self._writable = writable
        fields = [
            (name, {"type": _read_only(field_type), "offset": writable.offset(name)})
            for name, field_type in writable.members
        ]
        super().__init__(fields, writable.size, writable.aligned)

    def can_convert_to(self, context: TypingContext, other: types.Type) -> Conversion | None:
        """Allow the record to be copied into a writable array, but not to share a variable with a writable record.

        Numba uses an "unsafe" conversion for the first, and would need a safe one for the second.
        """
        return Conversion.unsafe if other == self._writable else None


register_model(_NestedArray)(NestedArrayModel)
register_model(_Record)(RecordModel)
lower_cast(_Record, types.Record)(lambda context, builder, source, target, value: value)


def _read_only(item_type: types.Type) -> types.Type:
    if isinstance(item_type, types.NestedArray):
        return _NestedArray(_read_only(item_type.dtype), item_type.shape)
    return _Record(item_type) if isinstance(item_type, types.Record) else item_type


def read_only_array_type(dtype: np.dtype, ndim: int) -> types.Array:
    """Return the type of a C-contiguous array that cannot be changed, either directly or through its records."""
    return types.Array(_read_only(from_dtype(dtype)), ndim, "C", readonly=True)


class GlobalRecords(np.ndarray):
    """A C-contiguous structured array that a function reads as a global. Numba gives this class a read-only type."""


typeof_impl.register(GlobalRecords)(lambda array, context: read_only_array_type(array.dtype, array.ndim))
