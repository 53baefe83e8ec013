from wrappers.layout cimport WrapperChain


cdef class PackedWrappers:
    cdef WrapperChain chain
    cdef object kept  # The arrays that `chain` points to.
    cdef object observations  # The field of the observations that come out of the last transform.
