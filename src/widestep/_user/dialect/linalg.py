"""Provides matrix products, norms and linear solves for small arrays, as plain loops.

Numba's versions need SciPy, accept only some dtypes and layouts, and call BLAS or LAPACK even for a few numbers.
`substitutes.py` puts the four public functions here in the place of NumPy's. Each has an overload with our loops. Where
an overload returns the function itself, as for complex arrays, Numba compiles the call to its own version.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable
from numba.np.numpy_support import as_dtype

from widestep._user.dialect.jit_options import INLINED, NOT_INLINED

_SHAPE_MISMATCH = "the shapes of a matrix product do not match"


def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.dot(a, b)


def norm(x: np.ndarray, ord: float | None = None, axis: int | None = None) -> np.ndarray | np.floating:
    return np.linalg.norm(x, ord, axis)


def solve(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.linalg.solve(a, b)


def inv(a: np.ndarray) -> np.ndarray:
    return np.linalg.inv(a)


def _are_non_complex_arrays(*argument_types: types.Type) -> bool:
    return all(isinstance(each, types.Array) and not isinstance(each.dtype, types.Complex) for each in argument_types)


def is_absent(argument_type: types.Type | None) -> bool:
    """Return True for an optional argument that is omitted or None. Numba has three ways to say so."""
    return argument_type is None or isinstance(argument_type, types.NoneType | types.Omitted)


@overload(matmul, jit_options=INLINED, strict=False)
def _overload_matmul(a: types.Type, b: types.Type) -> Callable | None:
    if any(isinstance(each, types.BaseTuple | types.List) for each in (a, b)):
        return lambda a, b: matmul(np.asarray(a), np.asarray(b))
    if not _are_non_complex_arrays(a, b):
        return matmul
    dtype = np.result_type(as_dtype(a.dtype), as_dtype(b.dtype)).type

    def vectors(a: np.ndarray, b: np.ndarray) -> float:
        if len(a) != len(b):
            raise ValueError(_SHAPE_MISMATCH)
        total = dtype(0)
        for k in range(len(a)):
            total += a[k] * b[k]
        return dtype(total)

    def matrix_and_vector(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        product = np.empty(len(a), dtype)
        for row in range(len(a)):
            product[row] = matmul(a[row], b)
        return product

    def matrices(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        product = np.empty((len(a), b.shape[1]), dtype)
        for row in range(len(a)):
            for column in range(b.shape[1]):
                product[row, column] = matmul(a[row], b[:, column])
        return product

    by_ndim: dict[tuple[int, int], Callable] = {
        (1, 1): vectors,
        (2, 1): matrix_and_vector,
        (1, 2): lambda a, b: matmul(b.T, a),
        (2, 2): matrices,
    }
    return by_ndim.get((a.ndim, b.ndim))


@overload(norm, jit_options=INLINED, strict=False)
def _overload_norm(x: types.Type, ord: types.Type = None, axis: types.Type = None) -> Callable | None:
    def euclidean(x: np.ndarray, ord: None = None, axis: int | None = None) -> float:
        total = 0.0
        for value in x.flat:
            total += np.float64(value) ** 2
        return math.sqrt(total)

    def vector_norm(x: np.ndarray, ord: Any = None, axis: int | None = None) -> float:
        magnitudes = np.abs(x.astype(np.float64))
        if ord == 0 or math.isinf(ord):
            return (
                float(np.count_nonzero(magnitudes)) if ord == 0 else magnitudes.max() if ord > 0 else magnitudes.min()
            )
        return (magnitudes**ord).sum() ** (1 / ord)

    def along_axis(x: np.ndarray, ord: float | None = None, axis: Any = None) -> np.ndarray:
        if not -2 <= axis < 2:
            raise ValueError("the axis of np.linalg.norm is out of bounds")
        norms = np.empty(x.shape[1 - axis % 2])
        for k in range(len(norms)):
            norms[k] = norm(x[k], ord) if axis % 2 else norm(x[:, k], ord)
        return norms

    if isinstance(x, types.BaseTuple | types.List):
        return lambda x, ord=None, axis=None: norm(np.asarray(x), ord, axis)
    if _are_non_complex_arrays(x) and x.ndim == 2 and not is_absent(axis):
        return along_axis
    if _are_non_complex_arrays(x) and (x.ndim == 1 or (is_absent(ord) and is_absent(axis))):
        return euclidean if is_absent(ord) else vector_norm
    return (lambda x, ord=None, axis=None: np.linalg.norm(x, ord)) if is_absent(axis) else None


@register_jitable(**NOT_INLINED)
def _eliminate(a: np.ndarray, b: np.ndarray) -> None:
    """Solve `a @ x = b` by Gauss-Jordan elimination with partial pivoting. It overwrites `a`, and leaves x in `b`."""
    size = len(a)
    if a.shape[1] != size or len(b) != size:
        raise ValueError("solving needs a square matrix, and as many rows on the right side")
    for k in range(size):
        best = k
        for row in range(k + 1, size):
            if abs(a[row, k]) > abs(a[best, k]):
                best = row
        pivot = a[best, k]
        if pivot == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        for side in (b, a):  # `a` comes last, because the update of `b` reads its old values.
            for column in range(side.shape[1] - 1, -1 if side is b else k, -1):
                value = side[best, column] / pivot
                side[best, column], side[k, column] = side[k, column], value
                for row in range(size):
                    if row != k:
                        side[row, column] -= a[k if row == best else row, k] * value


@overload(solve, jit_options=NOT_INLINED, strict=False)
def _overload_solve(a: types.Type, b: types.Type) -> Callable:
    def by_elimination(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        left, right = np.ascontiguousarray(a.astype(np.float64)), np.ascontiguousarray(b.astype(np.float64))
        _eliminate(left, right.reshape(len(right), -1))
        return right

    return by_elimination if _are_non_complex_arrays(a, b) and a.ndim == 2 and b.ndim in (1, 2) else solve


@overload(inv, jit_options=INLINED, strict=False)
def _overload_inv(a: types.Type) -> Callable:
    return (lambda a: solve(a, np.eye(len(a)))) if _are_non_complex_arrays(a) else inv
