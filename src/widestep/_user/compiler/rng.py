"""`rng` in compiled code.

The kernels make a call's first draws ahead of it, for a group of envs at once. Later draws are made one at a time.
Where a function's count of draws is fixed, LLVM drops that second path, and can then vectorise the loop.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload_method, register_model

from widestep._native.engine import GROUP_SIZE
from widestep._user.compiler.code import BYTE, DOUBLE, FLOAT, INT32, INT64, call_address, on_stack, read
from widestep._user.compiler.substitutes import INLINED
from widestep._user.rng import Rng, kernels

MOST_AHEAD = 64

# The env's column of the draws made ahead, how many those are, its stream, step, whether it is starting, draws so far.
_FIELDS = ir.LiteralStructType([FLOAT.as_pointer(), INT32, INT32.as_pointer(), INT32, INT32, INT32])
_DRAWN = 5


class RngType(types.Type):
    methods = ("uniform", "normal", "integers")


RNG = RngType("rng")
register_model(RngType)(models.OpaqueModel)


def draw_ahead(builder: Any, draws: int, streams: Any, steps: Any, envs: Any, count: Any) -> Any:
    """Rows of draws for a group of envs: for the starts of `envs`, or if that is None for the noise of the first."""
    rows = on_stack(builder, FLOAT, 2 * draws * GROUP_SIZE)
    if draws:
        listed = INT32.as_pointer()(None) if envs is None else envs
        arguments = [streams, steps, listed, count, INT64(draws), rows]
        call_address(builder, kernels().DRAW_ROWS_ADDRESS, ir.VoidType(), arguments)
    return rows


def new_rng(builder: Any, column: Any, draws: int, stream: Any, step: Any) -> Any:
    """For an episode's start if `step` is None."""
    rng = on_stack(builder, _FIELDS)
    fields = column, INT32(draws), stream, INT32(0) if step is None else step, INT32(int(step is None)), INT32(0)
    for index, value in enumerate(fields):
        builder.store(value, _field(builder, rng, index))
    return builder.bitcast(rng, BYTE.as_pointer())


def _field(builder: Any, rng: Any, index: int) -> Any:
    return builder.gep(rng, [INT32(0), INT32(index)], inbounds=True)


@intrinsic
def _next_draw(typing_context: Any, rng: Any, normal: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rng, normal = builder.bitcast(arguments[0], _FIELDS.as_pointer()), builder.zext(arguments[1], INT32)
        column, ahead, stream, step, at_start, drawn = (builder.load(_field(builder, rng, k)) for k in range(6))
        builder.store(builder.add(drawn, INT32(1)), _field(builder, rng, _DRAWN))
        value = on_stack(builder, FLOAT)
        with builder.if_else(builder.icmp_unsigned("<", drawn, ahead)) as (made_ahead, made_now):
            with made_ahead:
                row = builder.zext(builder.add(builder.add(drawn, drawn), normal), INT64)
                builder.store(read(builder, column, builder.mul(row, INT64(GROUP_SIZE))), value)
            with made_now:
                arguments = [stream, step, at_start, drawn, normal]
                builder.store(call_address(builder, kernels().DRAW_ONE_ADDRESS, FLOAT, arguments), value)
        return builder.fpext(builder.load(value), DOUBLE)

    return types.float64(RNG, types.boolean), emit


@overload_method(RngType, "_next", jit_options=INLINED, strict=False)
def _next(self: Any, normal: Any) -> Any:
    return lambda self, normal: _next_draw(self, normal)


@overload_method(RngType, "uniform", jit_options=INLINED, strict=False)
def _uniform(self: Any, low: Any = 0.0, high: Any = 1.0) -> Any:
    return Rng.uniform


@overload_method(RngType, "normal", jit_options=INLINED, strict=False)
def _normal(self: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return Rng.normal


@overload_method(RngType, "integers", jit_options=INLINED, strict=False)
def _integers(self: Any, low: Any, high: Any = None) -> Any:
    return Rng.integers
