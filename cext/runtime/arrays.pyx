"""Turns NumPy arrays into the dtypes and the pointers that kernels take, and allocates aligned arrays.

The checks here are the last guard against a wrong size. The Python layer has already reported any mistake of a user's.
"""

cimport numpy as cnp

import numpy as np

cnp.import_array()


cdef void* pointer(array, int dtype, Py_ssize_t size, bint written) except? NULL:
    """Return the data of a contiguous array of `size` values, or null for None. `written` needs it to be writeable."""
    if array is None:
        return NULL
    cdef cnp.ndarray checked = <cnp.ndarray?>array
    if not (
        cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(checked), dtype)
        and cnp.PyArray_SIZE(checked) == size
        and (cnp.PyArray_ISCARRAY(checked) if written else cnp.PyArray_ISCARRAY_RO(checked))
    ):
        raise ValueError(f"a kernel needs {size} contiguous values of {cnp.PyArray_DescrFromType(dtype)}")
    return cnp.PyArray_DATA(checked)


cdef void* field_pointer(array, field, Py_ssize_t count) except? NULL:
    """Return the data of an array that a kernel fills with `count` items of a task's field, or null for None."""
    if array is None:
        return NULL
    if field is None or array.dtype != field.dtype:
        raise ValueError(f"a kernel needs {field}, not {array.dtype}")
    return pointer(array, cnp.PyArray_TYPE(<cnp.ndarray?>array), count * field.size, True)


cdef cnp.ndarray aligned_zeros(shape, dtype):
    """Return an array of zeros that begins at a cache line."""
    cdef Py_ssize_t size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    cdef cnp.ndarray buffer = np.zeros(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, buffer, aligned(buffer) - <char*>cnp.PyArray_DATA(buffer))


cdef inline bint is_contiguous(values) noexcept:
    """Return True for a plain array with at least one axis, which kernels can read in place if they take its dtype."""
    return (
        cnp.PyArray_CheckExact(values)
        and cnp.PyArray_NDIM(<cnp.ndarray>values) > 0
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>values)
    )


def as_flags(flags):
    """Return the flags as a contiguous bool array."""
    if is_contiguous(flags) and cnp.PyArray_TYPE(<cnp.ndarray>flags) == cnp.NPY_BOOL:
        return flags
    return np.ascontiguousarray(flags, np.bool_)


def as_floats(values):
    """Return the values as a contiguous array: of float32 if they are, and otherwise of float64."""
    if not is_contiguous(values):
        values = np.ascontiguousarray(values)
    if is_contiguous(values) and cnp.PyArray_TYPE(<cnp.ndarray>values) in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64):
        return values
    return values.astype(np.float64)
