"""Linear algebra on small arrays of any dtype and layout, as loops. Numba's needs SciPy, and calls BLAS for each."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable
from numba.np.numpy_support import as_dtype

from widestep._user.dialect.code import CALLED, INLINED

_MISMATCH = "the shapes of a matrix product do not match"


def matmul(a: Any, b: Any) -> Any:
    return np.dot(a, b)


def norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    return np.linalg.norm(x, ord, axis)


def solve(a: Any, b: Any) -> Any:
    return np.linalg.solve(a, b)


def inv(a: Any) -> Any:
    return np.linalg.inv(a)


def _is_real(*kinds: Any) -> bool:
    return all(isinstance(kind, types.Array) and not isinstance(kind.dtype, types.Complex) for kind in kinds)


def _is_absent(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.NoneType | types.Omitted)


@overload(matmul, jit_options=INLINED, strict=False)
def _compiled_matmul(a: Any, b: Any) -> Any:
    if any(isinstance(kind, types.BaseTuple | types.List) for kind in (a, b)):
        return lambda a, b: matmul(np.asarray(a), np.asarray(b))
    if not _is_real(a, b):
        return matmul
    dtype = np.result_type(as_dtype(a.dtype), as_dtype(b.dtype)).type

    def vectors(a: Any, b: Any) -> Any:
        if len(a) != len(b):
            raise ValueError(_MISMATCH)
        total = dtype(0)
        for k in range(len(a)):
            total += a[k] * b[k]
        return dtype(total)

    def matrix_and_vector(a: Any, b: Any) -> Any:
        product = np.empty(len(a), dtype)
        for row in range(len(a)):
            product[row] = matmul(a[row], b)
        return product

    def matrices(a: Any, b: Any) -> Any:
        product = np.empty((len(a), b.shape[1]), dtype)
        for row in range(len(a)):
            for column in range(b.shape[1]):
                product[row, column] = matmul(a[row], b[:, column])
        return product

    by_axes = {(1, 1): vectors, (2, 1): matrix_and_vector, (1, 2): lambda a, b: matmul(b.T, a), (2, 2): matrices}
    return by_axes.get((a.ndim, b.ndim))


@overload(norm, jit_options=INLINED, strict=False)
def _compiled_norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    def euclidean(x: Any, ord: Any = None, axis: Any = None) -> Any:
        total = 0.0
        for value in x.flat:
            total += np.float64(value) ** 2
        return math.sqrt(total)

    def of_vector(x: Any, ord: Any = None, axis: Any = None) -> Any:
        sizes = np.abs(x.astype(np.float64))
        if ord == 0 or math.isinf(ord):
            return float(np.count_nonzero(sizes)) if ord == 0 else sizes.max() if ord > 0 else sizes.min()
        return (sizes**ord).sum() ** (1 / ord)

    def along_axis(x: Any, ord: Any = None, axis: Any = None) -> Any:
        if not -2 <= axis < 2:
            raise ValueError("the axis of np.linalg.norm is out of bounds")
        norms = np.empty(x.shape[1 - axis % 2])
        for k in range(len(norms)):
            norms[k] = norm(x[k], ord) if axis % 2 else norm(x[:, k], ord)
        return norms

    if isinstance(x, types.BaseTuple | types.List):
        return lambda x, ord=None, axis=None: norm(np.asarray(x), ord, axis)
    if _is_real(x) and x.ndim == 2 and not _is_absent(axis):
        return along_axis
    if _is_real(x) and (x.ndim == 1 or (_is_absent(ord) and _is_absent(axis))):
        return euclidean if _is_absent(ord) else of_vector
    return (lambda x, ord=None, axis=None: np.linalg.norm(x, ord)) if _is_absent(axis) else None


@register_jitable(**CALLED)
def _eliminate(a: np.ndarray, b: np.ndarray) -> None:
    """Gauss and Jordan's, with partial pivoting. It leaves the solution in `b`."""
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
        for side in (b, a):  # `a` last, as it holds the factors
            for column in range(side.shape[1] - 1, -1 if side is b else k, -1):
                value = side[best, column] / pivot
                side[best, column], side[k, column] = side[k, column], value
                for row in range(size):
                    if row != k:
                        side[row, column] -= a[k if row == best else row, k] * value


@overload(solve, jit_options=CALLED, strict=False)
def _compiled_solve(a: Any, b: Any) -> Any:
    def by_elimination(a: Any, b: Any) -> Any:
        left, right = np.ascontiguousarray(a.astype(np.float64)), np.ascontiguousarray(b.astype(np.float64))
        _eliminate(left, right.reshape(len(right), -1))
        return right

    return by_elimination if _is_real(a, b) and a.ndim == 2 and b.ndim in (1, 2) else solve


@overload(inv, jit_options=INLINED, strict=False)
def _compiled_inv(a: Any) -> Any:
    return (lambda a: solve(a, np.eye(len(a)))) if _is_real(a) else inv
