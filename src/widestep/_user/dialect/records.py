"""Defines the Numba type of the state `s`, and of `out` when the observation space is a Dict.

A value of this type is the address of a record in the engine's memory. We do not use Numba's own record type, because
it copies an array into a field without looking at the array's dtype or shape.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.base import BaseContext
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, Signature, infer, infer_getattr, signature
from numba.extending import lower_getattr_generic, models, register_model

from widestep._user.api.robot import READ_ONLY_FIELDS
from widestep._user.dialect.arrays import ArrayValue, is_real_array
from widestep._user.dialect.assignment import LazyArray, assign, checked_cast, is_assignable
from widestep._user.dialect.compile_errors import COMPUTED_FIELD, UnsupportedCode
from widestep._user.dialect.emit import REAL_TYPES, Emitter, address_at, load_at
from widestep._user.dialect.read_only import read_only_array_type
from widestep._user.dialect.type_names import describe_type


class RecordType(types.Type):
    """The type of a record with the structured dtype `fields`. Error messages call it `label`, such as "s"."""

    def __init__(self, label: str, fields: np.dtype, mutable: bool) -> None:
        self.label, self.fields, self.mutable = label, fields, mutable
        super().__init__(f"record<{label}>")

    @property
    def key(self) -> tuple[str, np.dtype, bool]:
        """What Numba compares to decide whether two types are the same."""
        return self.label, self.fields, self.mutable

    @property
    def mangling_args(self) -> tuple[str, tuple[int]]:
        """What Numba puts into symbol names for this type. The label would not tell two tasks' records apart."""
        return "record", (self._code,)

    def stored_type(self, name: str) -> types.Type:
        """Return the type with which a field is stored, or None if there is no such field."""
        if name not in (self.fields.names or ()):
            return None
        return field_type(self.fields[name], f"{self.label}.{name}", not self.why_read_only(name))

    def why_read_only(self, name: str) -> str | None:
        """Return the reason why a field cannot be written, or None if it can."""
        reason = "only reset and step may change the state, and nothing may change a table or a global"
        return None if self.mutable else reason

    def read_type(self, name: str) -> types.Type:
        """Return the type that reading a field gives. Numbers are widened to 64 bits, to behave like Python's."""
        stored = self.stored_type(name)
        if isinstance(stored, types.Float):
            return types.float64
        return types.int64 if isinstance(stored, types.Integer) and stored != types.uint64 else stored

    def field_address(self, builder: ir.IRBuilder, record: ir.Value, name: str) -> ir.Value:
        assert self.fields.fields
        return address_at(builder, record, self.fields.fields[name][1])


class RobotStateType(RecordType):
    """The type of a robot's `s`. A value points to the addresses of two records, which `fields` has end to end.

    The second begins at the offset `split`. The physics computes its fields, so no function may write them.
    """

    def __init__(self, fields: np.dtype, split: int, mutable: bool) -> None:
        self.split = split
        super().__init__("s", fields, mutable)

    def _offset(self, name: str) -> int:
        assert self.fields.fields
        return self.fields.fields[name][1]

    def _is_computed(self, name: str) -> bool:
        return name in READ_ONLY_FIELDS or name == "diverged"

    def why_read_only(self, name: str) -> str | None:
        if self._is_computed(name):
            return COMPUTED_FIELD
        return None if self.mutable else "only reset, control and step may change the state"

    def field_address(self, builder: ir.IRBuilder, record: ir.Value, name: str) -> ir.Value:
        is_computed, pair = self._is_computed(name), builder.bitcast(record, record.type.as_pointer())
        return address_at(
            builder, load_at(builder, pair, int(is_computed)), self._offset(name) - is_computed * self.split
        )


register_model(RecordType)(models.OpaqueModel)
register_model(RobotStateType)(models.OpaqueModel)


