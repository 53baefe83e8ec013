"""A typed task's records in IR: the `out` that `observe` fills, the checks on it and on the mask, and the info."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils

from widestep._tasks.fields import Fields
from widestep._user.api.spaces import choice_counts
from widestep._user.codegen.failures import Fault, fault_cause
from widestep._user.dialect.code import BIT, BYTE, INT64, Site, at, is_set, read
from widestep._user.dialect.records import RecordType, type_of

_CHUNK = 16


def constants(builder: Any, values: Any, item: Any) -> Any:
    """A pointer to them."""
    listed = np.ravel(values).tolist()
    name = builder.module.get_unique_name("constants")
    array = cgutils.global_constant(builder, name, ir.ArrayType(item, len(listed))(listed))
    return builder.bitcast(array, item.as_pointer())


def _parts(space: Any, dtype: Any, offset: int = 0) -> Iterator[tuple[Any, int]]:
    """Each space that is not a Dict, and where it lies."""
    if not isinstance(space, Dict):
        yield space, offset
        return
    for key, child in space.items():
        yield from _parts(child, dtype[key], offset + dtype.fields[key][1])


class Observation:
    def __init__(self, space: Any, dtype: np.dtype) -> None:
        self._parts, self._shape = list(_parts(space, dtype)), dtype.shape
        for part, _ in self._parts:
            type_of(part.dtype, "observation_space", True)
        if dtype.names:
            self.kind = RecordType("out", dtype, mutable=True)
        else:
            self.kind = types.Array(from_dtype(dtype.base), len(dtype.shape), "C")

    def over(self, site: Site, address: Any) -> Any:
        return address if isinstance(self.kind, RecordType) else site.array(self.kind, address, self._shape)

    def check(self, context: Any, builder: Any, address: Any) -> Any:
        """For NaN, and for a choice that does not exist, which no network could be given."""
        cause = INT64(0)
        for space, offset in self._parts:
            kind = from_dtype(space.dtype)
            values = builder.bitcast(at(builder, address, offset), context.get_data_type(kind).as_pointer())
            if space.dtype.kind == "f":
                is_bad, fault = _has_nan(builder, values, math.prod(space.shape)), Fault.NAN_OBSERVATION
            elif isinstance(space, Discrete | MultiDiscrete):
                is_bad, fault = _is_outside(Site(context, builder), space, kind, values), Fault.OUTSIDE_SPACE
            else:
                continue
            cause = builder.select(is_bad, fault_cause(fault, "observe"), cause)
        return cause


def _has_nan(builder: Any, values: Any, count: int) -> Any:
    """With vectors written out, since LLVM would unroll a short loop into a branch for each value."""
    found = cgutils.alloca_once_value(builder, BIT(0))

    def look_at(first: Any, width: int) -> None:
        pointer = builder.bitcast(at(builder, values, first), ir.VectorType(values.type.pointee, width).as_pointer())
        vector = builder.load(pointer, align=1)
        bits = builder.bitcast(builder.fcmp_unordered("uno", vector, vector), ir.IntType(width))
        builder.store(builder.or_(builder.load(found), is_set(builder, bits)), found)

    whole, rest = divmod(count, _CHUNK)
    with cgutils.for_range(builder, INT64(whole)) as loop:
        look_at(builder.mul(loop.index, INT64(_CHUNK)), _CHUNK)
    if rest:
        look_at(INT64(count - rest), rest)
    return builder.load(found)


def _is_outside(site: Site, space: Any, kind: Any, values: Any) -> Any:
    builder, found = site.builder, cgutils.alloca_once_value(site.builder, BIT(0))
    with cgutils.for_range(builder, INT64(math.prod(space.shape))) as loop:
        ends = (space.start, space.n if isinstance(space, Discrete) else space.nvec)
        start, count = (read(builder, constants(builder, end, INT64), loop.index) for end in ends)
        place = builder.sub(site.context.cast(builder, read(builder, values, loop.index), kind, types.int64), start)
        builder.store(builder.or_(builder.load(found), builder.icmp_unsigned(">=", place, count)), found)
    return builder.load(found)


def check_mask(builder: Any, space: Any, mask: Any) -> Any:
    counts = choice_counts(space)
    starts, any_empty = constants(builder, np.cumsum([0, *counts]), INT64), cgutils.alloca_once_value(builder, BIT(0))
    with cgutils.for_range(builder, INT64(len(counts))) as component:
        first, end = (read(builder, at(builder, starts, k), component.index) for k in range(2))
        allowed = cgutils.alloca_once_value(builder, BYTE(0))
        with cgutils.for_range_slice(builder, first, end, INT64(1)) as (choice, _):
            builder.store(builder.or_(builder.load(allowed), read(builder, mask, choice)), allowed)
        is_empty = builder.not_(is_set(builder, builder.load(allowed)))
        builder.store(builder.or_(builder.load(any_empty), is_empty), any_empty)
    fault = Fault.EMPTY_MASK if len(counts) == 1 else Fault.EMPTY_COMPONENT
    return builder.select(builder.load(any_empty), fault_cause(fault, "action_mask"), INT64(0))


def copy_info(builder: Any, fields: Fields, state: Any, info: Any) -> None:
    assert fields.info
    places: Any = fields.info.dtype.fields
    sources: Any = fields.state.dtype.fields
    for name, (dtype, offset) in places.items():
        source = at(builder, state, sources[name][1])
        cgutils.raw_memcpy(builder, at(builder, info, offset), source, INT64(dtype.itemsize), 1)
