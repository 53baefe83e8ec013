"""Defines the `rng` that a user's functions are given.

The methods of `GeneratorMethods` run both as plain Python and compiled. They only pass their arguments on to the
functions above them, which behave differently for numbers and for arrays. Numba cannot compile such a function as it
stands, so `dialect/rng_methods.py` has a compiled counterpart for each.
"""

import ctypes
import functools
from collections.abc import Callable, Collection, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from widestep._base.backends import choose_backend, load_native
from widestep._native.task_table import DRAW_PURPOSES
from widestep._user.api import distributions
from widestep._user.api.distributions import DrawSource

# For speed, the kernels make the first draws of a call in advance, for a group of envs at once. They make at most this
# many, so that one 64-bit mask can say which of them are normals.
MAX_PREDRAWN = 64

Size = int | tuple[int, ...] | None
Floats = float | NDArray[np.floating]
Integers = int | NDArray[np.integer]
Sampler = Callable[[DrawSource, ArrayLike, ArrayLike, Size], Any]

# This is the signature of the kernels' `draw_later(stream, step, purpose, first, normal, to)`.
_POINTER, _INT = ctypes.c_void_p, ctypes.c_int
_DRAW_LATER = ctypes.CFUNCTYPE(None, _POINTER, ctypes.c_int32, _INT, ctypes.c_uint32, _INT, _POINTER)

# The distribution and the dtype behind each sampler, from which the compiler builds its counterpart.
SAMPLERS: dict[Sampler, tuple[Callable[..., Any], type]] = {}


@functools.cache
def kernels() -> ModuleType:
    """Return the compiled module that makes the random draws. Every backend gives the same bits."""
    return load_native("kernels", choose_backend())


def _sampler(draw_one: Callable[..., Any], dtype: type = np.float64) -> Sampler:
    """Extend a function that draws one value with NumPy's broadcasting of its two parameters, and with `size`."""

    def sample(rng: DrawSource, first: ArrayLike, second: ArrayLike, size: Size) -> Any:
        if size is None and np.ndim(first) == np.ndim(second) == 0:
            return draw_one(rng, np.asarray(first).item(), np.asarray(second).item())
        shape = np.broadcast_shapes(np.shape(first), np.shape(second)) if size is None else size
        firsts, seconds = (np.broadcast_to(values, shape).ravel().tolist() for values in (first, second))
        return np.array([draw_one(rng, *pair) for pair in zip(firsts, seconds, strict=True)], dtype).reshape(shape)

    SAMPLERS[sample] = draw_one, dtype
    return sample


_random, _uniform = _sampler(distributions.random), _sampler(distributions.uniform)
_normal, _lognormal = _sampler(distributions.normal), _sampler(distributions.lognormal)
_exponential, _gamma = _sampler(distributions.exponential), _sampler(distributions.gamma)
_beta, _integers = _sampler(distributions.beta), _sampler(distributions.integers, np.int64)
_poisson, _binomial = _sampler(distributions.poisson, np.int64), _sampler(distributions.binomial, np.int64)


def as_dtype(values: Any, dtype: DTypeLike | None) -> Any:
    """Cast an array to `dtype`, if one is given. A single number is returned as it is."""
    return values if dtype is None or np.ndim(values) == 0 else values.astype(dtype)


def plus(values: ArrayLike, number: int) -> Any:
    """Add a number to the values. Integers are added as int64, so that a narrow dtype cannot wrap around."""
    return np.add(values, number, dtype=np.int64 if np.asarray(values).dtype.kind != "f" else None)


def chosen(rng: DrawSource, a: Any, size: Size, replace: bool, p: Collection[float] | None) -> Any:
    """Implement `rng.choice`, for which `a` is a sequence or a count."""
    count = int(a) if np.ndim(a) == 0 else len(a)
    if size is None:
        index = distributions.one_index(rng, count, p)
        return index if np.ndim(a) == 0 else a[index]
    indices = distributions.many_indices(rng, count, p, int(np.prod(size)), replace).reshape(size)
    return indices if np.ndim(a) == 0 else np.asarray(a)[indices]


def permuted(rng: DrawSource, x: Any) -> np.ndarray:
    """Implement `rng.permutation`, for which `x` is a sequence or a count."""
    count = int(x) if np.ndim(x) == 0 else len(x)
    order = distributions.shuffle_order(rng, count, count)
    return order if np.ndim(x) == 0 else np.asarray(x)[order]


