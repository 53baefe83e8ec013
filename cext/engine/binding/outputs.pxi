# The arrays that a step returns.

cdef extern from *:
    """
    // Whether the one reference to an array is ours, and no view shares its memory.
    static inline bool is_forgotten(PyObject* object) {
        auto array = (PyArrayObject_fields*)object;
        return Py_REFCNT(object) == 1 && !array->weakreflist && array->base && Py_REFCNT(array->base) == 1;
    }

    // An array with the dtype and shape of another, over memory that it does not own.
    static inline PyObject* array_over(PyObject* object, void* data) {
        auto like = (PyArrayObject*)object;
        Py_INCREF(PyArray_DESCR(like));
        return PyArray_NewFromDescr(
            &PyArray_Type, PyArray_DESCR(like), PyArray_NDIM(like), PyArray_DIMS(like), NULL, data, NPY_ARRAY_CARRAY,
            NULL
        );
    }
    """
    bint is_forgotten(PyObject*)
    object array_over(PyObject*, void* data)

cdef enum:
    SPARE_ARRAYS = 3


@cython.final
cdef class Output:
    """Hands out one of a step's arrays, padded to whole groups. An array is used again once nothing refers to it or
    to its memory: making one is much of a small step, and at large sizes its page faults cost more than the step."""

    cdef list arrays
    cdef cnp.ndarray pattern  # with the right dtype and shape, and no memory
    cdef Py_ssize_t size, oldest
    cdef bint overwrites
    cdef char* data  # of the latest array

    def __cinit__(self, tuple shape, dtype, bint overwrites):
        self.arrays, self.overwrites = [], overwrites
        self.pattern = np.broadcast_to(np.zeros((), dtype), shape)
        self.size = self.pattern.nbytes // shape[0] * padded(shape[0])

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
        cdef int axis
        if array.ndim != self.pattern.ndim:
            return False
        for axis in range(array.ndim):
            if array.shape[axis] != self.pattern.shape[axis]:
                return False
        return (
            cnp.PyArray_ISCARRAY(array)
            and not cnp.PyArray_CHKFLAGS(array, cnp.NPY_ARRAY_OWNDATA)
            and <PyObject*>cnp.PyArray_DESCR(array) == <PyObject*>cnp.PyArray_DESCR(self.pattern)
            and cnp.PyArray_CheckExact(<object>cnp.PyArray_BASE(array))
        )

    cdef cnp.ndarray make(self):
        cdef cnp.npy_intp size = self.size + ALIGNMENT
        cdef cnp.ndarray buffer = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
        self.data = aligned(buffer)
        cdef cnp.ndarray array = array_over(<PyObject*>self.pattern, self.data)
        cnp.set_array_base(array, buffer)
        if len(self.arrays) < SPARE_ARRAYS:
            self.arrays.append(array)
        else:
            self.arrays[self.oldest] = array
            self.oldest = (self.oldest + 1) % SPARE_ARRAYS
        return array


cdef object next_or_none(Output output, void** data):
    if output is None:
        return None
    array = output.next()
    data[0] = output.data
    return array
