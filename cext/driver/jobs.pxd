# The jobs that the binding hands to the driver's kernels. A kernel does one block of one job, on any thread.

from driver.table cimport Block, Field, Task
from libc.stdint cimport int32_t, int64_t, uint8_t
from nn.inference.policy cimport Policy, PolicyCall
from render.shapes cimport Canvas
from runtime.threads cimport Kernel, Watch
from wrappers.layout cimport WrapperChain


cdef enum:
    # A block of this many envs is large enough to fill the lanes with resets, and small enough to stay in the cache.
    MAX_BLOCK = 1024
    MAX_ARRAYS = 16  # A batch has the arrays that _env/arrays.py lists, and one more for its rows of parameters.
    SAMPLER_ROW = 6

cdef enum:  # These are Gymnasium's autoreset modes.
    NEXT_STEP, SAME_STEP, NO_AUTORESET

cdef enum:  # These are the reasons why an env cannot step.
    BAD_ACTION, EPISODE_OVER

# A sampler redraws one parameter at each reset. Each row of its table is (origin, stretch, low, high, start, end), and
# gives the value clip(origin + stretch * z, low, high). With u uniform in [0, 1), a uniform sampler takes z = u, and
# the row whose [start, end) holds u. A normal sampler has one row, and takes z = erfinv(start + (end - start) * u).
cdef struct Sampler:
    Py_ssize_t param  # The parameter's position among those that the physics reads.
    Py_ssize_t draw  # The number of its draw, which stays the same whichever other parameters are sampled.
    bint normal
    Py_ssize_t rows
    const double* table

# One of the arrays that have an entry for each env.
cdef struct EnvArray:
    Py_ssize_t member  # The offset of its pointer within a Block.
    Field field
    bint copied  # Whether `simulate` and `evaluate`, which leave the envs as they are, work on a copy of it.

# The outputs that a task writes as a record for each env. Any of them may be null.
cdef struct Records:
    void* observations
    uint8_t* action_masks
    void* info

# One thread's buffers, each large enough for one block.
cdef struct Scratch:
    int32_t* envs  # A list of envs, such as those to reset.
    Records records
    void* rewards
    uint8_t* terminated
    uint8_t* truncated
    float* chosen  # A policy's actions, before they are converted for the task.
    float* log_probs
    float* shapes
    double* returns
    void* workspace  # The task's own.
    Block copy  # Every array of a block, for simulating ahead or for gathering a subset of the envs.
    # The rest is allocated only once an action is repeated.
    Block held  # The envs that ended during the repeats, as they were then, and every env's sum of rewards.
    int32_t* held_envs
    int32_t* repeats_taken
    uint8_t* running

cdef struct Batch:
    const Task* task
    Block envs  # All the envs, as one block with no outputs.
    EnvArray[MAX_ARRAYS] arrays
    Py_ssize_t array_count
    int32_t max_untruncated_steps  # One less than the step limit.
    bint whole_actions  # Whether actions must be whole numbers within their bounds. Otherwise they must be finite.
    const double* action_low
    const double* action_high
    const Sampler* samplers
    Py_ssize_t sampler_count
    Py_ssize_t first_index  # The index of this batch's first env, if it is a shard of a larger batch.
    Scratch* scratch  # One for each thread.
    const Py_ssize_t* scratch_param_offsets  # The `param_offsets` of a scratch block, whose rows are shorter.

# Every job begins with this.
cdef struct Job:
    const Batch* batch
    Watch* watch
    Py_ssize_t block_size
    double now  # The time in seconds, for episode statistics.

# The caller's actions, as a C-contiguous array.
cdef struct Actions:
    const char* data
    int dtype

# Resets or renews some envs, and then observes them all.
cdef struct ResetJob:
    Job job
    const uint8_t* mask  # The envs to reset or renew, or null for all.
    const double* options  # If this is null, no env is reset.
    bint renews  # Whether a user has just set the state of the masked envs.
    Records records

cdef struct StepJob:
    Job job
    int mode
    Py_ssize_t repeats
    const int32_t* ids  # The envs to move, padded to a whole GROUP, or null for all.
    Py_ssize_t count  # The number of envs to move. The actions and the outputs have a row for each.
    Actions actions
    Records records
    void* rewards
    uint8_t* terminated
    uint8_t* truncated
    # The rest are null unless the caller wants them.
    Records final_records
    uint8_t* ended
    double* episode_returns
    int64_t* episode_lengths
    double* episode_times

# Plays a copy of the envs to the ends of their episodes, for `simulate` and `evaluate`.
cdef struct PlayJob:
    Job job
    Py_ssize_t steps
    Py_ssize_t stride  # The number of steps from one recorded frame to the next.
    Py_ssize_t poll_mask  # Only a step whose number has none of these bits looks for Ctrl-C.
    Actions actions  # (steps, N, ...). If its data is null, the policy chooses.
    const Policy* policy
    const WrapperChain* wrappers
    const void* start  # (N, state size) start states, or null to start from the envs' own.
    Py_ssize_t start_step  # The items from one start state to the next, or 0 if all envs share one.
    # These have an entry for each env.
    double* returns
    int64_t* lengths
    uint8_t* status
    void* final_state
    # These are (frames, N, ...), or null if they are not recorded.
    uint8_t* valid
    void* observations
    void* rewards
    float* objects
    Canvas images

# Moves the envs under a policy, and fills a rollout's arrays of (steps, N, ...).
cdef struct CollectJob:
    Job job
    Py_ssize_t steps
    int mode
    const Policy* policy
    const WrapperChain* wrappers
    Py_ssize_t observation_bytes  # The size of an observation that has passed through the wrappers.
    double* returns  # (N,), the returns so far of the running episodes.
    Records before  # What the policy saw.
    Records after  # What the step gave, before any reset.
    void* actions
    float* log_probs
    void* rewards
    uint8_t* terminated
    uint8_t* truncated
    uint8_t* valid
    int32_t* episode_steps
    double* episode_returns  # It is written only where an episode ends.
    int32_t* repeats_taken  # It is null unless actions are repeated.

# Runs a policy on observations that the caller gives. Its job has no batch.
cdef struct ActJob:
    Job job
    PolicyCall call

# Draws some envs. Each item of this job is one frame.
cdef struct DrawJob:
    Job job
    const int64_t* envs
    Canvas images

# One backend's kernels.
cdef struct Kernels:
    Kernel reset
    Kernel check_actions
    Kernel step
    Kernel play
    Kernel collect
    Kernel act
    Kernel draw
