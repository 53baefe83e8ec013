"""`rng` in compiled code.

The kernels make a call's first draws ahead of it, for a group of envs at once. Later draws are made in runs, for one
env. Where a function's count of draws is fixed, LLVM drops that second path, and can then vectorise the loop.
"""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from widestep._native.task_table import GROUP_SIZE
from widestep._user.api import distributions
from widestep._user.api import rng as plain
from widestep._user.api.trial import Draws
from widestep._user.dialect.code import (
    BYTE,
    DOUBLE,
    FLOAT,
    INT32,
    INT64,
    VOID,
    at,
    call_kernel,
    is_set,
    on_stack,
    read,
)

_RUN = plain.kernels().DRAWS_IN_A_RUN
_FIELDS = {
    "column": FLOAT.as_pointer(),  # the env's, of the draws made ahead
    "ahead": INT32,
    "normals_ahead": INT64,
    "stream": INT32.as_pointer(),
    "step": INT32,
    "at_start": INT32,
    "drawn": INT32,
    "runs": FLOAT.as_pointer(),  # room for one of units and one of normals
    "first_unit": INT32,  # of those runs, or -1
    "first_normal": INT32,
}
_STRUCT = ir.LiteralStructType(list(_FIELDS.values()))
DRAWS = (distributions.unit, distributions.standard_normal)


class RngType(types.Type):
    pass


RNG = RngType("rng")
register_model(RngType)(models.OpaqueModel)


def draw_ahead(builder: Any, draws: Draws, streams: Any, steps: Any, envs: Any, count: Any) -> Any:
    """Rows of draws for a group of envs: for the starts of `envs`, or if that is None for the noise of the first."""
    rows = on_stack(builder, FLOAT, 2 * draws.count * GROUP_SIZE)
    if draws.count:
        listed = INT32.as_pointer()(None) if envs is None else envs
        arguments = [streams, steps, listed, count, INT64(draws.count), INT64(draws.normals), rows]
        call_kernel(builder, "draw_rows", VOID, arguments)
    return rows


def new_rng(builder: Any, column: Any, draws: Draws, stream: Any, step: Any) -> Any:
    """For an episode's start if `step` is None."""
    rng, runs = on_stack(builder, _STRUCT), on_stack(builder, FLOAT, 2 * _RUN)
    counter = (0, 1) if step is None else (step, 0)
    values = column, draws.count, draws.normals, stream, *counter, 0, runs, -1, -1
    for (name, kind), value in zip(_FIELDS.items(), values, strict=True):
        builder.store(kind(value) if isinstance(value, int) else value, _field(builder, rng, name))
    return builder.bitcast(rng, BYTE.as_pointer())


def _field(builder: Any, rng: Any, name: str) -> Any:
    return builder.gep(rng, [INT32(0), INT32(list(_FIELDS).index(name))], inbounds=True)


def _emit_draw(normal: int, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    rng, value = builder.bitcast(arguments[0], _STRUCT.as_pointer()), on_stack(builder, FLOAT)

    def get(name: str) -> Any:
        return builder.load(_field(builder, rng, name))

    drawn = get("drawn")
    wide = builder.zext(drawn, INT64)
    builder.store(builder.add(drawn, INT32(1)), _field(builder, rng, "drawn"))
    is_ready = builder.icmp_unsigned("<", drawn, get("ahead"))
    if normal:
        bit = builder.and_(builder.lshr(get("normals_ahead"), builder.urem(wide, INT64(plain.MAX_AHEAD))), INT64(1))
        is_ready = builder.and_(is_ready, is_set(builder, bit))
    with builder.if_else(is_ready) as (made_ahead, made_now):
        with made_ahead:
            row = builder.add(builder.add(wide, wide), INT64(normal))
            builder.store(read(builder, get("column"), builder.mul(row, INT64(GROUP_SIZE))), value)
        with made_now:
            run, name = at(builder, get("runs"), normal * _RUN), "first_normal" if normal else "first_unit"
            first = builder.and_(drawn, INT32(-_RUN))
            with builder.if_then(builder.icmp_unsigned("!=", first, get(name))):
                builder.store(first, _field(builder, rng, name))
                counter = [get("stream"), get("step"), get("at_start"), first]
                call_kernel(builder, "draw_later", VOID, [*counter, INT32(normal), run])
            builder.store(read(builder, run, builder.urem(wide, INT64(_RUN))), value)
    return builder.fpext(builder.load(value), DOUBLE)


for _normal, _draw in enumerate(DRAWS):
    type_callable(_draw)(lambda context: lambda rng: types.float64)
    lower_builtin(_draw, RngType)(functools.partial(_emit_draw, _normal))
