# What the binding hands to the kernels. Each kernel does one block of one job, on any thread.

from libc.stdint cimport int32_t, int64_t, uint8_t
from networks cimport Acting, Actor
from staging cimport Wrapping
from table cimport Block, Field, Task


cdef extern from "watch.h" namespace "widestep" nogil:
    cdef cppclass Watch:
        int64_t fault, cause
        void begin(int (*interrupted)() noexcept nogil)
        bint should_stop(int slot)
        void stop()
        bint was_stopped()
        void mark()
        bint is_marked()
        void report(int64_t index, int64_t cause)

cdef enum:
    BLOCK = 1024  # the most envs in a block: enough to fill the lanes with resets, few enough to stay in the cache

cdef enum:
    NEXT_STEP, SAME_STEP, NO_AUTORESET

cdef enum:  # why an env cannot step
    BAD_ACTION, EPISODE_OVER

cdef enum:
    SAMPLER_ROW = 6
    MAX_ARRAYS = 12  # room for the list in _env/arrays.py, and the parameters' rows

# Each row of a table is (origin, stretch, low, high, start, end), for the value clip(origin + stretch * z, low, high).
# With u uniform in [0, 1), a uniform sampler takes z = u and the row whose [start, end) holds it. A normal one has
# one row, and takes z = erfinv(start + (end - start) * u).
cdef struct Sampler:
    Py_ssize_t param
    bint normal
    Py_ssize_t rows
    const double* table

# One of the arrays that have an entry for each env.
cdef struct PerEnv:
    Py_ssize_t member  # where in a Block its pointer lies
    Field field
    bint played  # playing ahead changes it, and so works on a copy

# What a task shows of each env. Any of the three may be null.
cdef struct Records:
    void* observations
    uint8_t* action_masks
    void* info

# One thread's room for a block.
cdef struct Scratch:
    int32_t* envs
    Records records
    void* rewards
    uint8_t* terminated
    uint8_t* truncated
    float* chosen  # a policy's actions, before the task gets them
    float* log_probs
    float* shapes
    double* returns
    Block copy  # room for every array of a block, to play ahead in or to gather some envs in
    # While an action is repeated.
    Block held  # the envs that have ended, as they were then, with the sums of the rewards
    int32_t* held_envs
    int32_t* repeats_taken
    uint8_t* running

cdef struct Batch:
    const Task* task
    Block envs  # all of them, with no outputs
    PerEnv[MAX_ARRAYS] arrays
    Py_ssize_t array_count
    int32_t most_steps  # an episode is truncated once it is longer
    bint whole_actions  # each must be a whole number within its bounds, and not just finite
    const double* action_low
    const double* action_high
    const Sampler* samplers
    Py_ssize_t sampler_count
    Py_ssize_t first_index  # of this shard
    Scratch* scratch  # by slot
    const Py_ssize_t* scratch_param_offsets

# The first field of every job.
cdef struct Job:
    const Batch* batch
    Watch* watch
    Py_ssize_t block_size
    double now  # seconds

cdef struct Actions:
    const char* data  # C-contiguous
    int dtype

cdef struct ResetJob:
    Job job
    const uint8_t* mask  # null for all envs
    const double* options  # null to reset none
    bint completes  # the masked envs' state has been set
    Records records

cdef struct StepJob:
    Job job
    int mode
    Py_ssize_t repeats
    const int32_t* ids  # of the envs to move, valid up to a whole GROUP; null for all
    Py_ssize_t count  # of the envs to move. The actions and the outputs have a row for each.
    Actions actions
    Records records
    void* rewards
    uint8_t* terminated
    uint8_t* truncated
    # Null unless wanted.
    Records final_records
    uint8_t* ended
    double* episode_returns
    int64_t* episode_lengths
    double* episode_times

cdef struct Canvas:
    uint8_t* pixels  # (frames, height, width, 3)
    Py_ssize_t height, width

# Plays a copy of the envs to the ends of their episodes. What is recorded is (frames, N, ...), or null.
cdef struct PlayJob:
    Job job
    Py_ssize_t steps, stride
    Py_ssize_t unwatched  # a step whose number has any of these bits does not look for Ctrl-C
    Actions actions  # (steps, N, ...); if null, the actor acts
    const Actor* actor
    const Wrapping* wrapping
    const void* start  # (N, visible rows), or null for the envs' own state
    Py_ssize_t start_step  # between rows of `start`: 0 when all envs share one
    double* returns
    int64_t* lengths
    uint8_t* status
    void* final_state
    uint8_t* valid
    void* observations
    void* rewards
    float* objects
    Canvas images

# Moves the envs, and fills arrays of (steps, N, ...).
cdef struct CollectJob:
    Job job
    Py_ssize_t steps
    int mode
    const Actor* actor
    const Wrapping* wrapping
    Py_ssize_t observation_bytes  # as the wrappers give them
    double* returns  # (N,), of the running episodes
    Records before  # what the policy saw
    Records after  # what the step gave, ahead of any reset
    void* actions
    float* log_probs
    void* rewards
    uint8_t* terminated
    uint8_t* truncated
    uint8_t* valid
    int32_t* episode_steps
    double* episode_returns  # written only where an episode ends
    int32_t* repeats_taken  # null unless actions are repeated

# It has no batch.
cdef struct ActJob:
    Job job
    Acting acting

# An item is one frame.
cdef struct DrawJob:
    Job job
    const int64_t* envs
    Canvas images

ctypedef void (*Kernel)(const void* job, Py_ssize_t item, int slot) noexcept nogil

cdef struct Kernels:
    Kernel reset
    Kernel check_actions
    Kernel step
    Kernel play
    Kernel collect
    Kernel act
    Kernel draw
