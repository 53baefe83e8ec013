# What the binding hands to the learner's kernels. Each kernel does one item of one job, on any thread.

from libc.stdint cimport int32_t, uint8_t
from runtime.threads cimport Kernel, Watch


cdef enum:
    TILE = 64  # samples that go through all the layers and back together, while they are in the cache
    SAMPLES_A_GROUP = 256  # a minibatch is cut into groups by its size alone, so threads cannot change its sums
    MAX_GROUPS = 32

cdef enum:
    ACTOR, CRITIC

cdef enum:
    CATEGORICAL, GAUSSIAN, BERNOULLI

cdef enum:  # what an update reports
    POLICY_LOSS, VALUE_LOSS, ENTROPY, APPROX_KL, CLIP_FRACTION, FIGURES

# A layer's parameters are an (inputs + 1, width) matrix whose last row is the biases. Widths are whole vectors: the
# units that pad them have no weights in or out, so they get no gradient, and stay so.
cdef struct Dense:
    Py_ssize_t inputs, outputs, width
    Py_ssize_t start, size  # in any vector of parameters
    bint passes_back  # whether a layer before it needs gradients
    # In a thread's room: TILE rows of inputs that end in a 1, and TILE rows of `width` sums.
    Py_ssize_t inputs_at, input_stride, sums_at

cdef struct Model:
    Py_ssize_t depth
    const Dense* layers  # the actor's, the critic's, and then the log standard deviations as a layer with no inputs
    int activation, distribution
    Py_ssize_t components  # of an action
    const Py_ssize_t* choices  # for each component, if it is categorical
    Py_ssize_t size  # of each vector of parameters
    float* weights
    float* transposed  # (width, inputs), for the layers that pass gradients back
    float* first_moments
    float* second_moments
    float* gradients  # a vector for each group
    float* rooms  # by slot
    Py_ssize_t room_size, columns_at  # the losses have four times (outputs, WIDTH) there

# Networks see clip((row - mean) * scale, -limit, limit).
cdef struct Observations:
    const float* rows
    const float* mean
    const float* scale
    float limit

# An item is SAMPLES_A_GROUP rows.
cdef struct ValueJob:
    const Model* model
    Watch* watch
    Observations observations
    Py_ssize_t count
    float* values

cdef struct Samples:
    Observations observations
    const float* actions  # (count, components); a choice is its index
    const uint8_t* masks  # (count, outputs), or null
    const float* log_probs
    const float* advantages
    const float* returns

cdef struct Objective:
    float clip_range, ent_coef, vf_coef

# An item is one network on one group: first the actor's, and then the critic's.
cdef struct GradientJob:
    const Model* model
    Watch* watch
    Samples samples
    Objective objective
    const int32_t* minibatch  # rows of the samples
    Py_ssize_t count, groups, group_size
    float advantage_mean, advantage_scale
    float* inverse_std
    double* figures  # (items, FIGURES): each item's share of the minibatch's means

# An item is one layer.
cdef struct AdamJob:
    const Model* model
    Py_ssize_t groups
    double* squared_norms  # by layer
    float gradient_scale
    double learning_rate, steps  # this one included

cdef struct LearnerKernels:
    Py_ssize_t lanes  # of one vector
    Py_ssize_t width  # of a `real`
    Kernel values
    Kernel gradients
    Kernel sum_groups
    Kernel adam
    Kernel transpose
