cimport cython
cimport numpy as cnp
from driver.jobs cimport StepJob


@cython.final
cdef class Output:
    cdef list arrays
    cdef cnp.ndarray pattern  # An array with the right dtype and shape, and no memory.
    cdef Py_ssize_t size, oldest
    cdef bint overwrites
    cdef char* data  # The data of the array that was handed out last.

    cdef cnp.ndarray next(self)
    cdef bint is_intact(self, cnp.ndarray array) noexcept
    cdef cnp.ndarray make(self)


cdef class Outputs:
    cdef Py_ssize_t count
    cdef Output observations, rewards, terminated, truncated, ended
    cdef Output final_observations, episode_returns, episode_lengths, episode_times
    cdef Output action_masks, info, final_action_masks, final_info
    cdef bint has_records
    cdef tuple result, records
    cdef object ended_array, final_array, episode_arrays

    cdef int prepare(self, StepJob* job) except -1
    cdef tuple take_result(self, bint any_ended)
    cdef tuple take_records(self)
