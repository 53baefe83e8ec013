"""`rng` in compiled code.

The kernels make a call's first draws ahead of it, for a group of envs at once. Later draws are made in runs, for one
env. Where a function's count of draws is fixed, LLVM drops that second path, and can then vectorise the loop.
"""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, overload, overload_method, register_model, type_callable

from widestep._native.engine import GROUP_SIZE
from widestep._user import distributions
from widestep._user import rng as plain
from widestep._user.compiler.code import (
    BYTE,
    CALLED,
    DOUBLE,
    FLOAT,
    INLINED,
    INT32,
    INT64,
    REALS,
    VOID,
    at,
    call_kernel,
    is_set,
    on_stack,
    read,
)
from widestep._user.trial import Draws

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
_NOT_INLINED = ("_log_gamma_draw", "_large_poisson", "binomial", "shuffle_order", "many_indices")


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
        bit = builder.and_(builder.lshr(get("normals_ahead"), builder.urem(wide, INT64(plain.MOST_AHEAD))), INT64(1))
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


def _twin(function: Callable[..., Any]) -> Callable[..., Any]:
    """Registers the function that chooses, by the arguments' types, what to compile in this one's place."""
    options = CALLED if function.__name__ in _NOT_INLINED else INLINED
    return overload(function, jit_options=options, strict=False)


def _as_it_is(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(function)(lambda *arguments, **keywords: function)


def _is_number(kind: Any) -> bool:
    return isinstance(kind, REALS)


def _spread(values: Any, shape: Any) -> Any:
    """A number as it is, or else an array of that shape."""


def _item(values: Any, index: Any) -> Any:
    """Of what `_spread` gave."""


def _joint_shape(first: Any, second: Any, size: Any) -> Any:
    """Of a sample."""


def _options(a: Any) -> Any:
    """What can be indexed by a variable, and `len` taken of, for the `a` of `choice`."""


@_twin(_spread)
def _compiled_spread(values: Any, shape: Any) -> Any:
    if _is_number(values):
        return lambda values, shape: values
    return lambda values, shape: np.broadcast_to(np.asarray(values), shape)


@_twin(_item)
def _compiled_item(values: Any, index: Any) -> Any:
    return (lambda values, index: values) if _is_number(values) else lambda values, index: values[index]


@_twin(_joint_shape)
def _compiled_joint_shape(first: Any, second: Any, size: Any) -> Any:
    if size != types.none:
        return lambda first, second, size: size
    if _is_number(second):
        return lambda first, second, size: np.asarray(first).shape
    if _is_number(first):
        return lambda first, second, size: np.asarray(second).shape
    return lambda first, second, size: np.broadcast_shapes(np.asarray(first).shape, np.asarray(second).shape)


@_twin(_options)
def _compiled_options(a: Any) -> Any:
    return (lambda a: np.array(a)) if isinstance(a, types.Tuple) else lambda a: a


def _compiled_sampler(one: Callable[..., Any], dtype: type) -> Callable[..., Any]:
    def many(rng: Any, first: Any, second: Any, size: Any) -> Any:
        sample: Any = np.empty(_joint_shape(first, second, size), dtype)
        firsts, seconds = _spread(first, sample.shape), _spread(second, sample.shape)
        for index in np.ndindex(sample.shape):
            sample[index] = one(rng, _item(firsts, index), _item(seconds, index))
        return sample

    def choose(rng: Any, first: Any, second: Any, size: Any) -> Any:
        is_single = size == types.none and _is_number(first) and _is_number(second)
        return (lambda rng, first, second, size: one(rng, first, second)) if is_single else many

    return choose


@_twin(plain.as_dtype)
def _compiled_as_dtype(values: Any, dtype: Any) -> Any:
    if dtype == types.none or _is_number(values):
        return lambda values, dtype: values
    return lambda values, dtype: values.astype(dtype)


@_twin(plain.plus)
def _compiled_plus(values: Any, number: Any) -> Any:
    if _is_number(values):
        return lambda values, number: int(values) + int(number)
    return lambda values, number: np.asarray(values) + int(number)


@_twin(plain.chosen)
def _compiled_chosen(rng: Any, a: Any, size: Any, replace: Any, p: Any) -> Any:
    def one_number(rng: Any, a: Any, size: Any, replace: Any, p: Any) -> Any:
        return distributions.one_index(rng, int(a), _options(p))

    def one_item(rng: Any, a: Any, size: Any, replace: Any, p: Any) -> Any:
        return _options(a)[distributions.one_index(rng, len(a), _options(p))]

    def numbers(rng: Any, a: Any, size: Any, replace: Any, p: Any) -> Any:
        count = np.empty(size, np.bool_).size
        return distributions.many_indices(rng, int(a), _options(p), count, replace).reshape(size)

    def items(rng: Any, a: Any, size: Any, replace: Any, p: Any) -> Any:
        indices, options = plain.chosen(rng, len(a), size, replace, p), np.asarray(_options(a))
        return options[indices.ravel()].reshape(indices.shape + options.shape[1:])

    if size == types.none:
        return one_number if _is_number(a) else one_item
    return numbers if _is_number(a) else items


@_twin(plain.permuted)
def _compiled_permuted(rng: Any, x: Any) -> Any:
    if _is_number(x):
        return lambda rng, x: distributions.shuffle_order(rng, int(x), int(x))
    return lambda rng, x: np.asarray(_options(x))[distributions.shuffle_order(rng, len(x), len(x))]


def _register() -> None:
    draws = (distributions.unit, distributions.standard_normal)
    for normal, draw in enumerate(draws):
        type_callable(draw)(lambda context: lambda rng: types.float64)
        lower_builtin(draw, RngType)(functools.partial(_emit_draw, normal))
    for function in (*vars(distributions).values(), plain.shuffled):
        if isinstance(function, FunctionType) and function not in draws:
            _twin(function)(_as_it_is(function))
    for sampler, (one, dtype) in plain.SAMPLERS.items():
        _twin(sampler)(_compiled_sampler(one, dtype))
    for name, method in plain.METHODS.items():
        overload_method(RngType, name, jit_options=INLINED, strict=False)(_as_it_is(method))


_register()
