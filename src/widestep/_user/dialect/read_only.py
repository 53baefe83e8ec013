"""Arrays of records that may not be changed. Numba lets any record be written, even one of a read-only array."""

from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core.datamodel.models import NestedArrayModel, RecordModel
from numba.core.typeconv import Conversion
from numba.extending import lower_cast, register_model, typeof_impl


class _NestedArray(types.NestedArray):
    def __init__(self, dtype: Any, shape: tuple[int, ...]) -> None:
        super().__init__(dtype, shape)
        self.mutable, self.name = False, f"readonly {self.name}"  # type: ignore[has-type]


class _Record(types.Record):
    mutable = False  # which lowering.py heeds

    def __init__(self, plain: Any) -> None:
        self._plain = plain
        fields = [(name, {"type": _read_only(kind), "offset": plain.offset(name)}) for name, kind in plain.members]
        super().__init__(fields, plain.size, plain.aligned)

    def can_convert_to(self, context: Any, other: Any) -> Any:
        """Enough to be copied into an array of records, and too little to share a variable with one of its."""
        return Conversion.unsafe if other == self._plain else None


register_model(_NestedArray)(NestedArrayModel)
register_model(_Record)(RecordModel)
lower_cast(_Record, types.Record)(lambda context, builder, source, target, value: value)


def _read_only(kind: Any) -> Any:
    if isinstance(kind, types.NestedArray):
        return _NestedArray(_read_only(kind.dtype), kind.shape)
    return _Record(kind) if isinstance(kind, types.Record) else kind


def read_only_array(dtype: np.dtype, ndim: int) -> Any:
    return types.Array(_read_only(from_dtype(dtype)), ndim, "C", readonly=True)


class GlobalRecords(np.ndarray):
    """Marks a C-contiguous structured array that a function reads as a global."""


typeof_impl.register(GlobalRecords)(lambda array, context: read_only_array(array.dtype, array.ndim))
