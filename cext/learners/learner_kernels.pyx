"""The kernels that train networks, and each algorithm's losses. This module is built once for each backend."""

from learners.jobs cimport LearnerKernels
from nn.matrices cimport LANES
from nn.training cimport NetworkKernels
from simd.lanes cimport *  # Cython cannot cimport by name the operators that have a number on their left.

include "nn/passes.pxi"
include "nn/calls.pxi"
include "nn/adam.pxi"
include "learners/distributions.pxi"
include "learners/ppo.pxi"
include "learners/replay.pxi"
include "learners/sac_and_td3.pxi"
include "learners/dqn.pxi"

cdef NetworkKernels network_kernels = NetworkKernels(
    lanes=LANES,
    width=WIDTH,
    forward=forward_kernel,
    backward=backward_kernel,
    sum_gradients=sum_gradients_kernel,
    adam=adam_kernel,
    transpose=transpose_kernel,
    blend=blend_kernel,
)
cdef LearnerKernels kernels = LearnerKernels(ppo=ppo_kernel, critics=critics_kernel, actor=actor_kernel, dqn=dqn_kernel)

NETWORK_TABLE_ADDRESS = <size_t>&network_kernels
TABLE_ADDRESS = <size_t>&kernels
