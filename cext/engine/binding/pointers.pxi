# From a NumPy array to a pointer, with checks.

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
