"""Checks every index of an array, so that a user's mistake raises `IndexError` and cannot corrupt memory.

Numba's own bounds check covers plain integers, and can be switched off by NUMBA_BOUNDSCHECK. Ours is always on, covers
arrays and lists of indices, boolean masks and `.flat` too, and names the user's line.
"""

from collections.abc import Iterator, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.listobj import ListInstance

from widestep._user.dialect.arrays import ArrayValue
from widestep._user.dialect.emit import INT64, Emitter, TypedValue

_BASIC_INDEX_TYPES = (types.Integer, types.SliceType, types.EllipsisType, types.NoneType)


def index_parts(emitter: Emitter, index_type: types.Type, index: ir.Value) -> list[TypedValue]:
    """Split an index at its commas, so that `a[i, 1:]` has two parts and `a[i]` has one."""
    if isinstance(index_type, types.BaseTuple):
        return [(part_type, emitter.builder.extract_value(index, k)) for k, part_type in enumerate(index_type)]
    return [(index_type, index)]


def is_basic_index(parts: Sequence[TypedValue]) -> bool:
    """Return True for what NumPy calls basic indexing, which gives an element or a view and never a copy."""
    return all(isinstance(part_type, _BASIC_INDEX_TYPES) for part_type, _ in parts)


def checked_position(emitter: Emitter, index_type: types.Type, index: ir.Value, length: ir.Value) -> ir.Value:
    """Return an index that may be negative as a position from the start, and raise if it is out of bounds."""
    builder = emitter.builder
    index = emitter.context.cast(builder, index, index_type, types.int64)
    if getattr(index_type, "signed", False):
        index = builder.select(builder.icmp_signed("<", index, INT64(0)), builder.add(index, length), index)
    emitter.raise_if(builder.icmp_unsigned(">=", index, length), IndexError, "index is out of bounds")
    return index


def checked_flat_position(
    emitter: Emitter, flat_type: types.NumpyFlatType, flat: ir.Value, index_type: types.Type, index: ir.Value
) -> ir.Value:
    """Return the position that `array.flat[index]` refers to, and raise if it is out of bounds."""
    array = emitter.context.make_helper(emitter.builder, flat_type, flat).array
    return checked_position(emitter, index_type, index, ArrayValue(emitter, flat_type.array_type, array).struct.nitems)


def check_index(emitter: Emitter, array: ArrayValue, parts: Sequence[TypedValue]) -> None:
    """Emit code that checks each part of an index against the axes that it applies to."""
    lengths = iter(array.shape)
    for part_type, part in parts:
        if isinstance(part_type, types.EllipsisType):
            for _ in range(array.type.ndim - sum(_axes_consumed(other) for other, _ in parts)):
                next(lengths)
        elif isinstance(part_type, types.Array) and part_type.dtype == types.boolean:
            for mask_length in ArrayValue(emitter, part_type, part).shape:
                _check_mask_length(emitter, mask_length, next(lengths))
        elif _axes_consumed(part_type):
            _check_axis(emitter, part_type, part, next(lengths))


def _axes_consumed(part_type: types.Type) -> int:
    """Return how many of the array's axes a part of an index applies to. An ellipsis counts as none."""
    if isinstance(part_type, types.Array) and part_type.dtype == types.boolean:
        return part_type.ndim
    return int(not isinstance(part_type, types.EllipsisType | types.NoneType))


def _check_mask_length(emitter: Emitter, mask_length: ir.Value, length: ir.Value) -> None:
    differs = emitter.builder.icmp_signed("!=", mask_length, length)
    emitter.raise_if(differs, IndexError, "a boolean index does not have the shape of the array")


def _check_axis(emitter: Emitter, part_type: types.Type, part: ir.Value, length: ir.Value) -> None:
    if isinstance(part_type, types.List) and part_type.dtype == types.boolean:
        _check_mask_length(emitter, ListInstance(emitter.context, emitter.builder, part_type, part).size, length)
        return
    for item_type, item in _integers_in(emitter, part_type, part):
        checked_position(emitter, item_type, item, length)


def _integers_in(emitter: Emitter, part_type: types.Type, part: ir.Value) -> Iterator[TypedValue]:
    """Yield each integer in a part of an index. A slice has none.

    For an array or a list this yields once, from inside an emitted loop, so the caller's code runs for every item.
    """
    if isinstance(part_type, types.Integer):
        yield part_type, part
    elif isinstance(part_type, types.BaseTuple):
        for item in index_parts(emitter, part_type, part):
            yield from _integers_in(emitter, *item)
    elif isinstance(part_type, types.Array):
        indices = ArrayValue(emitter, part_type, part)
        with cgutils.loop_nest(emitter.builder, indices.shape, INT64) as index:
            yield part_type.dtype, indices.load(index)
    elif isinstance(part_type, types.List):
        items = ListInstance(emitter.context, emitter.builder, part_type, part)
        with cgutils.for_range(emitter.builder, items.size) as loop:
            yield from _integers_in(emitter, part_type.dtype, items.getitem(loop.index))
