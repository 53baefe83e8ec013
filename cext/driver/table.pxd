# The task table, which is all that the driver knows of a task. table.h explains the members of Block and TaskFunctions.

from libc.stdint cimport int32_t, int64_t, uint8_t
from simd.streams cimport Pcg64, Stream


cdef extern from "driver/table.h" namespace "widestep" nogil:
    enum: GROUP, UNCACHED
    enum: TERMINATED, TRUNCATED, INVALID, ENDED, CUT_SHORT

    cdef struct Block:
        Py_ssize_t count, first_index
        const int32_t* ids
        Py_ssize_t stride
        void* state
        void* carried
        void* episode
        float* actions
        const double* shared_params
        void* param_rows
        const Py_ssize_t* param_offsets
        const double* reset_options
        const void* context
        void* workspace
        int32_t* steps
        uint8_t* status
        Stream* streams
        Pcg64* generators
        double* returns
        double* start_times
        void* observations
        uint8_t* action_masks
        void* info
        void* rewards
        uint8_t* terminated
        void* watch
        int64_t slot, failed_env, failure_cause

    ctypedef int (*BlockFunction)(Block*) noexcept nogil
    ctypedef int (*ListFunction)(Block*, const int32_t* envs, Py_ssize_t count) noexcept nogil
    ctypedef int (*DrawFunction)(Block*, Py_ssize_t env, float* shapes) noexcept nogil

    cdef struct TaskFunctions:
        ListFunction reset, after_reset
        BlockFunction before_physics, physics, after_physics, observe
        ListFunction renew, park
        DrawFunction draw

# The size of one of a task's arrays. Its dtype and shape are in the Field of _tasks/fields.py.
cdef struct Field:
    int64_t rows  # An array in rows has a row for each number, and an array in records has just one row.
    int64_t item_size  # The bytes that one env takes in a row, or 0 if the task has no such array.

cdef struct Task:
    TaskFunctions functions
    Field state, actions, observations, action_masks, info, rewards
    int64_t state_bytes  # The bytes that one env takes in all three arrays of state.
    int64_t param_count, option_count, shape_count
    int64_t workspace_bytes
    int64_t sorted_envs  # If the task sorts a block's envs by their work, it is fastest with this many. Otherwise 0.
    int64_t step_cost  # An estimate of one env's step in nanoseconds, which decides how finely threads share the work.


cdef inline Py_ssize_t whole_groups(Py_ssize_t count) noexcept nogil:
    """Round a number of envs up to a multiple of GROUP."""
    return (count + GROUP - 1) & -<Py_ssize_t>GROUP
