"""Gymnasium's Box, compiled, with methods for whole batches."""

import functools
import math
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from widestep._base import backends, box_casts, box_dispatch, inputs, memory

__all__ = ["Box"]

_VALUES_PER_DRAW = 1 << 20  # bounds NumPy's temporaries, and the wait for Ctrl-C


class Box(gymnasium.spaces.Box):
    """A `gymnasium.spaces.Box` with the same answers and the same random stream, and methods for batches.

    It takes Gymnasium's arguments, and never alters the arrays it is given.
    """

    def __init__(
        self,
        low: Any,
        high: Any,
        shape: Any = None,
        dtype: Any = np.float32,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        # Gymnasium writes the integers' limits over infinities in the arrays it is given, where they round and wrap.
        given_low, given_high = low, high
        if dtype is not None and np.dtype(dtype).kind in "iu":
            low, high = (box_casts.whole_bound(*end, np.dtype(dtype)) for end in (("low", low), ("high", high)))
        super().__init__(low, high, shape, dtype, seed)
        if low is not given_low:
            self.bounded_below = given_low > -np.inf
        if high is not given_high:
            self.bounded_above = given_high < np.inf

    def contains(self, x: Any) -> bool:
        """Whether `x` is a member of the box: Gymnasium's answer, which takes its dtype and shape into account."""
        return _native().contains(self, x)

    def sample(self, mask: None = None, probability: None = None) -> np.ndarray:
        """One random member of the box: the one that Gymnasium's Box draws from the same generator."""
        sample = _native().sample(self) if mask is None and probability is None else None
        return super().sample(mask, probability) if sample is None else sample

    def contains_batch(self, x: Any) -> np.ndarray:
        """Which members of `x`, of shape (..., *shape), lie within the bounds, as a bool array of shape (...).

        Values of any real dtype are compared with the bounds exactly. NaN is outside.
        """
        inside = _native().contains_batch(x, self.low, self.high, self._shape)
        if inside is not None:
            return inside
        batch = self._batch(x)
        if batch.size == 0:
            return np.ones(batch.shape[: batch.ndim - len(self.shape)], dtype=bool)
        dtype = box_casts.kernel_dtype(batch.dtype)
        return _native().contains_batch(box_casts.contiguous(batch, dtype), *self._bounds(dtype), self.shape)

    def clip_batch(self, x: Any, out: np.ndarray | None = None) -> np.ndarray:
        """`x`, of shape (..., *shape) and any real dtype, clipped to the bounds and then cast to the box's dtype.

        NaN stays NaN in a float box, and is an error for any other. `out` must be a writable, C-contiguous array of
        the shape of `x` and the dtype of the box. It may be `x` itself.
        """
        batch = self._batch(x)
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
        # Casts keep order, so one before the clip gives the same result as one after it.
        clipped = box_casts.nearest(batch, self.dtype if self.dtype.kind == "f" else dtype).astype(dtype, copy=False)
        _native().clip_batch(clipped, *self._bounds(dtype), self.shape, clipped)
        out[...] = clipped
        return out

    def sample_batch(self, n: int) -> np.ndarray:
        """`n` independent members of the box, of shape (n, *shape), from the distributions that `sample` uses.

        For a bounded float32 or float64 box they are the values of `n` calls of `sample`.
        """
        shape = (inputs.whole_number(n, "n", 0), *self.shape)
        dtype = box_casts.kernel_dtype(self.dtype)
        item_bytes = dtype.itemsize + (self.dtype.itemsize if dtype != self.dtype else 0)
        memory.require_memory(math.prod(shape) * item_bytes, f"sample_batch({n})")
        samples = np.empty(shape, dtype)
        if samples.size:
            low, high = self._bounds(dtype)
            if not (ordered := low <= high).all():
                raise ValueError(f"{inputs.first_entry('low', low, ~ordered)}, but must not be above high")
            _native().sample_batch(self.np_random, low, high, self.shape, samples)
            self._redraw_unbounded(samples.reshape(shape[0], -1), low.reshape(-1), high.reshape(-1))
        return samples.astype(self.dtype, copy=False)

    def __repr__(self) -> str:
        # Gymnasium 1.2 expects these from the constructor, which a broadcast box has not been through.
        if self.low_repr is None or self.high_repr is None:
            self.low_repr, self.high_repr = map(gymnasium.spaces.box.array_short_repr, (self.low, self.high))
        return super().__repr__()

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        # A deep copy of a broadcast array is in column order, which the kernels do not read.
        for name in ("low", "high", "bounded_below", "bounded_above"):
            array = getattr(self, name)
            if isinstance(array, np.ndarray) and array.flags.owndata and not array.flags.c_contiguous:
                setattr(self, name, array.copy())

    def _batch(self, x: Any) -> np.ndarray:
        batch = inputs.real_array(x, "x")
        if self.shape and batch.shape[-len(self.shape) :] != self.shape:
            raise ValueError(f"x has shape {batch.shape}, but must end in the box's shape, {self.shape}")
        return batch

    def _bounds(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """The bounds as the kernels read them, whatever has been assigned to `low` and `high`."""
        low, high = (self._attribute(name) for name in ("low", "high"))
        while low.ndim and low.strides[0] == high.strides[0] == 0:
            low, high = low[0, ...], high[0, ...]
        block = low.shape
        low, high = box_casts.inner_bounds(low.reshape(-1), high.reshape(-1), dtype)
        return np.broadcast_to(low.reshape(block), self.shape), np.broadcast_to(high.reshape(block), self.shape)

    def _attribute(self, name: str) -> np.ndarray:
        array = inputs.real_array(getattr(self, name), name)
        try:
            return array if array.shape == self.shape else np.broadcast_to(array, self.shape)
        except ValueError:
            raise ValueError(f"{name} has shape {array.shape}, but the box has shape {self.shape}") from None

    def _redraw_unbounded(self, samples: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
        """Replace the uniform draws in the columns that lack a bound: normal without any, else exponential."""
        if samples.dtype.kind == "f":
            no_low, no_high = low == -np.inf, high == np.inf
        else:
            limits = np.iinfo(samples.dtype)
            no_low = np.logical_not(self._attribute("bounded_below")).reshape(-1) & (low == limits.min)
            no_high = np.logical_not(self._attribute("bounded_above")).reshape(-1) & (high == limits.max)
        columns = np.flatnonzero(no_low | no_high)
        if columns.size == 0:
            return
        low, high, no_low, no_high = low[columns], high[columns], no_low[columns], no_high[columns]
        rows = max(_VALUES_PER_DRAW // columns.size, 1)
        for first in range(0, len(samples), rows):
            block = samples[first : first + rows]
            block[:, columns] = _unbounded(self.np_random, len(block), low, high, no_low, no_high)


def _unbounded(
    rng: np.random.Generator, rows: int, low: np.ndarray, high: np.ndarray, no_low: np.ndarray, no_high: np.ndarray
) -> np.ndarray:
    free = no_low & no_high
    distance = np.zeros((rows, len(low)))
    distance[:, ~free] = rng.exponential(size=(rows, np.count_nonzero(~free)))
    normal = rng.normal(size=(rows, np.count_nonzero(free)))
    if low.dtype.kind != "f":
        # Integer arithmetic wraps, so the span is right as an unsigned number and the sums below stay in the box.
        span = high.astype(np.uint64) - low.astype(np.uint64)
        distance, normal = np.minimum(distance.astype(np.uint64), span).astype(low.dtype), np.floor(normal)
    values = np.where(no_low, high - distance, low + distance)
    values[:, free] = normal
    return values


def _check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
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
    """Loaded at first use, so that a bad WIDESTEP_BACKEND does not break `import widestep`."""
    module = backends.load_native("box", backends.choose_backend())
    if Box.contains is _contains_on_first_use:
        Box.contains = module.contains  # type: ignore[method-assign]  # a Python frame would cost as much as the check
    return module


_contains_on_first_use = Box.contains
box_dispatch.register_box(Box)
