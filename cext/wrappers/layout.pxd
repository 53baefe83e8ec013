# The structs that describe the wrappers around a rollout's envs to the kernels. wrapper_chain.pyx fills them.

from libc.stdint cimport uint32_t


cdef extern from "wrappers/map.h" namespace "widestep" nogil:
    cdef struct AffineMap:
        double shift, divisor, low, high

    enum: AS_FLOAT32, AS_FLOAT64, AS_UINT8, AS_INT32, AS_INT64

cdef enum:  # These are the kinds of observation transform.
    NORMALIZE, ADD_NOISE, STACK_FRAMES

# What one wrapper does to observations. It mirrors the Python class of the same name.
cdef struct ObservationTransform:
    int kind
    int value_type  # The dtype of its input. STACK_FRAMES copies bytes, and does not read this.
    Py_ssize_t size  # How many numbers one input observation has.
    Py_ssize_t input_bytes, output_bytes  # The size of one observation before and after the transform.
    char* outputs  # Every env's transformed observation. Stacks of frames stay here from one rollout to the next.
    # NORMALIZE has a map for each number. Unless its statistics are frozen, it also has (groups of envs, 2, size)
    # sums, to which it adds the deviations from the maps' shifts, and their squares.
    const AffineMap* maps
    double* sums
    # ADD_NOISE has a standard deviation for each number, and a purpose that sets its draws apart from an env's others.
    const double* std
    uint32_t purpose
    # STACK_FRAMES fills a new stack with this frame. If it is null, the episode's first observation is repeated.
    const char* padding

# What all the wrappers around some envs do during a rollout. Rewards never reach the policy, so they are wrapped later.
cdef struct WrapperChain:
    const AffineMap* action_maps  # (action_wrappers, components), with the outermost wrapper first.
    Py_ssize_t action_wrappers
    const ObservationTransform* transforms  # The innermost wrapper comes first.
    Py_ssize_t transform_count
    Py_ssize_t repeats  # The maximum number of steps that an env takes for each action.
