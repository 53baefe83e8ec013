cimport cython
cimport numpy as cnp
from driver.jobs cimport Kernels, StepJob
from widestep._native.envs cimport Envs
from widestep._native.outputs cimport Outputs
from widestep._native.pool cimport Background, Pacer


# A step, with all that another thread needs to run it.
cdef struct Stepping:
    StepJob job
    const Kernels* kernels
    Py_ssize_t blocks
    int threads


@cython.final
cdef class Engine(Envs):
    cdef Stepping stepping
    cdef Pacer pacer
    cdef Background background
    cdef bint keeps_gil, copies
    cdef Outputs outputs  # The next step's, which are one of the two below.
    cdef Outputs outputs_of_all, outputs_of_some
    cdef cnp.ndarray ids, listed
    cdef object reporter

    cdef Outputs new_outputs(self, Py_ssize_t count)
    cdef void choose_all(self) noexcept
    cdef int choose_some(self, env_ids) except -1
    cdef Py_ssize_t env_in_row(self, Py_ssize_t row) noexcept
    cdef bint point_at(self, actions) noexcept
    cdef object take(self, actions)
    cdef int refuse(self, actions) except -1
    cdef tuple take_result(self)
    cpdef int check_actions(self, actions) except -1
    cdef bint wait(self, double timeout) except -1
