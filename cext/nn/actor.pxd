# What chooses actions inside the kernels.

from libc.stdint cimport int64_t, uint8_t
from simd.streams cimport Stream


# The dtypes that kernels read and write besides their own floats.
cdef enum:
    UINT8, INT8, UINT16, INT16, UINT32, INT32, UINT64, INT64, FLOAT32, FLOAT64

cdef enum:
    POLICY_OVERFLOWED = -1  # a failure's cause that no task gives

# A member's parameters are, in this order: the inputs' means and deviations, if it normalizes; each layer as dense.h
# lays it out, with any LayerNorm's weights and biases after it; and a Gaussian's deviations and `log_scale`s.
cdef struct Network:
    Py_ssize_t depth
    const Py_ssize_t* sizes  # depth + 1 of them
    const uint8_t* layer_norms  # whether each layer has one
    const float* parameters
    Py_ssize_t parameter_count  # of one member
    Py_ssize_t members
    Py_ssize_t member_row  # the length of each parameter's row of members, or 0 if members lie one after another
    int activation
    bint normalizes
    float input_limit
    bint deterministic
    bint outputs_log_std  # as the second half of its outputs
    bint squashes
    double epsilon

# A run of numbers in an observation's record, or one number that becomes `one_hot` inputs.
cdef struct InputPart:
    int64_t offset  # in bytes
    int64_t dtype
    int64_t count
    int64_t one_hot
    int64_t start  # the number that lights the first of them

# One number of an action.
cdef struct Component:
    double origin  # the rest, and the rows of actions, count from here: 0 unless a float cannot hold the choices
    double low, high  # the task gets nothing beyond these, which floats hold exactly
    double span_low, span_high  # of uniform and of squashed draws
    double log_span  # the logarithm of that width, or 0 if it has none

# One thread's rows, each of a number for WIDTH envs.
cdef struct Room:
    float* inputs
    float* layers[2]
    float* actions

# A network, or chance, acting in given spaces for the length of one job.
cdef struct Actor:
    const Network* network  # null for random actions
    Py_ssize_t observation_bytes, part_count
    const InputPart* parts
    Py_ssize_t action_size
    const Component* components
    Py_ssize_t choice_count  # of all components, and so the bytes of a mask; 0 for a Box
    bint binary  # each component has two choices and one logit
    bint whole  # the task takes whole numbers
    int recorded_dtype
    const Room* rooms  # by slot

# A network on observations from anywhere.
cdef struct Acting:
    Py_ssize_t count
    const Actor* actor
    Stream stream  # of the first row
    const float* observations
    const uint8_t* action_masks
    void* actions
    float* log_probs
    float* chosen  # for each slot, (components, GROUP)
