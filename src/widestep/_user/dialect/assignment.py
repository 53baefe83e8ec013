"""Stores values into numbers and arrays as NumPy does: shapes broadcast, and a value that does not fit raises.

This replaces Numba's own assignment, which wraps a value that is out of range, performs a division for each element of
a slice, and takes seconds to compile its error messages.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing import Context as TypingContext
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global
from numba.cpython.listobj import ListInstance
from numba.extending import lower_builtin, type_callable

from widestep._user.api.state import DoesNotFit
from widestep._user.dialect.arrays import ArrayValue, Index, all_equal, is_real_array
from widestep._user.dialect.emit import BIT, INT64, REAL_TYPES, Emitter, TypedValue, address_at, stack_buffer

# A function that emits the code for the source's element at an index of the target.
_ElementAt = Callable[[Index], ir.Value]


@dataclass
class LazyArray:
    """The source of an assignment, as a rule for computing one element at a time.

    `compute` takes one element from each of `arrays`, and emits the element of the result, whose type is `dtype`.
    """

    dtype: types.Type
    arrays: list[ArrayValue]
    compute: Callable[[list[ir.Value]], ir.Value]


def is_assignable(source_type: types.Type) -> bool:
    """Return True if `assign` accepts such a source: a real number, or an array, list or tuple of real numbers."""
    if isinstance(source_type, types.BaseTuple):
        return len(source_type) > 0 and all(isinstance(item, REAL_TYPES) for item in source_type)
    is_container = isinstance(source_type, types.Array | types.List)
    return isinstance(source_type.dtype if is_container else source_type, REAL_TYPES)


@infer_global(operator.setitem)
class _SliceFromMixedTuple(AbstractTemplate):
    """A typing rule that lets a tuple of mixed types fill a slice, as in `out[:] = s.cash, s.day`."""

    def generic(self, arguments: Sequence[types.Type], keywords: Mapping[str, types.Type]) -> Signature | None:
        target, index, value = arguments
        is_mixed = isinstance(value, types.Tuple) and is_assignable(value)
        parts = index if isinstance(index, types.BaseTuple) else [index]
        is_wide_mask = any(getattr(part, "ndim", 0) > 1 and part.dtype == types.boolean for part in parts)
        if is_mixed and is_real_array(target) and target.mutable and not is_wide_mask:  # `masks.py` handles those.
            return types.none(target, index, value)
        return None


def as_operand(target: object, value: object) -> None:
    """Stand for the right side of `target += value` in compiled code, where `rewrites.py` inserts the call.

    As in NumPy, a tuple or a list becomes an array if the target is one, and an int takes the dtype of an unsigned
    array. If the target is a number, an array with no axes becomes a number too. Any other value is unchanged.
    """


@type_callable(as_operand)
def _type_as_operand(context: TypingContext) -> Callable[..., types.Type]:
    def result_type(target: types.Type, value: types.Type) -> types.Type:
        if is_real_array(target) and isinstance(value, types.BaseTuple | types.List):
            return context.resolve_function_type(context.resolve_value_type(np.array), (value,), {}).return_type
        if isinstance(target, REAL_TYPES) and is_real_array(value) and not value.ndim:
            return value.dtype
        is_unsigned = is_real_array(target) and not getattr(target.dtype, "signed", True)
        return target.dtype if is_unsigned and isinstance(value, types.Integer) else value

    return result_type


@lower_builtin(as_operand, types.Any, types.Any)
def _lower_as_operand(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    emitter, value_type, result_type = Emitter(context, builder), signature.args[1], signature.return_type
    if isinstance(result_type, types.Array) and not isinstance(value_type, types.Array):
        return emitter.call(np.array, [value_type, types.none], [arguments[1], context.get_dummy_value()])[1]
    if isinstance(value_type, types.Array) and not isinstance(result_type, types.Array):
        return ArrayValue(emitter, value_type, arguments[1]).load([])
    value = checked_cast(emitter, arguments[1], value_type, result_type, "the array")
    return impl_ret_borrowed(context, builder, result_type, value)


def is_out_of_range(emitter: Emitter, value: ir.Value, from_type: types.Type, to_type: types.Type) -> ir.Value:
    """Return a bit that is set if `to_type` is an integer type that cannot hold the value.

    A float is first truncated toward zero, as in NumPy. NaN is always out of range.
    """
    builder, from_type = emitter.builder, types.unliteral(from_type)
    if not isinstance(to_type, types.Integer) or not isinstance(from_type, types.Integer | types.Float):
        return BIT(0)
    low, high = to_type.minval, to_type.maxval
    if isinstance(from_type, types.Float):
        wide = emitter.context.cast(builder, value, from_type, types.float64)
        # Below -2**53, `low - 1.0` rounds to `low` itself, which is in range.
        is_below = builder.fcmp_unordered("<" if low < -(2**53) else "<=", wide, wide.type(low - 1.0))
        return builder.or_(is_below, builder.fcmp_unordered(">=", wide, wide.type(high + 1.0)))
    compare = builder.icmp_signed if from_type.signed else builder.icmp_unsigned
    is_below = compare("<", value, value.type(low)) if from_type.minval < low else BIT(0)
    return builder.or_(is_below, compare(">", value, value.type(high)) if from_type.maxval > high else BIT(0))


def checked_cast(
    emitter: Emitter,
    value: ir.Value,
    from_type: types.Type,
    to_type: types.Type,
    name: str,
    array: ArrayValue | None = None,
) -> ir.Value:
    """Cast a value for a field, or for an element of `array`, and raise at run time if it does not fit.

    The error message calls the destination `name`.
    """
    emitter.raise_if(_must_raise(emitter, value, from_type, to_type, array), DoesNotFit, _range_message(name, to_type))
    return emitter.context.cast(emitter.builder, value, from_type, to_type)


def _must_raise(
    emitter: Emitter, value: ir.Value, from_type: types.Type, to_type: types.Type, array: ArrayValue | None
) -> ir.Value:
    """Return a bit that is set if storing the value is an error.

    An integer may wrap around in an array that the function made itself, because hash functions rely on that.
    """
    is_bad = is_out_of_range(emitter, value, from_type, to_type)
    if array and isinstance(from_type, types.Integer):
        return emitter.builder.and_(is_bad, array.is_engine_memory())
    return is_bad


def _range_message(name: str, to_type: types.Type) -> str:
    limits = f", from {to_type.minval} to {to_type.maxval}" if isinstance(to_type, types.Integer) else ""
    return f"a value does not fit {name}, which holds {to_type}{limits}"


def require_broadcastable(emitter: Emitter, source: ArrayValue, target: ArrayValue, name: str) -> None:
    """Emit code that raises unless the source can be broadcast to the target, which the message calls `name`."""
    is_mismatch = emitter.builder.not_(source.broadcasts_to(target))
    emitter.raise_if(is_mismatch, ValueError, f"the value's shape does not match that of {name}")


def assign(
    emitter: Emitter,
    target: ArrayValue,
    value_type: types.Type,
    value: ir.Value | LazyArray,
    name: str,
    operation: Callable[..., object] | None = None,
) -> None:
    """Emit `target[...] = value`, or with an `operation` such as `operator.add`, emit `target += value`.

    Up to three loops are emitted, and one is chosen at run time. The first goes through a temporary copy, for a source
    that overlaps the target. The second is the fast one, for equal shapes. The third broadcasts.
    """
    context, builder, to_type = emitter.context, emitter.builder, target.type.dtype
    source = _as_lazy_array(emitter, value_type, value, target, name)
    # A value that does not fit is stored as 0 and raises after the loop, as an early exit would prevent vectorising.
    any_bad = cgutils.alloca_once_value(builder, BIT(0))

    def fill(element_at: _ElementAt) -> None:
        with cgutils.loop_nest(builder, target.shape, INT64) as index:
            item_type, item = source.dtype, element_at(index)
            if operation:
                item_type, item = _apply_in_place(emitter, operation, (to_type, target.load(index)), (item_type, item))
            is_bad = _must_raise(emitter, item, item_type, to_type, target)
            builder.store(builder.or_(builder.load(any_bad), is_bad), any_bad)
            safe_item = builder.select(is_bad, item.type(0), item)
            target.store(index, context.cast(builder, safe_item, item_type, to_type))

    def broadcast_element(index: Index) -> ir.Value:
        return source.compute([array.load(array.broadcast_index(index)) for array in source.arrays])

    has_same_shape, has_overlap = BIT(1), BIT(0)
    for array in source.arrays:
        require_broadcastable(emitter, array, target, name)
        has_same_shape = builder.and_(has_same_shape, all_equal(builder, array.shape, target.shape))
        has_overlap = builder.or_(has_overlap, array.overlaps(target))
    with builder.if_else(has_overlap, likely=False) as (overlapping, separate):
        with overlapping:
            if any(array.may_alias for array in source.arrays):
                _fill_through_copy(emitter, target, source.dtype, broadcast_element, fill)
        with separate, builder.if_else(has_same_shape, likely=True) as (same_shape, other_shape):
            with same_shape:
                if all(array.type.ndim == target.type.ndim for array in source.arrays):
                    fill(lambda index: source.compute([array.load(index) for array in source.arrays]))
            with other_shape:
                fill(broadcast_element)
    emitter.raise_if(builder.load(any_bad), DoesNotFit, _range_message(name, to_type))


def _apply_in_place(
    emitter: Emitter, operation: Callable[..., object], old: TypedValue, operand: TypedValue
) -> TypedValue:
    """Return the new value of one element in an operation such as `+=`, before it is cast to the array's dtype."""
    (left_type, left), (right_type, right) = old, operand
    if left_type == types.uint64:
        right_type, right = left_type, emitter.context.cast(emitter.builder, right, right_type, left_type)
    elif isinstance(left_type, types.Integer):  # In int64, a result that the dtype cannot hold is still visible.
        left_type, left = types.int64, emitter.context.cast(emitter.builder, left, left_type, types.int64)
    return emitter.with_numpy_errors().call(operation, [left_type, right_type], [left, right])


