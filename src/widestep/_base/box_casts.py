"""Casts a batch and a box's bounds to a common dtype, without changing which values lie between the bounds."""

from typing import Any

import numpy as np

from widestep._base.memory import require_memory


def kernel_dtype(dtype: np.dtype) -> np.dtype:
    """Return the narrowest dtype that the Box kernels support and that can hold every value of `dtype`."""
    return np.promote_types(dtype, np.float32 if dtype.kind == "f" else np.uint8 if dtype.kind == "b" else dtype)


def contiguous(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return `x` as an aligned, C-contiguous array of `dtype`. It is copied only if it is not one already."""
    if x.dtype == dtype and x.flags.c_contiguous and x.flags.aligned:
        return x
    require_memory(x.size * dtype.itemsize, f"a contiguous copy of x, of shape {x.shape},")
    return x.astype(dtype, order="C")


def saturating_cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return `values.astype(dtype)`, except that integers saturate at the dtype's limits instead of wrapping."""
    if dtype.kind == "f":
        with np.errstate(over="ignore", under="ignore"):
            return values.astype(dtype, order="C")
    return _saturate(values.reshape(-1), dtype)[0].reshape(values.shape)


def integer_bound(name: str, bound: Any, dtype: np.dtype) -> Any:
    """Prepare the bound called `name`, which is "low" or "high", for the constructor of an integer box.

    An array of floats is cast to `dtype`, and an infinite bound becomes the dtype's limit. Any other input is returned
    unchanged, for Gymnasium to accept or reject.
    """
    if not isinstance(bound, np.ndarray) or bound.dtype.kind != "f" or np.isnan(bound).any():
        return bound
    limits, no_bound = np.iinfo(dtype), bound == (-np.inf if name == "low" else np.inf)
    if dtype.kind == "u" and no_bound.any():
        return bound
    wide = bound.astype(np.promote_types(bound.dtype, np.float64))
    top = max(
        float(limits.max), float(saturating_cast(np.array(limits.max), np.promote_types(bound.dtype, np.float32)))
    )
    if (~no_bound & ((wide < float(limits.min)) | (wide > top))).any():
        raise ValueError(f"Box {name} is out of bounds of the range of {dtype}, {name}={bound}")
    return saturating_cast(bound, dtype)


def inner_bounds(low: np.ndarray, high: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Cast one-dimensional bounds to `dtype`, rounding `low` up and `high` down.

    A value of `dtype` lies between the new bounds exactly if it lies between the old ones. Where no value does, the
    new interval is empty.
    """
    if low.dtype == high.dtype == dtype:
        return np.require(low, requirements=["C", "A"]), np.require(high, requirements=["C", "A"])
    if dtype.kind == "f":
        return _round_towards(low, dtype, direction=np.inf), _round_towards(high, dtype, direction=-np.inf)
    low, _, low_too_high = _saturate(np.ceil(low) if low.dtype.kind == "f" else low, dtype)
    high, high_too_low, _ = _saturate(np.floor(high) if high.dtype.kind == "f" else high, dtype)
    empty = low_too_high | high_too_low
    low[empty], high[empty] = 1, 0
    return low, high


def _round_towards(values: np.ndarray, dtype: np.dtype, direction: float) -> np.ndarray:
    """Cast to a float dtype, rounding up if `direction` is infinity and down if it is minus infinity."""
    cast = saturating_cast(values, dtype)
    if values.dtype.kind == dtype.kind and values.itemsize <= dtype.itemsize:
        return cast
    # NumPy rounds a 64-bit integer to compare it with a float. Python's own numbers compare exactly.
    common = object if values.dtype.kind in "iu" and values.itemsize == 8 else np.promote_types(values.dtype, dtype)
    # An 8-byte long double would remain a NumPy scalar in an object array, whereas a float64 becomes a Python float.
    plain = cast.astype(np.float64) if cast.itemsize == 8 else cast
    before, after = values.astype(common), plain.astype(common)
    with np.errstate(over="ignore", under="ignore"):
        return np.where(after < before if direction > 0 else after > before, np.nextafter(cast, direction), cast)


def _saturate(values: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cast one-dimensional values to an integer dtype, saturating at its limits.

    Also return two masks, of the values that were below and above the dtype's range. NaN is in both.
    """
    limits = np.iinfo(dtype)
    if values.dtype.kind == "f":
        values = values.astype(np.promote_types(values.dtype, np.float64), copy=False)
        # The minimum and the maximum plus one are exact as floats, but the maximum itself may not be.
        under, over = ~(values >= float(limits.min)), ~(values < float(limits.max + 1))
    else:
        values = values.astype(kernel_dtype(values.dtype), copy=False)
        own = np.iinfo(values.dtype)
        under, over = values < max(limits.min, own.min), values > min(limits.max, own.max)
    with np.errstate(invalid="ignore"):
        cast = values.astype(dtype)
    cast[under], cast[over] = limits.min, limits.max
    return cast, under, over
