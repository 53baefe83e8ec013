"""`s`, and the `out` of a Dict, in compiled code: the address of a record, whose fields are numbers and arrays.

Numba's own records copy an array into a field without looking at its dtype or its shape.
"""

from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer, infer_getattr, signature
from numba.extending import lower_getattr_generic, models, register_model

from widestep._user.dialect.code import REALS, Refusal, Site, at
from widestep._user.dialect.elements import Elements
from widestep._user.dialect.read_only import read_only_array
from widestep._user.dialect.stores import assign, converted, is_assignable, is_real_array
from widestep._user.dialect.words import words_for


class RecordType(types.Type):
    def __init__(self, label: str, fields: np.dtype, mutable: bool) -> None:
        self.label, self.fields, self.mutable = label, fields, mutable
        super().__init__(f"record<{label}>")

    @property
    def key(self) -> Any:
        return self.label, self.fields, self.mutable

    @property
    def mangling_args(self) -> Any:
        return "record", (self._code,)

    def stored_type(self, name: Any) -> Any:
        """None if there is no such field."""
        if name not in (self.fields.names or ()):
            return None
        return type_of(self.fields[name], f"{self.label}.{name}", self.mutable)

    def read_type(self, name: Any) -> Any:
        """A narrow number is read as an int or a float, so that arithmetic on it is Python's."""
        kind = self.stored_type(name)
        if isinstance(kind, types.Float):
            return types.float64
        return types.int64 if isinstance(kind, types.Integer) and kind != types.uint64 else kind

    def address(self, site: Site, record: Any, name: str) -> Any:
        assert self.fields.fields
        return at(site.builder, record, self.fields.fields[name][1])


register_model(RecordType)(models.OpaqueModel)


def type_of(dtype: np.dtype, label: str, mutable: bool) -> Any:
    if dtype.names:
        return RecordType(label, dtype, mutable)
    if dtype.base == np.float16:
        raise TypeError(f"{label} is float16, which Numba cannot compute with; use float32")
    if dtype.shape and not mutable:
        return read_only_array(dtype.base, len(dtype.shape))
    item = from_dtype(dtype.base)
    return types.Array(item, len(dtype.shape), "C") if dtype.shape else item


def get_field(site: Site, kind: RecordType, record: Any, name: str) -> Any:
    context, builder = site.context, site.builder
    stored, address = kind.stored_type(name), kind.address(site, record, name)
    if isinstance(stored, RecordType):
        return address
    if isinstance(stored, types.Array):
        return site.array(stored, address, kind.fields[name].shape)
    value = context.unpack_value(builder, stored, builder.bitcast(address, context.get_data_type(stored).as_pointer()))
    return context.cast(builder, value, stored, kind.read_type(name))


def set_field(site: Site, kind: RecordType, record: Any, name: str, value_kind: Any, value: Any) -> None:
    context, builder = site.context, site.builder
    stored, label = kind.stored_type(name), f"{kind.label}.{name}"
    if not kind.mutable:
        why = "only reset and step may change the state, and nothing may change a table or a global"
        raise Refusal(f"{label} is read-only here: {why}{site.place}")
    if is_real_array(stored) and is_assignable(value_kind):
        assign(site, Elements(site, stored, get_field(site, kind, record, name)), value_kind, value, label)
    elif isinstance(stored, types.Array | RecordType) or not _is_convertible(context, value_kind, stored):
        raise Refusal(f"{label} is {words_for(stored)}, and cannot be given {words_for(value_kind)}{site.place}")
    else:
        pointer = builder.bitcast(kind.address(site, record, name), context.get_data_type(stored).as_pointer())
        context.pack_value(builder, stored, converted(site, value, value_kind, stored, label), pointer)


def _is_convertible(context: Any, kind: Any, to: Any) -> bool:
    if isinstance(to, REALS):
        return isinstance(kind.type if isinstance(kind, types.Optional) else kind, REALS)
    return context.typing_context.can_convert(kind, to) is not None


@infer_getattr
class _Fields(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> Any:
        return record.read_type(name)


@lower_getattr_generic(RecordType)
def _get_attribute(context: Any, builder: Any, kind: RecordType, record: Any, name: str) -> Any:
    return get_field(Site(context, builder), kind, record, name)


@infer
class _GetItem(AbstractTemplate):
    key = "static_getitem"

    def generic(self, arguments: Any, keywords: Any) -> Any:
        record, name = arguments
        found = record.read_type(name) if isinstance(record, RecordType) else None
        return None if found is None else signature(found, record, types.literal(name))


@infer
class _SetItem(AbstractTemplate):
    key = "static_setitem"

    def generic(self, arguments: Any, keywords: Any) -> Any:
        record, name, value = arguments
        is_field = isinstance(record, RecordType) and record.stored_type(name) is not None
        return signature(types.none, record, types.literal(name), value) if is_field else None
