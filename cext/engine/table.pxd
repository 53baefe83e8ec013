# All that the driver and a task know of each other. binding/layout.pxi tells users' tasks where each member lies.

from libc.stdint cimport int32_t, int64_t, uint8_t
from streams cimport Pcg64, Stream


cdef enum:
    TABLE_VERSION = 2
    GROUP = 64  # every array of a block has room for a whole number of groups
    UNCACHED = 1 << 19  # a batch of this many envs, some tens of megabytes, is taken to lie in main memory

# The bits of an env's status.
cdef enum:
    TERMINATED = 1
    TRUNCATED = 2
    INVALID = 4  # a simulated sequence met a bad action
    ENDED = TERMINATED | TRUNCATED | INVALID
    CUT_SHORT = 8  # to be truncated on the next step

cdef enum:
    RECTANGLE, ELLIPSE, CAPSULE, TRIANGLE, WAVE

cdef enum:
    SHAPE_SIZE = 9  # kind, x, y, angle, width, height, r, g, b

# The size of one of a task's arrays, whose dtype and shape are in _tasks/fields.py. A row has an item for each env.
cdef struct Field:
    int64_t rows  # one for each number, or just one if the item is a record of them all
    int64_t item_size  # in bytes; 0 if the task has no such array

# Some hundreds of consecutive envs. Parameters are of the rewards' type: float32, or float64 in exact mode.
cdef struct Block:
    Py_ssize_t count
    Py_ssize_t first_index  # the block's env i is the whole batch's first_index + (ids[i] if ids else i)
    const int32_t* ids
    Py_ssize_t stride  # the items between the rows of `state` and of `actions`
    void* state
    float* actions  # a row for each component, of doubles if the field says so; a choice is a whole number
    const double* shared_params
    void* param_rows  # null when every parameter is shared
    const Py_ssize_t* param_offsets  # of each parameter's row, or -1 for a shared one
    const double* reset_options
    int32_t* steps  # taken so far in the episode
    uint8_t* status
    Stream* streams
    Pcg64* generators  # exact mode only
    double* returns  # these two are the driver's, and null unless it keeps them
    double* start_times
    void* observations  # these three have a record for each env, and each is null when nobody needs it
    uint8_t* action_masks
    void* info
    void* rewards
    uint8_t* terminated
    void* watch  # these two are for the kernels' `should_stop`, which a slow task asks now and then
    int64_t slot
    int64_t failed_env  # these two are set by a function that fails
    int64_t failure_cause

# Each function returns 0 for a failure, or when `should_stop` has said so.
cdef struct Task:
    int64_t version
    int64_t size  # of this struct
    Field state
    Field actions
    Field observations
    Field action_masks
    Field info
    Field rewards
    int64_t hidden_rows  # the last of the state's, which follow from the others and the last step
    int64_t param_count
    int64_t option_count
    int64_t shape_count
    int64_t step_cost  # a guess at the nanoseconds for one env, which decides how finely threads share the work
    # Whether `step` moves whole groups, with ENDED envs and the lanes past `count`. That must have no effect beyond
    # their state and outputs. The driver zeroes such states, so that they cannot drift to values that are slow.
    int64_t steps_idle_lanes
    # Starts the listed envs, and writes their records. The list has valid entries up to a whole GROUP.
    int (*reset)(Block* block, const int32_t* envs, Py_ssize_t count) noexcept nogil
    # Moves every env that has not ENDED, and writes records, rewards and terminated.
    int (*step)(Block* block) noexcept nogil
    # Writes every env's records. Of the info, this and `reset` write only what the start of an episode reports.
    int (*observe)(Block* block) noexcept nogil
    # Fills in the hidden rows of the listed envs, whose other rows a user has set. Null if there are none.
    int (*complete)(Block* block, const int32_t* envs, Py_ssize_t count) noexcept nogil
    int (*draw)(Block* block, Py_ssize_t env, float* shapes) noexcept nogil
