"""Teaches Numba the methods of `rng`. Importing this module registers them.

The methods in `api/rng.py` and the distributions in `api/distributions.py` are compiled from the same source that runs
in plain Python. The exceptions are helpers that return a number or an array depending on their arguments. A compiled
function has one return type, so each of those gets an overload here that chooses by the argument types.
"""

import functools
from collections.abc import Callable, Sequence
from types import FunctionType

import numpy as np
from numba import types
from numba.extending import overload, overload_method
from numpy.typing import ArrayLike

from widestep._user.api import distributions
from widestep._user.api import rng as python_rng
from widestep._user.dialect.emit import REAL_TYPES
from widestep._user.dialect.jit_options import INLINED, NOT_INLINED
from widestep._user.dialect.rng import BASIC_DRAWS, RngType

_Size = int | tuple[int, ...]

# These functions of `distributions` are too long to be worth inlining.
_LONG_FUNCTIONS = ("_log_gamma_draw", "_large_poisson", "binomial", "shuffle_order", "many_indices")


def _overload(function: Callable) -> Callable[[Callable], Callable]:
    """Return Numba's `overload` decorator for the function, with our options."""
    options = NOT_INLINED if function.__name__ in _LONG_FUNCTIONS else INLINED
    return overload(function, jit_options=options, strict=False)


def _same_source(function: Callable) -> Callable[..., Callable]:
    """Return an overload that compiles the function itself, whatever the argument types are."""
    return functools.wraps(function)(lambda *arguments, **keywords: function)


def _is_number(value_type: types.Type) -> bool:
    return isinstance(value_type, REAL_TYPES)


# The next four functions exist only in compiled code, where their overloads take their place.


def _broadcast(values: ArrayLike, shape: tuple[int, ...]) -> ArrayLike:
    """Return a number unchanged, and anything else as an array that is broadcast to the shape."""
    raise NotImplementedError


@_overload(_broadcast)
def _overload_broadcast(values: types.Type, shape: types.Type) -> Callable:
    if _is_number(values):
        return lambda values, shape: values
    return lambda values, shape: np.broadcast_to(np.asarray(values), shape)


def _element(values: ArrayLike, index: tuple[int, ...]) -> float:
    """Return one element of a result of `_broadcast`. A number is the same at every index."""
    raise NotImplementedError


@_overload(_element)
def _overload_element(values: types.Type, index: types.Type) -> Callable:
    return (lambda values, index: values) if _is_number(values) else lambda values, index: values[index]


def _sample_shape(first: ArrayLike, second: ArrayLike, size: _Size | None) -> _Size:
    """Return the shape of a sample: `size` if it is given, and else the shape to which the parameters broadcast."""
    raise NotImplementedError


@_overload(_sample_shape)
def _overload_sample_shape(first: types.Type, second: types.Type, size: types.Type) -> Callable:
    if size != types.none:
        return lambda first, second, size: size
    if _is_number(second):
        return lambda first, second, size: np.asarray(first).shape
    if _is_number(first):
        return lambda first, second, size: np.asarray(second).shape
    return lambda first, second, size: np.broadcast_shapes(np.asarray(first).shape, np.asarray(second).shape)


def _indexable(a: Sequence | None) -> Sequence:
    """Return a range or a tuple of mixed types as an array, so that a variable can index it. Return others as given."""
    raise NotImplementedError


@_overload(_indexable)
def _overload_indexable(a: types.Type) -> Callable:
    if isinstance(a, types.RangeType):
        return lambda a: np.arange(a.start, a.stop, a.step)
    return (lambda a: np.array(a)) if isinstance(a, types.Tuple) else lambda a: a


def _sampler_overload(draw_one: Callable[..., float], dtype: type) -> Callable[..., Callable]:
    """Return the overload for a distribution with two parameters, which draws one number or an array of them."""

    def draw_array(rng: RngType, first: ArrayLike, second: ArrayLike, size: _Size | None) -> np.ndarray:
        sample: np.ndarray = np.empty(_sample_shape(first, second, size), dtype)
        firsts, seconds = _broadcast(first, sample.shape), _broadcast(second, sample.shape)
        for index in np.ndindex(sample.shape):
            sample[index] = draw_one(rng, _element(firsts, index), _element(seconds, index))
        return sample

    def choose(rng: RngType, first: types.Type, second: types.Type, size: types.Type) -> Callable:
        is_scalar = size == types.none and _is_number(first) and _is_number(second)
        return (lambda rng, first, second, size: draw_one(rng, first, second)) if is_scalar else draw_array

    return choose


@_overload(python_rng.as_dtype)
def _overload_as_dtype(values: types.Type, dtype: types.Type) -> Callable:
    if dtype == types.none or _is_number(values):
        return lambda values, dtype: values
    return lambda values, dtype: values.astype(dtype)


@_overload(python_rng.plus)
def _overload_plus(values: types.Type, number: types.Type) -> Callable:
    if _is_number(values):
        return lambda values, number: int(values) + int(number)
    return lambda values, number: np.asarray(values) + int(number)


@_overload(python_rng.chosen)
def _overload_choice(rng: RngType, a: types.Type, size: types.Type, replace: types.Type, p: types.Type) -> Callable:
    """Choose among the four cases of `rng.choice`: `a` is a count or a sequence, and `size` is given or not."""

    def one_index(rng: RngType, a: int, size: None, replace: bool, p: Sequence | None) -> int:
        return distributions.one_index(rng, int(a), _indexable(p))

    def one_item(rng: RngType, a: Sequence, size: None, replace: bool, p: Sequence | None) -> object:
        return _indexable(a)[distributions.one_index(rng, len(a), _indexable(p))]

    def many_indices(rng: RngType, a: int, size: _Size, replace: bool, p: Sequence | None) -> np.ndarray:
        count = np.empty(size, np.bool_).size
        return distributions.many_indices(rng, int(a), _indexable(p), count, replace).reshape(size)

    def many_items(rng: RngType, a: Sequence, size: _Size, replace: bool, p: Sequence | None) -> np.ndarray:
        indices, options = python_rng.chosen(rng, len(a), size, replace, p), np.asarray(_indexable(a))
        return options[indices.ravel()].reshape(indices.shape + options.shape[1:])

    if size == types.none:
        return one_index if _is_number(a) else one_item
    return many_indices if _is_number(a) else many_items


@_overload(python_rng.permuted)
def _overload_permutation(rng: RngType, x: types.Type) -> Callable:
    if _is_number(x):
        return lambda rng, x: distributions.shuffle_order(rng, int(x), int(x))
    return lambda rng, x: np.asarray(_indexable(x))[distributions.shuffle_order(rng, len(x), len(x))]


def _register() -> None:
    for function in (*vars(distributions).values(), python_rng.shuffled):
        if isinstance(function, FunctionType) and function not in BASIC_DRAWS:
            _overload(function)(_same_source(function))
    for sampler, (draw_one, dtype) in python_rng.SAMPLERS.items():
        _overload(sampler)(_sampler_overload(draw_one, dtype))
    for name, method in python_rng.METHODS.items():
        overload_method(RngType, name, jit_options=INLINED, strict=False)(_same_source(method))


_register()
