# What the binding hands to the kernels. Each kernel does one block of one job, on any thread.

from libc.stdint cimport int32_t, int64_t, uint8_t
from streams cimport Pcg64, Stream
from table cimport Block, Task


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
    FROM_UINT8, FROM_INT32, FROM_INT64, FROM_FLOAT32, FROM_FLOAT64

cdef enum:
    SAMPLER_ROW = 6

# Each row of a table is (origin, stretch, low, high, start, end), for the value clip(origin + stretch * z, low, high).
# With u uniform in [0, 1), a uniform sampler takes z = u and the row whose [start, end) holds it. A normal one has
# one row, and takes z = erfinv(start + (end - start) * u).
cdef struct Sampler:
    Py_ssize_t param
    bint normal
    Py_ssize_t rows
    const double* table

# One thread's room for a block.
cdef struct Scratch:
    int32_t* envs
    float* observations
    void* rewards
    uint8_t* terminated
    uint8_t* truncated
    float* log_probs
    float* shapes
    # A copy of the envs, for playing ahead without moving them.
    void* state
    float* actions
    int32_t* steps
    uint8_t* status
    Pcg64* generators
    double* returns

cdef struct Batch:
    const Task* task
    Block envs  # all of them, with no outputs
    int32_t most_steps  # an episode is truncated once it is longer
    bint discrete
    const float* action_low
    const float* action_high
    const Sampler* samplers
    Py_ssize_t sampler_count
    double* returns  # these two are null unless episode statistics are kept
    double* start_times
    Py_ssize_t first_index  # of this shard
    Scratch* scratch  # by slot

# The first field of every job.
cdef struct Job:
    const Batch* batch
    Watch* watch
    Py_ssize_t block_size
    double now  # seconds

cdef struct Actions:
    const char* data  # C-contiguous
    int dtype

cdef struct Network:
    Py_ssize_t depth
    const Py_ssize_t* sizes  # depth + 1 of them
    const float* weights  # the layers in turn, as dense.h lays them out
    Py_ssize_t members, member_row  # member_row is 0 for a single network
    int activation
    bint discrete, deterministic
    const float* log_std
    const float* std
    Py_ssize_t widest
    float* activations  # for each slot, two layers of the widest size

cdef struct ResetJob:
    Job job
    const uint8_t* mask  # null for all envs
    const double* options  # null to reset none, and only observe
    float* observations

cdef struct StepJob:
    Job job
    int mode
    Actions actions
    float* observations
    void* rewards
    uint8_t* terminated
    uint8_t* truncated
    # Null unless wanted.
    float* final_observations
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
    Actions actions  # (steps, N, ...); if null, `network` acts, and if that is null too, actions are random
    const Network* network
    const void* start  # (N, state_size), or null for the envs' own state
    Py_ssize_t start_step  # between rows of `start`: 0 when all envs share one
    double* returns
    int64_t* lengths
    uint8_t* status
    void* final_state
    uint8_t* valid
    float* observations
    void* rewards
    float* objects
    Canvas images

# Moves the envs, and fills arrays of (steps, N, ...).
cdef struct CollectJob:
    Job job
    Py_ssize_t steps
    int mode
    const Network* network  # null for random actions
    float* observations
    void* actions  # int64 if discrete, else float32
    float* log_probs
    void* rewards
    uint8_t* terminated
    uint8_t* truncated
    float* next_observations
    uint8_t* valid

# A network on observations from anywhere. It has no batch.
cdef struct ActJob:
    Job job
    Py_ssize_t count
    const Network* network
    Stream stream  # of the first row
    const float* observations
    void* actions
    float* log_probs
    float* chosen  # for each slot, (outputs, GROUP)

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