def _as_lazy_array(
    emitter: Emitter, value_type: types.Type, value: ir.Value | LazyArray, target: ArrayValue, name: str
) -> LazyArray:
    if isinstance(value, LazyArray):
        return value
    if isinstance(value_type, REAL_TYPES):
        return LazyArray(value_type, [], lambda items: value)
    array = _as_array(emitter, value_type, value, target, name)
    return LazyArray(array.type.dtype, [array], lambda items: items[0])


def _as_array(emitter: Emitter, value_type: types.Type, value: ir.Value, target: ArrayValue, name: str) -> ArrayValue:
    """Return an array, list or tuple as an array. A tuple is copied to the stack, in the target's dtype."""
    context, builder, to_type = emitter.context, emitter.builder, target.type.dtype
    if isinstance(value_type, types.Array):
        return ArrayValue(emitter, value_type, value)
    if isinstance(value_type, types.List):
        items = ListInstance(context, builder, value_type, value)
        array_type = types.Array(value_type.dtype, 1, "C", readonly=True)
        view = emitter.array_view(array_type, items.data, [items.size])
        return ArrayValue(emitter, array_type, view, may_alias=False)
    array_type = types.Array(to_type, 1, "C", readonly=True)
    buffer = stack_buffer(builder, context.get_data_type(to_type), len(value_type))
    array = ArrayValue(emitter, array_type, emitter.array_view(array_type, buffer, [len(value_type)]), may_alias=False)
    for k, item_type in enumerate(value_type):
        item = builder.extract_value(value, k)
        array.store([INT64(k)], checked_cast(emitter, item, item_type, to_type, name, target))
    return array


def _fill_through_copy(
    emitter: Emitter, target: ArrayValue, dtype: types.Type, element_at: _ElementAt, fill: Callable[[_ElementAt], None]
) -> None:
    """Compute the whole source into a temporary buffer on the heap, and then fill the target from that."""
    context, builder = emitter.context, emitter.builder
    item_type = context.get_value_type(dtype)
    size = builder.mul(builder.add(target.struct.nitems, INT64(1)), INT64(context.get_abi_sizeof(item_type)))
    buffer = context.nrt.allocate(builder, size)

    def address_of(index: Index) -> ir.Value:
        flat = INT64(0)
        for k, length in zip(index, target.shape, strict=True):
            flat = builder.add(builder.mul(flat, length), k)
        return address_at(builder, builder.bitcast(buffer, item_type.as_pointer()), flat)

    with cgutils.loop_nest(builder, target.shape, INT64) as index:
        builder.store(element_at(index), address_of(index))
    fill(lambda index: builder.load(address_of(index)))
    context.nrt.free(builder, buffer)
