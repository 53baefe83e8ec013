# The wrappers' stages, and how a rollout is told of those around its envs.

from libc.stdint cimport uint32_t


cdef extern from "wrappers/map.h" namespace "widestep" nogil:
    cdef struct Map:
        double shift, divisor, low, high

    enum: AS_FLOAT32, AS_FLOAT64, AS_UINT8, AS_INT32, AS_INT64

cdef enum:
    NORMALIZE, ADD_NOISE, STACK_FRAMES

# One wrapper of observations.
cdef struct Stage:
    int kind
    int number  # the type of what it takes
    Py_ssize_t size  # the numbers that it takes for each env
    Py_ssize_t taken_bytes, given_bytes
    char* given  # its observation of every env; a stack of frames lasts from rollout to rollout
    const Map* maps  # NORMALIZE: one for each number
    double* sums  # NORMALIZE: (groups of envs, 2, size), or null if its statistics stand
    const double* std  # ADD_NOISE
    uint32_t purpose  # ADD_NOISE
    const char* padding  # STACK_FRAMES: null to repeat the first frame

cdef struct WrapperChain:
    const Map* action_maps  # (wrappers, components), the outermost first
    Py_ssize_t action_wrappers
    const Stage* stages  # the innermost first
    Py_ssize_t stage_count
    Py_ssize_t repeats
