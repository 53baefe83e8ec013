cimport numpy as cnp


cdef enum:
    ALIGNMENT = 64  # This is a cache line, and the size of the widest vector.

cdef void* pointer(array, int dtype, Py_ssize_t size, bint written) except? NULL
cdef void* field_pointer(array, field, Py_ssize_t count) except? NULL
cdef cnp.ndarray aligned_zeros(shape, dtype)


cdef inline Py_ssize_t divide_up(Py_ssize_t count, Py_ssize_t unit) noexcept nogil:
    return (count + unit - 1) // unit


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t unit) noexcept nogil:
    return divide_up(count, unit) * unit


cdef inline char* aligned(cnp.ndarray buffer) noexcept:
    """Return the first aligned address in a buffer that has ALIGNMENT bytes to spare."""
    return <char*>((<size_t>cnp.PyArray_DATA(buffer) + ALIGNMENT - 1) & ~<size_t>(ALIGNMENT - 1))
