# Between NumPy arrays and pointers.

cdef extern from *:
    """
    // Whether the one reference to an array is ours, and no view shares its memory.
    static inline bool is_forgotten(PyObject* object) {
        auto array = (PyArrayObject_fields*)object;
        return Py_REFCNT(object) == 1 && !array->weakreflist && array->base && Py_REFCNT(array->base) == 1;
    }
    """
    bint is_forgotten(PyObject*)

cdef enum:
    ALIGNMENT = 64
    SPARE_ARRAYS = 3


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
    """Hands out one of a step's arrays, padded to whole groups. An array is used again once nothing refers to it or
    to its memory: making one is much of a small step, and at large sizes its page faults cost more than the step."""

    cdef list arrays
    cdef cnp.npy_intp[2] shape
    cdef int dimensions, dtype
    cdef cnp.dtype descriptor
    cdef bint overwrites
    cdef Py_ssize_t oldest
    cdef char* data  # of the latest array

    def __cinit__(self, Py_ssize_t count, Py_ssize_t columns, int dtype, bint overwrites):
        self.arrays = []
        self.shape[0], self.shape[1] = count, columns or 1
        self.dimensions, self.dtype, self.overwrites = 2 if columns else 1, dtype, overwrites
        self.descriptor = cnp.PyArray_DescrFromType(dtype)

    cdef cnp.ndarray next(self):
        cdef PyObject* array
        cdef Py_ssize_t k
        for k in range(len(self.arrays)):
            array = PyList_GET_ITEM(self.arrays, k)
            if (self.overwrites or is_forgotten(array)) and self.is_intact(<cnp.ndarray>array):
                self.data = cnp.PyArray_BYTES(<cnp.ndarray>array)
                return <cnp.ndarray>array
        return self.make()

    cdef inline bint is_intact(self, cnp.ndarray array) noexcept:
        """Its last user may have changed its shape, dtype, flags or memory in place."""
        return (
            cnp.PyArray_ISCARRAY(array)
            and not cnp.PyArray_CHKFLAGS(array, cnp.NPY_ARRAY_OWNDATA)
            and <PyObject*>cnp.PyArray_DESCR(array) == <PyObject*>self.descriptor
            and array.ndim == self.dimensions
            and array.shape[0] == self.shape[0]
            and (self.dimensions == 1 or array.shape[1] == self.shape[1])
            and cnp.PyArray_CheckExact(<object>cnp.PyArray_BASE(array))
        )

    cdef cnp.ndarray make(self):
        cdef cnp.npy_intp size = padded(self.shape[0]) * self.shape[1] * self.descriptor.itemsize + ALIGNMENT
        cdef cnp.ndarray buffer = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
        self.data = aligned(buffer)
        cdef cnp.ndarray array = cnp.PyArray_SimpleNewFromData(self.dimensions, self.shape, self.dtype, self.data)
        cnp.set_array_base(array, buffer)
        if len(self.arrays) < SPARE_ARRAYS:
            self.arrays.append(array)
        else:
            self.arrays[self.oldest] = array
            self.oldest = (self.oldest + 1) % SPARE_ARRAYS
        return array
