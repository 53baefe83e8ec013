"""The kernels that train PPO's two networks. This module is built once for each backend."""

from learners.jobs cimport LearnerKernels
from nn.matrices cimport LANES
from simd.lanes cimport *  # Cython cannot cimport by name the operators that have a number on their left.

include "nn/passes.pxi"
include "nn/adam.pxi"
include "learners/distributions.pxi"
include "learners/ppo.pxi"
include "learners/gradients.pxi"

cdef LearnerKernels kernels = LearnerKernels(
    lanes=LANES,
    width=WIDTH,
    values=value_kernel,
    gradients=gradient_kernel,
    sum_gradients=sum_gradients_kernel,
    adam=adam_kernel,
    transpose=transpose_kernel,
)

TABLE_ADDRESS = <size_t>&kernels
