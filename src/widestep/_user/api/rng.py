"""The `rng` that users' functions are given. Its methods are also what is compiled.

They only pass their arguments on, to functions that act by the types. compiler/rng_methods.py has their twins.
"""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from widestep._base.backends import choose_backend, load_native
from widestep._user.api import distributions

MAX_AHEAD = 64  # of a call's first draws, which can be made for a group of envs at once

_POINTER, _INT = ctypes.c_void_p, ctypes.c_int
_DRAW_LATER = ctypes.CFUNCTYPE(None, _POINTER, ctypes.c_int32, _INT, ctypes.c_uint32, _INT, _POINTER)

SAMPLERS: dict[Callable[..., Any], tuple[Callable[..., Any], type]] = {}  # each with its distribution and dtype


@functools.cache
def kernels() -> Any:
    """The module with the functions of draws.pxi. They give the same bits on every backend."""
    return load_native("kernels", choose_backend())


def _sampler(one: Callable[..., Any], dtype: type = np.float64) -> Callable[..., Any]:
    """`one`, with NumPy's broadcasting of its two parameters and `size`."""

    def sample(rng: Any, first: Any, second: Any, size: Any) -> Any:
        if size is None and np.ndim(first) == np.ndim(second) == 0:
            return one(rng, np.asarray(first).item(), np.asarray(second).item())
        shape = np.broadcast_shapes(np.shape(first), np.shape(second)) if size is None else size
        firsts, seconds = (np.broadcast_to(values, shape).ravel().tolist() for values in (first, second))
        return np.array([one(rng, *pair) for pair in zip(firsts, seconds, strict=True)], dtype).reshape(shape)

    SAMPLERS[sample] = one, dtype
    return sample


_random, _uniform = _sampler(distributions.random), _sampler(distributions.uniform)
_normal, _lognormal = _sampler(distributions.normal), _sampler(distributions.lognormal)
_exponential, _gamma = _sampler(distributions.exponential), _sampler(distributions.gamma)
_beta, _integers = _sampler(distributions.beta), _sampler(distributions.integers, np.int64)
_poisson, _binomial = _sampler(distributions.poisson, np.int64), _sampler(distributions.binomial, np.int64)


def as_dtype(values: Any, dtype: Any) -> Any:
    return values if dtype is None or np.ndim(values) == 0 else values.astype(dtype)


def plus(values: Any, number: Any) -> Any:
    return np.add(values, number, dtype=np.int64 if np.asarray(values).dtype.kind != "f" else None)


def chosen(rng: Any, a: Any, size: Any, replace: Any, p: Any) -> Any:
    count = int(a) if np.ndim(a) == 0 else len(a)
    if size is None:
        index = distributions.one_index(rng, count, p)
        return index if np.ndim(a) == 0 else a[index]
    indices = distributions.many_indices(rng, count, p, int(np.prod(size)), replace).reshape(size)
    return indices if np.ndim(a) == 0 else np.asarray(a)[indices]


def permuted(rng: Any, x: Any) -> Any:
    count = int(x) if np.ndim(x) == 0 else len(x)
    order = distributions.shuffle_order(rng, count, count)
    return order if np.ndim(x) == 0 else np.asarray(x)[order]


def shuffled(rng: Any, x: Any) -> None:
    before = x.copy()
    for k, other in enumerate(distributions.shuffle_order(rng, len(x), len(x))):
        x[k] = before[other]


class Methods:
    """Those of `numpy.random.Generator`, with its signatures."""

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        return as_dtype(_random(self, dtype is None, 0, size), dtype)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _uniform(self, low, high, size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _normal(self, loc, scale, size)

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Any:
        return as_dtype(_normal(self, 0.0, 1.0, size), dtype)

    def integers(self, low: Any, high: Any = None, size: Any = None, dtype: Any = None, endpoint: Any = False) -> Any:
        if high is None:
            return as_dtype(_integers(self, 0, plus(low, endpoint), size), dtype)
        return as_dtype(_integers(self, low, plus(high, endpoint), size), dtype)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return _poisson(self, lam, 0, size)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _binomial(self, n, p, size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return _exponential(self, scale, 0, size)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return _gamma(self, shape, scale, size)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return _beta(self, a, b, size)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return _lognormal(self, mean, sigma, size)

    def choice(self, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        return chosen(self, a, size, replace, p)

    def permutation(self, x: Any) -> Any:
        return permuted(self, x)

    def shuffle(self, x: Any) -> None:
        shuffled(self, x)


METHODS = {name: method for name, method in vars(Methods).items() if not name.startswith("_")}


class Rng(Methods):
    """The draws of one call: for a stream's start if `step` is None, or else its noise after so many steps."""

    def __init__(self, stream: Sequence[int], step: int | None) -> None:
        self._stream, self._step = (ctypes.c_uint32 * 4)(*stream), step
        self._draw_later = _DRAW_LATER(kernels().USER_FUNCTIONS["draw_later"])
        self._run = (ctypes.c_float * kernels().DRAWS_IN_A_RUN)()
        self.drawn = 0
        self.normals = 0  # a bit for each of the first draws that was a normal

    def draw(self, normal: bool) -> float:
        place = self.drawn % len(self._run)
        self._draw_later(self._stream, self._step or 0, self._step is None, self.drawn - place, normal, self._run)
        if self.drawn < MAX_AHEAD:
            self.normals |= normal << self.drawn
        self.drawn += 1
        return self._run[place]
