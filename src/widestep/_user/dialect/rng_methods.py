"""The methods of `rng` in compiled code: a twin for each function of ../rng.py that acts by its arguments' types."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, overload_method

from widestep._user.api import distributions
from widestep._user.api import rng as plain
from widestep._user.dialect.code import (
    CALLED,
    INLINED,
    REALS,
)
from widestep._user.dialect.rng import DRAWS, RngType

_NOT_INLINED = ("_log_gamma_draw", "_large_poisson", "binomial", "shuffle_order", "many_indices")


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
    if isinstance(a, types.RangeType):
        return lambda a: np.arange(a.start, a.stop, a.step)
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
    for function in (*vars(distributions).values(), plain.shuffled):
        if isinstance(function, FunctionType) and function not in DRAWS:
            _twin(function)(_as_it_is(function))
    for sampler, (one, dtype) in plain.SAMPLERS.items():
        _twin(sampler)(_compiled_sampler(one, dtype))
    for name, method in plain.METHODS.items():
        overload_method(RngType, name, jit_options=INLINED, strict=False)(_as_it_is(method))


_register()