def field_type(dtype: np.dtype, label: str, mutable: bool) -> types.Type:
    """Return the Numba type for a field's dtype: a record, an array or a scalar.

    Raises:
        TypeError: If the dtype is float16. The message calls the field `label`.
    """
    if dtype.names:
        return RecordType(label, dtype, mutable)
    if dtype.base == np.float16:
        raise TypeError(f"{label} is float16, which Numba cannot compute with; use float32")
    if dtype.shape and not mutable:
        return read_only_array_type(dtype.base, len(dtype.shape))
    item_type = from_dtype(dtype.base)
    return types.Array(item_type, len(dtype.shape), "C") if dtype.shape else item_type


def get_field(emitter: Emitter, record_type: RecordType, record: ir.Value, name: str) -> ir.Value:
    """Emit `record.name`. An array or a nested record is a view of the field, and a number is a copy."""
    context, builder = emitter.context, emitter.builder
    stored, address = record_type.stored_type(name), record_type.field_address(builder, record, name)
    if isinstance(stored, RecordType):
        return address
    if isinstance(stored, types.Array):
        return emitter.array_view(stored, address, record_type.fields[name].shape)
    value = context.unpack_value(builder, stored, builder.bitcast(address, context.get_data_type(stored).as_pointer()))
    return context.cast(builder, value, stored, record_type.read_type(name))


def set_field(
    emitter: Emitter,
    record_type: RecordType,
    record: ir.Value,
    name: str,
    value_type: types.Type,
    value: ir.Value | LazyArray,
) -> None:
    """Emit `record.name = value`, with checks that the value fits the field."""
    context, builder = emitter.context, emitter.builder
    stored, label = record_type.stored_type(name), f"{record_type.label}.{name}"
    if reason := record_type.why_read_only(name):
        raise UnsupportedCode(f"{label} is read-only here: {reason}{emitter.location}")
    if is_real_array(stored) and is_assignable(value_type):
        target = ArrayValue(emitter, stored, get_field(emitter, record_type, record, name))
        assign(emitter, target, value_type, value, label)
    elif isinstance(stored, types.Array | RecordType) or not _is_convertible(context, value_type, stored):
        raise UnsupportedCode(
            f"{label} is {describe_type(stored)}, and cannot be given {describe_type(value_type)}{emitter.location}"
        )
    else:
        address = record_type.field_address(builder, record, name)
        pointer = builder.bitcast(address, context.get_data_type(stored).as_pointer())
        context.pack_value(builder, stored, checked_cast(emitter, value, value_type, stored, label), pointer)


def _is_convertible(context: BaseContext, from_type: types.Type, to_type: types.Type) -> bool:
    if isinstance(to_type, REAL_TYPES):
        return isinstance(from_type.type if isinstance(from_type, types.Optional) else from_type, REAL_TYPES)
    return context.typing_context.can_convert(from_type, to_type) is not None


@infer_getattr
class _GetAttribute(AttributeTemplate):
    """The typing rule for `record.name`."""

    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> types.Type | None:
        return record.read_type(name)


@lower_getattr_generic(RecordType)
def _lower_get_attribute(
    context: BaseContext, builder: ir.IRBuilder, record_type: RecordType, record: ir.Value, name: str
) -> ir.Value:
    return get_field(Emitter(context, builder), record_type, record, name)


@infer
class _GetItem(AbstractTemplate):
    """The typing rule for `record["name"]`, which `lowering.py` emits."""

    key = "static_getitem"

    def generic(self, arguments: Sequence[types.Type], keywords: Mapping[str, types.Type]) -> Signature | None:
        record, name = arguments
        found = record.read_type(name) if isinstance(record, RecordType) else None
        return None if found is None else signature(found, record, types.literal(name))


@infer
class _SetItem(AbstractTemplate):
    """The typing rule for `record["name"] = value`, which `lowering.py` emits."""

    key = "static_setitem"

    def generic(self, arguments: Sequence[types.Type], keywords: Mapping[str, types.Type]) -> Signature | None:
        record, name, value = arguments
        is_field = isinstance(record, RecordType) and record.stored_type(name) is not None
        return signature(types.none, record, types.literal(name), value) if is_field else None
