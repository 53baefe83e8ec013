from nn.actor cimport Actor


cdef class BoundPolicy:
    cdef Actor actor
    cdef list kept
    cdef readonly object action_field  # what a rollout records
    cdef readonly double cost  # a guess at the nanoseconds for one env
    cdef int threads

    cdef int require_fit(self) except -1
    cdef int make_rooms(self) except -1
    cdef bint wants_small_blocks(self) noexcept
    cdef const Actor* actor_for(self, Py_ssize_t observation_bytes, Py_ssize_t action_size, int threads) except NULL
