"""Defines the Numba type of `rng`, and the two draws on which all its methods are built: a uniform and a normal.

Numba's own generators are sequential, so an env's numbers would depend on its neighbours and on the threads. Ours come
from the engine's counter-based streams: each is a function of the env's stream, its step, and how many came before it
in the same call.

A draw takes one of two paths, which give the same bits. The first draws of a call are precomputed for a whole group of
envs, by `codegen/random_draws.py`. Any later draw comes from a "run": a few consecutive draws for one env, computed
when one of them is needed. If a function always makes the same draws, LLVM removes the second path and can vectorise.
"""

import functools
from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing.templates import Signature
from numba.extending import lower_builtin, models, register_model, type_callable

from widestep._native.task_table import GROUP_SIZE
from widestep._user.api import distributions
from widestep._user.api.rng import MAX_PREDRAWN, kernels
from widestep._user.dialect.emit import (
    DOUBLE,
    FLOAT,
    INT32,
    INT64,
    VOID,
    address_at,
    call_kernel,
    is_nonzero,
    load_at,
    stack_buffer,
)

RUN_LENGTH = kernels().DRAWS_IN_A_RUN

# At run time, `rng` is a pointer to a struct with these fields.
RNG_FIELDS = {
    "precomputed": FLOAT.as_pointer(),  # The env's column of an array of (draws, 2, GROUP_SIZE) uniforms and normals.
    "precomputed_count": INT32,
    "precomputed_normals": INT64,  # Bit k is set if draw k was precomputed as a normal too.
    "stream": INT32.as_pointer(),
    "step": INT32,
    "purpose": INT32,
    "drawn": INT32,  # The number of draws so far in this call.
    "runs": FLOAT.as_pointer(),  # A buffer for one run of uniforms and then one run of normals.
    "uniform_run_start": INT32,  # The number of the first draw in that run, or -1 if it is not filled.
    "normal_run_start": INT32,
}
RNG_STRUCT = ir.LiteralStructType(list(RNG_FIELDS.values()))

BASIC_DRAWS = (distributions.unit, distributions.standard_normal)


class RngType(types.Type):
    """The class of the Numba type of `rng`, whose only instance is `RNG_TYPE`."""


RNG_TYPE = RngType("rng")
register_model(RngType)(models.OpaqueModel)


def rng_field(builder: ir.IRBuilder, rng: ir.Value, name: str) -> ir.Value:
    """Return the address of a field, given a pointer to an `RNG_STRUCT`."""
    return builder.gep(rng, [INT32(0), INT32(list(RNG_FIELDS).index(name))], inbounds=True)


def _lower_draw(
    is_normal: int, context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    """Emit the next draw as a float64. It is a standard normal if `is_normal` is 1, and a uniform if it is 0."""
    rng, result = builder.bitcast(arguments[0], RNG_STRUCT.as_pointer()), stack_buffer(builder, FLOAT)

    def load(name: str) -> ir.Value:
        return builder.load(rng_field(builder, rng, name))

    number = load("drawn")
    number64 = builder.zext(number, INT64)
    builder.store(builder.add(number, INT32(1)), rng_field(builder, rng, "drawn"))
    is_precomputed = builder.icmp_unsigned("<", number, load("precomputed_count"))
    if is_normal:
        shifted = builder.lshr(load("precomputed_normals"), builder.urem(number64, INT64(MAX_PREDRAWN)))
        is_precomputed = builder.and_(is_precomputed, is_nonzero(builder, builder.and_(shifted, INT64(1))))
    with builder.if_else(is_precomputed) as (precomputed, from_run):
        with precomputed:
            row = builder.add(builder.add(number64, number64), INT64(is_normal))
            builder.store(load_at(builder, load("precomputed"), builder.mul(row, INT64(GROUP_SIZE))), result)
        with from_run:
            run = address_at(builder, load("runs"), is_normal * RUN_LENGTH)
            start_field = "normal_run_start" if is_normal else "uniform_run_start"
            start = builder.and_(number, INT32(-RUN_LENGTH))  # This rounds down, as RUN_LENGTH is a power of two.
            with builder.if_then(builder.icmp_unsigned("!=", start, load(start_field))):
                builder.store(start, rng_field(builder, rng, start_field))
                counter = [load("stream"), load("step"), load("purpose"), start]
                call_kernel(builder, "draw_later", VOID, [*counter, INT32(is_normal), run])
            builder.store(load_at(builder, run, builder.urem(number64, INT64(RUN_LENGTH))), result)
    return builder.fpext(builder.load(result), DOUBLE)


for _is_normal, _draw in enumerate(BASIC_DRAWS):
    type_callable(_draw)(lambda context: lambda rng: types.float64)
    lower_builtin(_draw, RngType)(functools.partial(_lower_draw, _is_normal))
