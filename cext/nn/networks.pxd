cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t
from nn.training cimport AdamJob, Mlp, NetworkInputs, NetworkKernels, TrainingLayer
from runtime.threads cimport Watch


@cython.final
cdef class NativeNetwork:
    cdef const NetworkKernels* kernels
    cdef Mlp mlp
    cdef list arrays  # The arrays that `mlp` points to, apart from `state` and `gradients`.
    cdef cnp.ndarray gradients
    cdef readonly cnp.ndarray state  # Its three rows are the weights, and Adam's first and second moments.
    cdef readonly list layout  # This has the (start, inputs, stride) of each layer, to locate it in a row of `state`.
    cdef readonly int threads
    cdef public int64_t steps  # The number of steps that Adam has taken.
    cdef public bint has_gradient  # Whether `backward` has left a gradient for `step`.

    cdef Py_ssize_t lay_out(self, TrainingLayer* layers, sizes, Py_ssize_t extras) except -1
    cdef int reserve_groups(self, Py_ssize_t groups) except -1
    cdef NetworkInputs inputs_from(self, rows, normalization) except *


@cython.final
cdef class Optimizer:
    cdef NativeNetwork first, second
    cdef AdamJob job
    cdef Py_ssize_t items
    cdef cnp.ndarray squared_norms

    cdef bint step(
        self, Py_ssize_t groups, double learning_rate, double max_norm, int threads, Watch* watch
    ) noexcept nogil
    cdef void blend_into(self, Optimizer targets, double tau, int threads, Watch* watch) noexcept nogil


cdef float* floats(array, Py_ssize_t size) except? NULL
