"""Emits the code around the observation and the action mask of a task with typed state."""

import math

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete, MultiDiscrete
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils

from widestep._base.space_trees import KeyPath, leaf_spaces
from widestep._user.api.faults import Fault
from widestep._user.api.plain_task import out_dtype
from widestep._user.api.task_spaces import choice_counts
from widestep._user.codegen.failures import cause_of_fault
from widestep._user.dialect.emit import BIT, BYTE, INT64, Emitter, address_at, constant_array, is_nonzero, load_at
from widestep._user.dialect.records import RecordType, field_type

_NAN_CHECK_WIDTH = 16  # This many values are compared at once.


class ObservationBuffer:
    """The argument `out` that `observe` fills. Its Numba `type` is a record for a Dict space, and else an array."""

    def __init__(self, space: Space) -> None:
        dtype = out_dtype(space)
        self._shape = dtype.shape
        self._leaves = [(leaf, offset_of(dtype, path)) for path, leaf in leaf_spaces(space).items()]
        for leaf, _ in self._leaves:  # This raises for a dtype that Numba cannot compute with.
            field_type(leaf.dtype, "observation_space", mutable=True)
        if dtype.names:
            self.type = RecordType("out", dtype, mutable=True)
        else:
            self.type = types.Array(from_dtype(dtype.base), len(dtype.shape), "C")

    def view(self, emitter: Emitter, address: ir.Value) -> ir.Value:
        """Return the value of `out` for the observation at an address."""
        return address if isinstance(self.type, RecordType) else emitter.array_view(self.type, address, self._shape)

    def check(self, emitter: Emitter, address: ir.Value) -> ir.Value:
        """Emit a check of the observation at an address, and return the cause, or 0.

        It looks for what no network could take as input: NaN, and a discrete value outside its space. It does not check
        the bounds of a Box.
        """
        builder, cause = emitter.builder, INT64(0)
        for space, offset in self._leaves:
            item_type = from_dtype(space.dtype)
            pointer_type = emitter.context.get_data_type(item_type).as_pointer()
            values = builder.bitcast(address_at(builder, address, offset), pointer_type)
            if space.dtype.kind == "f":
                is_bad, fault = _has_nan(builder, values, math.prod(space.shape)), Fault.NAN_OBSERVATION
            elif isinstance(space, Discrete | MultiDiscrete):
                is_bad, fault = _is_outside(emitter, space, item_type, values), Fault.OUTSIDE_SPACE
            else:
                continue
            cause = builder.select(is_bad, cause_of_fault(fault, "observe"), cause)
        return cause


def offset_of(dtype: np.dtype, path: KeyPath) -> int:
    """Return the offset in bytes of a field of a structured dtype, given the names that lead to it."""
    offset = 0
    for name in path:
        assert dtype.fields
        offset += dtype.fields[name][1]
        dtype = dtype[name]
    return offset


def _has_nan(builder: ir.IRBuilder, values: ir.Value, count: int) -> ir.Value:
    """Return a bit that is set if any of the floats is NaN.

    This uses explicit vectors, because LLVM would unroll a short scalar loop into a branch for each value.
    """
    found = cgutils.alloca_once_value(builder, BIT(0))

    def check_chunk(first: ir.Value, width: int) -> None:
        vector_type = ir.VectorType(values.type.pointee, width)
        vector = builder.load(builder.bitcast(address_at(builder, values, first), vector_type.as_pointer()), align=1)
        bits = builder.bitcast(builder.fcmp_unordered("uno", vector, vector), ir.IntType(width))
        builder.store(builder.or_(builder.load(found), is_nonzero(builder, bits)), found)

    chunks, rest = divmod(count, _NAN_CHECK_WIDTH)
    with cgutils.for_range(builder, INT64(chunks)) as loop:
        check_chunk(builder.mul(loop.index, INT64(_NAN_CHECK_WIDTH)), _NAN_CHECK_WIDTH)
    if rest:
        check_chunk(INT64(count - rest), rest)
    return builder.load(found)


def _is_outside(emitter: Emitter, space: Discrete | MultiDiscrete, item_type: types.Type, values: ir.Value) -> ir.Value:
    """Return a bit that is set if any of the integers is outside the space."""
    builder = emitter.builder
    found = cgutils.alloca_once_value(builder, BIT(0))
    with cgutils.for_range(builder, INT64(math.prod(space.shape or ()))) as loop:
        counts = space.n if isinstance(space, Discrete) else space.nvec
        start = load_at(builder, constant_array(builder, space.start, INT64), loop.index)
        count = load_at(builder, constant_array(builder, counts, INT64), loop.index)
        value = emitter.context.cast(builder, load_at(builder, values, loop.index), item_type, types.int64)
        choice = builder.sub(value, start)  # If this is negative, the unsigned comparison takes it as very large.
        builder.store(builder.or_(builder.load(found), builder.icmp_unsigned(">=", choice, count)), found)
    return builder.load(found)


def check_action_mask(builder: ir.IRBuilder, space: Space, mask: ir.Value) -> ir.Value:
    """Emit a check that the mask allows a choice for each component of the action, and return the cause, or 0."""
    counts = choice_counts(space)
    starts = constant_array(builder, np.cumsum([0, *counts]), INT64)
    any_empty = cgutils.alloca_once_value(builder, BIT(0))
    with cgutils.for_range(builder, INT64(len(counts))) as component:
        first, end = (load_at(builder, address_at(builder, starts, k), component.index) for k in range(2))
        any_allowed = cgutils.alloca_once_value(builder, BYTE(0))
        with cgutils.for_range_slice(builder, first, end, INT64(1)) as (choice, _):
            builder.store(builder.or_(builder.load(any_allowed), load_at(builder, mask, choice)), any_allowed)
        is_empty = builder.not_(is_nonzero(builder, builder.load(any_allowed)))
        builder.store(builder.or_(builder.load(any_empty), is_empty), any_empty)
    fault = Fault.EMPTY_MASK if len(counts) == 1 else Fault.EMPTY_COMPONENT
    return builder.select(builder.load(any_empty), cause_of_fault(fault, "action_mask"), INT64(0))
