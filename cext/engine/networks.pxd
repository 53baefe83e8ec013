# What chooses actions inside the kernels.

from streams cimport Stream


# The dtypes that kernels read and write besides their own floats.
cdef enum:
    UINT8, INT8, UINT16, INT16, UINT32, INT32, UINT64, INT64, FLOAT32, FLOAT64

cdef struct Network:
    Py_ssize_t depth
    const Py_ssize_t* sizes  # depth + 1 of them
    const float* weights  # the layers in turn, as dense.h lays them out
    Py_ssize_t members, member_row  # member_row is 0 for a single network
    int activation
    bint deterministic
    const float* log_std
    const float* std
    Py_ssize_t widest

# A network, or chance, acting in given spaces for the length of one job.
cdef struct Actor:
    const Network* network  # null for random actions
    bint discrete
    Py_ssize_t action_size
    const float* low  # of each component
    const float* high
    float* activations  # for each slot, two layers of the widest size

# A network on observations from anywhere.
cdef struct Acting:
    Py_ssize_t count
    const Actor* actor
    Stream stream  # of the first row
    const float* observations
    void* actions
    float* log_probs
    float* chosen  # for each slot, (outputs, GROUP)
