# The jobs that learner.pyx hands to PPO's kernels. A kernel does one item of one job, on any thread.

from libc.stdint cimport int32_t, uint8_t
from nn.training cimport NetworkInputs, NetworkSet
from runtime.threads cimport Kernel, Watch


# A minibatch is cut into groups of samples, each of which gets a gradient of its own. The groups depend only on the
# size of the minibatch, so the number of threads cannot change any sum.
cdef enum:
    SAMPLES_PER_GROUP = 256  # Groups are larger than this only when there would otherwise be too many.
    MAX_GRADIENT_GROUPS = 32

cdef enum:  # This is the order of the two networks.
    ACTOR, CRITIC

cdef enum:  # These are the distributions that actions can have.
    CATEGORICAL, GAUSSIAN, BERNOULLI

cdef enum:  # These are the metrics that an update reports, in the order of LOSS_METRICS in Python.
    POLICY_LOSS, VALUE_LOSS, ENTROPY, APPROX_KL, CLIP_FRACTION, METRIC_COUNT

# PPO's two networks, and the distribution that the actor's outputs describe.
cdef struct ActorCritic:
    # The actor's layers come first, and then the critic's. A last layer, with no inputs, has a Gaussian's log standard
    # deviations as its biases, so that Adam trains them like any other parameter.
    NetworkSet networks
    int distribution
    Py_ssize_t components  # The number of components in an action.
    const Py_ssize_t* choices  # The number of actor outputs for each component.
    Py_ssize_t loss_rows_at  # Where the four (outputs, WIDTH) arrays of `LossRows` begin in a thread's buffer.

# Runs the critic on some observations. An item is SAMPLES_PER_GROUP of them.
cdef struct ValueJob:
    const ActorCritic* model
    Watch* watch
    NetworkInputs observations
    Py_ssize_t count
    float* values

# The training data. Each array has a row for each sample.
cdef struct Samples:
    NetworkInputs observations
    const float* actions  # (samples, components). A discrete choice is stored as its index.
    const uint8_t* masks  # (samples, outputs), or null.
    const float* log_probs  # The log-probabilities under the policy that collected the samples.
    const float* advantages
    const float* returns

cdef struct LossSettings:
    float clip_range, ent_coef, vf_coef

# Computes the gradients for one minibatch. An item is one network on one group, and the actor's items come first.
cdef struct GradientJob:
    const ActorCritic* model
    Watch* watch
    Samples samples
    LossSettings settings
    const int32_t* minibatch  # The indices of the minibatch's samples.
    Py_ssize_t count, groups, group_size  # The last group may have fewer than `group_size` samples.
    float advantage_mean, advantage_scale  # The loss sees (advantage - mean) * scale.
    float* inverse_std  # For a Gaussian, this has exp(-log_std) for each component.
    double* metrics  # (items, METRIC_COUNT). Each item writes its share of the minibatch's means.

# One backend's kernels, and the sizes that its arrays must be padded to.
cdef struct LearnerKernels:
    Py_ssize_t lanes  # The number of floats in one vector.
    Py_ssize_t width  # The number of floats in a `real`.
    Kernel values
    Kernel gradients
    Kernel sum_gradients
    Kernel adam
    Kernel transpose
