from nn.inference.policy cimport Policy


cdef class BoundPolicy:
    cdef Policy policy
    cdef list kept  # The objects that `policy` points into.
    cdef readonly object action_field  # The dtype and shape in which one action is recorded.
    cdef readonly double cost  # An estimate of the nanoseconds that one env's action takes.
    cdef int threads  # The number of threads that it has buffers for.

    cdef int require_network_fits(self) except -1
    cdef int allocate_buffers(self) except -1
    cdef bint wants_small_blocks(self) noexcept
    cdef const Policy* checked(self, Py_ssize_t observation_bytes, Py_ssize_t action_size, int threads) except NULL
