"""The kernels that run over blocks of envs: everything but the physics. This module is built once for each backend."""

from driver.jobs cimport Kernels
from runtime.debug cimport ASSERTIONS_ARE_ON
from simd.lanes cimport *  # Cython cannot cimport by name the operators that have a number on their left.

include "driver/kernels/blocks.pxi"
include "driver/kernels/copies.pxi"
include "driver/kernels/samplers.pxi"
include "driver/kernels/episodes.pxi"
include "driver/kernels/actions.pxi"
include "driver/kernels/stepping.pxi"
include "nn/inference/forward.pxi"
include "nn/inference/choices.pxi"
include "nn/inference/gaussians.pxi"
include "nn/inference/exploration.pxi"
include "nn/inference/exporting.pxi"
include "nn/inference/choosing.pxi"
include "render/raster.pxi"
include "wrappers/in_rollouts.pxi"
include "driver/kernels/playing.pxi"
include "driver/kernels/collecting.pxi"
include "driver/kernels/user_support.pxi"

cdef Kernels kernels = Kernels(
    reset=reset_kernel,
    check_actions=check_kernel,
    step=step_kernel,
    play=play_kernel,
    collect=collect_kernel,
    act=act_kernel,
    draw=draw_kernel,
)

TABLE_ADDRESS = <size_t>&kernels
HAS_ASSERTIONS = <bint>ASSERTIONS_ARE_ON
