# All that the driver and a task know of each other. Users' tasks mirror these structs field for field, so a change
# to either needs a new TABLE_VERSION.

from libc.stdint cimport int32_t, int64_t, uint8_t
from streams cimport Pcg64, Stream


cdef enum:
    TABLE_VERSION = 1
    GROUP = 64  # every array of a block has room for a whole number of groups
    UNCACHED = 1 << 19  # a batch of this many envs, some tens of megabytes, is taken to lie in main memory

# The bits of an env's status.
cdef enum:
    TERMINATED = 1
    TRUNCATED = 2
    INVALID = 4  # a simulated sequence met a bad action
    ENDED = 7
    CUT_SHORT = 8  # to be truncated on the next step

cdef enum:
    RECTANGLE, ELLIPSE, CAPSULE, TRIANGLE, WAVE

cdef enum:
    SHAPE_SIZE = 9  # kind, x, y, angle, width, height, r, g, b

# Some hundreds of consecutive envs. State, parameters and rewards are float32, or float64 in exact mode.
cdef struct Block:
    Py_ssize_t count
    Py_ssize_t stride  # between the rows of `state` and of `actions`
    void* state  # a row for each variable
    float* actions  # a row for each component; a discrete action is a whole number
    const double* shared_params
    void* param_rows  # null when every parameter is shared
    const Py_ssize_t* param_offsets  # of each parameter's row, or -1 for a shared one
    const double* reset_options
    int32_t* steps  # taken so far in the episode
    uint8_t* status  # a task may step an ENDED env only if that has no effect beyond the env's state and outputs
    Stream* streams
    Pcg64* generators  # exact mode only
    float* observations  # (count, observation_size); null when nobody needs them
    void* rewards
    uint8_t* terminated
    int64_t failed_env  # these two are set by a function that returns 0
    int64_t failure_cause

# Each function returns 0 for a failure.
cdef struct Task:
    int64_t version
    int64_t size  # of this struct
    int64_t real_size
    int64_t state_size
    int64_t observation_size
    int64_t action_size
    int64_t param_count
    int64_t option_count
    int64_t shape_count
    # Starts the listed envs, and writes their observations. The list has valid entries up to a whole GROUP.
    int (*reset)(Block* block, const int32_t* envs, Py_ssize_t count) noexcept nogil
    # Moves every env, and writes observations, rewards and terminated.
    int (*step)(Block* block) noexcept nogil
    int (*observe)(Block* block) noexcept nogil
    int (*draw)(Block* block, Py_ssize_t env, float* shapes) noexcept nogil
