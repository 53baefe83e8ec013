"""Brings a batch and a box's bounds to one dtype, without changing which values lie between the bounds."""

from typing import Any

import numpy as np

from widestep._base.memory import require_memory


def kernel_dtype(dtype: np.dtype) -> np.dtype:
    """The narrowest dtype that has kernels and holds every value of `dtype`."""
    return np.promote_types(dtype, np.float32 if dtype.kind == "f" else np.uint8 if dtype.kind == "b" else dtype)


def contiguous(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`x` as the kernels read it, copied only if it must be."""
    if x.dtype == dtype and x.flags.c_contiguous and x.flags.aligned:
        return x
    require_memory(x.size * dtype.itemsize, f"a contiguous copy of x, of shape {x.shape},")
    return x.astype(dtype, order="C")


def nearest(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`values.astype(dtype)`, except that integers stop at the ends of their range and do not wrap."""
    if dtype.kind == "f":
        with np.errstate(over="ignore", under="ignore"):
            return values.astype(dtype, order="C")
    return _saturated(values.reshape(-1), dtype)[0].reshape(values.shape)


def whole_bound(name: str, bound: Any, dtype: np.dtype) -> Any:
    """An integer box's "low" or "high". An array of floats is cast, with infinity as the end of the dtype's range.

    All else is returned as it is, for Gymnasium to take or refuse.
    """
    if not isinstance(bound, np.ndarray) or bound.dtype.kind != "f" or np.isnan(bound).any():
        return bound
    limits, no_bound = np.iinfo(dtype), bound == (-np.inf if name == "low" else np.inf)
    if dtype.kind == "u" and no_bound.any():
        return bound
    wide = bound.astype(np.promote_types(bound.dtype, np.float64))
    top = max(float(limits.max), float(nearest(np.array(limits.max), np.promote_types(bound.dtype, np.float32))))
    if (~no_bound & ((wide < float(limits.min)) | (wide > top))).any():
        raise ValueError(f"Box {name} is out of bounds of the range of {dtype}, {name}={bound}")
    return nearest(bound, dtype)


def inner_bounds(low: np.ndarray, high: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """For flat bounds, the least value of `dtype` that is not below `low`, and the greatest not above `high`.

    Where there is no such value, nothing lies between the bounds that are returned.
    """
    if low.dtype == high.dtype == dtype:
        return np.require(low, requirements=["C", "A"]), np.require(high, requirements=["C", "A"])
    if dtype.kind == "f":
        return _rounded(low, dtype, towards=np.inf), _rounded(high, dtype, towards=-np.inf)
    low, _, low_too_high = _saturated(np.ceil(low) if low.dtype.kind == "f" else low, dtype)
    high, high_too_low, _ = _saturated(np.floor(high) if high.dtype.kind == "f" else high, dtype)
    empty = low_too_high | high_too_low
    low[empty], high[empty] = 1, 0
    return low, high


def _rounded(values: np.ndarray, dtype: np.dtype, towards: float) -> np.ndarray:
    cast = nearest(values, dtype)
    if values.dtype.kind == dtype.kind and values.itemsize <= dtype.itemsize:
        return cast
    # NumPy compares a 64-bit integer with a float by rounding it, where Python is exact.
    common = object if values.dtype.kind in "iu" and values.itemsize == 8 else np.promote_types(values.dtype, dtype)
    plain = cast.astype(np.float64) if cast.itemsize == 8 else cast  # a long double would stay a NumPy number
    before, after = values.astype(common), plain.astype(common)
    with np.errstate(over="ignore", under="ignore"):
        return np.where(after < before if towards > 0 else after > before, np.nextafter(cast, towards), cast)


def _saturated(values: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flat values in an integer dtype, and which of them were under and over its range. NaN is both."""
    limits = np.iinfo(dtype)
    if values.dtype.kind == "f":
        values = values.astype(np.promote_types(values.dtype, np.float64), copy=False)
        # Unlike the maximum itself, these two are exact as floats.
        under, over = ~(values >= float(limits.min)), ~(values < float(limits.max + 1))
    else:
        values = values.astype(kernel_dtype(values.dtype), copy=False)
        own = np.iinfo(values.dtype)
        under, over = values < max(limits.min, own.min), values > min(limits.max, own.max)
    with np.errstate(invalid="ignore"):
        cast = values.astype(dtype)
    cast[under], cast[over] = limits.min, limits.max
    return cast, under, over
