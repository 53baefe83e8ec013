# Aligned arrays, and those of a task's fields.

cdef enum:
    ALIGNMENT = 64


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept:
    return (count + GROUP - 1) // GROUP * GROUP


cdef inline char* aligned(cnp.ndarray buffer) noexcept:
    return <char*>((<size_t>cnp.PyArray_DATA(buffer) + ALIGNMENT - 1) & ~<size_t>(ALIGNMENT - 1))


cdef cnp.ndarray aligned_zeros(shape, dtype):
    cdef Py_ssize_t size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    cdef cnp.ndarray buffer = np.zeros(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, buffer, aligned(buffer) - <char*>cnp.PyArray_DATA(buffer))


cdef void* field_pointer(array, field, Py_ssize_t count) except? NULL:
    """The data of an array to fill with a task's field, of any dtype, for `count` envs or steps."""
    if array is None:
        return NULL
    if field is None or array.dtype != field.dtype:
        raise ValueError(f"a kernel needs {field}, not {array.dtype}")
    return pointer(array, cnp.PyArray_TYPE(<cnp.ndarray?>array), count * field.size, True)


cdef inline int action_dtype(cnp.ndarray actions) noexcept:
    """Which of the kernels' loops reads this array as it lies, or -1."""
    cdef int dtype = cnp.PyArray_TYPE(actions)
    if not cnp.PyArray_ISCARRAY_RO(actions):
        return -1
    if cnp.PyTypeNum_ISSIGNED(dtype) and cnp.PyArray_ITEMSIZE(actions) >= 4:
        return INT64 if cnp.PyArray_ITEMSIZE(actions) == 8 else INT32
    if dtype == cnp.NPY_FLOAT32:
        return FLOAT32
    if dtype == cnp.NPY_FLOAT64:
        return FLOAT64
    return UINT8 if dtype == cnp.NPY_UINT8 or dtype == cnp.NPY_BOOL else -1
