"""Provides a compiled subclass of Gymnasium's Box, which also has methods for whole batches."""

import functools
import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from widestep._base import backends, box_casts, box_dispatch, inputs, memory

__all__ = ["Box"]

_Bound = float | np.floating | np.integer | np.ndarray

# Drawing in chunks of this size keeps NumPy's temporary arrays small, and lets Ctrl-C through between chunks.
_VALUES_PER_DRAW = 1 << 20


class Box(gymnasium.spaces.Box):
    """A faster `gymnasium.spaces.Box` that can also test, clip and sample whole batches.

    It gives the same answers as Gymnasium's Box, and the same samples for a seed. It takes the same arguments, and
    never modifies the arrays that it is given.

    Args:
        low: The lower bounds, as one number or as an array of the box's shape. They may be infinite.
        high: The upper bounds, in the same form.
        shape: The shape of one member. None takes it from the bounds, or is (1,) if both are numbers.
        dtype: The dtype of the members: a float, integer or bool type.
        seed: A seed or a generator for `sample` and `sample_batch`.

    Examples:
        >>> import numpy as np
        >>> from widestep.spaces import Box
        >>> box = Box(-1.0, 1.0, (2,), seed=0)
        >>> box.sample_batch(100).shape
        (100, 2)
        >>> points = np.array([[0.5, 0.0], [3.0, 0.0]])
        >>> box.contains_batch(points).tolist()
        [True, False]
        >>> box.clip_batch(points).tolist()
        [[0.5, 0.0], [1.0, 0.0]]
    """

    def __init__(
        self,
        low: _Bound,
        high: _Bound,
        shape: Sequence[int] | None = None,
        dtype: DTypeLike = np.float32,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        # For an integer box, Gymnasium overwrites infinities in the caller's float arrays with the dtype's limits,
        # which then round and wrap. Casting such arrays first avoids both problems.
        given_low: Any = low
        given_high: Any = high
        if dtype is not None and np.dtype(dtype).kind in "iu":
            low, high = (box_casts.integer_bound(*end, np.dtype(dtype)) for end in (("low", low), ("high", high)))
        super().__init__(low, high, shape, dtype, seed)  # type: ignore[arg-type, misc]  # Its dtype hint is too narrow.
        if low is not given_low:
            self.bounded_below = given_low > -np.inf
        if high is not given_high:
            self.bounded_above = given_high < np.inf

    def contains(self, x: Any) -> bool:
        """Test whether `x` is a member of the box, exactly as Gymnasium decides it.

        Args:
            x: The candidate. Its dtype and shape count too: a float64 array is never in a float32 box.

        Returns:
            True if it is a member.
        """
        return _native().contains(self, x)

    def sample(self, mask: None = None, probability: None = None) -> np.ndarray:
        """Draw one random member of the box: the same one that Gymnasium's Box would draw from this generator.

        Args:
            mask: Must be None, as in Gymnasium.
            probability: Must be None, as in Gymnasium.

        Returns:
            An array with the shape and dtype of the box.

        Raises:
            gymnasium.error.Error: If `mask` or `probability` is given.
        """
        sample = _native().sample(self) if mask is None and probability is None else None
        return super().sample(mask, probability) if sample is None else sample

    def contains_batch(self, x: ArrayLike) -> NDArray[np.bool_]:
        """Test which members of a batch lie within the bounds.

        Unlike `contains`, this ignores the dtype: each value is compared with the bounds exactly. NaN is outside.

        Args:
            x: An array of shape (..., *box.shape), of any real dtype.

        Returns:
            A bool array of shape (...).

        Raises:
            TypeError: If `x` does not hold real numbers.
            ValueError: If the shape of `x` does not end in the shape of the box.
        """
        inside = _native().contains_batch(x, self.low, self.high, self._shape)
        if inside is not None:
            return inside
        batch = self._checked_batch(x)
        if batch.size == 0:
            return np.ones(batch.shape[: batch.ndim - len(self.shape)], dtype=bool)
        dtype = box_casts.kernel_dtype(batch.dtype)
        return _native().contains_batch(box_casts.contiguous(batch, dtype), *self._kernel_bounds(dtype), self.shape)

    def clip_batch(self, x: ArrayLike, out: np.ndarray | None = None) -> np.ndarray:
        """Clip a batch to the bounds, and then cast it to the dtype of the box.

        Args:
            x: An array of shape (..., *box.shape), of any real dtype. In a float box, NaN stays NaN.
            out: An array to write the result to. It must be writable and C-contiguous, with the shape of `x` and the
                dtype of the box. It may be `x` itself.

        Returns:
            An array with the shape of `x` and the dtype of the box. It is `out` if that was given.

        Raises:
            TypeError: If `x` does not hold real numbers, or `out` is not an array of the box's dtype.
            ValueError: If a shape is wrong, `out` is read-only or not contiguous, or `x` has a NaN and the box is not
                a float box.
            MemoryError: If the result would not fit in memory.
        """
        batch = self._checked_batch(x)
        if out is None:
            memory.require_memory(batch.size * self.dtype.itemsize, "the result of clip_batch")
            out = np.empty(batch.shape, self.dtype)
        else:
            _check_out(out, batch.shape, self.dtype)
            if out is not batch and np.may_share_memory(batch, out):
                batch = batch.copy()
        if batch.size == 0 or _native().clip_batch(batch, self.low, self.high, self._shape, out):
            return out

        dtype = box_casts.kernel_dtype(self.dtype)
        batch = box_casts.contiguous(batch, batch.dtype)
        if self.dtype.kind != "f" and batch.dtype.kind == "f" and (missing := np.isnan(batch)).any():
            raise ValueError(f"{inputs.first_entry('x', batch, missing)}, which a box of {self.dtype} cannot hold")
        # A saturating cast preserves order, so casting before the clip gives the same result as casting after it.
        clipped = box_casts.saturating_cast(batch, self.dtype if self.dtype.kind == "f" else dtype).astype(
            dtype, copy=False
        )
        _native().clip_batch(clipped, *self._kernel_bounds(dtype), self.shape, clipped)
        out[...] = clipped
        return out

    def sample_batch(self, n: int) -> np.ndarray:
        """Draw independent members of the box, from the same distributions as `sample`.

        For a bounded float32 or float64 box, the values are those that `n` calls of `sample` would give.

        Args:
            n: The number of samples, which may be 0.

        Returns:
            An array of shape (n, *box.shape), with the dtype of the box.

        Raises:
            TypeError: If `n` is not an integer.
            ValueError: If `n` is negative, or the bounds have been edited so that `low` is above `high`.
            MemoryError: If the result would not fit in memory. Nothing is drawn in that case.
        """
        shape = (inputs.whole_number(n, "n", 0), *self.shape)
        dtype = box_casts.kernel_dtype(self.dtype)
        item_bytes = dtype.itemsize + (self.dtype.itemsize if dtype != self.dtype else 0)
        memory.require_memory(math.prod(shape) * item_bytes, f"sample_batch({n})")
        samples = np.empty(shape, dtype)
        if samples.size:
            low, high = self._kernel_bounds(dtype)
            if not (ordered := low <= high).all():
                raise ValueError(f"{inputs.first_entry('low', low, ~ordered)}, but must not be above high")
            _native().sample_batch(self.np_random, low, high, self.shape, samples)
            self._redraw_unbounded(samples.reshape(shape[0], -1), low.reshape(-1), high.reshape(-1))
        return samples.astype(self.dtype, copy=False)

    def __repr__(self) -> str:
        # Gymnasium 1.2 expects the constructor to have set these, but an env's batched spaces bypass the constructor.
        if self.low_repr is None or self.high_repr is None:
            self.low_repr, self.high_repr = map(gymnasium.spaces.box.array_short_repr, (self.low, self.high))
        return super().__repr__()

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        # A deep copy of a broadcast array is in column-major order, which the kernels cannot read.
        for name in ("low", "high", "bounded_below", "bounded_above"):
            array = getattr(self, name)
            if isinstance(array, np.ndarray) and array.flags.owndata and not array.flags.c_contiguous:
                setattr(self, name, array.copy())

    def _checked_batch(self, x: ArrayLike) -> np.ndarray:
        batch = inputs.real_array(x, "x")
        if self.shape and batch.shape[-len(self.shape) :] != self.shape:
            raise ValueError(f"x has shape {batch.shape}, but must end in the box's shape, {self.shape}")
        return batch

    def _kernel_bounds(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds in `dtype`, ready for the kernels, whatever has been assigned to `low` and `high`."""
        low, high = (self._broadcast_attribute(name) for name in ("low", "high"))
        # Drop the leading axes that are only broadcast, so that the cast below does not expand them in memory.
        while low.ndim and low.strides[0] == high.strides[0] == 0:
            low, high = low[0, ...], high[0, ...]
        block = low.shape
        low, high = box_casts.inner_bounds(low.reshape(-1), high.reshape(-1), dtype)
        return np.broadcast_to(low.reshape(block), self.shape), np.broadcast_to(high.reshape(block), self.shape)

    def _broadcast_attribute(self, name: str) -> np.ndarray:
        """Return an attribute such as `low`, broadcast to the shape of the box."""
        array = inputs.real_array(getattr(self, name), name)
        try:
            return array if array.shape == self.shape else np.broadcast_to(array, self.shape)
        except ValueError:
            raise ValueError(f"{name} has shape {array.shape}, but the box has shape {self.shape}") from None

    def _redraw_unbounded(self, samples: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
        """Replace, in place, the uniform draws in those columns of `samples` that lack a bound."""
        if samples.dtype.kind == "f":
            no_low, no_high = low == -np.inf, high == np.inf
        else:
            limits = np.iinfo(samples.dtype)
            no_low = np.logical_not(self._broadcast_attribute("bounded_below")).reshape(-1) & (low == limits.min)
            no_high = np.logical_not(self._broadcast_attribute("bounded_above")).reshape(-1) & (high == limits.max)
        columns = np.flatnonzero(no_low | no_high)
        if columns.size == 0:
            return
        low, high, no_low, no_high = low[columns], high[columns], no_low[columns], no_high[columns]
        rows = max(_VALUES_PER_DRAW // columns.size, 1)
        for first in range(0, len(samples), rows):
            block = samples[first : first + rows]
            block[:, columns] = _sample_unbounded(self.np_random, len(block), low, high, no_low, no_high)


def _sample_unbounded(
    rng: np.random.Generator, rows: int, low: np.ndarray, high: np.ndarray, no_low: np.ndarray, no_high: np.ndarray
) -> np.ndarray:
    """Draw normal values for the columns with no bound, and exponential offsets from the bound for the others."""
    free = no_low & no_high
    distance = np.zeros((rows, len(low)))
    distance[:, ~free] = rng.exponential(size=(rows, np.count_nonzero(~free)))
    normal = rng.normal(size=(rows, np.count_nonzero(free)))
    if low.dtype.kind != "f":
        # Unsigned arithmetic wraps, so the span is correct even for negative bounds. Limiting the distance to the
        # span keeps the sums below inside the box.
        span = high.astype(np.uint64) - low.astype(np.uint64)
        distance, normal = np.minimum(distance.astype(np.uint64), span).astype(low.dtype), np.floor(normal)
    values = np.where(no_low, high - distance, low + distance)
    values[:, free] = normal
    return values


def _check_out(out: object, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.dtype != dtype:
        raise TypeError(f"out has dtype {out.dtype}, but the box has {dtype}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but x has shape {shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    if not (out.flags.c_contiguous and out.flags.aligned):
        raise ValueError("out must be C-contiguous and aligned")


@functools.cache
def _native() -> ModuleType:
    """Return the compiled Box module.

    It is loaded on first use, so that a bad WIDESTEP_BACKEND does not break `import widestep`.
    """
    module = backends.load_native("box", backends.choose_backend())
    if Box.contains is _contains_on_first_use:
        # Install the compiled function as the method, since a Python frame would cost as much as the check itself.
        Box.contains = module.contains  # type: ignore[method-assign]
    return module


_contains_on_first_use = Box.contains
box_dispatch.register_box(Box)
