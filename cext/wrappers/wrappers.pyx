"""Applies the wrappers' arithmetic to whole arrays, for `step` and for a finished rollout.

Callers pass contiguous arrays of the dtypes that each function names, and their sizes are checked here. This module is
built once for each backend.
"""

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t, uint32_t
from simd.streams cimport Stream
from widestep._native.arrays cimport pointer
from wrappers.arithmetic cimport add_noise, map_to_floats, map_typed, push_frame
from wrappers.layout cimport AS_FLOAT32, AS_FLOAT64, AS_INT32, AS_INT64, AS_UINT8, AffineMap

cnp.import_array()

cdef enum:
    DOUBLES_PER_MAP = 4  # Python holds each AffineMap as a row of this many float64 values.


cdef int value_type_of(cnp.ndarray rows) except -1:
    """Return the code of an array's dtype, or raise TypeError if the arithmetic cannot read the array as it is."""
    cdef int dtype = cnp.PyArray_TYPE(rows), size = cnp.PyArray_ITEMSIZE(rows)
    if cnp.PyArray_ISCARRAY_RO(rows):
        if dtype == cnp.NPY_FLOAT32 or dtype == cnp.NPY_FLOAT64:
            return AS_FLOAT32 if size == 4 else AS_FLOAT64
        if dtype == cnp.NPY_UINT8:
            return AS_UINT8
        if cnp.PyTypeNum_ISSIGNED(dtype) and size >= 4:
            return AS_INT32 if size == 4 else AS_INT64
    raise TypeError(f"a wrapper cannot read this array of {rows.dtype}")


cdef Py_ssize_t count_rows(cnp.ndarray rows, Py_ssize_t size) except -1:
    """Return how many rows of `size` numbers an array holds, or raise ValueError if that is not a whole number."""
    if size <= 0 or cnp.PyArray_SIZE(rows) % size:
        raise ValueError(f"an array of shape {(<object>rows).shape} does not hold rows of {size} numbers")
    return cnp.PyArray_SIZE(rows) // size


cdef inline cnp.ndarray empty_like(cnp.ndarray rows, int dtype):
    return cnp.PyArray_EMPTY(rows.ndim, rows.shape, dtype, 0)


cdef inline cnp.ndarray as_doubles(values):
    """Return the values as a contiguous float64 array, which is a copy only if it has to be."""
    return cnp.PyArray_FROM_OTF(values, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_CARRAY_RO)


def is_readable(values):
    """Return True if `apply_maps` and `merge_rows` can read these values without a conversion."""
    try:
        return cnp.PyArray_CheckExact(values) and value_type_of(values) >= 0
    except TypeError:
        return False


def apply_maps(cnp.ndarray rows not None, cnp.ndarray maps not None, bint keeps_float64=True):
    """Return a new array in which each component x has become clip((x - shift) / divisor, low, high).

    `maps` has a row of (shift, divisor, low, high) for each component. The result is float32, unless the rows are
    float64 and `keeps_float64` is True.
    """
    cdef Py_ssize_t size = cnp.PyArray_SIZE(maps) // DOUBLES_PER_MAP, count = count_rows(rows, size)
    cdef const AffineMap* table = <AffineMap*>pointer(maps, cnp.NPY_FLOAT64, size * DOUBLES_PER_MAP, False)
    cdef int value_type = value_type_of(rows)
    cdef bint gives_doubles = keeps_float64 and value_type == AS_FLOAT64
    cdef cnp.ndarray out = empty_like(rows, cnp.NPY_FLOAT64 if gives_doubles else cnp.NPY_FLOAT32)
    if gives_doubles:
        map_typed(<const double*>cnp.PyArray_DATA(rows), <double*>cnp.PyArray_DATA(out), count, size, table)
    else:
        map_to_floats(value_type, cnp.PyArray_DATA(rows), <float*>cnp.PyArray_DATA(out), count, size, table)
    return out


def standardizing_maps(mean, var, double epsilon, double clip):
    """Return the maps that standardise values of this mean and variance, and then clip them to [-clip, clip]."""
    cdef cnp.ndarray means = as_doubles(mean), variances = as_doubles(var)
    cdef cnp.npy_intp[2] shape = [cnp.PyArray_SIZE(means), DOUBLES_PER_MAP]
    cdef const double* variance = <double*>pointer(variances, cnp.NPY_FLOAT64, shape[0], False)
    cdef cnp.ndarray maps = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
    cdef Py_ssize_t k
    for k in range(shape[0]):
        (<AffineMap*>cnp.PyArray_DATA(maps))[k] = AffineMap(
            (<double*>cnp.PyArray_DATA(means))[k], sqrt(variance[k] + epsilon), -clip, clip
        )
    return maps


def with_noise(cnp.ndarray rows not None, cnp.ndarray std not None, uint32_t purpose, streams, steps, ended):
    """Return float32 or float64 rows plus Gaussian noise, which has a standard deviation for each component.

    `streams`, `steps` and `ended` have an entry for each row's env. With `purpose`, they select the random numbers.
    """
    cdef Py_ssize_t size = cnp.PyArray_SIZE(std), count = count_rows(rows, size)
    cdef cnp.ndarray out = empty_like(rows, cnp.PyArray_TYPE(rows))
    if value_type_of(rows) not in (AS_FLOAT32, AS_FLOAT64):
        raise TypeError(f"noise is added to floats, not {rows.dtype}")
    add_noise(
        value_type_of(rows), cnp.PyArray_DATA(rows), cnp.PyArray_DATA(out), count, size,
        <double*>pointer(std, cnp.NPY_FLOAT64, size, False), purpose,
        <Stream*>pointer(streams, cnp.NPY_UINT32, count * sizeof(Stream) // sizeof(uint32_t), False),
        <int32_t*>pointer(steps, cnp.NPY_INT32, count, False), <uint8_t*>pointer(ended, cnp.NPY_BOOL, count, False),
    )
    return out


def push_frames(cnp.ndarray stacks not None, cnp.ndarray frames not None, first, padding):
    """Append (N, ...) frames to (N, depth, ...) stacks, in place.

    `first` marks the frames that begin an episode. The rest of such a stack is filled with `padding`, or with the
    frame itself if that is None.
    """
    cdef Py_ssize_t i, count = len(stacks), depth = stacks.shape[1]
    cdef Py_ssize_t size = cnp.PyArray_MultiplyList(stacks.shape + 2, stacks.ndim - 2)
    cdef int dtype = cnp.PyArray_TYPE(stacks)
    cdef char* stack = <char*>pointer(stacks, dtype, count * depth * size, True)
    cdef const char* frame = <char*>pointer(frames, dtype, count * size, False)
    cdef const char* pad = <char*>pointer(padding, dtype, size, False)
    cdef const uint8_t* begins = <uint8_t*>pointer(first, cnp.NPY_BOOL, count, False)
    size *= cnp.PyArray_ITEMSIZE(stacks)
    for i in range(count):
        push_frame(stack + i * depth * size, depth, frame + i * size, size, begins[i], pad)


include "wrappers/moments.pxi"
include "wrappers/rewards.pxi"
