"""PPO's arithmetic: two networks, their losses and gradients, and Adam. It is built once a backend."""

from lanes cimport *
from learner_jobs cimport *
from libc.math cimport pow
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset


cdef extern from "task.h" namespace "widestep" nogil:
    real exp(real)
    real log(real)
    real lane_numbers()

cdef extern from "matrices.h" namespace "widestep" nogil:
    enum: LANES "widestep::simd::LANES"
    enum: REPLACE, ADD, SCALE
    cdef struct Matrix:
        float* data
        Py_ssize_t stride
    cdef struct Product:
        Matrix left, right, out
        Py_ssize_t rows, depth, columns
        int combine
    void multiply(Product)
    void multiply_transposed(Product)
    void transpose(Matrix source, Matrix to, Py_ssize_t rows, Py_ssize_t columns)
    void activate_rows(int activation, Matrix sums, Matrix values, Py_ssize_t rows, Py_ssize_t columns)
    void standardize(const float* row, const float* mean, const float* scale, float limit, float* to, Py_ssize_t length)
    void prefetch "__builtin_prefetch"(const void*)


cdef inline double sum_of_lanes(real x) noexcept nogil:
    cdef float[WIDTH] lanes
    cdef double total = 0
    cdef Py_ssize_t lane
    store(lanes, x)
    for lane in range(WIDTH):
        total += lanes[lane]
    return total


include "learner/distributions.pxi"
include "learner/losses.pxi"
include "learner/passes.pxi"
include "learner/adam.pxi"

cdef LearnerKernels kernels = LearnerKernels(
    lanes=LANES,
    width=WIDTH,
    values=value_kernel,
    gradients=gradient_kernel,
    sum_groups=sum_kernel,
    adam=adam_kernel,
    transpose=transpose_kernel,
)

TABLE_ADDRESS = <size_t>&kernels
