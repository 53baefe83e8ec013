"""Helpers for writing LLVM IR that loads, stores and broadcasts the elements of Numba's arrays."""

import functools
from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import extents_may_overlap, get_array_memory_extents, load_item, store_item

from widestep._user.dialect.emit import BIT, INT64, REAL_TYPES, Emitter

# A position in an array, as one run-time integer for each axis.
Index = Sequence[ir.Value]


def is_real_array(value_type: types.Type) -> bool:
    """Return True for the type of an array of bools, integers or floats."""
    return isinstance(value_type, types.Array) and isinstance(value_type.dtype, REAL_TYPES)


def all_equal(builder: ir.IRBuilder, first: Sequence[ir.Value], second: Sequence[ir.Value]) -> ir.Value:
    """Return a bit that is set if two sequences of integers have the same length and the same values."""
    tests = [builder.icmp_signed("==", *pair) for pair in zip(first, second, strict=False)]
    return functools.reduce(builder.and_, tests, BIT(len(first) == len(second)))


class ArrayValue:
    """An array in compiled code, with its shape and strides unpacked. Its methods do not check indices.

    `may_alias` is False if the array's memory is known to belong to no other array.
    """

    def __init__(self, emitter: Emitter, array_type: types.Array, value: ir.Value, may_alias: bool = True) -> None:
        self._context, self._builder = emitter.context, emitter.builder
        self.type, self.may_alias = array_type, may_alias
        self.struct = self._context.make_array(array_type)(self._context, self._builder, value)
        self.shape = cgutils.unpack_tuple(self._builder, self.struct.shape, array_type.ndim)
        self.strides = cgutils.unpack_tuple(self._builder, self.struct.strides, array_type.ndim)

    def load(self, index: Index) -> ir.Value:
        return load_item(self._context, self._builder, self.type, self._pointer(index))

    def store(self, index: Index, value: ir.Value) -> None:
        store_item(self._context, self._builder, self.type, value, self._pointer(index))

    def is_engine_memory(self) -> ir.Value:
        """Return a bit that is set if the array views the state or an output, and was not made by the function."""
        return cgutils.is_null(self._builder, self.struct.meminfo)

    def broadcasts_to(self, target: "ArrayValue") -> ir.Value:
        """Return a bit that is set if this array can be broadcast to the target's shape."""
        builder, fits = self._builder, BIT(1)
        target_shape = self._align_right(target.shape, INT64(1))
        for own, other, is_unit in zip(self.shape, target_shape, self._unit_axes(), strict=True):
            fits = builder.and_(fits, builder.or_(is_unit, builder.icmp_signed("==", own, other)))
        return fits

    def broadcast_index(self, target_index: Index) -> Index:
        """Return the index of the element that broadcasting pairs with an element of the target."""
        pairs = zip(self._unit_axes(), self._align_right(target_index, INT64(0)), strict=True)
        return [self._builder.select(is_unit, INT64(0), k) for is_unit, k in pairs]

    def overlaps(self, target: "ArrayValue") -> ir.Value:
        """Return a bit that is set if a store into the target could change an element here at another index.

        Two views with the same address, shape and strides do not count, because each element is read before it is
        overwritten.
        """
        if not self.may_alias:
            return BIT(0)
        context, builder = self._context, self._builder
        extents, layouts = [], []
        for array in (self, target):
            data = array.struct.data
            extents += get_array_memory_extents(
                context, builder, array.type, array.struct, array.shape, array.strides, data
            )
            layouts.append([builder.ptrtoint(data, INT64), array.struct.itemsize, *array.shape, *array.strides])
        return builder.and_(extents_may_overlap(context, builder, *extents), builder.not_(all_equal(builder, *layouts)))

    def _pointer(self, index: Index) -> ir.Value:
        return cgutils.get_item_pointer2(
            self._context, self._builder, self.struct.data, self.shape, self.strides, self.type.layout, list(index)
        )

    def _align_right(self, values: Sequence[ir.Value], padding: ir.Value) -> list[ir.Value]:
        """Return one value for each of this array's axes, by padding or dropping values on the left."""
        missing = self.type.ndim - len(values)
        return [padding] * missing + list(values)[max(-missing, 0) :]

    def _unit_axes(self) -> list[ir.Value]:
        """Return a bit for each axis, which is set if its length is 1."""
        return [self._builder.icmp_signed("==", length, INT64(1)) for length in self.shape]
