# Between NumPy arrays and pointers.

cdef extern from "numpy/arrayobject.h":
    int steal_base "PyArray_SetBaseObject"(cnp.ndarray array, PyObject* base) except -1

cdef extern from "Python.h":
    Py_ssize_t reference_count "Py_REFCNT"(PyObject*)

cdef enum:
    ALIGNMENT = 64
    SPARE_BUFFERS = 3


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


cdef void* pointer(array, int dtype, Py_ssize_t size, bint written) except? NULL:
    """The data of an array, or null for None. The Python layer words the errors that users can cause."""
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


cdef inline int action_dtype(cnp.ndarray actions) noexcept:
    """Which of the kernels' loops reads this array as it lies, or -1."""
    cdef int dtype = cnp.PyArray_TYPE(actions)
    if not cnp.PyArray_ISCARRAY_RO(actions):
        return -1
    if cnp.PyTypeNum_ISSIGNED(dtype) and cnp.PyArray_ITEMSIZE(actions) >= 4:
        return FROM_INT64 if cnp.PyArray_ITEMSIZE(actions) == 8 else FROM_INT32
    if dtype == cnp.NPY_FLOAT32:
        return FROM_FLOAT32
    if dtype == cnp.NPY_FLOAT64:
        return FROM_FLOAT64
    return FROM_UINT8 if dtype == cnp.NPY_UINT8 or dtype == cnp.NPY_BOOL else -1


@cython.final
cdef class Output:
    """Hands out one of a step's arrays. A buffer is used again once nothing refers to it, because at large sizes
    fresh memory costs more in page faults than the step itself. Buffers are padded to whole groups."""

    cdef list buffers
    cdef cnp.npy_intp[2] shape
    cdef int dimensions, dtype
    cdef cnp.npy_intp size
    cdef bint overwrites
    cdef Py_ssize_t oldest
    cdef char* data  # of the latest array

    def __cinit__(self, Py_ssize_t count, Py_ssize_t columns, int dtype, bint overwrites):
        self.buffers = []
        self.shape[0], self.shape[1] = count, columns
        self.dimensions, self.dtype, self.overwrites = 2 if columns else 1, dtype, overwrites
        self.size = padded(count) * max(columns, 1) * cnp.PyArray_DescrFromType(dtype).itemsize + ALIGNMENT

    cdef object free_buffer(self):
        cdef Py_ssize_t k
        for k in range(len(self.buffers)):
            if self.overwrites or reference_count(PyList_GET_ITEM(self.buffers, k)) == 1:
                return self.buffers[k]
        buffer = cnp.PyArray_EMPTY(1, &self.size, cnp.NPY_UINT8, 0)
        if len(self.buffers) < SPARE_BUFFERS:
            self.buffers.append(buffer)
        else:
            self.buffers[self.oldest] = buffer
            self.oldest = (self.oldest + 1) % SPARE_BUFFERS
        return buffer

    cdef cnp.ndarray next(self):
        cdef cnp.ndarray buffer = <cnp.ndarray>self.free_buffer()
        self.data = aligned(buffer)
        cdef cnp.ndarray array = <cnp.ndarray>cnp.PyArray_SimpleNewFromData(self.dimensions, self.shape, self.dtype, self.data)
        Py_INCREF(buffer)
        steal_base(array, <PyObject*>buffer)
        return array