def shuffled(rng: DrawSource, x: np.ndarray | list[Any]) -> None:
    """Implement `rng.shuffle`."""
    before = x.copy()
    for k, other in enumerate(distributions.shuffle_order(rng, len(x), len(x))):
        x[k] = before[other]


class GeneratorMethods(DrawSource):
    """The methods of `numpy.random.Generator` that a task may call, with NumPy's arguments.

    As in NumPy, a method returns one number if its parameters are numbers and `size` is None. Otherwise it returns an
    array, of the shape `size` or of the parameters' broadcast shape.
    """

    def random(self, size: Size = None, dtype: DTypeLike | None = None) -> Floats:
        """Draw uniformly from [0, 1), with 48 random bits, or with 24 if a `dtype` is given."""
        return as_dtype(_random(self, dtype is None, 0, size), dtype)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Floats:
        """Draw uniformly from [low, high), with 24 random bits."""
        return _uniform(self, low, high, size)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Floats:
        """Draw from the normal distribution with the mean `loc` and the standard deviation `scale`."""
        return _normal(self, loc, scale, size)

    def standard_normal(self, size: Size = None, dtype: DTypeLike | None = None) -> Floats:
        """Draw from the normal distribution with mean 0 and standard deviation 1."""
        return as_dtype(_normal(self, 0.0, 1.0, size), dtype)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike | None = None,
        endpoint: bool = False,
    ) -> Integers:
        """Draw integers from [low, high), or from [0, low) without `high`. `endpoint` includes the upper end."""
        if high is None:
            return as_dtype(_integers(self, 0, plus(low, endpoint), size), dtype)
        return as_dtype(_integers(self, low, plus(high, endpoint), size), dtype)

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Integers:
        """Draw counts from the Poisson distribution with the mean `lam`."""
        return _poisson(self, lam, 0, size)

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Integers:
        """Draw the number of successes in `n` trials, each of which succeeds with probability `p`."""
        return _binomial(self, n, p, size)

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Floats:
        """Draw from the exponential distribution with the mean `scale`."""
        return _exponential(self, scale, 0, size)

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Floats:
        """Draw from the gamma distribution, whose mean is `shape * scale`."""
        return _gamma(self, shape, scale, size)

    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> Floats:
        """Draw from the beta distribution, whose mean is `a / (a + b)`."""
        return _beta(self, a, b, size)

    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Floats:
        """Draw numbers whose logarithms are normal, with this mean and the standard deviation `sigma`."""
        return _lognormal(self, mean, sigma, size)

    def choice(self, a: ArrayLike, size: Size = None, replace: bool = True, p: Collection[float] | None = None) -> Any:
        """Draw items of `a`, or of `range(a)` if it is an int, uniformly or with the probabilities `p`."""
        return chosen(self, a, size, replace, p)

    def permutation(self, x: ArrayLike) -> np.ndarray:
        """Return a new array with the items of `x`, or of `range(x)` if it is an int, in a random order."""
        return permuted(self, x)

    def shuffle(self, x: np.ndarray | list[Any]) -> None:
        """Put the items of `x` in a random order, in place."""
        shuffled(self, x)


METHODS = {name: method for name, method in vars(GeneratorMethods).items() if not name.startswith("_")}


class Rng(GeneratorMethods):
    """The `rng` for one call of a function in plain Python. It draws the numbers that the compiled call would.

    `stream` is the four 32-bit words that identify an episode's random stream. `role` is the function's, such as
    "reset", and `step` is the number of steps that the episode has taken.
    """

    def __init__(self, stream: Sequence[int], role: str, step: int = 0) -> None:
        self._stream, self._purpose, self._step = (ctypes.c_uint32 * 4)(*stream), DRAW_PURPOSES[role], step
        self._buffered: tuple[int, bool] | None = None  # This is the first draw in the buffer, and their kind.
        self._draw_later = _DRAW_LATER(kernels().USER_FUNCTIONS["draw_later"])
        self._buffer = (ctypes.c_float * kernels().DRAWS_IN_A_RUN)()
        self.draw_count = 0
        self.normal_mask = 0  # Bit k is set if draw k was a normal, for the first MAX_PREDRAWN draws.

    def draw(self, normal: bool) -> float:
        offset = self.draw_count % len(self._buffer)
        first = self.draw_count - offset
        if self._buffered != (first, normal):  # The kernel fills the whole buffer with consecutive draws of one kind.
            self._draw_later(self._stream, self._step, self._purpose, first, normal, self._buffer)
            self._buffered = first, normal
        if self.draw_count < MAX_PREDRAWN:
            self.normal_mask |= normal << self.draw_count
        self.draw_count += 1
        return self._buffer[offset]
